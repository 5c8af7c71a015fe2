//! Interval arithmetic on host time.
//!
//! Times are nanoseconds on one of the host's clocks. They stand for the moment at which an ideal
//! counter took the value that a marker stored. The marker itself is up to a tick later, and off by
//! up to the driver's jitter.

use super::drift::{Drift, share};
use crate::backend::Elapsed;

/// A best guess at a host time, and bounds that hold the true one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Bounds {
    pub(super) earliest: i64,
    pub(super) best: i64,
    pub(super) latest: i64,
}

impl Bounds {
    pub(super) const UNKNOWN: Self = Self {
        earliest: i64::MIN,
        best: 0,
        latest: i64::MAX,
    };

    pub(super) fn width(self) -> i64 {
        self.latest - self.earliest
    }

    pub(super) fn shift(self, nanos: i64) -> Self {
        Self {
            earliest: self.earliest + nanos,
            best: self.best + nanos,
            latest: self.latest + nanos,
        }
    }

    pub(super) fn widen(self, margin: i64) -> Self {
        Self {
            earliest: self.earliest - margin,
            latest: self.latest + margin,
            ..self
        }
    }

    /// The same bounds, with the guess that makes the uncertainty smallest.
    pub(super) fn centred(self) -> Self {
        Self {
            best: self.earliest + self.width() / 2,
            ..self
        }
    }

    /// What both bounds allow, with this one's guess; `None` if they contradict each other.
    pub(super) fn within(self, other: Self) -> Option<Self> {
        let earliest = self.earliest.max(other.earliest);
        let latest = self.latest.min(other.latest);
        (earliest <= latest).then(|| Self {
            earliest,
            best: self.best.max(earliest).min(latest),
            latest,
        })
    }

    /// The time that lies `elapsed` from this one, if the mean drift between them is in `drift`.
    pub(super) fn advance(self, elapsed: Elapsed, drift: Drift) -> Self {
        let nanos = elapsed.as_nanos();
        let (one, other) = (share(drift.lowest, nanos), share(drift.highest, nanos));
        // The extra nanosecond covers the rounding of those two.
        let rounding = elapsed.rounding_nanos() as i64 + 1;
        Self {
            earliest: self.earliest + nanos + one.min(other) - rounding,
            best: self.best + nanos + share(drift.best, nanos),
            latest: self.latest + nanos + one.max(other) + rounding,
        }
    }

    /// The furthest that the true time can be from `time`.
    pub(super) fn error_of(self, time: i64) -> i64 {
        (time - self.earliest).max(self.latest - time)
    }
}

#[cfg(test)]
impl Bounds {
    pub(super) fn new(earliest: i64, best: i64, latest: i64) -> Self {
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
    fn the_error_reaches_to_the_further_bound_and_is_least_at_the_centre() {
        let bounds = Bounds::new(100, 110, 160);
        assert_eq!(bounds.centred(), Bounds::new(100, 130, 160));
        let errors = [90, 110, 130, 170].map(|time| bounds.error_of(time));
        assert_eq!(errors, [70, 50, 30, 70]);
    }

    #[test]
    fn an_intersection_keeps_the_first_guess_as_far_as_it_can() {
        let within = |from, to| Bounds::new(10, 20, 40).within(Bounds::new(from, from, to));
        assert_eq!(within(0, 30), Some(Bounds::new(10, 20, 30)));
        assert_eq!(within(0, 15), Some(Bounds::new(10, 15, 15)));
        assert_eq!(within(40, 60), Some(Bounds::new(40, 40, 40)));
        assert_eq!(within(41, 60), None);
    }

    #[test]
    fn advancing_either_way_widens_by_the_drift_and_the_rounding() {
        let drift = Drift::from_ppm([10.000_000_1, 20.000_000_1, 50.000_000_1]);
        let advance = |elapsed| Bounds::new(100, 200, 400).advance(elapsed, drift);
        assert_eq!(
            advance(Elapsed::from_nanos(1_000_000).unwrap()),
            Bounds::new(1_000_109, 1_000_220, 1_000_451)
        );
        // A second in `f32` milliseconds may be off by 239 ns.
        assert_eq!(
            advance(Elapsed::from_millis(-1_000.0).unwrap()),
            Bounds::new(-1_000_050_140, -1_000_019_800, -1_000_009_360)
        );
    }
}
