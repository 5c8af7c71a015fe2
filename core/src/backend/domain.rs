use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::{DeviceInfo, HostClock, Process, Result};

/// The ways in which a backend's timers differ from others'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quirks {
    /// The longest step of the device's clock. It is part of every uncertainty.
    pub tick: Duration,
    /// The most by which an event's time is off either way, apart from the tick. It is part of every
    /// uncertainty, and a later event may read up to twice this earlier.
    pub jitter: Duration,
    /// Whether event times speed up and slow down with the host's clock when NTP slews that, as
    /// they do if the driver converts them to host time. A device's own counter does not.
    pub follows_slew: bool,
    /// Whether an event on an idle stream completes promptly, so that the device's clock can be
    /// calibrated against the host's. Where it does not, times are placed from the host's enqueue
    /// times, and marked so.
    pub ties_to_host: bool,
    /// Whether enqueued work may wait on the host until [`Stream::flush`](super::Stream::flush).
    pub batches: bool,
}

impl Quirks {
    /// A well-behaved backend, whose events read a counter that steps by `tick`.
    pub const fn new(tick: Duration) -> Self {
        Self {
            tick,
            jitter: Duration::ZERO,
            follows_slew: false,
            ties_to_host: true,
            batches: false,
        }
    }
}

/// The streams and events whose times a driver can subtract, and which therefore share one clock.
///
/// The backend decides how far a domain reaches: a context on some drivers, a device on others.
pub struct ClockDomain {
    device: DeviceInfo,
    quirks: Quirks,
    host: Arc<dyn HostClock>,
    process: Process,
    serials: AtomicU64,
    /// Weak because the clock owns events, which own the domain.
    clock: Mutex<Option<Weak<dyn Any + Send + Sync>>>,
}

impl ClockDomain {
    /// A new domain, whose times are placed on `host`. This touches no GPU.
    pub fn new(device: DeviceInfo, quirks: Quirks, host: Arc<dyn HostClock>) -> Arc<Self> {
        Arc::new(Self {
            device,
            quirks,
            host,
            process: Process::current(),
            serials: AtomicU64::new(0),
            clock: Mutex::new(None),
        })
    }

    /// The device whose clock this is.
    pub fn device(&self) -> &DeviceInfo {
        &self.device
    }

    /// What the backend declared.
    pub fn quirks(&self) -> Quirks {
        self.quirks
    }

    /// The timeline on which this domain's times are placed.
    pub fn host(&self) -> &dyn HostClock {
        &*self.host
    }

    pub(crate) fn shared_host(&self) -> Arc<dyn HostClock> {
        Arc::clone(&self.host)
    }

    /// Whether the domain was made by a parent process. If so, its driver handles are dead and its
    /// locks may be held for ever, so neither may be touched.
    pub fn is_inherited(&self) -> bool {
        self.process.is_inherited()
    }

    /// Checks that the domain [is not inherited](Self::is_inherited).
    ///
    /// # Errors
    /// [`Forked`](super::ErrorKind::Forked).
    pub fn check_process(&self, operation: &'static str) -> Result<()> {
        self.process.check(operation)
    }

    /// A number that this domain has not given before. A simulated run gets the same ones each time.
    pub(crate) fn next_serial(&self) -> u64 {
        self.serials.fetch_add(1, Ordering::Relaxed)
    }

    /// The domain's one clock, which `start` makes if nobody holds it.
    pub(crate) fn clock_or<T: Any + Send + Sync>(
        &self,
        start: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.check_process("start a clock")?;
        let mut slot = self.clock.lock();
        let running = slot.as_ref().and_then(Weak::upgrade);
        if let Some(clock) = running.and_then(|clock| clock.downcast().ok()) {
            return Ok(clock);
        }
        let clock = Arc::new(start()?);
        *slot = Some(Arc::downgrade(&clock) as _);
        Ok(clock)
    }
}

impl fmt::Debug for ClockDomain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClockDomain")
            .field("device", &self.device)
            .field("quirks", &self.quirks)
            .finish_non_exhaustive()
    }
}

/// Leads every handle to the same native context or device to the same [`ClockDomain`].
///
/// A backend keeps one in a `static`, keyed by whatever its driver shares a clock by.
#[derive(Debug, Default)]
pub struct DomainRegistry<K> {
    domains: Mutex<Vec<(K, Weak<ClockDomain>)>>,
}

impl<K: PartialEq> DomainRegistry<K> {
    /// An empty registry.
    pub const fn new() -> Self {
        Self {
            domains: Mutex::new(Vec::new()),
        }
    }

    /// The live domain for `key`, or else the one that `create` makes.
    ///
    /// # Errors
    /// Those of `create`.
    pub fn get_or_create(
        &self,
        key: K,
        create: impl FnOnce() -> Result<Arc<ClockDomain>>,
    ) -> Result<Arc<ClockDomain>> {
        let mut domains = self.domains.lock();
        domains.retain(|(_, domain)| domain.strong_count() > 0);
        let mut known = domains.iter().filter(|(known, _)| *known == key);
        if let Some(domain) = known.find_map(|(_, domain)| domain.upgrade()) {
            return Ok(domain);
        }
        let domain = create()?;
        domains.push((key, Arc::downgrade(&domain)));
        Ok(domain)
    }
}
