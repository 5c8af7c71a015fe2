//! What queues and their events promise, on top of the backend.

mod events;
mod host;
mod order;

use std::time::Duration;

use super::check::{Check, Outcome};
use super::rig::{PATIENCE, Rig, ensure_within, work_if_able};
use crate::backend::{Context, Result};
use crate::queue::{Event, Queue, QueueBuilder};
use crate::recorder::Timing;

const SHORT: Duration = Duration::from_micros(20);
/// Work that a command which failed to wait for it would surely overtake.
const LONG: Duration = Duration::from_millis(2);

pub(super) fn checks<C: Context>() -> Vec<Check<C>> {
    let checks = [order::checks(), events::checks(), host::checks()];
    checks.into_iter().flatten().collect()
}

fn profiling<C: Context>(context: &C) -> QueueBuilder<C> {
    Queue::builder(context).profiling(true)
}

/// An in-order and an out-of-order builder.
fn both_orders<C: Context>(context: &C) -> [QueueBuilder<C>; 2] {
    [profiling(context), profiling(context).out_of_order()]
}

/// Submits work of `length`, where the backend has any.
fn spin<C: Context>(queue: &Queue<C>, length: Duration, after: &[&Event]) -> Result<Event> {
    let command = queue.command("spin").after(after.iter().copied());
    command.submit_or_hold(move |stream| work_if_able(stream, length))
}

/// Waits for `event`, and gives its times, which must be in order and in the past.
fn timing<C: Context>(rig: &Rig<'_, C>, event: &Event) -> Outcome<Timing> {
    event.wait_timeout(PATIENCE)?;
    let timing = event.timing()?;
    ensure_within(&timing, timing.submit, rig.now())?;
    Ok(timing)
}

/// Checks that each of `events` ended before the next began.
///
/// Reported times are put in order only within their bounds, so a real overlap is an error here.
fn ensure_sequence<C: Context>(rig: &Rig<'_, C>, events: &[&Event]) -> Outcome<()> {
    for pair in events.windows(2).rev() {
        let (later, earlier) = (timing(rig, pair[1])?, timing(rig, pair[0])?);
        ensure!(
            earlier.end <= later.start,
            "a command started {:?} before the end of one that it follows",
            earlier.end - later.start
        );
    }
    Ok(())
}
