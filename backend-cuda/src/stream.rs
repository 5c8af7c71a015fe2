use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use cust::sys::{CUstream, CUstream_flags, CUstreamCaptureStatus};
use gputick_core::backend::kit::{Lease, Owner};
use gputick_core::backend::{ClockDomain, Gate};
use gputick_core::{Context, Error, ErrorKind, Result, Stream, TimingEvent};

use crate::abilities::ABILITIES;
use crate::status::Status;
use crate::{CudaContext, CudaEvent, driver};

/// `CU_STREAM_PER_THREAD`. It and the handles below it, null and `CU_STREAM_LEGACY`, name a default
/// stream of whichever context is current.
const PER_THREAD: usize = 2;

/// A CUDA stream. Clones name the same stream.
#[derive(Clone, Debug)]
pub struct CudaStream(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    raw: CUstream,
    lease: Lease,
    context: CudaContext,
}

// SAFETY: the driver lets any thread use a stream, several at a time.
unsafe impl Send for Inner {}
// SAFETY: as above.
unsafe impl Sync for Inner {}

impl CudaStream {
    /// The legacy default stream, which is ordered with every blocking stream of `context`.
    pub fn legacy(context: &CudaContext) -> Self {
        Self::new(
            context,
            ptr::null_mut(),
            Lease::borrowed(context.domain(), None),
        )
    }

    /// The per-thread default stream: on each thread, that thread's own.
    pub fn per_thread(context: &CudaContext) -> Self {
        let raw = ptr::without_provenance_mut(PER_THREAD);
        Self::new(context, raw, Lease::borrowed(context.domain(), None))
    }

    /// Borrows a stream of the program's, or a default stream. It is never destroyed from here.
    ///
    /// # Safety
    /// `raw` is a stream that outlives the result and its clones.
    ///
    /// # Errors
    /// [`WrongContext`](ErrorKind::WrongContext) if it is not `context`'s, or a driver error.
    pub unsafe fn from_raw(context: &CudaContext, raw: CUstream) -> Result<Self> {
        // SAFETY: the caller's promise is the same.
        unsafe { Self::borrow(context, raw, None) }
    }

    /// The driver's handle, valid while `self` lives.
    #[inline]
    pub fn as_raw(&self) -> CUstream {
        self.0.raw
    }

    /// The context that the stream belongs to.
    #[inline]
    pub fn context(&self) -> &CudaContext {
        &self.0.context
    }

    /// # Safety
    /// `raw` is a stream that lives as long as `owner`, or else as the result.
    pub(crate) unsafe fn borrow(
        context: &CudaContext,
        raw: CUstream,
        owner: Option<Owner>,
    ) -> Result<Self> {
        const OPERATION: &str = "attach to a CUDA stream";
        let stream = Self::new(context, raw, Lease::borrowed(context.domain(), owner));
        if !stream.is_default() {
            // SAFETY: the caller vouches for the stream, and the output is valid.
            let actual = context.create(ptr::null_mut(), OPERATION, |out| unsafe {
                driver::cuStreamGetCtx(raw, out)
            })?;
            if actual != context.as_raw() {
                return Err(Error::new(ErrorKind::WrongContext, OPERATION));
            }
        }
        Ok(stream)
    }

    pub(crate) fn create(context: &CudaContext) -> Result<Self> {
        // SAFETY: the output is valid.
        let raw = context.create(ptr::null_mut(), "create a stream", |out| unsafe {
            driver::cuStreamCreate(out, CUstream_flags::CU_STREAM_NON_BLOCKING as u32)
        })?;
        Ok(Self::new(context, raw, Lease::owned(context.domain())))
    }

    fn new(context: &CudaContext, raw: CUstream, lease: Lease) -> Self {
        Self(Arc::new(Inner {
            raw,
            lease,
            context: context.clone(),
        }))
    }

    #[inline]
    fn is_default(&self) -> bool {
        self.0.raw.addr() <= PER_THREAD
    }

    /// Makes a call on the stream. Only a default stream needs its context to be current.
    #[inline]
    fn call(&self, operation: &'static str, call: impl FnOnce(CUstream) -> Status) -> Result<()> {
        if self.is_default() {
            let _entered = self.context().enter_to(operation)?;
            return call(self.0.raw).check(operation);
        }
        self.context().check_quickly(operation)?;
        call(self.0.raw).check(operation)
    }
}

impl Stream for CudaStream {
    #[inline]
    fn domain(&self) -> &Arc<ClockDomain> {
        self.0.lease.domain()
    }

    #[inline]
    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        let event = event.downcast::<CudaEvent>()?;
        event.state().record(self.domain(), || {
            // SAFETY: the event and the stream are live.
            self.call("record an event", |raw| unsafe {
                driver::cuEventRecord(event.as_raw(), raw)
            })
        })
    }

    fn wait_event(&self, event: &dyn TimingEvent) -> Result<()> {
        const OPERATION: &str = "make a stream wait";
        let event = event.downcast::<CudaEvent>()?;
        event.state().check_recorded(OPERATION)?;
        event.context().check_quickly(OPERATION)?;
        // SAFETY: the event and the stream are live.
        self.call(OPERATION, |raw| unsafe {
            driver::cuStreamWaitEvent(raw, event.as_raw(), 0)
        })
    }

    fn synchronize(&self) -> Result<()> {
        const OPERATION: &str = "wait for a stream";
        // Waiting for a stream breaks its own capture in any mode.
        if self.is_capturing()? {
            return Err(Error::new(ErrorKind::Capturing, OPERATION));
        }
        self.context().run(OPERATION, || {
            // SAFETY: the stream is live.
            unsafe { driver::cuStreamSynchronize(self.0.raw) }.check(OPERATION)
        })
    }

    #[inline]
    fn is_capturing(&self) -> Result<bool> {
        const NONE: u32 = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as u32;
        let mut capture = NONE;
        self.call("ask whether a stream is capturing", |raw| {
            // SAFETY: the stream is live, and the output has the size of the enum.
            match unsafe { driver::cuStreamIsCapturing(raw, (&raw mut capture).cast()) } {
                // This is the legacy stream, and using it would break another stream's capture.
                Status::CAPTURE_IMPLICIT => {
                    capture = !NONE;
                    Status::SUCCESS
                }
                status => status,
            }
        })?;
        Ok(capture != NONE)
    }

    #[inline]
    fn is_per_thread(&self) -> bool {
        self.0.raw.addr() == PER_THREAD
    }

    fn spin(&self, duration: Duration) -> Result<()> {
        ABILITIES.spin(self.context(), self, duration)
    }

    fn gate(&self, limit: Duration) -> Result<Box<dyn Gate>> {
        // Making a gate reads memory that goes with the context.
        self.context().check_alive("gate a stream")?;
        ABILITIES.gate(self.context(), self, limit)
    }

    fn flush_l2(&self) -> Result<()> {
        ABILITIES.flush_l2(self.context(), self)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.lease.must_destroy() && self.context.check_alive("destroy a stream").is_ok() {
            // SAFETY: the stream is ours, and this is its last use.
            unsafe { driver::cuStreamDestroy_v2(self.raw) };
        }
    }
}
