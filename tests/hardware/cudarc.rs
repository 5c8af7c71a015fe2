//! Living beside a program that uses cudarc.

use std::sync::Arc;

use gputick::cuda::cudarc::driver::{self, DriverError, sys::CUresult};
use gputick::cuda::{CudaEvent, CudaStream};
use gputick::{EventOptions, Profiler, Stream, TimingEvent};

use crate::fixture::{Gpu, millis, records};

#[test]
#[ignore = "needs a GPU"]
fn every_cudarc_stream_is_timed_and_its_stored_error_is_left_alone()
-> Result<(), Box<dyn std::error::Error>> {
    let _gpu = Gpu::of(|| gputick::device("cuda"))?;
    for context in [
        driver::CudaContext::new(0)?,
        driver::CudaContext::new_non_primary(0, 0)?,
    ] {
        for theirs in [
            context.new_stream()?,
            context.default_stream(),
            context.per_thread_stream(),
        ] {
            let stored = Err(DriverError(CUresult::CUDA_ERROR_UNKNOWN));
            context.record_err::<()>(stored);
            let stream = CudaStream::from_cudarc(&theirs)?;
            let profiler = Profiler::new(stream.context())?;
            let track = profiler.track("theirs", &stream)?;
            let span = track.span("spin");
            stream.spin(millis(1))?;
            span.end();
            assert!(records(&profiler)?[0].timing.duration() >= millis(1));
            drop((track, profiler, stream));
            assert_eq!(context.check_err(), stored);
            assert_eq!(Arc::strong_count(&theirs), 1);

            let event = Arc::new(theirs.record_event(None)?);
            CudaEvent::from_cudarc(&event, EventOptions::UNTIMED)?.wait()?;
            assert!(event.is_complete());
        }
    }
    Ok(())
}
