//! Ties a device's clock to the host's.
//!
//! Drivers give only differences between events, and coarser ones the longer they are. So the clock
//! keeps a recent *base* event whose host time is known within bounds, and renews it as it ages.
//! There is no thread for that: whoever finds the base stale runs the probe.

mod drift;
mod estimate;
mod fit;
mod probe;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

#[cfg(feature = "conformance")]
pub(crate) use self::drift::MAX_DRIFT_PPM;
pub(crate) use self::drift::{Drift, Rate};
pub(crate) use self::estimate::Estimate;
use self::fit::Tie;
use self::probe::Probe;
use crate::backend::{
    ClockDomain, Context, Error, ErrorKind, EventOptions, Result, Timestamp, TimingEvent,
};

/// A new stream's first events are slow, so a new clock probes a few times running.
const FIRST_PROBES: usize = 4;

/// A completed event whose host time is known.
pub(crate) struct Base {
    pub(crate) event: Box<dyn TimingEvent>,
    pub(crate) tie: Tie,
}

type EventFactory = dyn Fn(EventOptions) -> Result<Box<dyn TimingEvent>> + Send + Sync;

/// The tie between one [`ClockDomain`]'s device clock and the host's.
///
/// Every profiler and queue in a domain shares one. It assumes that the two clocks' rates differ by
/// at most 500 ppm, and that the difference changes by at most 10 ppm a second. When a probe shows
/// otherwise, as after a suspend, it starts afresh.
pub struct Clock {
    domain: Arc<ClockDomain>,
    tick: i64,
    create_event: Box<EventFactory>,
    /// Absent when the backend cannot tie its clock to the host's.
    probe: Option<Mutex<Probe>>,
    /// When the next probe is due, in nanoseconds.
    due: AtomicU64,
    /// Apart from the probe, so that readers never wait for its polling.
    newest: Mutex<Option<Arc<Base>>>,
    renewals: AtomicU64,
}

/// The host's and a device's clock at one moment, from [`Clock::now`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClockReading {
    /// The host's clock.
    pub host: Timestamp,
    /// The device's clock, counted from the [`Clock`]'s first probe. It is a sum of the driver's
    /// rounded readings, so the difference between two may be off by 0.25 ppm of its length.
    pub device: Duration,
    /// The bound on the offset between the two, apart from that rounding.
    pub uncertainty: Duration,
    /// How much faster the device's clock runs, in parts per million.
    pub drift_ppm: f64,
    /// The bound on the error in `drift_ppm`.
    pub drift_uncertainty_ppm: f64,
}

impl Clock {
    /// The clock of `context`'s domain. The first call creates a stream and probes a few times.
    ///
    /// # Errors
    /// When the stream cannot be created.
    pub fn of<C: Context>(context: &C) -> Result<Arc<Self>> {
        context.domain().clock_or(|| Self::start(context))
    }

    fn start<C: Context>(context: &C) -> Result<Self> {
        let domain = Arc::clone(context.domain());
        let quirks = domain.quirks();
        let stream = quirks.ties_to_host.then(|| context.create_clock_stream());
        let context = context.clone();
        let clock = Self {
            domain,
            tick: quirks.tick.as_nanos() as i64,
            create_event: Box::new(move |options| Ok(Box::new(context.create_event(options)?))),
            probe: stream
                .transpose()?
                .map(|stream| Mutex::new(Probe::new(Box::new(stream)))),
            due: AtomicU64::new(u64::MAX),
            newest: Mutex::new(None),
            renewals: AtomicU64::new(0),
        };
        if let Some(probe) = &clock.probe {
            for _ in 0..FIRST_PROBES {
                clock.run(&mut probe.lock());
            }
        }
        Ok(clock)
    }

    /// The domain that this clock serves.
    #[inline]
    pub fn domain(&self) -> &Arc<ClockDomain> {
        &self.domain
    }

    /// Both clocks, now. This makes no driver call unless the base event is stale.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) if the backend cannot tie its clock to the host's,
    /// or [`NotReady`](ErrorKind::NotReady) while the first probe is stuck behind other work.
    pub fn now(&self) -> Result<ClockReading> {
        const OPERATION: &str = "read the device's clock";
        self.domain.check_process(OPERATION)?;
        if self.probe.is_none() {
            return Err(Error::new(ErrorKind::Unsupported, OPERATION));
        }
        let host = self.fresh_now();
        let tie = self.newest.lock().as_ref().map(|base| base.tie);
        let tie = tie.ok_or(Error::new(ErrorKind::NotReady, OPERATION))?;

        let nanos = host.as_nanos() as i64;
        let age = nanos - tie.time.best;
        let device = tie.device_nanos + age - tie.drift.best.of(age);
        let drift = tie.drift.at_distance(age);
        let drift_error = (drift.best - drift.lowest).max(drift.highest - drift.best);
        let uncertainty = tie.time.error_of(tie.time.best) + drift_error.of(age.abs());
        Ok(ClockReading {
            host,
            device: Duration::from_nanos(device.max(0) as u64),
            uncertainty: Duration::from_nanos((uncertainty + self.tick) as u64),
            drift_ppm: -drift.best.as_ppm(),
            drift_uncertainty_ppm: drift_error.as_ppm(),
        })
    }

    /// How long after it is recorded a marker on an idle stream is placed, at the high end.
    #[allow(
        dead_code,
        clippy::unused_self,
        clippy::unnecessary_wraps,
        reason = "to be measured"
    )]
    pub(crate) fn idle_latency(&self) -> Option<Duration> {
        None
    }

    /// The host's time, read after any probe that was due.
    #[inline]
    pub(crate) fn fresh_now(&self) -> Timestamp {
        let now = self.domain.host().now();
        if self.renew_if_stale(now) {
            self.domain.host().now()
        } else {
            now
        }
    }

    /// Probes if that is due at `now` and no other thread is at it. Returns whether it did.
    #[inline]
    pub(crate) fn renew_if_stale(&self, now: Timestamp) -> bool {
        now.as_nanos() >= self.due.load(Ordering::Relaxed) && self.renew(now)
    }

    #[cold]
    fn renew(&self, now: Timestamp) -> bool {
        let Some(mut probe) = self.probe.as_ref().and_then(Mutex::try_lock) else {
            return false;
        };
        let still_due = now.as_nanos() >= self.due.load(Ordering::Relaxed);
        if still_due {
            self.run(&mut probe);
        }
        still_due
    }

    fn run(&self, probe: &mut Probe) {
        let period = probe.run(self);
        *self.newest.lock() = probe.newest().cloned();
        self.renewals.fetch_add(1, Ordering::Release);
        let due = self.domain.host().now() + period;
        self.due.store(due.as_nanos(), Ordering::Relaxed);
    }

    /// Brings the next probe forward to the shortest period after the base, which a reading has
    /// contradicted.
    pub(crate) fn distrust(&self, base: &Base) {
        if self
            .newest
            .lock()
            .as_deref()
            .is_some_and(|newest| std::ptr::eq(newest, base))
        {
            let due = Timestamp::from_nanos(base.tie.time.latest as u64) + probe::MIN_PERIOD;
            self.due.fetch_min(due.as_nanos(), Ordering::Relaxed);
        }
    }

    /// A count that changes after [`newest_base`](Self::newest_base) does, and is cheaper to read.
    #[inline]
    pub(crate) fn renewals(&self) -> u64 {
        self.renewals.load(Ordering::Acquire)
    }

    pub(crate) fn newest_base(&self) -> Option<Arc<Base>> {
        self.newest.lock().clone()
    }

    /// The device's tick, in nanoseconds.
    #[inline]
    pub(crate) fn tick(&self) -> i64 {
        self.tick
    }

    pub(crate) fn create_event(&self, options: EventOptions) -> Result<Box<dyn TimingEvent>> {
        (self.create_event)(options)
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Clock")
            .field("domain", &self.domain)
            .finish_non_exhaustive()
    }
}
