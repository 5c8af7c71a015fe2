//! The quality of a device's clock, and of its calibration against the host's.

use std::time::Duration;

use super::check::{Check, Outcome, Verdict, optional};
use super::rig::{
    HOLD, Rig, all_records, between, ensure_within, profiler_for, records, work_if_able,
};
use crate::backend::{Context, EventOptions, Result, Stream, Timestamp, TimingEvent};
use crate::clock::MAX_DRIFT_PPM;

/// Above these, times are still right, but of little use for short kernels.
const COARSE_TICK: Duration = Duration::from_micros(2);
const DEAR_MARKER: Duration = Duration::from_micros(20);
const WIDE_BOUND: Duration = Duration::from_micros(50);
const LARGE_EXCESS: Duration = Duration::from_micros(50);
/// Crystals are better than this, in parts per million.
const ODD_DRIFT: f64 = 100.0;

pub(super) fn checks<C: Context>() -> Vec<Check<C>> {
    vec![
        Check::new("tick", tick).diagnostic(),
        Check::new("marker-cost", marker_cost).diagnostic(),
        Check::new("drift", drift).diagnostic(),
        Check::new("error-bound", error_bound).diagnostic(),
        Check::new("known-duration", known_duration).diagnostic(),
    ]
}

/// The step is the greatest common divisor of many unequal gaps.
fn tick<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let mut last = rig.mark_done(&stream)?;
    let mut step = 0;
    for round in 0..48_u64 {
        rig.host().sleep(Duration::from_nanos(7 * round.pow(3) + 1));
        let next = rig.mark_done(&stream)?;
        let gap = next.elapsed_since(&last)?;
        // A long gap has been rounded off the clock's steps.
        if gap.rounding_nanos() <= 1 {
            step = common_divisor(step, gap.as_nanos().unsigned_abs());
        }
        last = next;
    }
    let (step, declared) = (Duration::from_nanos(step), rig.tick());
    ensure!(
        !step.is_zero(),
        "the device's clock did not move in short steps"
    );
    ensure!(
        step <= declared,
        "the clock steps by {step:?}, but error bounds allow only for {declared:?}"
    );
    if step > COARSE_TICK {
        return Err(Verdict::warn(format!(
            "the clock steps by {step:?}, so time short kernels many at once"
        )));
    }
    Ok(format!(
        "the clock steps by {step:?}, and error bounds allow for {declared:?}"
    ))
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

fn marker_cost<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    const BATCH: u32 = 32;
    let stream = rig.stream()?;
    let markers = (0..=BATCH).map(|_| rig.context().create_event(EventOptions::MARKER));
    let markers = markers.collect::<Result<Vec<_>>>()?;
    let (mut host, mut device) = (Duration::MAX, Duration::MAX);
    for _ in 0..5 {
        // Behind work, the markers run at the device's pace and not the host's.
        work_if_able(&stream, HOLD / 10)?;
        stream.record(&markers[0])?;
        let began = rig.now();
        for marker in &markers[1..] {
            stream.record(marker)?;
        }
        host = host.min((rig.now() - began) / BATCH);
        stream.synchronize()?;
        device = device.min(between(&markers[0], &markers[BATCH as usize])? / BATCH);
    }
    let costs = format!("a marker costs the host {host:.1?} and the device {device:.1?}");
    if host.max(device) > DEAR_MARKER {
        return Err(Verdict::warn(format!(
            "{costs}, so sample spans or use few"
        )));
    }
    Ok(costs)
}

/// An event, and times between which it was stamped, on the host clock that it keeps pace with.
struct Bracket<E> {
    event: E,
    opened: Timestamp,
    width: Duration,
}

fn narrowest_bracket<C: Context>(
    rig: &Rig<'_, C>,
    stream: &C::Stream,
) -> Result<Bracket<C::Event>> {
    let now = || {
        if rig.context().domain().quirks().follows_slew {
            rig.now()
        } else {
            rig.host().unslewed()
        }
    };
    let bracket = || -> Result<_> {
        let event = rig.event()?;
        let opened = now();
        stream.record(&event)?;
        event.wait()?;
        Ok(Bracket {
            event,
            opened,
            width: now() - opened,
        })
    };
    (0..16).try_fold(bracket()?, |narrowest, _| {
        Ok(std::cmp::min_by_key(narrowest, bracket()?, |it| it.width))
    })
}

fn require_calibration<C: Context>(rig: &Rig<'_, C>) -> Outcome<()> {
    if rig.context().domain().quirks().ties_to_host {
        return Ok(());
    }
    Err(Verdict::skip(
        "this backend's clock cannot be calibrated, so times are placed from their enqueuing",
    ))
}

/// This takes its own brackets, since the clock would not believe a drift beyond its limit.
fn drift<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    require_calibration(rig)?;
    let stream = rig.stream()?;
    let first = narrowest_bracket(rig, &stream)?;
    rig.host().sleep(Duration::from_millis(300));
    let last = narrowest_bracket(rig, &stream)?;

    let host = (last.opened + last.width / 2) - (first.opened + first.width / 2);
    let per_million = |duration: Duration| duration.div_duration_f64(host) * 1e6;
    let drift = per_million(between(&first.event, &last.event)?) - 1e6;
    let error = per_million((first.width + last.width) / 2 + rig.tick() + rig.jump()) + 1.0;
    let seen = format!("the device's clock drifts {drift:+.1} ± {error:.1} ppm from the host's");
    let surely = drift.abs() - error;
    ensure!(
        surely <= MAX_DRIFT_PPM,
        "{seen}, beyond the {MAX_DRIFT_PPM} ppm that error bounds allow for"
    );
    if surely > ODD_DRIFT {
        return Err(Verdict::warn(format!(
            "{seen}, which is corrected for, but is more than a sound crystal drifts"
        )));
    }
    let slew = rig.slew() * 1e6;
    if slew.abs() > ODD_DRIFT {
        return Ok(format!(
            "{seen}, and NTP is slewing that by {slew:+.0} ppm; both are corrected for"
        ));
    }
    Ok(format!("{seen}, which is corrected for"))
}

/// Each marker runs on an idle stream between two host clock reads, and must be placed there.
fn error_bound<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    const MARKERS: usize = 40;
    require_calibration(rig)?;
    let (profiler, stream) = (profiler_for(rig.context())?, rig.stream()?);
    let track = profiler.track("error-bound", &stream)?;
    let mut brackets = Vec::new();
    for _ in 0..MARKERS {
        rig.host().sleep(Duration::from_micros(1_500));
        let before = rig.now();
        track.timestamp("marker");
        stream.synchronize()?;
        brackets.push((before, rig.now()));
    }
    let mut bounds = Vec::new();
    for (record, (before, after)) in all_records(&profiler)?.iter().zip(brackets) {
        ensure_within(&record.timing, before, after)?;
        bounds.push(record.timing.uncertainty);
    }
    bounds.sort_unstable();
    let seen = format!(
        "times are placed on the host's clock within {:.1?}",
        bounds[MARKERS / 2]
    );
    if bounds[MARKERS / 2] > WIDE_BOUND {
        return Err(Verdict::warn(format!(
            "{seen}; the device or the host is busy, or slow to answer"
        )));
    }
    Ok(format!("{seen}, and all {MARKERS} agreed with it"))
}

fn known_duration<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let (profiler, stream) = (profiler_for(rig.context())?, rig.stream()?);
    let track = profiler.track("known-duration", &stream)?;
    optional(stream.spin(Duration::ZERO))?;
    let mut worst_excess = Duration::ZERO;
    for length in [10, 100, 1_000, 10_000].map(Duration::from_micros) {
        let mut shortest = Duration::MAX;
        for _ in 0..3 {
            // Behind work, the span holds none of the host's time to launch.
            stream.spin(HOLD / 20)?;
            let before = rig.now();
            let span = track.span("spin");
            stream.spin(length)?;
            span.end();
            stream.synchronize()?;
            let most = rig.now() - before;
            let [record] = records(&profiler)?;
            let read = record.timing.duration();
            ensure!(
                read >= rig.at_least(length) && read <= most + rig.slack(most),
                "a kernel of {length:?}, which the host saw done within {most:.1?}, read {read:.1?}"
            );
            shortest = shortest.min(read);
        }
        worst_excess = worst_excess.max(shortest.saturating_sub(length));
    }
    let seen = format!("spans overstate kernels of 10µs to 10ms by up to {worst_excess:.1?}");
    if worst_excess > LARGE_EXCESS {
        return Err(Verdict::warn(format!(
            "{seen}; something else may be using the device"
        )));
    }
    Ok(format!("{seen}, the cost of a launch and a marker"))
}
