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

#[cfg(test)]
impl Estimate {
    pub(crate) fn new(earliest: i64, best: i64, latest: i64) -> Self {
        Self {
            earliest,
            best,
            latest,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bracket_opens_a_tick_early_and_never_closes_before_it_opens() {
        let at = Timestamp::from_nanos;
        let bracket = |closed| Estimate::bracket(at(1_000), at(closed), 32);
        assert_eq!(bracket(7_000), Estimate::new(968, 1_000, 7_000));
        assert_eq!(bracket(900), Estimate::new(968, 1_000, 1_000));
    }

    #[test]
    fn the_error_reaches_to_the_further_bound_and_is_least_at_the_centre() {
        let estimate = Estimate::new(100, 110, 160);
        assert_eq!(estimate.centred(), Estimate::new(100, 130, 160));
        let errors = [90, 110, 130, 170].map(|time| estimate.error_of(time));
        assert_eq!(errors, [70, 50, 30, 70]);
    }

    #[test]
    fn an_intersection_keeps_the_first_guess_as_far_as_it_can() {
        let within = |from, to| Estimate::new(10, 20, 40).within(Estimate::new(from, from, to));
        assert_eq!(within(0, 30), Some(Estimate::new(10, 20, 30)));
        assert_eq!(within(0, 15), Some(Estimate::new(10, 15, 15)));
        assert_eq!(within(40, 60), Some(Estimate::new(40, 40, 40)));
        assert_eq!(within(41, 60), None);
    }

    #[test]
    fn advancing_either_way_widens_by_the_drift_and_the_rounding() {
        let drift = Drift::from_ppm([10.0, 20.0, 50.0]);
        let advance = |elapsed| Estimate::new(100, 200, 400).advance(elapsed, drift);
        assert_eq!(
            advance(Elapsed::from_nanos(1_000_000).unwrap()),
            Estimate::new(1_000_109, 1_000_220, 1_000_451)
        );
        // A second in `f32` milliseconds may be off by 239 ns.
        assert_eq!(
            advance(Elapsed::from_millis(-1_000.0).unwrap()),
            Estimate::new(-1_000_050_140, -1_000_019_800, -1_000_009_360)
        );
    }
}
