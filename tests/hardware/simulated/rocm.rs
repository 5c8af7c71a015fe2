//! The traps in AMD's runtime.

use std::thread;

use gputick::backend::{HostClock, SystemClock};
use gputick::{
    AnyContext, Context, Device, EventOptions, Profiler, Queue, Result, Stream, TimingEvent,
};

use super::Driver;
use crate::fixture::{PATIENCE, micros, millis, records};
use crate::service::counts;

fn open() -> Result<(AnyContext, Driver)> {
    let context = gputick::device("hip")?.context()?;
    Ok((context.clone(), Driver::of(&context)))
}

#[test]
#[ignore = "needs the simulated driver"]
fn the_markers_of_many_probes_are_freed_and_nothing_waits() -> Result<()> {
    let (context, driver) = open()?;
    let (stream, event) = (
        context.create_clock_stream()?,
        context.create_event(EventOptions::MARKER)?,
    );
    let waits = driver.count(c"synchronizations");
    for _ in 0..20_000 {
        stream.record(&event)?;
        assert!(driver.count(c"unflushed_markers") <= 1_000);
    }
    assert_eq!(driver.count(c"synchronizations"), waits);
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn streams_that_only_ever_get_markers_do_not_grow() -> Result<()> {
    let (context, driver) = open()?;
    let streams = [context.create_stream()?, context.create_stream()?];
    let event = context.create_event(EventOptions::MARKER)?;
    let waits = driver.count(c"synchronizations");
    for stream in streams.iter().cycle().take(70_000) {
        stream.record(&event)?;
        assert!(driver.count(c"unflushed_markers") < 33_000);
    }
    assert_eq!(driver.count(c"synchronizations"), waits);
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn dropping_an_idle_stream_does_not_wait_for_another_on_its_hardware_queue() -> Result<()> {
    let (context, driver) = open()?;
    let (idle, event) = (
        context.create_stream()?,
        context.create_event(EventOptions::TIMED)?,
    );
    idle.record(&event)?;
    event.wait()?;
    let others = (0..4)
        .map(|_| context.create_stream())
        .collect::<Result<Vec<_>>>()?;
    let gates = others
        .iter()
        .map(|other| other.gate(PATIENCE))
        .collect::<Result<Vec<_>>>()?;
    drop(idle);
    assert!(!gates.iter().any(|gate| gate.timed_out()));
    drop((gates, others, event));
    assert_eq!(driver.live_handles(&context)?, 0);
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn short_spans_across_the_re_anchoring_of_event_times_all_lie_within_their_bounds() -> Result<()> {
    let (context, driver) = open()?;
    let (profiler, stream) = (Profiler::new(&context)?, context.create_stream()?);
    let track = profiler.track("main", &stream)?;
    // With no gap between the spans, one straddles each of the re-anchorings, every 62.5 ms.
    let until = SystemClock.now() + millis(400);
    let (mut span, mut truths) = (track.span("empty"), Vec::new());
    while SystemClock.now() < until {
        span = span.next("empty");
        truths.push(driver.last_marker(&stream));
        thread::sleep(micros(1));
    }
    span.end();
    let records = records(&profiler)?;
    assert_eq!(
        (counts(&profiler).failed, records.len()),
        (0, truths.len() + 1)
    );
    for (record, truth) in records.iter().zip(truths) {
        let off = record.timing.end.as_nanos().abs_diff(truth.as_nanos());
        assert!(
            u128::from(off) <= record.timing.uncertainty.as_nanos(),
            "{off} ns: {record:?}"
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn four_streams_keep_a_hardware_queue_each_whenever_profiling_begins() -> Result<()> {
    let (context, _) = open()?;
    let mut streams = vec![context.create_stream()?, context.create_stream()?];
    let _profiler = Profiler::new(&context)?;
    streams.extend([context.create_stream()?, context.create_stream()?]);
    let event = context.create_event(EventOptions::TIMED)?;
    for (index, held) in streams.iter().enumerate() {
        let gate = held.gate(PATIENCE)?;
        for other in &streams[index + 1..] {
            other.record(&event)?;
            event.wait()?;
        }
        assert!(!gate.timed_out(), "a stream waited behind stream {index}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn no_marker_flushes_the_cache_before_timed_work() -> Result<()> {
    let (context, driver) = open()?;
    let queue = Queue::builder(&context).profiling(true).build()?;
    let profiler = Profiler::new(&context)?;
    let track = profiler.track("main", &context.create_stream()?)?;
    for _ in 0..3 {
        let before = driver.count(c"fences");
        track.span("empty").end();
        let command = queue.command("spin").submit(|stream| {
            assert_eq!(driver.count(c"fences"), before);
            stream.spin(micros(10))
        })?;
        // Whoever waits for the command must see what it wrote.
        assert_eq!(driver.count(c"fences"), before + 1);
        command.timing()?;
    }
    Ok(())
}
