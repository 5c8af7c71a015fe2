//! How fast the two clocks part, and the limits on that which every bound rests on.

/// One part per million.
pub(super) const PPM: f64 = 1e-6;
/// The most by which the two clocks' rates differ, slewing aside. Crystals are far better.
pub(crate) const MAX_DRIFT_PPM: f64 = 500.0;
const MAX_DRIFT: f64 = MAX_DRIFT_PPM * PPM;
/// The most by which that difference changes in a nanosecond: 10 ppm a second.
const MAX_DRIFT_CHANGE: f64 = 10.0 * PPM / 1e9;

/// The share `rate` of `nanos`, cut to a whole nanosecond.
pub(super) fn share(rate: f64, nanos: i64) -> i64 {
    (rate * nanos as f64) as i64
}

/// Host nanoseconds per device nanosecond, less one: a best guess, and bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Drift {
    pub(super) lowest: f64,
    pub(super) best: f64,
    pub(super) highest: f64,
}

impl Drift {
    pub(super) const UNKNOWN: Self = Self {
        lowest: -MAX_DRIFT,
        best: 0.0,
        highest: MAX_DRIFT,
    };

    /// Bounds on the drift `nanos` before or after the moment that this one describes.
    pub(super) fn at_distance(self, nanos: i64) -> Self {
        let change = nanos.abs() as f64 * MAX_DRIFT_CHANGE;
        Self {
            lowest: (self.lowest - change).max(-MAX_DRIFT),
            best: self.best,
            highest: (self.highest + change).min(MAX_DRIFT),
        }
    }

    /// Bounds on the mean drift over `nanos` that begin or end at the moment that this one
    /// describes. Equally, bounds on the drift at either end of `nanos` whose mean this is.
    pub(super) fn over(self, nanos: i64) -> Self {
        self.at_distance(nanos / 2)
    }

    /// What both allow, with this one's guess; `None` if they contradict each other.
    pub(super) fn within(self, other: Self) -> Option<Self> {
        let lowest = self.lowest.max(other.lowest);
        let highest = self.highest.min(other.highest);
        (lowest <= highest).then(|| Self {
            lowest,
            best: self.best.clamp(lowest, highest),
            highest,
        })
    }

    pub(super) fn width(self) -> f64 {
        self.highest - self.lowest
    }
}

#[cfg(test)]
impl Drift {
    pub(super) fn from_ppm(ppm: [f64; 3]) -> Self {
        let [lowest, best, highest] = ppm.map(|ppm| ppm * PPM);
        Self {
            lowest,
            best,
            highest,
        }
    }

    /// To the nearest hundredth.
    pub(super) fn as_ppm(self) -> [f64; 3] {
        [self.lowest, self.best, self.highest].map(|rate| (rate / PPM * 100.0).round() / 100.0)
    }
}

#[cfg(test)]
#[expect(clippy::float_cmp, reason = "the values are rounded")]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000_000;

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
            assert_eq!(fastest.at_distance(nanos).as_ppm(), [-500.0, 500.0, 500.0]);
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
