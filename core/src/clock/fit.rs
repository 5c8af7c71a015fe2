//! Offset and drift, fitted to brackets. There is no device in here.
//!
//! Each bracket is a hard constraint: the event happened inside it. The fit is therefore an
//! intersection and not an average. A wide bracket cannot pull it, and its bounds are certain for as
//! long as the drift keeps to the limits in [`drift`](super::drift).

use std::collections::VecDeque;

use super::drift::{Drift, Rate};
use super::estimate::Estimate;
use crate::backend::Elapsed;

/// Enough to reach back a few seconds, beyond which the drift may have changed too much to help.
const HISTORY: usize = 64;
/// Points closer than this say nothing of drift, so the later one replaces the earlier.
const MIN_SPACING: i64 = 1_000_000;
/// Bounds narrower than this have their truth near the middle. Wider ones were held up on one side.
pub(super) const NARROW: i64 = 50_000;
/// Until the drift is known this well, the middle of its bounds is a worse guess than the last one.
const KNOWN_DRIFT: Rate = Rate::from_ppm(60.0);

/// What is known of one base event.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tie {
    pub(crate) time: Estimate,
    pub(crate) drift: Drift,
    /// Device nanoseconds since the first base event.
    pub(crate) device_nanos: i64,
    /// Counts fresh starts. The clocks jumped against each other between two epochs.
    pub(crate) epoch: u32,
    /// The sum of the rounding errors in `device_nanos`.
    rounding: i64,
}

impl Tie {
    /// Holds the place in a base event that has yet to be bracketed.
    pub(super) const UNTIED: Self = Self {
        time: Estimate {
            earliest: 0,
            best: 0,
            latest: 0,
        },
        drift: Drift::UNKNOWN,
        device_nanos: 0,
        epoch: 0,
        rounding: 0,
    };

    /// The host time that lies `elapsed` from the base event.
    #[inline]
    pub(crate) fn place(&self, elapsed: Elapsed) -> Estimate {
        self.time
            .advance(elapsed, self.drift.over(elapsed.as_nanos()))
    }

    /// About how wide [`place`](Self::place)'s bounds are at host time `time`.
    pub(crate) fn width_at(&self, time: i64) -> i64 {
        let distance = (time - self.time.best).abs();
        self.time.width() + self.drift.over(distance).width().of(distance)
    }

    /// Bounds on the drift at this tie, from the mean drift since an `earlier` one.
    fn drift_since(&self, earlier: &Self) -> Drift {
        let device = self.device_nanos - earlier.device_nanos;
        if device < MIN_SPACING {
            return Drift::UNKNOWN;
        }
        let rounding = self.rounding - earlier.rounding;
        let drift = |host: i64| Rate::from_ppm((host - device) as f64 / device as f64 * 1e6);
        let mean = Drift {
            lowest: drift(self.time.earliest - earlier.time.latest - rounding),
            best: Rate::ZERO,
            highest: drift(self.time.latest - earlier.time.earliest + rounding),
        };
        mean.over(device)
    }
}

/// The recent ties, oldest first.
#[derive(Debug)]
pub(super) struct Fit {
    ties: VecDeque<Tie>,
}

impl Fit {
    pub(super) fn new() -> Self {
        Self {
            ties: VecDeque::with_capacity(HISTORY),
        }
    }

    /// Adds the bracket of a base event that lies `elapsed` after the previous one.
    pub(super) fn add(&mut self, bracket: Estimate, elapsed: Elapsed) -> Tie {
        let mut tie = self
            .extend(bracket, elapsed)
            .unwrap_or_else(|| self.restart(bracket));
        if tie.time.width() <= NARROW {
            tie.time = tie.time.centred();
        }
        if tie.drift.width() <= KNOWN_DRIFT {
            tie.drift.best = tie.drift.lowest.midpoint(tie.drift.highest);
        }

        if elapsed.as_nanos() < MIN_SPACING {
            self.ties.pop_back();
        } else if self.ties.len() == HISTORY {
            self.ties.pop_front();
        }
        self.ties.push_back(tie);
        tie
    }

    /// The next tie of this epoch, unless the bracket contradicts what is known.
    fn extend(&self, bracket: Estimate, elapsed: Elapsed) -> Option<Tie> {
        let last = self.ties.back()?;
        let mut tie = Tie {
            time: last.place(elapsed).within(bracket)?,
            drift: last.drift.at_distance(elapsed.as_nanos()),
            device_nanos: last.device_nanos + elapsed.as_nanos(),
            epoch: last.epoch,
            rounding: last.rounding + elapsed.rounding_nanos() as i64,
        };
        for earlier in &self.ties {
            tie.drift = tie.drift.within(tie.drift_since(earlier))?;
        }
        Some(tie)
    }

    fn restart(&mut self, bracket: Estimate) -> Tie {
        let mut tie = Tie {
            time: bracket,
            ..Tie::UNTIED
        };
        if let Some(last) = self.ties.back() {
            // The reading across a jump cannot be trusted, so the host's clock bridges it.
            tie.device_nanos = last.device_nanos + (bracket.best - last.time.best);
            tie.epoch = last.epoch.wrapping_add(1);
        }
        self.ties.clear();
        tie
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Timestamp;

    const PERIOD: i64 = 40_000_000;

    fn bracket(truth: i64, before: i64, after: i64) -> Estimate {
        let at = |nanos: i64| Timestamp::from_nanos(nanos as u64);
        Estimate::bracket(at(truth - before), at(truth + after), 0)
    }

    fn exactly(nanos: i64) -> Elapsed {
        Elapsed::from_nanos(nanos).unwrap()
    }

    /// A fit of 100 brackets of ±3 µs on a host that gains 100 ppm, and the last true time.
    fn settled() -> (Fit, Tie, i64) {
        let mut fit = Fit::new();
        let truth = |step: i64| 1_000_000 + step * (PERIOD + PERIOD / 10_000);
        let ties =
            (0..100).map(|step| fit.add(bracket(truth(step), 3_000, 3_000), exactly(PERIOD)));
        let tie = ties.last().unwrap();
        (fit, tie, truth(99))
    }

    #[test]
    fn steady_brackets_give_offset_and_drift() {
        let (_, tie, truth) = settled();
        assert_eq!((tie.time.best, tie.time.width()), (truth, 6_000));
        assert_eq!((tie.device_nanos, tie.epoch), (99 * PERIOD, 0));
        assert!((tie.drift.best.as_ppm() - 100.0).abs() < 0.1);
        // The best baseline is 1.1 s: 5.5 ppm from the brackets, and as much from change.
        assert!((21.0..23.0).contains(&tie.drift.width().as_ppm()));
    }

    #[test]
    fn a_wide_bracket_does_not_move_the_fit() {
        let (mut fit, _, last) = settled();
        let truth = last + PERIOD + PERIOD / 10_000;
        let tie = fit.add(bracket(truth, 3_000, 5_000_000), exactly(PERIOD));
        assert!(tie.time.best.abs_diff(truth) < 300);
        assert!(tie.time.width() < 7_000);
    }

    #[test]
    fn a_wide_first_bracket_is_placed_where_it_opened() {
        let tie = Fit::new().add(bracket(1_000_000, 3_000, 5_000_000), exactly(0));
        assert_eq!(tie.time.best, 997_000);
    }

    #[test]
    fn a_contradiction_starts_a_new_epoch() {
        let (mut fit, _, last) = settled();
        let truth = last + PERIOD + 1_000_000;
        let tie = fit.add(bracket(truth, 3_000, 3_000), exactly(PERIOD));
        assert_eq!((tie.time.best, tie.epoch), (truth, 1));
        assert_eq!(tie.drift, Drift::UNKNOWN);
    }

    #[test]
    fn the_hosts_clock_bridges_a_jump() {
        let (mut fit, before, last) = settled();
        let tie = fit.add(bracket(last + PERIOD, 3_000, 3_000), exactly(1 << 60));
        assert_eq!(tie.device_nanos, before.device_nanos + PERIOD - 3_000);
    }

    #[test]
    #[expect(clippy::float_cmp, reason = "the values are rounded")]
    fn two_ties_bound_the_drift_by_their_widths_and_the_rounding_between() {
        let mut fit = Fit::new();
        let second = Elapsed::from_millis(1_000.0).unwrap();
        fit.add(bracket(1_000_000, 3_000, 3_000), second);
        fit.add(bracket(1_001_100_000, 3_000, 3_000), second);
        let tie = fit.add(bracket(2_001_200_000, 3_000, 3_000), second);
        // 100 ppm, with 6,239 ns of error in the second, and 5 ppm of change.
        assert_eq!(tie.drift.as_ppm(), [88.76, 100.0, 111.24]);
    }

    #[test]
    fn ties_less_than_a_millisecond_apart_say_nothing_of_drift() {
        for (gap, known) in [(0, false), (MIN_SPACING - 1, false), (MIN_SPACING, true)] {
            let mut fit = Fit::new();
            fit.add(bracket(1_000_000, 10, 10), exactly(0));
            let tie = fit.add(bracket(1_000_000 + gap, 10, 10), exactly(gap));
            assert_eq!(tie.drift != Drift::UNKNOWN, known, "{gap}");
        }
    }

    #[test]
    fn the_history_keeps_the_newest_ties_that_are_a_millisecond_apart() {
        let (mut fit, _, mut truth) = settled();
        for (gap, oldest) in [(MIN_SPACING - 1, 36), (MIN_SPACING, 37)] {
            truth += gap;
            fit.add(bracket(truth, 3_000, 3_000), exactly(gap));
            assert_eq!(fit.ties.len(), HISTORY);
            assert_eq!(fit.ties[0].device_nanos, oldest * PERIOD);
        }
    }

    #[test]
    fn the_width_at_a_time_is_that_of_a_placement_there() {
        let (_, tie, truth) = settled();
        for nanos in [-2_000_000_000, 0, PERIOD] {
            let placed = tie.place(exactly(nanos));
            assert_eq!(
                (placed.width() - tie.width_at(truth + nanos)).div_euclid(4),
                0
            );
        }
    }

    #[test]
    fn bounds_hold_for_drift_that_changes_as_fast_as_allowed() {
        let (_, tie, truth) = settled();
        for seconds in [-300.0_f64, -1.0, 0.05, 1.0, 30.0, 300.0] {
            for (direction, headroom) in [(1.0, 40.0), (-1.0, 60.0)] {
                let ramp = seconds.abs().min(headroom);
                let gained = direction * 10e-6 * ramp * (seconds.abs() - ramp / 2.0);
                let host = (seconds * (1.0 + 100e-6) + gained * seconds.signum()) * 1e9;
                let placed = tie.place(exactly((seconds * 1e9) as i64));
                assert!((placed.earliest..=placed.latest).contains(&(truth + host as i64)));
            }
        }
    }
}
