use std::sync::Arc;

use cust::sys::CUcontext;
use gputick_core::backend::kit::{Lease, Owner};
use gputick_core::backend::{ClockDomain, DomainRegistry, SystemClock};
use gputick_core::{Context, Device, Error, ErrorKind, EventOptions, Result};

use crate::driver::{self, NewerCalls, output};
use crate::status::Status;
use crate::thread::{Entered, relaxed};
use crate::{CudaDevice, CudaEvent, CudaStream};

const ATTACH: &str = "attach to a CUDA context";

/// Tells contexts apart. The driver reuses a destroyed context's address, but never its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ContextKey {
    address: usize,
    id: Option<u64>,
}

impl ContextKey {
    /// Whether the driver gave an id, as it does from CUDA 12.
    pub(crate) fn has_id(self) -> bool {
        self.id.is_some()
    }
}

/// A CUDA context. All handles to one context share one clock.
#[derive(Clone, Debug)]
pub struct CudaContext(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    raw: CUcontext,
    key: ContextKey,
    device: CudaDevice,
    newer: NewerCalls,
    /// Nothing of ours keeps the context alive, so every call asks first whether it still is.
    watched: bool,
    lease: Lease,
}

// SAFETY: the driver lets any thread use a context, several at a time.
unsafe impl Send for Inner {}
// SAFETY: as above.
unsafe impl Sync for Inner {}

impl CudaContext {
    /// Borrows a context of the program's. It is never destroyed from here.
    ///
    /// If the program destroys it, later calls fail with [`DeviceLost`](ErrorKind::DeviceLost) and
    /// drops do nothing, as far as a driver of CUDA 12 or later can tell. To that end every call
    /// asks for the context's id first.
    ///
    /// # Safety
    /// `raw` is a live context. It is not destroyed during a call on anything made from it, nor
    /// while a gate, a [`HostBuffer`](crate::HostBuffer) or an [`Entered`] of it lives. Before
    /// CUDA 12 it outlives all that is made from it, and any later context that is attached.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) for null, or a driver error.
    pub unsafe fn from_raw(raw: CUcontext) -> Result<Self> {
        // SAFETY: the caller's promise is the same.
        unsafe { Self::borrow(raw, None) }
    }

    /// The driver's handle, valid while `self` lives.
    #[inline]
    pub fn as_raw(&self) -> CUcontext {
        self.0.raw
    }

    /// The device that the context is on.
    pub fn device(&self) -> &CudaDevice {
        &self.0.device
    }

    /// Makes this the thread's current context for a while, as cust's modules and buffers need.
    ///
    /// # Errors
    /// [`Forked`](ErrorKind::Forked) or a driver error.
    pub fn enter(&self) -> Result<Entered<'_>> {
        self.enter_to("enter a context")
    }

    /// # Safety
    /// `raw` lives as long as `owner`, or else as [`from_raw`](Self::from_raw) asks.
    pub(crate) unsafe fn borrow(raw: CUcontext, owner: Option<Owner>) -> Result<Self> {
        // SAFETY: the caller vouches for the context.
        unsafe { Self::new(Self::device_of(raw)?, raw, owner.is_none(), owner) }
    }

    /// # Safety
    /// `raw` is null or a live context.
    pub(crate) unsafe fn device_of(raw: CUcontext) -> Result<CudaDevice> {
        if raw.is_null() {
            return Err(Error::new(ErrorKind::InvalidArgument, ATTACH).with_detail("it is null"));
        }
        driver::start(ATTACH)?;
        // SAFETY: the caller vouches for the context.
        let _entered = unsafe { Entered::new(raw, None, ATTACH) }?;
        CudaDevice::current()
    }

    /// # Safety
    /// As for [`borrow`](Self::borrow), and the context is on `device`.
    pub(crate) unsafe fn new(
        device: CudaDevice,
        raw: CUcontext,
        watched: bool,
        owner: Option<Owner>,
    ) -> Result<Self> {
        static DOMAINS: DomainRegistry<ContextKey> = DomainRegistry::new();

        let newer = NewerCalls::look_up()?;
        let key = ContextKey {
            address: raw.addr(),
            id: id_of(raw, &newer, ATTACH)?,
        };
        let domain = DOMAINS.get_or_create(key, || {
            let host = Arc::new(SystemClock);
            Ok(ClockDomain::new(
                device.info().clone(),
                device.quirks(),
                host,
            ))
        })?;
        Ok(Self(Arc::new(Inner {
            raw,
            key,
            device,
            newer,
            watched,
            lease: Lease::borrowed(&domain, owner),
        })))
    }

    pub(crate) fn key(&self) -> ContextKey {
        self.0.key
    }

    #[inline]
    pub(crate) fn newer(&self) -> &NewerCalls {
        &self.0.newer
    }

    /// Checks that the context is this process's, and was neither destroyed nor reset. The handles
    /// of one that was answer with an error for a while, and crash once another context is made.
    pub(crate) fn check_alive(&self, operation: &'static str) -> Result<()> {
        self.domain().check_process(operation)?;
        match id_of(self.0.raw, &self.0.newer, operation)? {
            id if id == self.0.key.id => Ok(()),
            _ => Err(Error::new(ErrorKind::DeviceLost, operation)),
        }
    }

    /// As much of [`check_alive`](Self::check_alive) as a call on the hot path can afford.
    #[inline]
    pub(crate) fn check_quickly(&self, operation: &'static str) -> Result<()> {
        if self.0.watched {
            self.check_alive(operation)
        } else {
            self.domain().check_process(operation)
        }
    }

    #[inline]
    pub(crate) fn enter_to(&self, operation: &'static str) -> Result<Entered<'_>> {
        self.check_quickly(operation)?;
        // SAFETY: `self` keeps the context alive.
        unsafe { Entered::new(self.0.raw, Some(self.domain()), operation) }
    }

    /// Runs `calls` with this context current, and where they cannot break a graph capture.
    pub(crate) fn run<T>(
        &self,
        operation: &'static str,
        calls: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.check_alive(operation)?;
        let _entered = self.enter_to(operation)?;
        relaxed(operation, calls)
    }

    /// [Runs](Self::run) a call that writes one result over `value`.
    pub(crate) fn create<T>(
        &self,
        value: T,
        operation: &'static str,
        call: impl FnOnce(*mut T) -> Status,
    ) -> Result<T> {
        self.run(operation, || output(value, operation, call))
    }
}

impl Context for CudaContext {
    type Stream = CudaStream;
    type Event = CudaEvent;

    #[inline]
    fn domain(&self) -> &Arc<ClockDomain> {
        self.0.lease.domain()
    }

    fn create_stream(&self) -> Result<CudaStream> {
        CudaStream::create(self)
    }

    fn create_event(&self, options: EventOptions) -> Result<CudaEvent> {
        CudaEvent::create(self, options)
    }
}

/// The context's id, from a driver that has them.
fn id_of(raw: CUcontext, newer: &NewerCalls, operation: &'static str) -> Result<Option<u64>> {
    // SAFETY: the output is valid, and the driver answers for a destroyed context with an error.
    let ask =
        |get: unsafe extern "C" fn(_, _) -> _| output(0, operation, |out| unsafe { get(raw, out) });
    newer.context_id.map(ask).transpose()
}
