//! What spans promise, on top of the backend.

use std::time::Duration;

use super::check::{Check, Outcome, optional};
use super::rig::{HOLD, Rig, all_records, ensure_within, profiler_for, records, work_if_able};
use crate::backend::{Context, Stream, TimingEvent};
use crate::profiler::{Profiler, Track};

const SHORT: Duration = Duration::from_micros(20);

pub(super) fn checks<C: Context>() -> Vec<Check<C>> {
    vec![
        Check::new("span-shapes", shapes),
        Check::new("span-behind-work", behind_work),
        Check::new("span-recycling", recycling),
        Check::new("span-drop", drop_while_pending),
        Check::new("thread-handover", handover),
        Check::new("thread-crowd", crowd),
    ]
}

fn profile<C: Context>(rig: &Rig<'_, C>) -> Outcome<(Profiler, Track, C::Stream)> {
    let (profiler, stream) = (profiler_for(rig.context())?, rig.stream()?);
    let track = profiler.track("conformance", &stream)?;
    Ok((profiler, track, stream))
}

fn shapes<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let (profiler, track, stream) = profile(rig)?;
    let before = rig.now();
    let outer = track.span("outer");
    let first = track.span("first");
    work_if_able(&stream, SHORT)?;
    let second = first.next("second");
    work_if_able(&stream, SHORT)?;
    second.end();
    track.timestamp("point");
    outer.end();

    let records = records::<4>(&profiler)?;
    for record in &records {
        ensure_within(&record.timing, before, rig.now())?;
    }
    let [outer, first, second, point] = records.map(|record| record.timing);
    ensure!(
        [outer.start, first.start, second.end, point.start, outer.end].is_sorted(),
        "nested spans are out of their stream's order"
    );
    ensure!(
        second.shared_start && second.start == first.end && point.start == point.end,
        "a shared boundary or a timestamp has two times"
    );
    Ok("nested spans, shared boundaries and timestamps keep their order".into())
}

fn behind_work<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let (profiler, track, stream) = profile(rig)?;
    let hold = Duration::from_millis(200);
    let ((before, after), busy) =
        rig.while_busy(&stream, hold, "a span or a collection", || {
            // This also clears away the span of a run that did not count.
            drop(profiler.collect());
            let before = rig.now();
            track.span("behind").end();
            let after = rig.now();
            ensure!(
                profiler.collect().is_empty(),
                "a span was delivered before the work ahead of it had ended"
            );
            Ok((before, after))
        })?;
    let [record] = records(&profiler)?;
    let timing = record.timing;
    ensure_within(&timing, before, rig.now())?;
    ensure!(
        timing.submit <= after,
        "the submit time is {:?} after the call returned",
        timing.submit - after
    );
    ensure!(
        timing.start + timing.uncertainty >= busy.earliest_end(),
        "a span started {:?} before the work ahead of it can have ended",
        busy.earliest_end() - timing.start
    );
    Ok("a span behind long work is submitted at once, and starts when that ends".into())
}

/// Each span reuses the markers of shorter ones, so a stale time would make it too short.
fn recycling<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let (profiler, track, stream) = profile(rig)?;
    for round in 1..=8 {
        let (length, before) = (round * HOLD / 20, rig.now());
        let span = track.span("recycled");
        optional(stream.spin(length))?;
        span.end();
        let [record] = records(&profiler)?;
        ensure_within(&record.timing, before, rig.now())?;
        let read = record.timing.duration();
        ensure!(
            read >= rig.at_least(length),
            "a span of {length:?} on recycled markers read {read:?}"
        );
    }
    Ok("spans on recycled markers get times of their own".into())
}

fn drop_while_pending<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    rig.while_busy(&stream, HOLD, "making or dropping a profiler", || {
        let profiler = profiler_for(rig.context())?;
        let track = profiler.track("conformance", &stream)?;
        track.span("pending").end();
        drop(track.start("abandoned"));
        let counts = profiler.counts();
        ensure!(
            counts.begun == 2 && counts.pending + counts.abandoned == 2,
            "a pending span and an abandoned one were counted as {counts}"
        );
        Ok(())
    })?;
    rig.mark_done(&stream)?;
    Ok("a profiler comes and goes without waiting, and leaves its stream working".into())
}

fn handover<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let before = rig.now();
    let (profiler, track, stream) = rig.on_new_thread(|| profile(rig))?;
    let event = rig.on_new_thread(|| Ok(rig.event()?))?;
    let token = rig.on_new_thread(|| Ok(track.start("handed over")))?;
    rig.on_new_thread(|| {
        work_if_able(&stream, SHORT)?;
        token.end();
        Ok(stream.record(&event)?)
    })?;
    let [record] = rig.on_new_thread(|| {
        event.wait()?;
        ensure!(
            event.query()?,
            "another thread's event is pending after a wait"
        );
        records(&profiler)
    })?;
    ensure_within(&record.timing, before, rig.now())?;
    rig.on_new_thread(|| {
        drop((profiler, track, stream, event));
        Ok(())
    })?;
    Ok("a span is begun, ended, read and dropped on different threads".into())
}

fn crowd<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    const THREADS: usize = 4;
    const SPANS: usize = 25;
    let (profiler, shared, _stream) = profile(rig)?;
    let before = rig.now();
    let work = || {
        let stream = rig.stream()?;
        let own = profiler.track("own", &stream)?;
        for _ in 0..SPANS {
            shared.span("shared").end();
            let _span = own.span("own");
            work_if_able(&stream, Duration::ZERO)?;
        }
        Ok(stream.synchronize()?)
    };
    rig.on_new_threads(THREADS, work)?;
    let records = all_records(&profiler)?;
    ensure!(
        records.len() == 2 * THREADS * SPANS,
        "only {} spans came back",
        records.len()
    );
    for record in &records {
        ensure_within(&record.timing, before, rig.now())?;
    }
    Ok(format!(
        "{THREADS} threads at once time their own streams and a shared one"
    ))
}
