//! How fast the two clocks part, and the limits on that which every bound rests on.

use std::ops::{Add, Neg, Sub};

/// The most by which the two clocks' rates differ. Linux slews its clock by at most this.
pub(crate) const MAX_DRIFT_PPM: f64 = 500.0;
const MAX_DRIFT: Rate = Rate::from_ppm(MAX_DRIFT_PPM);
/// The most by which that difference changes in a nanosecond: 10 ppm a second, rounded up.
const MAX_DRIFT_CHANGE: i64 = Rate::from_ppm(10.0).0 / 1_000_000_000 + 1;

/// A small share of a length of time. It is in fixed point because every marker needs several
/// products with one, and conversions to floating point would cost more than all the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rate(i64);

impl Rate {
    const FRACTION_BITS: u32 = 60;
    const ONE: f64 = (1_u64 << Self::FRACTION_BITS) as f64;
    pub(crate) const ZERO: Self = Self(0);

    /// Saturates at ±100%, which leaves room for sums.
    pub(crate) const fn from_ppm(ppm: f64) -> Self {
        Self((ppm.clamp(-1e6, 1e6) / 1e6 * Self::ONE) as i64)
    }

    pub(crate) fn as_ppm(self) -> f64 {
        self.0 as f64 / Self::ONE * 1e6
    }

    /// This share of `amount`, to the nearest whole.
    #[inline]
    pub(crate) fn of(self, amount: i64) -> i64 {
        let half = 1 << (Self::FRACTION_BITS - 1);
        ((i128::from(amount) * i128::from(self.0) + half) >> Self::FRACTION_BITS) as i64
    }

    #[inline]
    pub(crate) fn midpoint(self, other: Self) -> Self {
        Self((self.0 + other.0) >> 1)
    }
}

impl Add for Rate {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Rate {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Neg for Rate {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

/// Host nanoseconds per device nanosecond, less one: a best guess, and bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Drift {
    pub(crate) lowest: Rate,
    pub(crate) best: Rate,
    pub(crate) highest: Rate,
}

impl Drift {
    pub(crate) const UNKNOWN: Self = Self {
        lowest: Rate(-MAX_DRIFT.0),
        best: Rate::ZERO,
        highest: MAX_DRIFT,
    };

    /// Bounds on the drift `nanos` before or after the moment that this one describes.
    #[inline]
    pub(crate) fn at_distance(self, nanos: i64) -> Self {
        // In this long, the drift can cross its whole range.
        const FORGOTTEN: i64 = 2 * MAX_DRIFT.0 / MAX_DRIFT_CHANGE + 1;
        let change = Rate(nanos.abs().min(FORGOTTEN) * MAX_DRIFT_CHANGE);
        Self {
            lowest: (self.lowest - change).max(-MAX_DRIFT),
            best: self.best,
            highest: (self.highest + change).min(MAX_DRIFT),
        }
    }

    /// Bounds on the mean drift over `nanos` that begin or end at the moment that this one
    /// describes. Equally, bounds on the drift at either end of `nanos` whose mean this is.
    #[inline]
    pub(crate) fn over(self, nanos: i64) -> Self {
        self.at_distance(nanos / 2)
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
    pub(crate) fn width(self) -> Rate {
        self.highest - self.lowest
    }
}

#[cfg(test)]
impl Drift {
    pub(crate) fn from_ppm([lowest, best, highest]: [f64; 3]) -> Self {
        Self {
            lowest: Rate::from_ppm(lowest),
            best: Rate::from_ppm(best),
            highest: Rate::from_ppm(highest),
        }
    }

    /// To the nearest hundredth.
    pub(crate) fn as_ppm(self) -> [f64; 3] {
        [self.lowest, self.best, self.highest].map(|rate| (rate.as_ppm() * 100.0).round() / 100.0)
    }
}

#[cfg(test)]
#[expect(clippy::float_cmp, reason = "the values are rounded")]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000_000;

    #[test]
    fn a_share_is_rounded_to_the_nearest_whole() {
        let shares = [1_499, 1_501, -1_499, -1_501].map(|it| Rate::from_ppm(1_000.0).of(it));
        assert_eq!(shares, [1, 2, -1, -2]);
    }

    #[test]
    fn a_rate_saturates_at_the_whole() {
        assert_eq!(Rate::from_ppm(f64::INFINITY).of(1 << 60), 1 << 60);
        assert_eq!(Rate::from_ppm(-3e6).as_ppm(), -1e6);
    }

    #[test]
    fn rates_combine_as_numbers_do() {
        let (one, other) = (Rate::from_ppm(30.0), Rate::from_ppm(8.0));
        let results = [one + other, one - other, -one, one.midpoint(other)];
        assert_eq!(results.map(|it| it.of(1_000_000)), [38, 22, -30, 19]);
    }

    #[test]
    fn bounds_widen_by_ten_ppm_a_second_and_those_on_a_mean_by_half_that() {
        let drift = Drift::from_ppm([90.0, 100.0, 120.0]);
        for nanos in [2 * SECOND, -2 * SECOND] {
            assert_eq!(drift.at_distance(nanos).as_ppm(), [70.0, 100.0, 140.0]);
            assert_eq!(drift.over(nanos).as_ppm(), [80.0, 100.0, 130.0]);
        }
    }

    #[test]
    fn bounds_cross_the_whole_range_in_a_hundred_seconds_and_stop_there() {
        assert_eq!(Drift::UNKNOWN.as_ppm(), [-500.0, 0.0, 500.0]);
        let fastest = Drift::from_ppm([500.0; 3]);
        assert!(fastest.at_distance(99 * SECOND).lowest > -MAX_DRIFT);
        for nanos in [100 * SECOND, 1 << 60, -1 << 60] {
            let far = fastest.at_distance(nanos);
            assert_eq!((far.lowest, far.highest), (-MAX_DRIFT, MAX_DRIFT));
        }
    }

    #[test]
    fn an_intersection_keeps_the_first_guess_as_far_as_it_can() {
        let drift = Drift::from_ppm([10.0, 20.0, 40.0]);
        let within = |other| drift.within(Drift::from_ppm(other)).map(Drift::as_ppm);
        assert_eq!(within([0.0, 0.0, 30.0]), Some([10.0, 20.0, 30.0]));
        assert_eq!(within([40.0, 50.0, 60.0]), Some([40.0; 3]));
        assert_eq!(within([41.0, 50.0, 60.0]), None);
    }
}
