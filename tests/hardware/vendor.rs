//! What a program does to the driver behind gputick's back, on either vendor.

#![cfg_attr(not(any(feature = "cuda", feature = "hip")), allow(unused))]

use std::ptr;

#[cfg(feature = "cuda")]
use gputick::cuda::{CudaContext, CudaStream, cust::sys as cu};
#[cfg(feature = "hip")]
use gputick::hip::{HipContext, HipStream, sys as hip};
use gputick::{AnyContext, AnyStream};

const UNKNOWN: &str = "this test needs the cuda or the hip backend";

/// The thread's current context on CUDA, and its current device on HIP.
pub(crate) fn current(context: &AnyContext) -> usize {
    #[cfg(feature = "cuda")]
    if context.native::<CudaContext>().is_ok() {
        let mut current = ptr::null_mut();
        // SAFETY: the output is valid.
        assert_eq!(unsafe { cu::cuCtxGetCurrent(&raw mut current) } as u32, 0);
        return current.addr();
    }
    #[cfg(feature = "hip")]
    if context.native::<HipContext>().is_ok() {
        let mut current = 0;
        // SAFETY: the output is valid.
        assert_eq!(unsafe { hip::hipGetDevice(&raw mut current) } as u32, 0);
        return current as usize;
    }
    panic!("{UNKNOWN}")
}

/// The legacy and the per-thread default stream.
pub(crate) fn default_streams(context: &AnyContext) -> [AnyStream; 2] {
    #[cfg(feature = "cuda")]
    if let Ok(context) = context.native() {
        return [CudaStream::legacy(context), CudaStream::per_thread(context)].map(AnyStream::new);
    }
    #[cfg(feature = "hip")]
    if let Ok(context) = context.native() {
        return [HipStream::legacy(context), HipStream::per_thread(context)].map(AnyStream::new);
    }
    panic!("{UNKNOWN}")
}

/// Captures `stream` in global mode while `during` runs, and says whether the capture survived.
pub(crate) fn capture(stream: &AnyStream, during: impl FnOnce()) -> bool {
    #[cfg(feature = "cuda")]
    if let Ok(stream) = stream.native::<CudaStream>() {
        let (raw, mut graph) = (stream.as_raw(), ptr::null_mut());
        let global = cu::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
        let _entered = stream.context().enter().unwrap();
        // SAFETY: the stream is live, and a graph is destroyed only if one was made.
        return unsafe {
            assert_eq!(cu::cuStreamBeginCapture_v2(raw, global) as u32, 0);
            during();
            cu::cuStreamEndCapture(raw, &raw mut graph) as u32 == 0
                && cu::cuGraphDestroy(graph) as u32 == 0
        };
    }
    #[cfg(feature = "hip")]
    if let Ok(stream) = stream.native::<HipStream>() {
        let (raw, mut graph) = (stream.as_raw(), ptr::null_mut());
        let global = hip::hipStreamCaptureMode::hipStreamCaptureModeGlobal;
        // SAFETY: the stream is live, and a graph is destroyed only if one was made.
        return unsafe {
            assert_eq!(hip::hipStreamBeginCapture(raw, global) as u32, 0);
            during();
            hip::hipStreamEndCapture(raw, &raw mut graph) as u32 == 0
                && hip::hipGraphDestroy(graph) as u32 == 0
        };
    }
    panic!("{UNKNOWN}")
}
