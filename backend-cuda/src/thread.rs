//! The driver's per-thread state, changed for a while and then put back.

use std::marker::PhantomData;
use std::ptr;

use cust::sys::{CUcontext, CUstreamCaptureMode};
use gputick_core::Result;
use gputick_core::backend::ClockDomain;

use crate::driver::{self, output};

/// Keeps a context current on this thread, from [`CudaContext::enter`](crate::CudaContext::enter).
///
/// Dropping it restores the context that was current before.
#[derive(Debug)]
#[must_use = "the context is current only while this lives"]
pub struct Entered<'context> {
    pushed: bool,
    process: Option<&'context ClockDomain>,
    thread: PhantomData<*const ()>,
}

impl<'context> Entered<'context> {
    /// Makes `context` current. With a `process`, a forked child's drop leaves the driver alone.
    ///
    /// # Safety
    /// `context` is a context that the driver gave out.
    #[inline]
    pub(crate) unsafe fn new(
        context: CUcontext,
        process: Option<&'context ClockDomain>,
        operation: &'static str,
    ) -> Result<Self> {
        // SAFETY: the output is valid.
        let current = output(ptr::null_mut(), operation, |out| unsafe {
            driver::cuCtxGetCurrent(out)
        })?;
        let pushed = current != context;
        if pushed {
            // SAFETY: the caller vouches for the context.
            unsafe { driver::cuCtxPushCurrent_v2(context) }.check(operation)?;
        }
        Ok(Self {
            pushed,
            process,
            thread: PhantomData,
        })
    }
}

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.pushed && !self.process.is_some_and(ClockDomain::is_inherited) {
            let mut popped = ptr::null_mut();
            // SAFETY: the output is valid, and this is the thread that pushed.
            unsafe { driver::cuCtxPopCurrent_v2(&raw mut popped) };
        }
    }
}

/// Runs `calls` in relaxed capture mode. In the default mode a query, a wait or an allocation
/// breaks the graph captures of every thread.
#[inline]
pub(crate) fn relaxed<T>(operation: &'static str, calls: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as u32;
    // SAFETY: the driver reads a mode and writes the previous one, which has the same size.
    let mut exchange =
        || unsafe { driver::cuThreadExchangeStreamCaptureMode((&raw mut mode).cast()) };
    exchange().check(operation)?;
    let outcome = calls();
    exchange();
    outcome
}
