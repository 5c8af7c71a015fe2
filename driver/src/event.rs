use std::sync::atomic::{AtomicBool, Ordering};

use gputick_core::backend::{EventState, ProcessLocal};
use gputick_core::{Elapsed, Error, ErrorKind, EventOptions, Result};

use crate::{GpuContext, Owner, RawEvent, Status};

/// An event of either vendor. Its methods keep the contracts of [`TimingEvent`]'s.
///
/// [`TimingEvent`]: gputick_core::TimingEvent
#[derive(Debug)]
pub struct GpuEvent {
    raw: RawEvent,
    state: EventState,
    captured: AtomicBool,
    /// What keeps an event of the program's alive. One of ours has none.
    owner: Option<ProcessLocal<Owner>>,
    context: GpuContext,
}

#[allow(missing_docs, reason = "the trait documents them")]
impl GpuEvent {
    pub fn create(context: &GpuContext, options: EventOptions) -> Result<Self> {
        let raw = context.vendor().create_event(context, options)?;
        Ok(Self::new(context, raw, options, None))
    }

    /// Borrows an event that the program has recorded, and made as `options` say.
    ///
    /// # Safety
    /// `raw` is an event of `context`, and lives as long as `owner`.
    pub unsafe fn borrow(
        context: &GpuContext,
        raw: RawEvent,
        options: EventOptions,
        owner: Owner,
    ) -> Self {
        let event = Self::new(context, raw, options, Some(owner));
        event.state.assume_recorded();
        event
    }

    fn new(
        context: &GpuContext,
        raw: RawEvent,
        options: EventOptions,
        owner: Option<Owner>,
    ) -> Self {
        Self {
            raw,
            state: EventState::new(context.domain(), options),
            captured: AtomicBool::new(false),
            owner: owner.map(ProcessLocal::new),
            context: context.clone(),
        }
    }

    pub fn as_raw(&self) -> RawEvent {
        self.raw
    }

    pub fn context(&self) -> &GpuContext {
        &self.context
    }

    pub fn state(&self) -> &EventState {
        &self.state
    }

    /// Whether we made the event, and not the program.
    pub fn is_ours(&self) -> bool {
        self.owner.is_none()
    }

    /// Notes whether the latest recording went into a graph capture, for a driver that cannot say.
    pub fn set_captured(&self, captured: bool) {
        self.captured.store(captured, Ordering::Relaxed);
    }

    /// What [`set_captured`](Self::set_captured) noted.
    pub fn is_captured(&self) -> bool {
        self.captured.load(Ordering::Relaxed)
    }

    /// The driver's answer to the event's time since itself. That tells its state, and unlike a
    /// query breaks no capture.
    pub fn status_by_elapsed_time(&self) -> Status {
        let (status, _) = self.millis_since(self);
        self.context.vendor().clear_last_error(status);
        status
    }

    fn millis_since(&self, earlier: &Self) -> (Status, f32) {
        let (calls, mut millis) = (self.context.calls(), 0.0);
        // SAFETY: both events are live, and the output is valid.
        let status = unsafe { calls.event_elapsed(&raw mut millis, earlier.raw, self.raw) };
        (status, millis)
    }

    pub fn query(&self) -> Result<bool> {
        const OPERATION: &str = "query an event";
        self.check_queryable(OPERATION)?;
        let vendor = self.context.vendor();
        match vendor.query_event(self) {
            Status::NOT_READY => Ok(false),
            status => status.check(vendor, OPERATION).map(|()| true),
        }
    }

    pub fn wait(&self) -> Result<()> {
        const OPERATION: &str = "wait for an event";
        self.check_queryable(OPERATION)?;
        let vendor = self.context.vendor();
        vendor.wait_for_event(self).check(vendor, OPERATION)
    }

    #[inline]
    pub fn elapsed_since(&self, earlier: &Self) -> Result<Elapsed> {
        const OPERATION: &str = "read elapsed time";
        self.state.check_pair(&earlier.state)?;
        self.context.check_usable(OPERATION)?;
        if self.is_captured() || earlier.is_captured() {
            return Err(Error::new(ErrorKind::Capturing, OPERATION));
        }
        let (status, millis) = self.millis_since(earlier);
        status.check(self.context.vendor(), OPERATION)?;
        Elapsed::from_millis(millis)
    }

    fn check_queryable(&self, operation: &'static str) -> Result<()> {
        self.state.check_recorded(operation)?;
        if self.is_captured() {
            return Err(Error::new(ErrorKind::Capturing, operation));
        }
        self.context.check_alive(operation)
    }
}

impl Drop for GpuEvent {
    fn drop(&mut self) {
        if self.is_ours() && self.context.check_alive("destroy an event").is_ok() {
            let vendor = self.context.vendor();
            // SAFETY: the event is ours, and this is its last use.
            vendor.clear_last_error(unsafe { vendor.calls().event_destroy(self.raw) });
        }
    }
}
