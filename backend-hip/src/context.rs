use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use gputick_core::backend::{ClockDomain, DomainRegistry, Quirks, SystemClock};
use gputick_core::{Context, Device, EventOptions, Result};

use crate::event::EventFlags;
use crate::status::Status;
use crate::{HipDevice, HipEvent, HipStream, runtime};

/// The slowest timestamp counter of AMD's GPUs runs at 25 MHz.
const TICK: Duration = Duration::from_nanos(40);

/// An opened device. All contexts on one device share one clock.
#[derive(Clone, Debug)]
pub struct HipContext(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    device: HipDevice,
    domain: Arc<ClockDomain>,
    event_flags: EventFlags,
}

impl HipContext {
    /// The device that the context is on.
    #[inline]
    pub fn device(&self) -> &HipDevice {
        &self.0.device
    }

    /// Makes the context's device the thread's current one for a while.
    ///
    /// # Errors
    /// [`Forked`](gputick_core::ErrorKind::Forked) or a runtime error.
    pub fn enter(&self) -> Result<Entered<'_>> {
        Entered::new(self.domain(), "select a device")
    }

    pub(crate) fn open(device: &HipDevice) -> Result<Self> {
        const OPERATION: &str = "open a HIP device";
        static DOMAINS: DomainRegistry<c_int> = DomainRegistry::new();

        runtime::start(OPERATION)?;
        let domain = DOMAINS.get_or_create(device.as_raw(), || {
            let (info, quirks) = (device.info().clone(), Quirks::new(TICK));
            Ok(ClockDomain::new(info, quirks, Arc::new(SystemClock)))
        })?;
        let event_flags = {
            let _entered = Entered::new(&domain, OPERATION)?;
            EventFlags::by_trial()
        };
        Ok(Self(Arc::new(Inner {
            device: device.clone(),
            domain,
            event_flags,
        })))
    }

    pub(crate) fn event_flags(&self) -> EventFlags {
        self.0.event_flags
    }

    /// Makes `call` on this device.
    #[inline]
    pub(crate) fn call(
        &self,
        operation: &'static str,
        call: impl FnOnce() -> Status,
    ) -> Result<()> {
        let _entered = Entered::new(self.domain(), operation)?;
        call().check(operation)
    }

    /// Makes `call` on this device, where it cannot break a graph capture.
    pub(crate) fn call_relaxed(
        &self,
        operation: &'static str,
        call: impl FnOnce() -> Status,
    ) -> Result<()> {
        self.call(operation, || runtime::relaxed(call))
    }

    /// Makes a [relaxed call](Self::call_relaxed) that writes a new handle or address.
    pub(crate) fn create<T>(
        &self,
        operation: &'static str,
        call: impl FnOnce(*mut *mut T) -> Status,
    ) -> Result<*mut T> {
        let mut handle = std::ptr::null_mut();
        self.call_relaxed(operation, || call(&raw mut handle))?;
        Ok(handle)
    }
}

impl Context for HipContext {
    type Stream = HipStream;
    type Event = HipEvent;

    #[inline]
    fn domain(&self) -> &Arc<ClockDomain> {
        &self.0.domain
    }

    fn create_stream(&self) -> Result<HipStream> {
        HipStream::create(self)
    }

    fn create_event(&self, options: EventOptions) -> Result<HipEvent> {
        HipEvent::create(self, options)
    }
}

/// Keeps a device current on this thread, from [`HipContext::enter`].
///
/// Dropping it restores the device that was current before.
#[derive(Debug)]
#[must_use = "the device is current only while this lives"]
pub struct Entered<'context> {
    displaced: Option<c_int>,
    domain: &'context ClockDomain,
    thread: PhantomData<*const ()>,
}

impl<'context> Entered<'context> {
    #[inline]
    fn new(domain: &'context ClockDomain, operation: &'static str) -> Result<Self> {
        domain.check_process(operation)?;
        let (wanted, mut current) = (domain.device().ordinal as c_int, 0);
        // SAFETY: the output is valid.
        unsafe { runtime::hipGetDevice(&raw mut current) }.check(operation)?;
        if current != wanted {
            // SAFETY: the call has no preconditions.
            unsafe { runtime::hipSetDevice(wanted) }.check(operation)?;
        }
        Ok(Self {
            displaced: (current != wanted).then_some(current),
            domain,
            thread: PhantomData,
        })
    }
}

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(device) = self.displaced.filter(|_| !self.domain.is_inherited()) {
            // SAFETY: the call has no preconditions.
            unsafe { runtime::hipSetDevice(device) }.withdraw();
        }
    }
}
