//! The order of device work, within a queue and between queues.

use std::time::Duration;

use super::{LONG, SHORT, both_orders, ensure_sequence, profiling, spin, timing};
use crate::backend::{Context, ErrorKind, Result, Stream};
use crate::conformance::check::{Check, Outcome, Verdict, optional, refused};
use crate::conformance::rig::{HOLD, LONGEST_HOLD, PATIENCE, Rig};
use crate::queue::{Queue, QueueBuilder, Status};

pub(super) fn checks<C: Context>() -> Vec<Check<C>> {
    vec![
        Check::new("queue-behind-work", behind_work).once(),
        Check::new("queue-running", running),
        Check::new("queue-shared-boundary", shared_boundary),
        Check::new("zero-range", zero_range).diagnostic(),
        Check::new("queue-tags", tags),
        Check::new("queue-barriers", barriers),
        Check::new("queue-relay", relay).once(),
        Check::new("queue-chain", chain),
        Check::new("queue-crowd", crowd),
    ]
}

fn behind_work<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let queue = profiling(rig.context()).on_stream(&stream).build()?;
    let hold = Duration::from_millis(200);
    let (event, busy) = rig.while_busy(&stream, hold, "a submission", || {
        let before = rig.now();
        let event = spin(&queue, SHORT, &[])?;
        ensure!(
            (before..=rig.now()).contains(&event.submit_time()?),
            "the submit time is not within the call"
        );
        ensure!(
            event.status() == Status::Submitted && event.try_start_time()?.is_none(),
            "a command behind other work is not Submitted"
        );
        let waits = [event.wait_timeout(SHORT), queue.wait_timeout(SHORT)];
        for wait in waits {
            refused(wait, ErrorKind::TimedOut, "a short wait behind long work")?;
        }
        Ok(event)
    })?;
    let timing = timing(rig, &event)?;
    ensure!(
        timing.start + timing.uncertainty >= busy.earliest_end(),
        "a command started {:?} before the work ahead of it can have ended",
        busy.earliest_end() - timing.start
    );
    Ok("a command behind long work is submitted at once, and starts when that ends".into())
}

/// Gives what `attempt` saw while work of the length that it is handed was running. It gives `None`
/// if the host was too slow for that, and then tries again with longer work.
fn caught_running<T>(mut attempt: impl FnMut(Duration) -> Outcome<Option<T>>) -> Outcome<T> {
    let mut hold = HOLD / 2;
    while hold < 5 * LONGEST_HOLD {
        if let Some(seen) = attempt(hold)? {
            return Ok(seen);
        }
        hold *= 5;
    }
    Err(Verdict::fail("no command was ever seen running"))
}

fn running<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let queue = profiling(rig.context()).build()?;
    let (first, start, second) = caught_running(|hold| {
        let first = optional(queue.command("long").submit(|stream| stream.spin(hold)))?;
        let second = spin(&queue, SHORT, &[])?;
        rig.poll("a start", || Ok(first.status() != Status::Submitted))?;
        let (start, behind) = (first.start_time()?, second.status());
        Ok((first.status() == Status::Running).then_some((first, start, behind)))
    })?;
    ensure!(
        second == Status::Submitted,
        "a command is {second:?} while the one before it runs"
    );
    ensure!(
        timing(rig, &first)?.start == start && first.status() == Status::Complete,
        "a start time changed after it was reported"
    );
    Ok("a command is Submitted, then Running, then Complete, and its start stays put".into())
}

fn shared_boundary<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let queue = profiling(rig.context()).share_boundaries(true).build()?;
    let events = caught_running(|hold| {
        let first = optional(queue.command("long").submit(|stream| stream.spin(hold)))?;
        let behind = (0..16).map(|_| spin(&queue, SHORT, &[]));
        let behind = behind.collect::<Result<Vec<_>>>()?;
        Ok((first.status() != Status::Complete).then_some(behind))
    })?;
    let mut shared = 0;
    for event in &events {
        let timing = timing(rig, event)?;
        shared += usize::from(timing.shared_start);
        ensure!(
            timing.duration() >= rig.at_least(SHORT),
            "a command of {SHORT:?} read {:?}",
            timing.duration()
        );
    }
    ensure_sequence(rig, &events.iter().collect::<Vec<_>>())?;
    ensure!(
        !timing(rig, &spin(&queue, SHORT, &[])?)?.shared_start,
        "a command started from a marker that had long completed"
    );
    if shared == 0 {
        return Err(Verdict::warn(
            "no commands shared a marker, as when other threads use the context",
        ));
    }
    Ok("back-to-back commands share markers, and one after an idle gap has its own".into())
}

fn zero_range<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let [source, sink] = [(); 2].map(|()| profiling(rig.context()).build());
    let (source, sink) = (source?, sink?);
    for builder in both_orders(rig.context()) {
        let queue = builder.build()?;
        for range in [[0, 4, 4], [4, 0, 4], [4, 4, 0]] {
            let before = spin(&source, LONG, &[])?;
            let mut ran = false;
            let kernel = queue.kernel("empty", range).local([0, 3, 5]);
            let empty = kernel.after([&before]).submit(|_, _| {
                ran = true;
                Ok(())
            })?;
            ensure!(!ran, "a kernel ran over the range {range:?}");
            let after = spin(&sink, SHORT, &[&empty])?;
            ensure_sequence(rig, &[&before, &empty, &after])?;
        }
    }
    Ok("a kernel over an empty range does not run, yet orders work and has times".into())
}

fn tags<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    for profiling in [true, false] {
        for builder in both_orders(rig.context()) {
            let queue = builder.profiling(profiling).build()?;
            let first = spin(&queue, LONG, &[])?;
            let open = queue.tag("open")?;
            let between = [spin(&queue, SHORT, &[])?, spin(&queue, LONG, &[])?];
            let close = queue.tag("close")?;

            let [closed, opened] = [timing(rig, &close)?, timing(rig, &open)?];
            ensure!(
                opened.submit == opened.end && closed.submit == closed.end,
                "a tag has more than one time"
            );
            ensure!(
                between.iter().all(|it| it.status() == Status::Complete),
                "a tag completed before the commands ahead of it"
            );
            if profiling {
                for kernel in &between {
                    ensure_sequence(rig, &[&first, &open, kernel, &close])?;
                }
            }
            let slack = opened.uncertainty + closed.uncertainty;
            ensure!(
                !can_spin(rig)? || closed.end - opened.end + slack >= rig.at_least(LONG),
                "two tags round {LONG:?} of work are {:?} apart",
                closed.end - opened.end
            );
        }
    }
    Ok("tags bracket the commands between them on every kind of queue".into())
}

fn can_spin<C: Context>(rig: &Rig<'_, C>) -> Result<bool> {
    Ok(rig.stream()?.spin(Duration::ZERO).is_ok())
}

fn barriers<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let queue = profiling(rig.context()).out_of_order().build()?;
    let other = profiling(rig.context()).build()?;
    let several = |length| [(); 3].map(|()| spin(&queue, length, &[]));

    let earlier = several(LONG);
    let barrier = queue.barrier()?;
    let between = spin(&queue, SHORT, &[])?;
    let listed = spin(&other, LONG, &[&between])?;
    let listing = queue.barrier_after([&listed])?;
    for (earlier, later) in earlier.into_iter().zip(several(SHORT)) {
        let sequence = [&earlier?, &barrier, &between, &listed, &listing, &later?];
        ensure_sequence(rig, &sequence)?;
    }
    Ok("a barrier follows earlier commands or its list, and holds back every later one".into())
}

fn relay<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let contexts = (rig.units.iter()).flat_map(|unit| {
        [&unit.context, &unit.reopened]
            .into_iter()
            .chain(&unit.second_context)
    });
    let queues = contexts.map(|context| profiling(context).build());
    let queues = queues.collect::<Result<Vec<_>>>()?;
    let mut events = Vec::new();
    for queue in queues.iter().chain(queues.first()) {
        let after: Vec<_> = events.last().into_iter().collect();
        events.push(spin(queue, LONG, &after)?);
    }
    ensure_sequence(rig, &events.iter().collect::<Vec<_>>())?;
    Ok(format!(
        "work passes through {} queues, on every context and device, on one timeline",
        queues.len()
    ))
}

fn chain<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let queues = both_orders(rig.context()).map(QueueBuilder::build);
    let queues: Vec<Queue<C>> = queues.into_iter().collect::<Result<_>>()?;
    let first = spin(&queues[0], SHORT, &[])?;
    let mut last = first.clone();
    for queue in queues.iter().cycle().take(1000) {
        last = queue.command("link").after([&last]).submit(|_| Ok(()))?;
    }
    drop(queues);
    ensure_sequence(rig, &[&first, &last])?;
    ensure!(
        last.wait_list().is_empty() && first.handle_count() == 1,
        "a finished chain still holds its events"
    );
    Ok("a long chain of events outlives its queues, and lets its finished links go".into())
}

fn crowd<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    for builder in both_orders(rig.context()) {
        let queue = builder.build()?;
        let submit = || {
            let mut events = vec![spin(&queue, SHORT, &[])?];
            for index in 0..20 {
                events.push(spin(&queue, SHORT, &[&events[index]])?);
            }
            Ok(events)
        };
        let chains = rig.on_new_threads(4, submit)?;
        queue.wait_timeout(PATIENCE)?;
        for chain in chains {
            ensure_sequence(rig, &chain.iter().collect::<Vec<_>>())?;
        }
    }
    Ok("four threads share a queue, and each one's commands keep their order".into())
}
