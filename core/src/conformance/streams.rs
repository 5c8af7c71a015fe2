//! The order that streams keep, and the order that they must not add.

use std::time::Duration;

use super::check::{Check, Outcome, Verdict};
use super::rig::{HOLD, LONGEST_HOLD, Rig, between, work_if_able};
use crate::backend::{Context, EventOptions, Result, Stream, TimingEvent};

pub(super) fn checks<C: Context>() -> Vec<Check<C>> {
    vec![
        Check::new("stream-synchronize", synchronize),
        Check::new("stream-wait", wait_event),
        Check::new("stream-drop", drop_while_busy),
        Check::new("order", order).diagnostic(),
        Check::new("null-stream", null_stream).diagnostic(),
        Check::new("hardware-queues", hardware_queues).diagnostic(),
    ]
}

fn synchronize<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let stream = rig.stream()?;
    ensure!(
        !stream.is_capturing()? && !stream.is_per_thread(),
        "a new stream says that it is capturing, or that it is per thread"
    );
    let (clone, event) = (stream.clone(), rig.event()?);
    let ((), busy) = rig.while_busy(&stream, HOLD, "enqueuing", || Ok(clone.record(&event)?))?;
    clone.synchronize()?;
    ensure!(
        rig.now() >= busy.earliest_end() && event.query()?,
        "synchronizing a stream's clone returned before its work had ended"
    );
    Ok("synchronizing waits for all of a stream's work, through any clone".into())
}

fn wait_event<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let (producer, consumer, spare) = (rig.stream()?, rig.stream()?, rig.stream()?);
    for options in [EventOptions::TIMED, EventOptions::UNTIMED] {
        let ((sent, received), _) =
            rig.while_busy(&producer, HOLD, "making a stream wait", || {
                let sent = rig.mark(&producer)?;
                let link = rig.context().create_event(options)?;
                producer.record(&link)?;
                producer.flush()?;
                consumer.wait_event(&link)?;
                // Neither of these may release the consumer.
                spare.record(&link)?;
                drop(link);
                Ok((sent, rig.mark(&consumer)?))
            })?;
        received.wait()?;
        ensure!(
            sent.query()?,
            "a stream ran ahead of the event that it waited for"
        );
        between(&sent, &received)?;
    }
    Ok("a stream waits for an event's recording, even if that is replaced or dropped".into())
}

fn drop_while_busy<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let producer = rig.stream()?;
    let (last, busy) = rig.while_busy(&producer, HOLD, "dropping a busy stream", || {
        let doomed = rig.stream()?;
        doomed.wait_event(&rig.mark(&producer)?)?;
        Ok(rig.mark(&doomed)?)
    })?;
    rig.poll("finishing a dropped stream's work", || last.query())?;
    ensure!(
        rig.now() >= busy.earliest_end(),
        "dropping a stream cut its work short"
    );
    Ok("dropping a busy stream does not wait, and its work still runs".into())
}

fn order<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    const MARKERS: usize = 200;
    let streams = [rig.stream()?, rig.stream()?];
    let mut events: Vec<C::Event> = Vec::new();
    for index in 0..MARKERS {
        let stream = &streams[index / 10 % 2];
        if let Some(last) = events.last().filter(|_| index % 10 == 0) {
            stream.wait_event(last)?;
        }
        if index % 3 == 0 {
            work_if_able(stream, Duration::from_micros(2))?;
        }
        events.push(rig.mark(stream)?);
    }
    streams.iter().try_for_each(Stream::synchronize)?;
    for pair in events.windows(2) {
        between(&pair[0], &pair[1])?;
    }
    Ok(format!(
        "time never ran backwards over {MARKERS} markers, along streams or across their waits"
    ))
}

fn null_stream<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    let Some(default_stream) = &rig.hooks.default_stream else {
        return Err(Verdict::skip("no default stream was given"));
    };
    let (null, ordinary) = (default_stream(rig.context())?, rig.stream()?);
    let (others, event) = (streams(rig, 3)?, rig.event()?);

    let all = others.len();
    if held_behind(rig, &null, None, &others, all - 1)? == all {
        ensure!(
            held_behind(rig, &ordinary, Some(&event), &others, all - 1)? == all,
            "new streams wait for the NULL stream, so the clock's probes would too"
        );
        return Err(Verdict::skip(
            "every stream waits for every other, which hides the NULL stream's own effect",
        ));
    }

    let returned = rig.try_while_busy(&ordinary, HOLD, || Ok(null.record(&event)?))?;
    ordinary.synchronize()?;
    null.synchronize()?;
    if returned.is_none() {
        return Err(Verdict::warn(
            "a marker on the NULL stream blocks the host until other streams are idle, \
             so put spans on those",
        ));
    }
    Ok("work on the NULL stream holds up no stream of ours, and its markers do not block".into())
}

fn hardware_queues<C: Context>(rig: &Rig<'_, C>) -> Outcome {
    const OTHERS: usize = 16;
    const TOLERATED: usize = OTHERS / 2 - 1;
    let (busy, others) = (rig.stream()?, streams(rig, OTHERS)?);
    match held_behind(rig, &busy, Some(&rig.event()?), &others, TOLERATED)? {
        0 => Ok(format!("one busy stream held up none of {OTHERS} others")),
        held @ ..=TOLERATED => Ok(format!(
            "one busy stream held up {held} of {OTHERS} others, so spans on many streams \
             can include each other's work"
        )),
        held => Err(Verdict::warn(format!(
            "one busy stream held up {held} of {OTHERS} others, so spans will include other \
             streams' work; give the driver more hardware queues"
        ))),
    }
}

/// Streams that have been used, since a driver may put off setting one up.
fn streams<C: Context>(rig: &Rig<'_, C>, count: usize) -> Result<Vec<C::Stream>> {
    let used = |_| {
        let stream = rig.stream()?;
        rig.mark_done(&stream).map(|_| stream)
    };
    (0..count).map(used).collect()
}

/// How many of `others` finish a marker only after work on `busy`. A count above `tolerated` has
/// been confirmed behind longer work, in case those streams were merely slow.
///
/// A kernel alone may leave its hardware queue free. An `end` marker that waits for it does not.
fn held_behind<C: Context>(
    rig: &Rig<'_, C>,
    busy: &C::Stream,
    end: Option<&C::Event>,
    others: &[C::Stream],
    tolerated: usize,
) -> Outcome<usize> {
    let mut held = 0;
    for hold in [HOLD, LONGEST_HOLD / 4] {
        let start = rig.mark_done(&others[0])?;
        let (markers, work) = rig.while_busy(busy, hold, "recording on idle streams", || {
            if let Some(end) = end {
                busy.record(end)?;
                busy.flush()?;
            }
            let markers = others.iter().map(|stream| rig.mark(stream));
            Ok(markers.collect::<Result<Vec<_>>>()?)
        })?;
        busy.synchronize()?;
        held = 0;
        for marker in &markers {
            marker.wait()?;
            held += usize::from(between(&start, marker)? >= work.least);
        }
        if held <= tolerated {
            break;
        }
    }
    Ok(held)
}
