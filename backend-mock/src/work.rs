use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gputick_core::Timestamp;

/// Work for a simulated device. A [`Duration`] converts to [`Fixed`](Self::Fixed).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kernel {
    /// Lasts this long on the host's clock, at [full speed](crate::Simulator::set_speed).
    Fixed(Duration),
    /// Lasts this long on the device's clock, at any speed.
    Spin(Duration),
    /// Reads a whole buffer, which is quicker if that is still in the L2 cache.
    Read {
        /// Any number that tells this buffer from others.
        buffer: u64,
        /// Its size.
        bytes: u64,
    },
    /// Evicts every buffer from the L2 cache.
    FlushL2,
    /// Faults after this long. From then on, every call in its context fails, and the times of
    /// later work mean nothing.
    Faulting(Duration),
}

impl From<Duration> for Kernel {
    fn from(duration: Duration) -> Self {
        Self::Fixed(duration)
    }
}

/// When something truly ran, on the host's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    /// When it began.
    pub start: Timestamp,
    /// When it finished.
    pub end: Timestamp,
}

impl Interval {
    /// How long it ran.
    pub fn duration(self) -> Duration {
        self.end - self.start
    }
}

/// The truth about one command: when it runs, which may lie in the future.
///
/// A marker's start and end are both the moment at which it is stamped.
#[derive(Clone, Debug)]
pub struct Work(Schedule);

#[derive(Clone, Debug)]
enum Schedule {
    Known(Interval),
    Promised(Arc<OnceLock<Interval>>),
}

impl Work {
    /// When the command runs. That is unknown while a closed gate or an unflushed batch holds it,
    /// and for ever if it was captured into a graph.
    #[inline]
    pub fn interval(&self) -> Option<Interval> {
        match &self.0 {
            Schedule::Known(interval) => Some(*interval),
            Schedule::Promised(promise) => promise.get().copied(),
        }
    }

    /// When the command begins.
    ///
    /// # Panics
    /// While its [`interval`](Self::interval) is unknown.
    #[track_caller]
    pub fn start(&self) -> Timestamp {
        self.known().start
    }

    /// When the command finishes.
    ///
    /// # Panics
    /// While its [`interval`](Self::interval) is unknown.
    #[track_caller]
    pub fn end(&self) -> Timestamp {
        self.known().end
    }

    /// How long the command runs.
    ///
    /// # Panics
    /// While its [`interval`](Self::interval) is unknown.
    #[track_caller]
    pub fn duration(&self) -> Duration {
        self.known().duration()
    }

    #[track_caller]
    fn known(&self) -> Interval {
        self.interval()
            .expect("the work is held by a gate or a batch, or was captured")
    }

    pub(crate) fn at(interval: Interval) -> Self {
        Self(Schedule::Known(interval))
    }

    pub(crate) fn instant(time: Timestamp) -> Self {
        Self::at(Interval {
            start: time,
            end: time,
        })
    }

    pub(crate) fn promised() -> Self {
        Self(Schedule::Promised(Arc::default()))
    }

    pub(crate) fn fulfil(&self, interval: Interval) {
        if let Schedule::Promised(promise) = &self.0 {
            promise.get_or_init(|| interval);
        }
    }

    pub(crate) fn known_end(&self) -> Option<Timestamp> {
        self.interval().map(|interval| interval.end)
    }

    pub(crate) fn is_done(&self, now: Timestamp) -> bool {
        self.known_end().is_some_and(|end| end <= now)
    }
}
