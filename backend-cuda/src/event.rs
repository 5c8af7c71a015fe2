use std::any::Any;
use std::ptr;

use cust::sys::{CUevent, CUevent_flags as Flags};
use gputick_core::backend::EventState;
use gputick_core::backend::kit::{Lease, Owner};
use gputick_core::{Context, Elapsed, EventOptions, Result, TimingEvent};

use crate::CudaContext;
use crate::driver;
use crate::status::Status;
use crate::thread::relaxed;

/// A CUDA event.
#[derive(Debug)]
pub struct CudaEvent {
    raw: CUevent,
    state: EventState,
    lease: Lease,
    context: CudaContext,
}

// SAFETY: the driver lets any thread use an event, several at a time.
unsafe impl Send for CudaEvent {}
// SAFETY: as above.
unsafe impl Sync for CudaEvent {}

impl CudaEvent {
    /// Borrows an event that the program has recorded. It is never destroyed from here.
    ///
    /// The driver cannot be asked how an event was made, so `options` must say.
    ///
    /// # Safety
    /// `raw` is an event of `context`, and outlives the result.
    pub unsafe fn from_raw(context: &CudaContext, raw: CUevent, options: EventOptions) -> Self {
        // SAFETY: the caller's promise is the same.
        unsafe { Self::borrow(context, raw, options, None) }
    }

    /// The driver's handle, valid while `self` lives.
    ///
    /// After recording it yourself, say so with [`EventState::assume_recorded`].
    #[inline]
    pub fn as_raw(&self) -> CUevent {
        self.raw
    }

    /// The context that the event belongs to.
    pub fn context(&self) -> &CudaContext {
        &self.context
    }

    /// # Safety
    /// `raw` is an event of `context`, and lives as long as `owner`, or else as the result.
    pub(crate) unsafe fn borrow(
        context: &CudaContext,
        raw: CUevent,
        options: EventOptions,
        owner: Option<Owner>,
    ) -> Self {
        let event = Self::new(
            context,
            raw,
            options,
            Lease::borrowed(context.domain(), owner),
        );
        event.state.assume_recorded();
        event
    }

    pub(crate) fn create(context: &CudaContext, options: EventOptions) -> Result<Self> {
        let flag = |wanted, flag| if wanted { flag as u32 } else { 0 };
        let flags = flag(!options.timing, Flags::CU_EVENT_DISABLE_TIMING)
            | flag(options.blocking_wait, Flags::CU_EVENT_BLOCKING_SYNC);
        // SAFETY: the output is valid.
        let raw = context.create(ptr::null_mut(), "create an event", |out| unsafe {
            driver::cuEventCreate(out, flags)
        })?;
        Ok(Self::new(
            context,
            raw,
            options,
            Lease::owned(context.domain()),
        ))
    }

    fn new(context: &CudaContext, raw: CUevent, options: EventOptions, lease: Lease) -> Self {
        Self {
            raw,
            state: EventState::new(context.domain(), options),
            lease,
            context: context.clone(),
        }
    }

    #[inline]
    fn millis_since(&self, earlier: &Self, millis: &mut f32) -> Status {
        // SAFETY: both events are live, and the output is valid.
        unsafe {
            match self.context.newer().elapsed_v2 {
                Some(elapsed) => elapsed(millis, earlier.raw, self.raw),
                None => driver::cuEventElapsedTime(millis, earlier.raw, self.raw),
            }
        }
    }

    /// Querying an event that was recorded into a capture breaks that capture, in any mode. Asking
    /// for its elapsed time finds that out and does no harm.
    fn check_queryable(&self, operation: &'static str) -> Result<()> {
        self.state.check_recorded(operation)?;
        self.context.check_alive(operation)?;
        match self.millis_since(self, &mut 0.0) {
            Status::CAPTURED_EVENT => Status::CAPTURED_EVENT.check(operation),
            _ => Ok(()),
        }
    }
}

impl TimingEvent for CudaEvent {
    #[inline]
    fn state(&self) -> &EventState {
        &self.state
    }

    #[inline]
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn query(&self) -> Result<bool> {
        const OPERATION: &str = "query an event";
        self.check_queryable(OPERATION)?;
        relaxed(OPERATION, || {
            // SAFETY: the event is live.
            match unsafe { driver::cuEventQuery(self.raw) } {
                Status::NOT_READY => Ok(false),
                status => status.check(OPERATION).map(|()| true),
            }
        })
    }

    fn wait(&self) -> Result<()> {
        const OPERATION: &str = "wait for an event";
        self.check_queryable(OPERATION)?;
        relaxed(OPERATION, || {
            // SAFETY: the event is live.
            unsafe { driver::cuEventSynchronize(self.raw) }.check(OPERATION)
        })
    }

    #[inline]
    fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        const OPERATION: &str = "read elapsed time";
        let earlier = earlier.downcast::<Self>()?;
        self.state.check_pair(&earlier.state)?;
        self.context.check_quickly(OPERATION)?;
        let mut millis = 0.0;
        self.millis_since(earlier, &mut millis).check(OPERATION)?;
        Elapsed::from_millis(millis)
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        if self.lease.must_destroy() && self.context.check_alive("destroy an event").is_ok() {
            // SAFETY: the event is ours, and this is its last use.
            unsafe { driver::cuEventDestroy_v2(self.raw) };
        }
    }
}
