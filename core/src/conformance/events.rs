//! An event's whole life.

use std::any::Any;
use std::time::Duration;

use super::check::{Check, Outcome, refused};
use super::rig::{HOLD, Rig, between};
use crate::backend::ErrorKind::{NeverRecorded, NotReady, TimingOff, WrongBackend};
use crate::backend::{
    Context, Elapsed, Error, EventOptions, EventState, Result, Stream, TimingEvent,
};

pub(super) fn checks<C: Context>() -> Vec<Check<C>> {
    vec![
        Check::new("event-options", options),
        Check::new("event-misuse", misuse),
        Check::new("event-elapsed", elapsed),
        Check::new("event-polling", polling),
        Check::new("event-pending", pending),
        Check::new("event-reuse", reuse),
        Check::new("event-reuse-pending", reuse_while_pending),
        Check::new("event-drop", drop_while_pending),
    ]
}

fn options<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let first = rig.mark_done(&stream)?;
    for bits in 0..8 {
        let options = EventOptions {
            timing: bits & 1 != 0,
            blocking_wait: bits & 2 != 0,
            fence: bits & 4 != 0,
        };
        let event = rig.context().create_event(options)?;
        ensure!(
            event.state().options() == options,
            "an event made with {options:?} reports other options"
        );
        stream.record(&event)?;
        event.wait()?;
        ensure!(
            event.query()?,
            "an event made with {options:?} was still pending after a wait"
        );
        if options.timing {
            between(&first, &event)?;
        }
    }
    Ok("events with each of the 8 sets of options record and complete".into())
}

fn misuse<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let done = rig.mark_done(&stream)?;

    let new = rig.event()?;
    refused(new.query(), NeverRecorded, "querying a new event")?;
    refused(new.wait(), NeverRecorded, "waiting for a new event")?;
    let waiting = stream.wait_event(&new);
    refused(waiting, NeverRecorded, "a stream's wait for a new event")?;

    let untimed = rig.context().create_event(EventOptions::UNTIMED)?;
    stream.record(&untimed)?;
    untimed.wait()?;
    for (event, kind, attempt) in [
        (&new, NeverRecorded, "timing a new event"),
        (&untimed, TimingOff, "timing an untimed event"),
    ] {
        refused(event.elapsed_since(&done), kind, attempt)?;
        refused(done.elapsed_since(event), kind, attempt)?;
    }

    let foreign = Foreign(EventState::new(rig.context().domain(), EventOptions::TIMED));
    foreign.0.assume_recorded();
    let attempt = "using another backend's event";
    refused(stream.record(&foreign), WrongBackend, attempt)?;
    refused(stream.wait_event(&foreign), WrongBackend, attempt)?;
    refused(done.elapsed_since(&foreign), WrongBackend, attempt)?;
    Ok("never recorded, timing off and wrong backend each have their own error".into())
}

fn elapsed<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let pause = Duration::from_millis(1) + 2 * rig.tick();
    let mark = || {
        rig.host().sleep(pause);
        rig.mark_done(&stream)
    };
    let (first, second, third) = (mark()?, mark()?, mark()?);

    let whole = between(&first, &third)?;
    ensure!(!whole.is_zero(), "no time passed between two events");
    let agrees = |nanos: i64, expected: Duration| {
        u128::from(nanos.abs_diff(expected.as_nanos() as i64)) <= rig.slack(expected).as_nanos()
    };
    let parts = between(&first, &second)? + between(&second, &third)?;
    ensure!(
        agrees(parts.as_nanos() as i64, whole),
        "two parts of {whole:?} add up to {parts:?}"
    );
    let reversed = first.elapsed_since(&third)?.as_nanos();
    ensure!(
        agrees(-reversed, whole),
        "a pair that is {whole:?} apart reads {reversed} ns when reversed"
    );
    let none = first.elapsed_since(&first)?.as_nanos();
    ensure!(none == 0, "an event lies {none} ns from itself");
    Ok("times add up, a reversed pair is negative, and an event is 0 from itself".into())
}

fn polling<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let queried = rig.mark(&stream)?;
    rig.poll("completing an event that is only queried", || {
        queried.query()
    })?;

    let read = rig.mark(&stream)?;
    rig.poll("completing an event that is only read", || {
        match read.elapsed_since(&queried) {
            Err(error) if error.kind() == NotReady => Ok(false),
            outcome => outcome.map(|_| true),
        }
    })?;
    Ok("queries alone, and readings alone, see an event complete".into())
}

fn pending<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let done = rig.mark_done(&stream)?;
    for blocking_wait in [false, true] {
        let options = EventOptions {
            blocking_wait,
            ..EventOptions::TIMED
        };
        let event = rig.context().create_event(options)?;
        let ((), busy) = rig.while_busy(&stream, HOLD, "recording or polling an event", || {
            stream.record(&event)?;
            ensure_pending(&event, &done, "a pending event")
        })?;
        event.wait()?;
        ensure!(
            rig.now() >= busy.earliest_end(),
            "a wait returned before the work ahead of its event had ended"
        );
    }
    Ok("an event behind work is not ready, and only a wait blocks for it".into())
}

fn ensure_pending<E: TimingEvent>(event: &E, done: &E, what: &str) -> Outcome<()> {
    ensure!(!event.query()?, "{what} says that it is complete");
    let attempt = format!("timing {what}");
    refused(event.elapsed_since(done), NotReady, &attempt)?;
    refused(done.elapsed_since(event), NotReady, &attempt)?;
    refused(event.elapsed_since(event), NotReady, &attempt)
}

fn reuse<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let (mut older, mut newer) = (rig.mark_done(&stream)?, rig.mark_done(&stream)?);
    for _ in 0..4 {
        between(&older, &newer)?;
        rig.host()
            .sleep(Duration::from_micros(200) + 2 * rig.tick());
        stream.record(&older)?;
        older.wait()?;
        ensure!(
            older.elapsed_since(&newer)?.as_nanos() > 0,
            "an event that was recorded again kept its old time"
        );
        (older, newer) = (newer, older);
    }
    Ok("an event that is recorded again takes the new time".into())
}

fn reuse_while_pending<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let (done, event) = (rig.mark_done(&stream)?, rig.mark_done(&stream)?);
    let (middle, _) = rig.while_busy(&stream, HOLD, "recording an event again", || {
        stream.record(&event)?;
        ensure_pending(&event, &done, "a reused event behind work")?;
        let middle = rig.mark(&stream)?;
        stream.spin(HOLD)?;
        stream.record(&event)?;
        Ok(middle)
    })?;
    event.wait()?;
    let gap = event.elapsed_since(&middle)?.as_nanos();
    ensure!(
        gap >= rig.at_least(HOLD).as_nanos() as i64,
        "an event that was recorded twice while pending kept the first time"
    );
    Ok("a reused event never shows its old time, and the latest record wins".into())
}

fn drop_while_pending<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    let before = rig.mark_done(&stream)?;
    let (after, busy) = rig.while_busy(&stream, HOLD, "dropping a pending event", || {
        drop(rig.mark(&stream)?);
        Ok(rig.mark(&stream)?)
    })?;
    after.wait()?;
    ensure!(
        between(&before, &after)? >= busy.least,
        "dropping a pending event disturbed the next one"
    );
    Ok("dropping a pending event neither waits nor disturbs its stream".into())
}

/// An event of no backend.
struct Foreign(EventState);

impl TimingEvent for Foreign {
    fn state(&self) -> &EventState {
        &self.0
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn query(&self) -> Result<bool> {
        Ok(true)
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn elapsed_since(&self, _: &dyn TimingEvent) -> Result<Elapsed> {
        Err(Error::new(WrongBackend, "read elapsed time"))
    }
}
