use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::Arc;

use gputick_core::backend::{ClockDomain, DomainRegistry, ProcessLocal, SystemClock};
use gputick_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::{Calls, GpuDevice, Owner, RawContext, Status, Vendor, output, relaxed};

/// Tells contexts apart. A driver reuses a destroyed context's address, but never its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ContextKey {
    backend: &'static str,
    device: c_int,
    raw: RawContext,
    id: Option<u64>,
}

/// A context of either vendor. All handles to one context share one clock.
#[derive(Clone, Debug)]
pub struct GpuContext(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    key: ContextKey,
    device: GpuDevice,
    /// The vendor's table, kept here to spare each call a virtual one.
    calls: &'static Calls,
    /// Nothing of ours keeps the context alive, so every call asks first whether it still is.
    may_be_destroyed: bool,
    domain: Arc<ClockDomain>,
    owner: Option<ProcessLocal<Owner>>,
}

impl GpuContext {
    /// Borrows a context of the program's, and keeps its `owner` alive.
    ///
    /// # Safety
    /// `raw` is a context on `device` that lives as long as `owner`. With no owner, it is not
    /// destroyed during a call on anything made from it, nor at all before those are dropped, if the
    /// driver gives no [id](Vendor::context_id).
    pub unsafe fn borrow(device: GpuDevice, raw: RawContext, owner: Option<Owner>) -> Result<Self> {
        Self::new(device, raw, owner.is_none(), owner)
    }

    pub(crate) fn new(
        device: GpuDevice,
        raw: RawContext,
        may_be_destroyed: bool,
        owner: Option<Owner>,
    ) -> Result<Self> {
        static DOMAINS: DomainRegistry<ContextKey> = DomainRegistry::new();

        let key = ContextKey {
            backend: device.info().backend,
            device: device.as_raw(),
            raw,
            id: device.vendor().context_id(raw, "open a context")?,
        };
        let domain = DOMAINS.get_or_create(key, || {
            let (info, quirks) = (device.info().clone(), device.description().quirks);
            Ok(ClockDomain::new(info, quirks, Arc::new(SystemClock)))
        })?;
        Ok(Self(Arc::new(Inner {
            key,
            calls: device.vendor().calls(),
            device,
            may_be_destroyed,
            domain,
            owner: owner.map(ProcessLocal::new),
        })))
    }

    /// The driver's handle.
    pub fn as_raw(&self) -> RawContext {
        self.0.key.raw
    }

    /// The device that the context is on.
    pub fn device(&self) -> &GpuDevice {
        &self.0.device
    }

    pub(crate) fn calls(&self) -> &'static Calls {
        self.0.calls
    }

    pub(crate) fn vendor(&self) -> &'static dyn Vendor {
        self.0.device.vendor()
    }

    /// As [`Context::domain`](gputick_core::Context::domain).
    pub fn domain(&self) -> &Arc<ClockDomain> {
        &self.0.domain
    }

    /// Makes this the thread's current context for a while.
    ///
    /// # Errors
    /// [`Forked`](ErrorKind::Forked) or a driver error.
    pub fn enter(&self, operation: &'static str) -> Result<Entered<'_>> {
        self.check_usable(operation)?;
        Ok(Entered {
            context: self,
            undo: self.vendor().enter(self, operation)?,
            on_one_thread: PhantomData,
        })
    }

    /// Makes `call` with this context current, and where it cannot break a graph capture.
    ///
    /// # Errors
    /// [`Forked`](ErrorKind::Forked), [`DeviceLost`](ErrorKind::DeviceLost), or the call's.
    pub fn run(&self, operation: &'static str, call: impl FnOnce(&Calls) -> Status) -> Result<()> {
        self.create(operation, |calls, _| call(calls))
    }

    /// [Runs](Self::run) a call that writes one result.
    pub fn create<T: Default>(
        &self,
        operation: &'static str,
        call: impl FnOnce(&Calls, *mut T) -> Status,
    ) -> Result<T> {
        self.check_alive(operation)?;
        let (_entered, vendor) = (self.enter(operation)?, self.vendor());
        output(vendor, operation, |out| {
            relaxed(vendor, || call(vendor.calls(), out))
        })
    }

    /// The one `T` of this native context, which `make` makes on first use. It is never dropped,
    /// since freeing a module or memory waits for the device, so it must not hold the context.
    pub(crate) fn resident<T: Any + Send + Sync>(
        &self,
        operation: &'static str,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<&'static T> {
        type Slot = Mutex<Option<&'static (dyn Any + Send + Sync)>>;
        static SLOTS: Mutex<BTreeMap<(ContextKey, TypeId), Arc<Slot>>> =
            Mutex::new(BTreeMap::new());

        self.domain().check_process(operation)?;
        // Each has a lock of its own, since `make` may wait for the device.
        let key = (self.0.key, TypeId::of::<T>());
        let slot = Arc::clone(SLOTS.lock().entry(key).or_default());
        let mut slot = slot.lock();
        if let Some(made) = slot.and_then(|made| (made as &dyn Any).downcast_ref()) {
            return Ok(made);
        }
        let value: &T = Box::leak(Box::new(make()?));
        *slot = Some(value);
        // Without an id, a successor at the same address would be handed this context's `T`, so the
        // context's owner stays too.
        if self.0.key.id.is_none() && self.0.owner.is_some() {
            std::mem::forget(self.clone());
        }
        Ok(value)
    }

    /// Checks that `other` is a handle to the same native context.
    pub(crate) fn check_same(&self, other: &Self, operation: &'static str) -> Result<()> {
        let same = self.0.key == other.0.key;
        let kind = if self.0.key.backend == other.0.key.backend {
            ErrorKind::WrongContext
        } else {
            ErrorKind::WrongBackend
        };
        same.then_some(())
            .ok_or_else(|| Error::new(kind, operation))
    }

    /// Checks that the context is this process's, and was neither destroyed nor reset. The handles
    /// of one that was answer with an error for a while, and crash once another context is made.
    #[inline(never)]
    pub(crate) fn check_alive(&self, operation: &'static str) -> Result<()> {
        self.domain().check_process(operation)?;
        let alive = self.vendor().context_id(self.as_raw(), operation)? == self.0.key.id;
        alive
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::DeviceLost, operation))
    }

    /// As much of [`check_alive`](Self::check_alive) as a call on the hot path can afford.
    #[inline]
    pub(crate) fn check_usable(&self, operation: &'static str) -> Result<()> {
        if self.0.may_be_destroyed {
            self.check_alive(operation)
        } else {
            self.domain().check_process(operation)
        }
    }
}

/// Keeps a context current on this thread. Dropping it restores the one that was current before.
#[derive(Debug)]
#[must_use = "the context is current only while this lives"]
pub struct Entered<'context> {
    context: &'context GpuContext,
    undo: Option<c_int>,
    on_one_thread: PhantomData<*const ()>,
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        if let Some(undo) = self.undo.filter(|_| !self.context.domain().is_inherited()) {
            self.context.vendor().leave(undo);
        }
    }
}
