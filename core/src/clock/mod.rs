//! Puts a device's times on the host's clock.
//!
//! ```text
//! probe -> fit -> calibrations --+
//!                                +-> placer -> slew -> placements
//! events, or ticks -> readings --+
//! ```
//!
//! A probe brackets a marker of its own between two reads of the host's clock, and the fit turns
//! brackets into calibrations. There is no thread for that: whoever finds the calibration stale runs
//! the probe. Two sources read the program's markers, and all that follows is arithmetic.

mod base;
mod bounds;
mod drift;
mod events;
mod fit;
mod placement;
mod placer;
mod probe;
mod slew;
mod stamps;
#[cfg(test)]
mod tests;
mod ticks;
mod timebase;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use self::base::{Base, BaseEvents, EventFactory};
#[cfg(feature = "conformance")]
pub(crate) use self::drift::MAX_DRIFT_PPM;
use self::drift::{PPM, share};
pub(crate) use self::events::{EventReader, MarkerId, Subject};
pub(crate) use self::placement::{Placement, Role};
use self::probe::{Probe, Prober};
use self::slew::{Sample, Slew, Timeline};
pub(crate) use self::stamps::StampClock;
use self::ticks::{TickClock, TickSource};
use self::timebase::Timebase;
use crate::backend::{
    ClockDomain, Context, Error, ErrorKind, EventOptions, Result, Stream, Timestamp, TimingEvent,
};

/// One [`ClockDomain`]'s device clock, calibrated against the host's.
///
/// Every profiler and queue in a domain shares one. It assumes that the two clocks' rates differ by
/// at most 500 ppm, and that the difference changes by at most 10 ppm a second. When a probe shows
/// otherwise, as after a suspend, it starts afresh. NTP's slewing does not count toward either limit.
///
/// ```
/// # use gputick_core::Clock;
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// let reading = Clock::of(&context)?.now()?;
/// println!("{:?} on the device, ± {:?}", reading.device, reading.uncertainty);
/// # gputick_core::Result::<()>::Ok(())
/// ```
pub struct Clock {
    domain: Arc<ClockDomain>,
    timebase: Timebase,
    create_event: Arc<EventFactory>,
    create_stream: Box<dyn Fn() -> Result<Box<dyn Stream>> + Send + Sync>,
    stamps: Mutex<Option<Arc<StampClock>>>,
    /// Absent when the backend's clock cannot be calibrated.
    prober: Option<Prober<BaseEvents>>,
    newest: Mutex<Option<Arc<Base>>>,
    renewals: AtomicU64,
    /// In nanoseconds, or `u64::MAX` while it is unknown.
    idle_latency: AtomicU64,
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
    /// How much faster the device's clock runs, in parts per million. Slewing is left out.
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
        let timebase = Timebase {
            slew: Arc::new(Slew::new(domain.shared_host())),
            timeline: if quirks.follows_slew {
                Timeline::Slewed
            } else {
                Timeline::Unslewed
            },
            tick: quirks.tick.as_nanos() as i64,
            jitter: quirks.jitter.as_nanos() as i64,
        };
        let stream = quirks.ties_to_host.then(|| context.create_clock_stream());
        let (context, for_streams) = (context.clone(), context.clone());
        let create_event: Arc<EventFactory> =
            Arc::new(move |options| Ok(Box::new(context.create_event(options)?)));
        let prober = stream.transpose()?.map(|stream| {
            let events = BaseEvents::new(Box::new(stream), Arc::clone(&create_event));
            Prober::start(timebase.clone(), events)
        });
        let clock = Self {
            domain,
            timebase,
            create_event,
            create_stream: Box::new(move || Ok(Box::new(for_streams.create_clock_stream()?))),
            stamps: Mutex::new(None),
            prober,
            newest: Mutex::new(None),
            renewals: AtomicU64::new(0),
            idle_latency: AtomicU64::new(u64::MAX),
        };
        if let Some(prober) = &clock.prober {
            prober.inspect(|probe| clock.publish(probe));
        }
        Ok(clock)
    }

    /// The domain that this clock serves.
    pub fn domain(&self) -> &Arc<ClockDomain> {
        &self.domain
    }

    /// Both clocks, now. This makes no driver call unless the base event is stale.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) if the backend's clock cannot be calibrated,
    /// or [`NotReady`](ErrorKind::NotReady) while the first probe is stuck behind other work.
    pub fn now(&self) -> Result<ClockReading> {
        const OPERATION: &str = "read the device's clock";
        self.domain.check_process(OPERATION)?;
        if self.prober.is_none() {
            return Err(Error::new(ErrorKind::Unsupported, OPERATION));
        }
        self.renew_if_stale(self.domain.host().now());
        let base = self.newest_base();
        let base = base.ok_or(Error::new(ErrorKind::NotReady, OPERATION))?;
        let (calibration, now) = (&base.calibration, Sample::take(self.domain.host()));

        let age = now.on(self.timebase.timeline) - calibration.time.best;
        let device = calibration.device_nanos + age - share(calibration.drift.best, age);
        let drift = calibration.drift.at_distance(age);
        let drift_error = (drift.best - drift.lowest).max(drift.highest - drift.best);
        let uncertainty = calibration.time.error_of(calibration.time.best)
            + share(drift_error, age.abs())
            + now.noise
            + self.timebase.margin();
        Ok(ClockReading {
            host: Timestamp::from_nanos(now.on(Timeline::Slewed) as u64),
            device: Duration::from_nanos(device.max(0) as u64),
            uncertainty: Duration::from_nanos(uncertainty as u64),
            drift_ppm: -drift.best / PPM,
            drift_uncertainty_ppm: drift_error / PPM,
        })
    }

    /// The clock of this domain's stamps. The first call **blocks** while it starts.
    pub(crate) fn stamps(&self) -> Result<Arc<StampClock>> {
        self.domain.check_process("time work in graphs")?;
        let mut stamps = self.stamps.lock();
        if let Some(started) = &*stamps {
            return Ok(Arc::clone(started));
        }
        let started = Arc::new(StampClock::start(self)?);
        Ok(Arc::clone(stamps.insert(started)))
    }

    /// How long after it is recorded a marker on an idle stream is placed, at the high end.
    pub(crate) fn idle_latency(&self) -> Option<Duration> {
        let nanos = self.idle_latency.load(Ordering::Relaxed);
        (nanos != u64::MAX).then(|| Duration::from_nanos(nanos))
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
        self.timebase.slew.sample_if_due(now);
        (self.prober.as_ref())
            .is_some_and(|prober| prober.renew_if_stale(now, |probe| self.publish(probe)))
    }

    fn publish(&self, probe: &Probe<BaseEvents>) {
        self.newest.lock().clone_from(&probe.markers.newest);
        self.renewals.fetch_add(1, Ordering::Release);
        if let Some(latency) = probe.latency {
            let latency = (latency + self.timebase.jitter) as u64;
            self.idle_latency.store(latency, Ordering::Relaxed);
        }
    }

    /// Brings the next probe forward if `base`, which a reading has contradicted, is the newest.
    fn distrust(&self, base: &Base) {
        let newest = self.newest_base();
        if let Some(prober) = &self.prober
            && newest.is_some_and(|newest| std::ptr::eq(&raw const *newest, base))
        {
            prober.hurry(&base.calibration);
        }
    }

    /// A count that changes after [`newest_base`](Self::newest_base) does, and is cheaper to read.
    fn renewals(&self) -> u64 {
        self.renewals.load(Ordering::Acquire)
    }

    fn newest_base(&self) -> Option<Arc<Base>> {
        self.newest.lock().clone()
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
