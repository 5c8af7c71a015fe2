//! Who shares a clock, and how times compare between those who do not.

use std::sync::Arc;
use std::time::Duration;

use super::check::{Check, Outcome, Verdict, refused};
use super::rig::{Rig, all_records, ensure_within, profiler_for, work_if_able};
use crate::backend::ErrorKind::WrongContext;
use crate::backend::{Context, EventOptions, Stream, TimingEvent};
use crate::clock::Clock;

pub(super) fn checks<C: Context>() -> Vec<Check<C>> {
    vec![
        Check::new("clock-domain", domain),
        Check::new("two-contexts", two_contexts),
        Check::new("two-devices", two_devices).once(),
        Check::new("one-timeline", one_timeline).once().diagnostic(),
    ]
}

fn domain<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let (context, reopened) = (rig.context(), &rig.unit.reopened);
    let domain = context.domain();
    ensure!(
        domain.device() == rig.device(),
        "the context's clock is that of {}",
        domain.device()
    );
    let (stream, event) = (reopened.create_stream()?, rig.event()?);
    for (other, whose) in [
        (reopened.domain(), "a second handle to the context"),
        (context.clone().domain(), "a clone of the context"),
        (stream.domain(), "a stream"),
        (event.state().domain(), "an event"),
    ] {
        ensure!(
            Arc::ptr_eq(domain, other),
            "{whose} has another clock domain"
        );
    }
    ensure!(
        Arc::ptr_eq(&Clock::of(context)?, &Clock::of(reopened)?),
        "two handles to one context have a clock each"
    );
    stream.record(&event)?;
    event.wait()?;
    Ok("all handles to a context, its streams and its events share one clock".into())
}

fn two_contexts<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let Some(second) = &rig.unit.second_context else {
        return Err(Verdict::skip("no second context was given"));
    };
    relay(rig, &[rig.context(), second])?;
    if Arc::ptr_eq(rig.context().domain(), second.domain()) {
        finished_event(second)?.elapsed_since(&finished_event(rig.context())?)?;
        return Ok("two contexts of one device share a clock, and their events subtract".into());
    }
    ensure_apart(rig.context(), second)?;
    Ok("two contexts of one device share a timeline, and refuse each other's events".into())
}

fn all_devices<'a, C: Context>(rig: &Rig<'a, C>) -> Outcome<Vec<&'a C>> {
    if rig.units.len() < 2 {
        return Err(Verdict::skip("there is only one device"));
    }
    Ok(rig.units.iter().map(|unit| &unit.context).collect())
}

fn two_devices<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    for pair in all_devices(rig)?.windows(2) {
        ensure!(
            !Arc::ptr_eq(pair[0].domain(), pair[1].domain()),
            "two devices share one clock domain, and so one base event"
        );
        ensure_apart(pair[0], pair[1])?;
    }
    Ok("each device has its own clock, and refuses another's events".into())
}

fn one_timeline<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let contexts = all_devices(rig)?;
    let bound = relay(rig, &contexts)?;
    Ok(format!(
        "work passed round {} devices is in order on one timeline, within {bound:.1?}",
        contexts.len()
    ))
}

fn finished_event<C: Context>(context: &C) -> Outcome<C::Event> {
    let event = context.create_event(EventOptions::TIMED)?;
    context.create_stream()?.record(&event)?;
    event.wait()?;
    Ok(event)
}

fn ensure_apart<C: Context>(one: &C, other: &C) -> Outcome<()> {
    let (ours, theirs) = (finished_event(one)?, finished_event(other)?);
    let reading = theirs.elapsed_since(&ours);
    refused(reading, WrongContext, "timing across two clock domains")?;
    let recording = other.create_stream()?.record(&ours);
    refused(recording, WrongContext, "recording in another clock domain")
}

/// Passes work twice round `contexts`, each waiting for the last, and checks that the times agree.
/// Gives the widest error bound.
fn relay<C: Context>(rig: &Rig<'_, C>, contexts: &[&C]) -> Outcome<Duration> {
    const LEG: Duration = Duration::from_millis(2);
    let profiler = profiler_for(contexts[0])?;
    let mut runners = Vec::new();
    for context in contexts {
        profiler.add_context(*context)?;
        let stream = context.create_stream()?;
        // The first spin may block, which would let the leg before it finish anyway.
        work_if_able(&stream, Duration::ZERO)?;
        let baton = context.create_event(EventOptions::UNTIMED)?;
        runners.push((profiler.track("relay", &stream)?, stream, baton));
    }

    let before = rig.now();
    let legs = runners.iter().cycle().take(2 * runners.len());
    let mut last_baton = None;
    for (leg, (track, stream, baton)) in legs.enumerate() {
        if let Some(last_baton) = last_baton.replace(baton) {
            stream.wait_event(last_baton)?;
        }
        let span = track.span(&format!("leg {leg:04}"));
        work_if_able(stream, LEG)?;
        span.end();
        stream.record(baton)?;
        stream.flush()?;
    }
    last_baton.map(TimingEvent::wait).transpose()?;
    let after = rig.now();

    let mut records = all_records(&profiler)?;
    records.sort_by(|a, b| a.label().cmp(b.label()));
    for record in &records {
        ensure_within(&record.timing, before, after)?;
    }
    for pair in records.windows(2) {
        let (first, second) = (pair[0].timing, pair[1].timing);
        ensure!(
            first.end <= second.start + first.uncertainty + second.uncertainty,
            "work on {} started {:?} before the end of work on {} that it waited for",
            pair[1].device(),
            first.end - second.start,
            pair[0].device()
        );
    }
    let bounds = records.iter().map(|record| record.timing.uncertainty);
    Ok(bounds.max().unwrap_or_default())
}
