use std::any::Any;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use gputick_core::backend::EventState;
use gputick_core::backend::kit::Lease;
use gputick_core::{Context, Elapsed, Error, ErrorKind, EventOptions, Result, TimingEvent};
use hip_runtime_sys::{hipEvent_t, hipEventDisableTiming};

use crate::status::Status;
use crate::{HipContext, runtime};

/// `hipEventDisableSystemFence`, which is newer than the bindings.
const DISABLE_SYSTEM_FENCE: u32 = 0x2000_0000;
/// How long a blocking wait sleeps between looks.
const NAP: Duration = Duration::from_micros(50);

/// The flags that make events cheaper, each zero if this runtime rejects it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EventFlags {
    untimed: u32,
    unfenced: u32,
}

impl EventFlags {
    /// Tries each flag on the current device.
    pub(crate) fn by_trial() -> Self {
        let [untimed, unfenced] = [hipEventDisableTiming, DISABLE_SYSTEM_FENCE].map(|flag| {
            let mut event = ptr::null_mut();
            // SAFETY: the output is valid.
            let create = || unsafe { runtime::hipEventCreateWithFlags(&raw mut event, flag) };
            if runtime::relaxed(create).withdraw() != Status::SUCCESS {
                return 0;
            }
            // SAFETY: the event was just made.
            unsafe { runtime::hipEventDestroy(event) }.withdraw();
            flag
        });
        Self { untimed, unfenced }
    }

    fn of(self, options: EventOptions) -> u32 {
        match (options.timing, options.fence) {
            (false, _) => self.untimed,
            (true, false) => self.unfenced,
            (true, true) => 0,
        }
    }
}

/// A HIP event.
#[derive(Debug)]
pub struct HipEvent {
    raw: hipEvent_t,
    /// Whether the runtime stamps it, as one that rejects the flag does for an untimed event too.
    stamped: bool,
    /// Whether its latest recording went into a graph capture. The runtime would answer for the
    /// recording before, or break the capture.
    captured: AtomicBool,
    state: EventState,
    lease: Lease,
    context: HipContext,
}

// SAFETY: the runtime locks an event while it uses it.
unsafe impl Send for HipEvent {}
// SAFETY: as above.
unsafe impl Sync for HipEvent {}

impl HipEvent {
    /// Borrows an event that the program has recorded, and made as `options` say. It is never
    /// destroyed from here.
    ///
    /// # Safety
    /// `raw` is an event of `context`'s device, and outlives the result.
    pub unsafe fn from_raw(context: &HipContext, raw: hipEvent_t, options: EventOptions) -> Self {
        let state = EventState::new(context.domain(), options);
        state.assume_recorded();
        Self {
            raw,
            stamped: options.timing,
            captured: AtomicBool::new(false),
            state,
            lease: Lease::borrowed(context.domain(), None),
            context: context.clone(),
        }
    }

    /// The runtime's handle, valid while `self` lives.
    ///
    /// After recording it yourself, say so with [`EventState::assume_recorded`].
    #[inline]
    pub fn as_raw(&self) -> hipEvent_t {
        self.raw
    }

    /// The context that the event belongs to.
    pub fn context(&self) -> &HipContext {
        &self.context
    }

    pub(crate) fn create(context: &HipContext, options: EventOptions) -> Result<Self> {
        let flags = context.event_flags().of(options);
        // SAFETY: the output is valid.
        let create = |out| unsafe { runtime::hipEventCreateWithFlags(out, flags) };
        Ok(Self {
            raw: context.create("create an event", create)?,
            stamped: flags != hipEventDisableTiming,
            captured: AtomicBool::new(false),
            state: EventState::new(context.domain(), options),
            lease: Lease::owned(context.domain()),
            context: context.clone(),
        })
    }

    #[inline]
    pub(crate) fn set_captured(&self, captured: bool) {
        self.captured.store(captured, Ordering::Relaxed);
    }

    #[inline]
    fn check_not_captured(&self, operation: &'static str) -> Result<()> {
        if self.captured.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Capturing, operation));
        }
        Ok(())
    }

    #[inline]
    fn millis_since(&self, earlier: &Self) -> (Status, f32) {
        let mut millis = 0.0;
        // SAFETY: both events are live, and the output is valid.
        let status =
            unsafe { runtime::hipEventElapsedTime(&raw mut millis, earlier.raw, self.raw) };
        (status, millis)
    }

    fn has_completed(&self, operation: &'static str) -> Result<bool> {
        self.state.check_recorded(operation)?;
        self.check_not_captured(operation)?;
        let status = if self.stamped {
            // This is safe beside any capture, and early runtimes notice completion only here.
            self.millis_since(self).0.withdraw()
        } else {
            // SAFETY: the event is live.
            runtime::relaxed(|| unsafe { runtime::hipEventQuery(self.raw) })
        };
        match status {
            Status::NOT_READY => Ok(false),
            status => status.check(operation).map(|()| true),
        }
    }
}

impl TimingEvent for HipEvent {
    #[inline]
    fn state(&self) -> &EventState {
        &self.state
    }

    #[inline]
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn query(&self) -> Result<bool> {
        self.has_completed("query an event")
    }

    fn wait(&self) -> Result<()> {
        let blocking = self.state.options().blocking_wait;
        let pause = if blocking { NAP } else { Duration::ZERO };
        while !self.has_completed("wait for an event")? {
            self.context.domain().host().sleep(pause);
        }
        Ok(())
    }

    #[inline]
    fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        const OPERATION: &str = "read elapsed time";
        let earlier = earlier.downcast::<Self>()?;
        self.state.check_pair(&earlier.state)?;
        self.check_not_captured(OPERATION)?;
        earlier.check_not_captured(OPERATION)?;
        let (status, millis) = self.millis_since(earlier);
        status.check(OPERATION)?;
        Elapsed::from_millis(millis)
    }
}

impl Drop for HipEvent {
    fn drop(&mut self) {
        if self.lease.must_destroy() {
            // SAFETY: the event is ours, and this is its last use.
            unsafe { runtime::hipEventDestroy(self.raw) }.withdraw();
        }
    }
}
