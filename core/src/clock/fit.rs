//! Offset and drift, fitted to brackets. There is no device in here.
//!
//! Each bracket is a hard constraint: the event happened inside it. The fit is therefore an
//! intersection and not an average. A wide bracket cannot pull it, and its bounds are certain for as
//! long as the drift keeps to the limits in [`drift`](super::drift).

use std::collections::VecDeque;

use super::bounds::Bounds;
use super::drift::{Drift, PPM, share};
use crate::backend::{Elapsed, Timestamp};

/// Enough to reach back a few seconds, beyond which the drift may have changed too much to help.
const HISTORY: usize = 64;
/// Points closer than this say nothing of drift, so the later one replaces the earlier.
const MIN_SPACING: i64 = 1_000_000;
/// Bounds narrower than this have their truth near the middle. Wider ones were held up on one side.
pub(super) const NARROW: i64 = 50_000;
/// Until the drift is known this well, the middle of its bounds is a worse guess than the last one.
const KNOWN_DRIFT: f64 = 60.0 * PPM;

/// What is known of the host's time at one probe's marker.
#[derive(Clone, Copy, Debug)]
pub(super) struct Calibration {
    pub(super) time: Bounds,
    pub(super) drift: Drift,
    /// Device nanoseconds since the first calibration.
    pub(super) device_nanos: i64,
    /// The sum of the rounding errors in `device_nanos`.
    rounding: i64,
    /// Counts fresh starts. The clocks jumped against each other between two epochs.
    pub(super) epoch: u32,
    /// When the marker was seen complete.
    pub(super) taken: Timestamp,
}

impl Calibration {
    /// All that one bracket says.
    pub(super) fn first(bracket: Bounds, taken: Timestamp) -> Self {
        Self {
            time: bracket,
            drift: Drift::UNKNOWN,
            device_nanos: 0,
            rounding: 0,
            epoch: 0,
            taken,
        }
    }

    /// The host time that lies `elapsed` from the marker.
    pub(super) fn place(&self, elapsed: Elapsed) -> Bounds {
        self.time
            .advance(elapsed, self.drift.over(elapsed.as_nanos()))
    }

    /// About how wide [`place`](Self::place)'s bounds are, `nanos` from the marker.
    pub(super) fn width_after(&self, nanos: i64) -> i64 {
        self.time.width() + share(self.drift.over(nanos).width(), nanos.abs())
    }

    /// Bounds on the drift here, from the mean drift since an `earlier` calibration.
    fn drift_since(&self, earlier: &Self) -> Drift {
        let device = self.device_nanos - earlier.device_nanos;
        if device < MIN_SPACING {
            return Drift::UNKNOWN;
        }
        let rounding = self.rounding - earlier.rounding;
        let drift = |host: i64| (host - device) as f64 / device as f64;
        let mean = Drift {
            lowest: drift(self.time.earliest - earlier.time.latest - rounding),
            best: 0.0,
            highest: drift(self.time.latest - earlier.time.earliest + rounding),
        };
        mean.over(device)
    }
}

/// The recent calibrations, oldest first.
#[derive(Debug)]
pub(super) struct Fit {
    history: VecDeque<Calibration>,
}

impl Default for Fit {
    fn default() -> Self {
        Self {
            history: VecDeque::with_capacity(HISTORY),
        }
    }
}

impl Fit {
    pub(super) fn newest(&self) -> Option<&Calibration> {
        self.history.back()
    }

    /// Adds the bracket of a marker that lies `elapsed` after the previous one.
    pub(super) fn add(
        &mut self,
        bracket: Bounds,
        elapsed: Elapsed,
        taken: Timestamp,
    ) -> Calibration {
        let alone = Calibration::first(bracket, taken);
        let mut next = self
            .extend(alone, elapsed)
            .unwrap_or_else(|| self.restart(alone));
        if next.time.width() <= NARROW {
            next.time = next.time.centred();
        }
        if next.drift.width() <= KNOWN_DRIFT {
            next.drift.best = next.drift.lowest.midpoint(next.drift.highest);
        }

        if elapsed.as_nanos() < MIN_SPACING {
            self.history.pop_back();
        } else if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(next);
        next
    }

    /// The next calibration of this epoch, unless its bracket contradicts what is known.
    fn extend(&self, alone: Calibration, elapsed: Elapsed) -> Option<Calibration> {
        let last = self.newest()?;
        let mut next = Calibration {
            time: last.place(elapsed).within(alone.time)?,
            drift: last.drift.at_distance(elapsed.as_nanos()),
            device_nanos: last.device_nanos + elapsed.as_nanos(),
            rounding: last.rounding + elapsed.rounding_nanos() as i64,
            epoch: last.epoch,
            ..alone
        };
        for earlier in &self.history {
            next.drift = next.drift.within(next.drift_since(earlier))?;
        }
        Some(next)
    }

    fn restart(&mut self, mut alone: Calibration) -> Calibration {
        if let Some(last) = self.newest() {
            // The reading across a jump cannot be trusted, so the host's clock bridges it.
            alone.device_nanos = last.device_nanos + (alone.time.best - last.time.best);
            alone.epoch = last.epoch.wrapping_add(1);
        }
        self.history.clear();
        alone
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: i64 = 40_000_000;

    fn bracket(truth: i64, before: i64, after: i64) -> Bounds {
        Bounds::new(truth - before, truth - before, truth + after)
    }

    impl Fit {
        fn probe(&mut self, bracket: Bounds, elapsed: Elapsed) -> Calibration {
            self.add(bracket, elapsed, Timestamp::ZERO)
        }
    }

    fn exactly(nanos: i64) -> Elapsed {
        Elapsed::from_nanos(nanos).unwrap()
    }

    /// A fit of 100 brackets of ±3 µs on a host that gains 100 ppm, and the last true time.
    fn settled() -> (Fit, Calibration, i64) {
        let mut fit = Fit::default();
        let truth = |step: i64| 1_000_000 + step * (PERIOD + PERIOD / 10_000);
        let calibrations =
            (0..100).map(|step| fit.probe(bracket(truth(step), 3_000, 3_000), exactly(PERIOD)));
        let calibration = calibrations.last().unwrap();
        (fit, calibration, truth(99))
    }

    #[test]
    fn steady_brackets_give_offset_and_drift() {
        let (_, calibration, truth) = settled();
        assert_eq!(
            (calibration.time.best, calibration.time.width()),
            (truth, 6_000)
        );
        assert_eq!(
            (calibration.device_nanos, calibration.epoch),
            (99 * PERIOD, 0)
        );
        assert!((calibration.drift.best / PPM - 100.0).abs() < 0.1);
        // The best baseline is 1.1 s: 5.5 ppm from the brackets, and as much from change.
        assert!((21.0..23.0).contains(&(calibration.drift.width() / PPM)));
    }

    #[test]
    fn a_wide_bracket_does_not_move_the_fit() {
        let (mut fit, _, last) = settled();
        let truth = last + PERIOD + PERIOD / 10_000;
        let calibration = fit.probe(bracket(truth, 3_000, 5_000_000), exactly(PERIOD));
        assert!(calibration.time.best.abs_diff(truth) < 300);
        assert!(calibration.time.width() < 7_000);
    }

    #[test]
    fn a_wide_first_bracket_is_placed_where_it_opened() {
        let calibration = Fit::default().probe(bracket(1_000_000, 3_000, 5_000_000), exactly(0));
        assert_eq!(calibration.time.best, 997_000);
    }

    #[test]
    fn a_contradiction_starts_a_new_epoch() {
        let (mut fit, _, last) = settled();
        let truth = last + PERIOD + 1_000_000;
        let calibration = fit.probe(bracket(truth, 3_000, 3_000), exactly(PERIOD));
        assert_eq!((calibration.time.best, calibration.epoch), (truth, 1));
        assert_eq!(calibration.drift, Drift::UNKNOWN);
    }

    #[test]
    fn the_hosts_clock_bridges_a_jump() {
        let (mut fit, before, last) = settled();
        let calibration = fit.probe(bracket(last + PERIOD, 3_000, 3_000), exactly(1 << 60));
        assert_eq!(
            calibration.device_nanos,
            before.device_nanos + PERIOD - 3_000
        );
    }

    #[test]
    #[expect(clippy::float_cmp, reason = "the values are rounded")]
    fn two_calibrations_bound_the_drift_by_their_widths_and_the_rounding_between() {
        let mut fit = Fit::default();
        let second = Elapsed::from_millis(1_000.0).unwrap();
        fit.probe(bracket(1_000_000, 3_000, 3_000), second);
        fit.probe(bracket(1_001_100_000, 3_000, 3_000), second);
        let calibration = fit.probe(bracket(2_001_200_000, 3_000, 3_000), second);
        // 100 ppm, with 6,239 ns of error in the second, and 5 ppm of change.
        assert_eq!(calibration.drift.as_ppm(), [88.76, 100.0, 111.24]);
    }

    #[test]
    fn calibrations_less_than_a_millisecond_apart_say_nothing_of_drift() {
        for (gap, known) in [(0, false), (MIN_SPACING - 1, false), (MIN_SPACING, true)] {
            let mut fit = Fit::default();
            fit.probe(bracket(1_000_000, 10, 10), exactly(0));
            let calibration = fit.probe(bracket(1_000_000 + gap, 10, 10), exactly(gap));
            assert_eq!(calibration.drift != Drift::UNKNOWN, known, "{gap}");
        }
    }

    #[test]
    fn the_history_keeps_the_newest_calibrations_that_are_a_millisecond_apart() {
        let (mut fit, _, mut truth) = settled();
        for (gap, oldest) in [(MIN_SPACING - 1, 36), (MIN_SPACING, 37)] {
            truth += gap;
            fit.probe(bracket(truth, 3_000, 3_000), exactly(gap));
            assert_eq!(fit.history.len(), HISTORY);
            assert_eq!(fit.history[0].device_nanos, oldest * PERIOD);
        }
    }

    #[test]
    fn the_width_at_a_time_is_that_of_a_placement_there() {
        let (_, calibration, _) = settled();
        for nanos in [-2_000_000_000, 0, PERIOD] {
            let placed = calibration.place(exactly(nanos));
            assert_eq!(
                (placed.width() - calibration.width_after(nanos)).div_euclid(5),
                0
            );
        }
    }

    #[test]
    fn bounds_hold_for_drift_that_changes_as_fast_as_allowed() {
        let (_, calibration, truth) = settled();
        for seconds in [-300.0_f64, -1.0, 0.05, 1.0, 30.0, 300.0] {
            for (direction, headroom) in [(1.0, 40.0), (-1.0, 60.0)] {
                let ramp = seconds.abs().min(headroom);
                let gained = direction * 10e-6 * ramp * (seconds.abs() - ramp / 2.0);
                let host = (seconds * (1.0 + 100e-6) + gained * seconds.signum()) * 1e9;
                let placed = calibration.place(exactly((seconds * 1e9) as i64));
                assert!((placed.earliest..=placed.latest).contains(&(truth + host as i64)));
            }
        }
    }
}
