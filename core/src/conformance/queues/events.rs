//! What an event can be asked, and how it refuses.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{LONG, SHORT, both_orders, ensure_sequence, profiling, spin, timing};
use crate::backend::ErrorKind::{NeverRecorded, NoQueue, ProfilingOff, WorkFailed, WrongContext};
use crate::backend::{Context, Error, Result, Stream};
use crate::conformance::check::{Check, Outcome, optional, refused};
use crate::conformance::rig::{HOLD, PATIENCE, Rig};
use crate::queue::{Activity, ActivityKind, Event, Observer, Queue, Status};

pub(super) fn checks<C: Context>() -> Vec<Check<C>> {
    vec![
        Check::new("queue-event-queries", queries),
        Check::new("queue-event-pending", pending),
        Check::new("queue-discard", discard),
        Check::new("queue-native", native),
        Check::new("queue-bad-closure", bad_closure),
        Check::new("queue-observer", observer),
    ]
}

fn queries<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let default = Event::default();
    default.wait()?;
    ensure!(
        default.status() == Status::Complete,
        "the default event is not complete"
    );
    refused(default.timing(), NoQueue, "the default event's times")?;

    let plain = spin(&Queue::builder(rig.context()).build()?, SHORT, &[&default])?;
    refused(
        plain.submit_time(),
        ProfilingOff,
        "a time with no profiling",
    )?;
    plain.wait_timeout(PATIENCE)?;

    let event = spin(&profiling(rig.context()).build()?, SHORT, &[&plain])?;
    let timing = timing(rig, &event)?;
    ensure!(
        [event.submit_time()?, event.start_time()?, event.end_time()?]
            == [timing.submit, timing.start, timing.end],
        "an event's times differ between two ways of asking"
    );
    ensure!(
        timing.from_enqueue || rig.context().domain().quirks().ties_to_host,
        "times that were placed from their enqueuing are not marked so"
    );
    ensure!(
        event.device() == Some(rig.device()),
        "an event names another device than its own"
    );
    let clone = event.clone();
    ensure!(
        clone == event && event.handle_count() == 2,
        "a clone of an event is not a second handle to it"
    );
    Ok("events give their times, device and handles, or say why they cannot".into())
}

fn pending<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let busy = profiling(rig.context()).on_stream(&stream).build()?;
    let queue = profiling(rig.context()).build()?;
    let done = spin(&queue, SHORT, &[])?;
    done.wait_timeout(PATIENCE)?;
    let ((slow, event), _) = rig.while_busy(&stream, HOLD, "a dependency or a drop", || {
        let slow = spin(&busy, SHORT, &[])?;
        let event = spin(&queue, SHORT, &[&done, &slow])?;
        drop(spin(&queue, SHORT, &[])?);
        ensure!(
            event.wait_list() == [slow.clone()] && event.try_timing()?.is_none(),
            "the wait list is not the unfinished dependencies"
        );
        Ok((slow, event))
    })?;
    done.add_follow_up(&event)?;
    done.wait_timeout(PATIENCE)?;
    ensure!(
        event.status() == Status::Complete && event.wait_list().is_empty(),
        "a wait did not cover a follow-up"
    );
    ensure_sequence(rig, &[&slow, &event])?;
    Ok("a wait list shows what is unfinished, and a wait covers follow-ups".into())
}

fn discard<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    optional(rig.stream()?.spin(SHORT))?;
    for builder in both_orders(rig.context()) {
        let queue = builder.build()?;
        let unseen = || -> Result<_> {
            let command = queue.command("unseen").discard_event();
            let began = rig.now();
            command.submit(|stream| stream.spin(LONG))?;
            Ok(began + rig.at_least(LONG))
        };
        let earliest_end = unseen()?;
        queue.wait_timeout(PATIENCE)?;
        ensure!(
            rig.now() >= earliest_end,
            "a queue's wait did not cover a command with no event"
        );
        let earliest_end = unseen()?;
        let tag = timing(rig, &queue.tag("after")?)?;
        ensure!(
            tag.end + tag.uncertainty >= earliest_end,
            "a tag did not follow a command with no event"
        );
    }
    Ok("waits and tags cover commands that have no event".into())
}

fn native<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let (context, stream, other) = (rig.context(), rig.stream()?, rig.stream()?);
    let unrecorded = Event::from_native(context, rig.event()?);
    refused(unrecorded, NeverRecorded, "adopting an unrecorded event")?;

    let queue = profiling(context).build()?;
    spin(&queue, SHORT, &[])?.wait_timeout(PATIENCE)?;
    let ((adopted, event), busy) = rig.while_busy(&stream, HOLD, "a native event", || {
        let adopted = Event::from_native(context, rig.mark(&stream)?)?;
        let event = spin(&queue, SHORT, &[&adopted])?;
        let native = event.native(context)?;
        ensure!(native.is_some(), "a pending event has no native event");
        native.map_or(Ok(()), |native| other.wait_event(&*native))?;
        Ok((adopted, event))
    })?;
    rig.mark_done(&other)?;
    ensure!(
        rig.now() >= busy.earliest_end(),
        "work did not wait for a native event, on its way in or out"
    );
    Event::wait_all([&adopted, &event])?;
    refused(adopted.timing(), NoQueue, "an adopted event's times")?;

    let contexts = rig.units.iter().map(|unit| &unit.context);
    let contexts = contexts.chain(&rig.unit.second_context);
    for wrong in contexts.filter(|other| !Arc::ptr_eq(other.domain(), context.domain())) {
        refused(event.native(wrong), WrongContext, "another's native event")?;
        let adopted = Event::from_native(wrong, rig.mark(&stream)?);
        refused(adopted, WrongContext, "adopting another context's event")?;
        let borrowing = Queue::builder(wrong).on_stream(&stream).build();
        refused(borrowing, WrongContext, "borrowing another's stream")?;
    }
    Ok("native events order work on their way in and out, within their own context".into())
}

fn bad_closure<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    for builder in both_orders(rig.context()) {
        let queue = builder.build()?;
        let first = spin(&queue, SHORT, &[])?;
        let bad = || queue.command("bad").after([&first]);
        let failed = bad().submit::<()>(|_| Err(Error::new(WorkFailed, "launch")));
        refused(failed, WorkFailed, "a closure that fails")?;
        let panics = || bad().submit::<()>(|_| panic::resume_unwind(Box::new("on purpose")));
        ensure!(
            panic::catch_unwind(AssertUnwindSafe(panics)).is_err(),
            "a closure's panic did not reach its caller"
        );
        ensure_sequence(rig, &[&first, &spin(&queue, SHORT, &[&first])?])?;
        queue.wait_timeout(PATIENCE)?;
        queue.report_errors()?;
    }
    Ok("a closure that fails or panics leaves its queue usable".into())
}

/// Each call's kind and instance, and whether it had an event.
#[derive(Default)]
struct Log(Mutex<Vec<(ActivityKind, u64, bool)>>);

impl Observer for Log {
    fn begin(&self, it: &Activity<'_>) {
        let call = (it.kind, it.instance, it.event.is_some());
        self.0.lock().push(call);
    }

    fn end(&self, activity: &Activity<'_>) {
        self.begin(activity);
    }
}

fn observer<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    use ActivityKind::{Submit, WaitEvent, WaitQueue};
    let log = Arc::new(Log::default());
    let queue = profiling(rig.context()).observer(log.clone()).build()?;
    spin(&queue, SHORT, &[])?.wait_timeout(PATIENCE)?;
    queue.wait_timeout(PATIENCE)?;

    let calls = log.0.lock().clone();
    let [a, b, c] = [0, 2, 4].map(|index| calls.get(index).map_or(0, |call| call.1));
    let expected = [
        [(Submit, a, false), (Submit, a, true)],
        [(WaitEvent, b, true); 2],
        [(WaitQueue, c, false); 2],
    ];
    ensure!(
        calls == expected.as_flattened() && a < b && b < c,
        "an observer of a submission and two waits heard {calls:?}"
    );
    Ok("an observer hears each submission and wait begin and end".into())
}
