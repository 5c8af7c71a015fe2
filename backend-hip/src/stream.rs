use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use gputick_core::backend::kit::{Lease, Owner};
use gputick_core::backend::{ClockDomain, Gate};
use gputick_core::{Context, Error, ErrorKind, Result, Stream, TimingEvent};
use hip_runtime_sys::{hipStream_t, hipStreamCaptureStatus, hipStreamNonBlocking};
use parking_lot::Mutex;

use crate::abilities::ABILITIES;
use crate::status::Status;
use crate::{HipContext, HipEvent, runtime};

/// A HIP stream. Clones name the same stream.
#[derive(Clone, Debug)]
pub struct HipStream(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    handle: Handle,
    lease: Lease,
    context: HipContext,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Handle(hipStream_t);

// SAFETY: the runtime locks a stream while it uses it.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    const NULL: Self = Self(ptr::null_mut());
    const PER_THREAD: Self = Self(ptr::without_provenance_mut(2));

    /// Whether it names a stream of whichever device is current: null, legacy or per-thread.
    #[inline]
    fn is_default(self) -> bool {
        self.0 <= Self::PER_THREAD.0
    }
}

impl HipStream {
    /// The null stream, which is ordered with every blocking stream of `context`'s device.
    pub fn legacy(context: &HipContext) -> Self {
        Self::new(
            context,
            Handle::NULL,
            Lease::borrowed(context.domain(), None),
        )
    }

    /// The per-thread default stream: on each thread, that thread's own.
    pub fn per_thread(context: &HipContext) -> Self {
        Self::new(
            context,
            Handle::PER_THREAD,
            Lease::borrowed(context.domain(), None),
        )
    }

    /// Borrows a stream of the program's, or a default stream. It is never destroyed from here.
    ///
    /// # Safety
    /// `raw` is a stream that outlives the result and its clones.
    ///
    /// # Errors
    /// [`WrongContext`](ErrorKind::WrongContext) if it is on another device than `context`.
    pub unsafe fn from_raw(context: &HipContext, raw: hipStream_t) -> Result<Self> {
        // SAFETY: the caller's promise is the same.
        unsafe { Self::borrow(context, raw, None) }
    }

    /// As [`from_raw`](Self::from_raw), and keeps `owner` alive, whose drop destroys the stream.
    ///
    /// # Safety
    /// `raw` is a stream that lives as long as `owner`.
    ///
    /// # Errors
    /// As for [`from_raw`](Self::from_raw).
    pub unsafe fn from_owner(context: &HipContext, raw: hipStream_t, owner: Owner) -> Result<Self> {
        // SAFETY: the caller's promise is the same.
        unsafe { Self::borrow(context, raw, Some(owner)) }
    }

    /// The runtime's handle, valid while `self` lives.
    #[inline]
    pub fn as_raw(&self) -> hipStream_t {
        self.0.handle.0
    }

    /// The context that the stream belongs to.
    #[inline]
    pub fn context(&self) -> &HipContext {
        &self.0.context
    }

    unsafe fn borrow(context: &HipContext, raw: hipStream_t, owner: Option<Owner>) -> Result<Self> {
        const OPERATION: &str = "attach to a HIP stream";
        let lease = Lease::borrowed(context.domain(), owner);
        context.domain().check_process(OPERATION)?;
        // SAFETY: the caller vouches for the stream.
        let device = || unsafe { runtime::hipGetStreamDeviceId(raw) };
        if Handle(raw).is_default() || device() == context.device().as_raw() {
            Ok(Self::new(context, Handle(raw), lease))
        } else {
            Err(Error::new(ErrorKind::WrongContext, OPERATION))
        }
    }

    pub(crate) fn create(context: &HipContext) -> Result<Self> {
        // SAFETY: the output is valid.
        let create = |out| unsafe { runtime::hipStreamCreateWithFlags(out, hipStreamNonBlocking) };
        let raw = context.create("create a stream", create)?;
        retire(None);
        Ok(Self::new(
            context,
            Handle(raw),
            Lease::owned(context.domain()),
        ))
    }

    fn new(context: &HipContext, handle: Handle, lease: Lease) -> Self {
        let context = context.clone();
        Self(Arc::new(Inner {
            handle,
            lease,
            context,
        }))
    }

    /// Makes a call on the stream. Only a default stream needs its device to be current.
    #[inline]
    fn call(
        &self,
        operation: &'static str,
        call: impl FnOnce(hipStream_t) -> Status,
    ) -> Result<()> {
        if self.0.handle.is_default() {
            return self.context().call(operation, || call(self.as_raw()));
        }
        self.domain().check_process(operation)?;
        call(self.as_raw()).check(operation)
    }
}

impl Stream for HipStream {
    #[inline]
    fn domain(&self) -> &Arc<ClockDomain> {
        self.0.lease.domain()
    }

    #[inline]
    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        let event = event.downcast::<HipEvent>()?;
        // SAFETY: the event and the stream are live.
        let record = |raw| unsafe { runtime::hipEventRecord(event.as_raw(), raw) };
        event.state().record(self.domain(), || {
            // The recorder has asked just before each marker, and the answer is not cheap.
            let is_marker = !event.state().options().fence;
            event.set_captured(!is_marker && self.is_capturing()?);
            self.call("record an event", record)
        })
    }

    fn wait_event(&self, event: &dyn TimingEvent) -> Result<()> {
        const OPERATION: &str = "make a stream wait";
        let event = event.downcast::<HipEvent>()?;
        event.state().check_recorded(OPERATION)?;
        // SAFETY: the event and the stream are live.
        let wait = |raw| unsafe { runtime::hipStreamWaitEvent(raw, event.as_raw(), 0) };
        self.call(OPERATION, wait)
    }

    fn synchronize(&self) -> Result<()> {
        const OPERATION: &str = "wait for a stream";
        if self.is_capturing()? {
            return Err(Error::new(ErrorKind::Capturing, OPERATION));
        }
        // SAFETY: the stream is live.
        let wait = || unsafe { runtime::hipStreamSynchronize(self.as_raw()) };
        self.context().call_relaxed(OPERATION, wait)
    }

    #[inline]
    fn is_capturing(&self) -> Result<bool> {
        let idle = hipStreamCaptureStatus::hipStreamCaptureStatusNone as u32;
        let (mut capture, mut beside_a_capture) = (idle, false);
        let asked = self.call("ask whether a stream is capturing", |raw| {
            // SAFETY: the stream is live, and the output has the size of the enum.
            let status = unsafe { runtime::hipStreamIsCapturing(raw, (&raw mut capture).cast()) };
            beside_a_capture = status == Status::CAPTURE_IMPLICIT;
            status
        });
        if beside_a_capture {
            return Ok(true);
        }
        asked.map(|()| capture != idle)
    }

    #[inline]
    fn is_per_thread(&self) -> bool {
        self.0.handle == Handle::PER_THREAD
    }

    fn spin(&self, duration: Duration) -> Result<()> {
        ABILITIES.spin(self.context(), self, duration)
    }

    fn gate(&self, limit: Duration) -> Result<Box<dyn Gate>> {
        ABILITIES.gate(self.context(), self, limit)
    }

    fn flush_l2(&self) -> Result<()> {
        ABILITIES.flush_l2(self.context(), self)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.lease.must_destroy() {
            retire(Some(self.handle));
        }
    }
}

/// Destroys each dropped stream that is idle by now. Destroying a busy one would wait for it.
fn retire(dropped: Option<Handle>) {
    static BUSY: Mutex<Vec<Handle>> = Mutex::new(Vec::new());

    let mut streams = BUSY.lock();
    streams.extend(dropped);
    streams.retain(|&Handle(raw)| {
        // SAFETY: the stream is ours, and leaves the list as it is destroyed.
        unsafe {
            let busy = runtime::relaxed(|| runtime::hipStreamQuery(raw)) == Status::NOT_READY;
            if !busy {
                runtime::hipStreamDestroy(raw).withdraw();
            }
            busy
        }
    });
}
