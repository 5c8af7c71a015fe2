use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{ClockDomain, Elapsed, Error, ErrorKind, Result};

/// A point in a stream that the device stamps with its clock when it gets there.
///
/// An event may be dropped while it is pending. That does not wait.
pub trait TimingEvent: Any + Send + Sync {
    /// The bookkeeping that every backend's events share.
    fn state(&self) -> &EventState;

    /// The backend's own event: `self`, except in a wrapper, which gives the event that it wraps.
    fn as_any(&self) -> &dyn Any;

    /// Whether the latest recording has completed.
    ///
    /// # Errors
    /// [`NeverRecorded`](ErrorKind::NeverRecorded), or [`DeviceLost`](ErrorKind::DeviceLost) when
    /// it never will.
    fn query(&self) -> Result<bool>;

    /// **Blocks** until the latest recording has completed.
    ///
    /// # Errors
    /// As for [`query`](Self::query).
    fn wait(&self) -> Result<()>;

    /// Device time from `earlier` to this event, negative if `earlier` was in fact later. The two
    /// may be the same event.
    ///
    /// This is how results are polled, so it should be cheap and must not allocate.
    ///
    /// # Errors
    /// [`NotReady`](ErrorKind::NotReady) while either event is pending,
    /// [`InvalidReading`](ErrorKind::InvalidReading), [`WrongBackend`](ErrorKind::WrongBackend),
    /// those of [`EventState::check_pair`], or a driver error.
    fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed>;
}

impl dyn TimingEvent {
    /// Recovers a backend's own event type.
    ///
    /// # Errors
    /// [`WrongBackend`](ErrorKind::WrongBackend) if the event is not an `E`.
    pub fn downcast<E: TimingEvent>(&self) -> Result<&E> {
        self.as_any()
            .downcast_ref()
            .ok_or_else(|| Error::new(ErrorKind::WrongBackend, "use an event"))
    }
}

/// How an event is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EventOptions {
    /// The device stamps the event. Recording an untimed event is several times cheaper.
    pub timing: bool,
    /// [`TimingEvent::wait`] puts the thread to sleep, where it would otherwise spin.
    pub blocking_wait: bool,
    /// Completion means that earlier work's writes are visible to the host and to other devices.
    /// Without it, a backend may spare the event its cache flush.
    pub fence: bool,
}

impl EventOptions {
    /// An event that is both timed and waited for. This is the default.
    pub const TIMED: Self = Self {
        timing: true,
        blocking_wait: false,
        fence: true,
    };

    /// An event that only orders work.
    pub const UNTIMED: Self = Self {
        timing: false,
        ..Self::TIMED
    };

    /// An event that only tells the time.
    pub const MARKER: Self = Self {
        fence: false,
        ..Self::TIMED
    };
}

impl Default for EventOptions {
    fn default() -> Self {
        Self::TIMED
    }
}

/// The checks that all backends make on an event.
///
/// Drivers give one code for several misuses, or answer with a stale time. A backend keeps an
/// `EventState` in each event and asks it before the driver, so each misuse has its own error.
#[derive(Debug)]
pub struct EventState {
    domain: Arc<ClockDomain>,
    options: EventOptions,
    recorded: AtomicBool,
}

impl EventState {
    /// The state of a new event.
    pub fn new(domain: &Arc<ClockDomain>, options: EventOptions) -> Self {
        Self {
            domain: Arc::clone(domain),
            options,
            recorded: AtomicBool::new(false),
        }
    }

    /// The domain that the event was made in.
    pub fn domain(&self) -> &Arc<ClockDomain> {
        &self.domain
    }

    /// The options that the event was made with.
    pub fn options(&self) -> EventOptions {
        self.options
    }

    /// Runs `driver_call`, which records the event on a stream of `domain`, and notes the outcome.
    ///
    /// # Errors
    /// [`Forked`](ErrorKind::Forked), [`WrongContext`](ErrorKind::WrongContext), or the call's.
    #[inline]
    pub fn record(
        &self,
        domain: &Arc<ClockDomain>,
        driver_call: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        const OPERATION: &str = "record an event";
        self.domain.check_process(OPERATION)?;
        self.check_domain(domain, OPERATION)?;
        let outcome = driver_call();
        // After a failure the driver still holds the previous time, which must not be read.
        self.recorded.store(outcome.is_ok(), Ordering::Release);
        outcome
    }

    /// Notes a recording that was made outside gputick, through the native handle.
    pub fn assume_recorded(&self) {
        self.recorded.store(true, Ordering::Release);
    }

    /// Checks that the event can be queried or waited for.
    ///
    /// # Errors
    /// [`Forked`](ErrorKind::Forked) or [`NeverRecorded`](ErrorKind::NeverRecorded).
    pub fn check_recorded(&self, operation: &'static str) -> Result<()> {
        self.domain.check_process(operation)?;
        if self.recorded.load(Ordering::Acquire) {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::NeverRecorded, operation))
        }
    }

    /// Checks that the driver can subtract two events.
    ///
    /// # Errors
    /// [`WrongContext`](ErrorKind::WrongContext), [`TimingOff`](ErrorKind::TimingOff), or those of
    /// [`check_recorded`](Self::check_recorded), in that order.
    #[inline]
    pub fn check_pair(&self, other: &Self) -> Result<()> {
        const OPERATION: &str = "read elapsed time";
        self.check_domain(&other.domain, OPERATION)?;
        if !(self.options.timing && other.options.timing) {
            return Err(Error::new(ErrorKind::TimingOff, OPERATION));
        }
        self.check_recorded(OPERATION)?;
        other.check_recorded(OPERATION)
    }

    fn check_domain(&self, domain: &Arc<ClockDomain>, operation: &'static str) -> Result<()> {
        if Arc::ptr_eq(&self.domain, domain) {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::WrongContext, operation))
        }
    }
}
