//! Interval arithmetic on host time.
//!
//! Times are nanoseconds on the host's clock. They stand for the moment at which the device's
//! counter took the value that an event stored, which is up to one tick before the event itself.

use super::drift::Drift;
use crate::backend::{Elapsed, Timestamp};

/// A best guess at a host time, and bounds that hold the true one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Estimate {
    pub(crate) earliest: i64,
    pub(crate) best: i64,
    pub(crate) latest: i64,
}

impl Estimate {
    /// An event that was enqueued after `opened` and seen complete before `closed`. With nothing
    /// else to go on, the guess is that it ran at once.
    #[inline]
    pub(crate) fn bracket(opened: Timestamp, closed: Timestamp, tick: i64) -> Self {
        let opened = opened.as_nanos() as i64;
        Self {
            earliest: opened - tick,
            best: opened,
            latest: (closed.as_nanos() as i64).max(opened),
        }
    }

    #[inline]
    pub(crate) fn width(self) -> i64 {
        self.latest - self.earliest
    }

    /// The same bounds, with the guess that makes the uncertainty smallest.
    pub(crate) fn centred(self) -> Self {
        Self {
            best: self.earliest + self.width() / 2,
            ..self
        }
    }

    /// What both estimates allow, with this one's guess; `None` if they contradict each other.
    #[inline]
    pub(crate) fn within(self, other: Self) -> Option<Self> {
        let earliest = self.earliest.max(other.earliest);
        let latest = self.latest.min(other.latest);
        (earliest <= latest).then(|| Self {
            earliest,
            best: self.best.max(earliest).min(latest),
            latest,
        })
    }

    /// The time that lies `elapsed` from this one, if the mean drift between them is in `drift`.
    #[inline]
    pub(crate) fn advance(self, elapsed: Elapsed, drift: Drift) -> Self {
        let nanos = elapsed.as_nanos();
        let (one, other) = (drift.lowest.of(nanos), drift.highest.of(nanos));
        // The extra nanosecond covers the rounding of those two.
        let rounding = elapsed.rounding_nanos() as i64 + 1;
        Self {
            earliest: self.earliest + nanos + one.min(other) - rounding,
            best: self.best + nanos + drift.best.of(nanos),
            latest: self.latest + nanos + one.max(other) + rounding,
        }
    }

    /// The furthest that the true time can be from `time`.
    #[inline]
    pub(crate) fn error_of(self, time: i64) -> i64 {
        (time - self.earliest).max(self.latest - time)
    }
}
