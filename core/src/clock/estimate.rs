//! Interval arithmetic on host time.
//!
//! Times are nanoseconds on the host's clock. They stand for the moment at which the device's
//! counter took the value that an event stored, which is up to one tick before the event itself.

use crate::backend::{Elapsed, Timestamp};

/// The most by which the two clocks' rates differ. Linux slews its clock by at most this.
const MAX_DRIFT: f64 = 500e-6;
/// The most by which that difference changes in a nanosecond: 10 ppm a second.
const MAX_DRIFT_CHANGE: f64 = 10e-6 / 1e9;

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
        self.between(other.earliest, other.latest)
    }

    /// As [`within`](Self::within), for bare bounds.
    #[inline]
    pub(crate) fn between(self, earliest: i64, latest: i64) -> Option<Self> {
        let earliest = self.earliest.max(earliest);
        let latest = self.latest.min(latest);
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
        let scale = |rate: f64| (nanos as f64 * rate) as i64;
        let (one, other) = (scale(drift.lowest), scale(drift.highest));
        // The extra nanosecond covers `scale`'s truncation.
        let rounding = elapsed.rounding_nanos() as i64 + 1;
        Self {
            earliest: self.earliest + nanos + one.min(other) - rounding,
            best: self.best + nanos + scale(drift.best),
            latest: self.latest + nanos + one.max(other) + rounding,
        }
    }

    /// The furthest that the true time can be from `time`.
    #[inline]
    pub(crate) fn error_of(self, time: i64) -> i64 {
        (time - self.earliest).max(self.latest - time)
    }
}

/// Host nanoseconds per device nanosecond, less one: a best guess, and bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Drift {
    pub(crate) lowest: f64,
    pub(crate) best: f64,
    pub(crate) highest: f64,
}

impl Drift {
    pub(crate) const UNKNOWN: Self = Self {
        lowest: -MAX_DRIFT,
        best: 0.0,
        highest: MAX_DRIFT,
    };

    /// Bounds on the drift `nanos` before or after the moment that this one describes.
    #[inline]
    pub(crate) fn at_distance(self, nanos: i64) -> Self {
        let change = nanos.abs() as f64 * MAX_DRIFT_CHANGE;
        let (lowest, highest) = (self.lowest - change, self.highest + change);
        Self {
            lowest: lowest.max(-MAX_DRIFT),
            best: self.best,
            highest: highest.min(MAX_DRIFT),
        }
    }

    /// Bounds on the mean drift over `nanos` that begin or end at the moment that this one
    /// describes. Equally, bounds on the drift at either end of `nanos` whose mean this is.
    #[inline]
    pub(crate) fn over(self, nanos: i64) -> Self {
        let (near, far) = (self, self.at_distance(nanos));
        // The drift can stay at its absolute limit for most of the way, but no mean lies beyond it.
        if far.lowest <= -MAX_DRIFT || far.highest >= MAX_DRIFT {
            return far;
        }
        Self {
            lowest: near.lowest.midpoint(far.lowest),
            best: self.best,
            highest: near.highest.midpoint(far.highest),
        }
    }

    /// What both allow, with this one's guess; `None` if they contradict each other.
    pub(crate) fn within(self, other: Self) -> Option<Self> {
        let lowest = self.lowest.max(other.lowest);
        let highest = self.highest.min(other.highest);
        (lowest <= highest).then(|| Self {
            lowest,
            best: self.best.clamp(lowest, highest),
            highest,
        })
    }

    #[inline]
    pub(crate) fn width(self) -> f64 {
        self.highest - self.lowest
    }
}
