//! Living beside a program that uses the HIP runtime itself.

use std::ptr;

use gputick::hip::{HipContext, HipEvent, HipStream, sys};
use gputick::{Context, ErrorKind, EventOptions, Profiler, Result, Stream, TimingEvent};

use crate::fixture::{Gpu, PATIENCE, kind, millis, records};
use crate::vendor;

#[test]
#[ignore = "needs a GPU"]
fn the_handles_of_a_program_outlive_the_profiler() -> Result<()> {
    let gpu = Gpu::of(|| gputick::device("hip"))?;
    let context = gpu.context.native::<HipContext>()?;
    let (mut stream, mut event) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: each handle is used between its creation and its destruction, by its borrowers too.
    unsafe {
        assert_eq!(sys::hipStreamCreate(&raw mut stream) as u32, 0);
        assert_eq!(sys::hipEventCreate(&raw mut event) as u32, 0);
        let borrowed = HipStream::from_raw(context, stream)?;
        let profiler = Profiler::new(context)?;
        let track = profiler.track("theirs", &borrowed)?;
        let span = track.span("spin");
        borrowed.spin(millis(1))?;
        span.end();
        assert!(records(&profiler)?[0].timing.duration() >= millis(1));
        drop((track, profiler, borrowed));

        assert_eq!(sys::hipEventRecord(event, stream) as u32, 0);
        HipEvent::from_raw(context, event, EventOptions::TIMED).wait()?;
        assert_eq!(sys::hipEventQuery(event) as u32, 0);
        assert_eq!(sys::hipEventDestroy(event) as u32, 0);
        assert_eq!(sys::hipStreamDestroy(stream) as u32, 0);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn our_failures_do_not_become_the_last_error_of_the_program() -> Result<()> {
    let gpu = Gpu::of(|| gputick::device("hip"))?;
    // SAFETY: the call has no preconditions.
    let last_error = || unsafe { sys::hipGetLastError() } as u32;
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
