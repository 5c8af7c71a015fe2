//! What a program does to the driver behind gputick's back, on either vendor.

#![cfg_attr(not(any(feature = "cuda", feature = "hip")), allow(unused))]

#[cfg(feature = "cuda")]
use gputick::cuda::{CudaContext, CudaStream, cust::sys as cu};
#[cfg(feature = "hip")]
use gputick::hip::{HipContext, HipStream, sys as hip};
use gputick::{AnyContext, AnyStream};

use crate::graph::Graph;

pub(crate) const UNKNOWN: &str = "this test needs the cuda or the hip backend";

/// The thread's current context on CUDA, and its current device on HIP.
pub(crate) fn current(context: &AnyContext) -> usize {
    #[cfg(feature = "cuda")]
    if context.native::<CudaContext>().is_ok() {
        let mut current = std::ptr::null_mut();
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
    Graph::capture(stream, during).is_some()
}

/// Runs `calls` with `context` current on this thread.
pub(crate) fn with_current<T>(context: &AnyContext, calls: impl FnOnce() -> T) -> T {
    #[cfg(feature = "cuda")]
    if let Ok(context) = context.native::<CudaContext>() {
        let _entered = context.enter().unwrap();
        return calls();
    }
    #[cfg(feature = "hip")]
    if let Ok(context) = context.native::<HipContext>() {
        let _entered = context.enter().unwrap();
        return calls();
    }
    panic!("{UNKNOWN}")
}

/// The driver's handle for a stream.
pub(crate) fn raw_stream(stream: &AnyStream) -> usize {
    #[cfg(feature = "cuda")]
    if let Ok(stream) = stream.native::<CudaStream>() {
        return stream.as_raw().addr();
    }
    #[cfg(feature = "hip")]
    if let Ok(stream) = stream.native::<HipStream>() {
        return stream.as_raw().addr();
    }
    panic!("{UNKNOWN}")
}
