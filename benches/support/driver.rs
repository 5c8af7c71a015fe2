//! Bare CUDA calls, for the methods that gputick is measured against. Any failure ends the run.

#![allow(dead_code, reason = "each benchmark uses a part")]

use std::ptr;
use std::sync::LazyLock;

use gputick::Device;
use gputick::cuda::cust::sys::{self, CUevent, CUresult};
use gputick::cuda::{CudaContext, CudaStream};

/// The default device's context, and a line that names the card.
pub(crate) fn open() -> gputick::Result<(CudaContext, String)> {
    let context = gputick::default_device()?.context()?;
    let context = context.native::<CudaContext>()?.clone();
    let info = context.device().info();
    let card = format!(
        "{}, CUDA {}",
        info.name,
        info.driver_version.as_deref().unwrap_or("?")
    );
    Ok((context, card))
}

#[track_caller]
pub(crate) fn check(status: CUresult) {
    assert_eq!(status, CUresult::CUDA_SUCCESS);
}

pub(crate) fn get_current_context() {
    // SAFETY: the output is valid.
    check(unsafe { sys::cuCtxGetCurrent(&mut ptr::null_mut()) });
}

pub(crate) fn synchronize_context() {
    // SAFETY: the call has no preconditions.
    check(unsafe { sys::cuCtxSynchronize() });
}

/// A timed event of the current context.
pub(crate) struct BareEvent(CUevent);

impl BareEvent {
    pub(crate) fn new() -> Self {
        let mut event = ptr::null_mut();
        // SAFETY: the output is valid.
        check(unsafe { sys::cuEventCreate(&raw mut event, 0) });
        Self(event)
    }

    pub(crate) fn record(&self, stream: &CudaStream) {
        // SAFETY: both are live.
        check(unsafe { sys::cuEventRecord(self.0, stream.as_raw()) });
    }

    pub(crate) fn synchronize(&self) {
        // SAFETY: the event is live.
        check(unsafe { sys::cuEventSynchronize(self.0) });
    }

    /// Milliseconds by the call that cust and Unified Runtime make.
    pub(crate) fn since(&self, earlier: &Self) -> f32 {
        self.read(earlier, sys::cuEventElapsedTime)
    }

    /// Milliseconds by the quickest call that the driver has.
    pub(crate) fn quickly_since(&self, earlier: &Self) -> f32 {
        self.read(earlier, *NEWEST)
    }

    pub(crate) fn is_pending(&self) -> bool {
        // SAFETY: the event is live, and the output is valid.
        unsafe { NEWEST(&mut 0.0, self.0, self.0) == CUresult::CUDA_ERROR_NOT_READY }
    }

    fn read(&self, earlier: &Self, elapsed: Elapsed) -> f32 {
        let mut millis = 0.0;
        // SAFETY: both are live, and the output is valid.
        check(unsafe { elapsed(&raw mut millis, earlier.0, self.0) });
        millis
    }
}

type Elapsed = unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult;

static NEWEST: LazyLock<Elapsed> = LazyLock::new(|| {
    let (mut version, mut function) = (0, ptr::null_mut());
    // SAFETY: the outputs are valid, and every version of the call has this signature.
    unsafe {
        check(sys::cuDriverGetVersion(&raw mut version));
        check(sys::cuGetProcAddress(
            c"cuEventElapsedTime".as_ptr(),
            &raw mut function,
            version,
            0,
        ));
        std::mem::transmute::<*mut std::ffi::c_void, Elapsed>(function)
    }
});

impl Drop for BareEvent {
    fn drop(&mut self) {
        // SAFETY: this is the event's last use.
        check(unsafe { sys::cuEventDestroy_v2(self.0) });
    }
}
