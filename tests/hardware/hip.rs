//! Living beside a program that uses the HIP runtime itself.

use std::ptr;

use gputick::hip::{HipContext, HipEvent, HipStream};
use gputick::{Context, ErrorKind, EventOptions, Profiler, Result, Stream, TimingEvent};

use crate::fixture::{Gpu, PATIENCE, at_least, kind, millis, records};
use crate::vendor::{self, call};

#[test]
#[ignore = "needs a GPU"]
fn the_handles_of_a_program_outlive_the_profiler() -> Result<()> {
    let gpu = Gpu::of(|| gputick::device("hip"))?;
    let context = gpu.context.native::<HipContext>()?;
    let (mut stream, mut event) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: each handle is used between its creation and its destruction, by its borrowers too.
    unsafe {
        assert_eq!(call!("hip", "hipStreamCreate", &raw mut stream), 0);
        assert_eq!(call!("hip", "hipEventCreate", &raw mut event), 0);
        let borrowed = HipStream::from_raw(context, stream)?;
        let profiler = Profiler::new(context)?;
        let track = profiler.track("theirs", &borrowed)?;
        let span = track.span("spin");
        borrowed.spin(millis(1))?;
        span.end();
        assert!(records(&profiler)?[0].timing.duration() >= at_least(millis(1)));
        drop((track, profiler, borrowed));

        assert_eq!(call!("hip", "hipEventRecord", event, stream), 0);
        HipEvent::from_raw(context, event, EventOptions::TIMED).wait()?;
        assert_eq!(call!("hip", "hipEventQuery", event), 0);
        assert_eq!(call!("hip", "hipEventDestroy", event), 0);
        assert_eq!(call!("hip", "hipStreamDestroy", stream), 0);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn our_failures_do_not_become_the_last_error_of_the_program() -> Result<()> {
    let gpu = Gpu::of(|| gputick::device("hip"))?;
    // SAFETY: the call has no preconditions.
    let last_error = || unsafe { call!("hip", "hipGetLastError") };
    assert_eq!(last_error(), 0);
    let gate = gpu.stream.gate(PATIENCE)?;
    let event = gpu.mark()?;
    assert_eq!(kind(event.elapsed_since(&event)), ErrorKind::NotReady);
    assert_eq!(last_error(), 0);
    gate.open();
    assert!(gputick::compute::DeviceBuffer::new(&gpu.context, 1 << 42).is_err());
    assert_eq!(last_error(), 0);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn an_event_inside_a_capture_refuses_queries_until_it_is_recorded_again() -> Result<()> {
    let gpu = Gpu::of(|| gputick::device("hip"))?;
    for options in [EventOptions::TIMED, EventOptions::UNTIMED] {
        let event = gpu.context.create_event(options)?;
        gpu.stream.record(&event)?;
        assert!(vendor::capture(&gpu.stream, || {
            gpu.stream.record(&event).unwrap();
            let refusals = [kind(event.query()), kind(event.wait())];
            assert_eq!(refusals, [ErrorKind::Capturing; 2]);
        }));
        gpu.stream.record(&event)?;
        event.wait()?;
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn an_event_can_be_queried_and_waited_for_after_its_stream_was_dropped() -> Result<()> {
    let gpu = Gpu::of(|| gputick::device("hip"))?;
    for options in [EventOptions::TIMED, EventOptions::UNTIMED] {
        let (stream, event) = (
            gpu.context.create_stream()?,
            gpu.context.create_event(options)?,
        );
        stream.record(&event)?;
        stream.synchronize()?;
        drop(stream);
        // A stream that was not idle yet goes when the next is made.
        gpu.stream.spin(millis(1))?;
        gpu.stream.synchronize()?;
        gpu.context.create_stream()?.wait_event(&event)?;
        assert!(event.query()?);
        event.wait()?;
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn an_event_can_be_queried_and_waited_for_after_its_stream_began_a_capture() -> Result<()> {
    let gpu = Gpu::of(|| gputick::device("hip"))?;
    let other = gpu.context.create_stream()?;
    for options in [EventOptions::TIMED, EventOptions::UNTIMED] {
        let event = gpu.context.create_event(options)?;
        gpu.stream.record(&event)?;
        assert!(vendor::capture(&gpu.stream, || {
            assert_eq!(event.wait(), Ok(()));
            assert_eq!(event.query(), Ok(true));
            assert_eq!(other.wait_event(&event), Ok(()));
        }));
    }
    Ok(())
}
