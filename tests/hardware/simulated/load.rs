use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use gputick::compute::{DeviceBuffer, HostBuffer};
use gputick::profiler::Limits;
use gputick::{Context, Profiler, Result, Stream};

use super::{Driver, open};
use crate::fixture::{Gpu, PATIENCE, at_least, micros, millis, records};
use crate::service::{counts, profile};

#[test]
#[ignore = "needs the simulated driver"]
fn with_no_reader_live_events_level_off_and_all_are_destroyed_in_the_end() -> Result<()> {
    const PENDING: usize = 200;
    const SPANS: u64 = 30_000;
    let context = open(0)?;
    let (driver, stream) = (Driver::of(&context), context.create_stream()?);
    let mut limits = Limits::default();
    limits.pending_spans = PENDING;
    let profiler = Profiler::builder(&context).limits(limits).build()?;
    let track = profiler.track("main", &stream)?;

    // At first the stream is held, so that the spans pile up.
    let gate = stream.gate(PATIENCE)?;
    for index in 0..SPANS {
        if index == 1_000 {
            gate.open();
        }
        match index % 100 {
            0 => drop(track.start("returned early")),
            1 => assert!(
                catch_unwind(AssertUnwindSafe(|| {
                    let _span = track.span("panicked");
                    resume_unwind(Box::new(()));
                }))
                .is_err()
            ),
            _ => track.span("ended").end(),
        }
        // Each pending span holds two markers, and may hold a base event.
        assert!(driver.count(c"live_events") <= 3 * PENDING as u64);
    }
    records(&profiler)?;
    let counts = counts(&profiler);
    assert_eq!((counts.begun, counts.pending), (SPANS, 0));
    assert!(
        counts.abandoned > 0 && counts.dropped > 0 && counts.failed == 0,
        "{counts}"
    );

    drop((track, profiler, stream));
    assert_eq!(driver.live_handles(&context)?, 0);
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn nested_and_overlapping_spans_wait_for_nothing_and_are_busy_for_their_union() -> Result<()> {
    let gpu = Gpu::open()?;
    let (driver, (profiler, track)) = (Driver::of(&gpu.context), profile(&gpu)?);
    let waits = driver.count(c"synchronizations");
    let mut nest = vec![track.start("nested")];
    while nest.len() < 1000 {
        nest.push(nest[nest.len() - 1].child("nested"));
    }
    gpu.stream.spin(millis(10))?;
    nest.into_iter().rev().for_each(gputick::SpanToken::end);

    let records = records(&profiler)?;
    assert_eq!(driver.count(c"synchronizations"), waits);
    assert_eq!(records.len(), 1000);
    assert!(
        records
            .iter()
            .all(|record| record.timing.duration() >= at_least(millis(10)))
    );
    // Busy time is the outermost span's, in device time. This runs on the real host clock, which NTP
    // may slew, and then each span converts at a rate of its own. Otherwise the range is one value.
    let on_host = |record: &gputick::Record| record.timing.end - record.timing.start;
    let outermost = records.iter().map(on_host).max().unwrap();
    let converted = records.iter().map(|record| {
        let rate = record.timing.duration().div_duration_f64(on_host(record));
        (outermost.as_nanos() as f64 * rate).round() as u64
    });
    let range = converted.clone().min().unwrap()..=converted.max().unwrap();
    let snapshot = profiler.snapshot();
    let busy = snapshot.row("main", "nested").unwrap().busy.unwrap();
    assert!(range.contains(&busy.nanos), "{busy:?} is not in {range:?}");
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn modules_and_buffers_are_freed_and_the_abilities_load_once() -> Result<()> {
    let gpu = Gpu::open()?;
    let driver = Driver::of(&gpu.context);
    let use_everything = || {
        let stream = open(0)?.create_stream()?;
        gpu.module()?.kernel("add")?;
        HostBuffer::new(&gpu.context, 64)?
            .upload(&stream, &DeviceBuffer::new(&gpu.context, 64)?)?;
        drop(stream.gate(PATIENCE)?);
        stream.spin(micros(1))?;
        stream.flush_l2()?;
        stream.synchronize()?;
        drop(stream);
        let kept = [c"live_modules", c"live_allocations"].map(|name| driver.count(name));
        Result::<_>::Ok((kept, driver.live_handles(&gpu.context)?))
    };
    // The abilities keep their module, the gates' page and the flush's buffer. The stream is the GPU's.
    for _ in 0..3 {
        assert_eq!(use_everything()?, ([1, 2], 1));
    }
    Ok(())
}
