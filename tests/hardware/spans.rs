use std::thread;
use std::time::Duration;

use gputick::backend::{HostClock, SystemClock};
use gputick::{AnyContext, Context, Profiler, Result, Stream, Timestamp, Timing};

use crate::fixture::{Gpu, PATIENCE, at_least, at_once, median, micros, millis, records};
use crate::vendor;

/// Checks a span's times against two host readings that are known to lie outside its work.
#[track_caller]
pub(crate) fn assert_between(timing: Timing, earliest: Timestamp, latest: Timestamp) {
    assert!(
        timing.submit <= timing.start && timing.start <= timing.end,
        "{timing:?}"
    );
    assert!(
        earliest <= timing.start + timing.uncertainty,
        "{timing:?} before {earliest:?}"
    );
    assert!(
        timing.end <= latest + timing.uncertainty,
        "{timing:?} after {latest:?}"
    );
}

#[test]
#[ignore = "needs a GPU and 70 s"]
fn a_short_span_reads_the_same_after_70_seconds() -> Result<()> {
    let gpu = Gpu::open()?;
    let profiler = Profiler::new(&gpu.context)?;
    let track = profiler.track("main", &gpu.stream)?;
    let measure = || {
        // An idle GPU lowers its clocks, which lengthens every launch.
        gpu.stream.spin(millis(200))?;
        gpu.stream.synchronize()?;
        let gate = gpu.stream.gate(PATIENCE)?;
        for _ in 0..101 {
            let _span = track.span("short");
            gpu.stream.spin(micros(10))?;
        }
        gate.open();
        let records = records(&profiler)?;
        Result::<_>::Ok(median(
            records
                .iter()
                .map(|record| record.timing.duration())
                .collect(),
        ))
    };
    let young = measure()?;
    thread::sleep(Duration::from_secs(70));
    let old = measure()?;
    println!("{young:?} at first, {old:?} after 70 s");
    assert!(young >= at_least(micros(10)));
    assert!(young.abs_diff(old) <= gpu.context.domain().quirks().tick);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_span_behind_queued_work_is_submitted_now_and_starts_later() -> Result<()> {
    let gpu = Gpu::open()?;
    let profiler = Profiler::new(&gpu.context)?;
    let track = profiler.track("main", &gpu.stream)?;
    let queued = SystemClock.now();
    gpu.stream.spin(millis(200))?;
    let before = SystemClock.now();
    at_once(|| {
        track.span("behind").end();
        assert!(profiler.collect().is_empty());
    });
    let after = SystemClock.now();

    let timing = records(&profiler)?[0].timing;
    println!("{timing:?}");
    assert!((before..=after).contains(&timing.submit));
    // The spin is 200 ms by the device's clock, which may run 100 ppm fast.
    assert_between(timing, queued + millis(200) - micros(20), SystemClock.now());
    assert!(timing.queue_delay() < millis(210) && timing.uncertainty < millis(1));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn nothing_waits_for_the_clock_beside_64_busy_streams() -> Result<()> {
    let gpu = Gpu::open()?;
    let busy: Vec<_> = (0..64)
        .map(|_| gpu.context.create_stream())
        .collect::<Result<_>>()?;
    let done = gpu.context.create_event(gputick::EventOptions::TIMED)?;
    for stream in &busy {
        stream.spin(millis(200))?;
        // A timed event behind each kernel holds up the whole hardware queue.
        stream.record(&done)?;
    }
    let profiler = at_once(|| Profiler::new(&gpu.context))?;
    let track = at_once(|| profiler.track("main", &gpu.stream))?;
    for _ in 0..3 {
        let before = SystemClock.now();
        at_once(|| {
            let _span = track.span("crowded");
            gpu.stream.spin(micros(10))
        })?;
        gpu.stream.synchronize()?;
        let after = SystemClock.now();
        let timing = records(&profiler)?[0].timing;
        println!("{timing:?}");
        assert_between(timing, before, after);
        assert!(timing.duration() >= at_least(micros(10)));
    }
    busy.iter().try_for_each(Stream::synchronize)
}

/// Runs `step` on a thread of its own, which it must leave as it found it.
fn elsewhere<T: Send>(context: &AnyContext, step: impl FnOnce() -> T + Send) -> T {
    let checked = || {
        let before = vendor::current(context);
        let outcome = step();
        assert_eq!(vendor::current(context), before);
        outcome
    };
    thread::scope(|scope| scope.spawn(checked).join().unwrap())
}

#[test]
#[ignore = "needs a GPU"]
fn a_span_begins_ends_is_read_and_is_dropped_on_four_threads() -> Result<()> {
    let Gpu {
        context, stream, ..
    } = &Gpu::open()?;
    let profiler = Profiler::new(context)?;
    let track = profiler.track("main", stream)?;
    let before = SystemClock.now();
    let token = elsewhere(context, || track.start("shared"));
    stream.spin(millis(1))?;
    elsewhere(context, || token.end());
    let records = elsewhere(context, || records(&profiler))?;
    elsewhere(context, || drop((track, profiler)));
    assert_eq!(records.len(), 1);
    assert!(records[0].timing.duration() >= at_least(millis(1)));
    assert_between(records[0].timing, before, SystemClock.now());
    Ok(())
}
