use super::stats::{self, Estimate};

/// A shift counts from this share of the time, however fine the precision that was asked for.
const MIN_SHIFT: f64 = 0.02;

/// One candidate's readings, in nanoseconds and in the order taken.
#[derive(Clone, Debug, Default)]
pub(super) struct Series {
    readings: Vec<f64>,
    /// The median of each round.
    rounds: Vec<f64>,
}

impl Series {
    /// Adds a round of one or more readings, which come in steps of `tick`.
    pub(super) fn push(&mut self, readings: &[f64], tick: f64) {
        self.rounds
            .push(stats::median_between_ticks(readings, tick));
        self.readings.extend(readings);
    }

    pub(super) fn readings(&self) -> &[f64] {
        &self.readings
    }

    pub(super) fn samples(&self) -> usize {
        self.readings.len()
    }

    pub(super) fn rounds(&self) -> &[f64] {
        &self.rounds
    }

    pub(super) fn median(&self) -> f64 {
        stats::smooth_median(&mut self.rounds.clone())
    }

    /// How much longer this takes than `other`. The interval comes from the differences within each
    /// round, which a slow change in the device's speed leaves alone.
    pub(super) fn minus(&self, other: &Self, risk: f64) -> Estimate {
        Estimate::of_median(self.differences(other), risk)
    }

    /// How much longer this takes than the empty launch, as a smoothed median. Verdicts use
    /// [`minus`](Self::minus), whose interval assumes nothing of the distribution.
    pub(super) fn net_of(&self, floor: &Self, risk: f64) -> Estimate {
        Estimate::of_smooth_median(self.differences(floor), risk)
    }

    fn differences(&self, other: &Self) -> Vec<f64> {
        let pairs = self.rounds.iter().zip(&other.rounds);
        pairs.map(|(ours, theirs)| ours - theirs).collect()
    }

    /// The time in the last quarter of the rounds over that in the first, if the two differ by well
    /// over `tolerance`, and by more than noise would make them.
    pub(super) fn shift(&self, tolerance: f64) -> Option<f64> {
        let quarter = (self.rounds.len() / 4).max(3);
        let (early, rest) = self.rounds.split_at_checked(quarter)?;
        let late = rest.get(rest.len().checked_sub(quarter)?..)?;
        let (early, late) = (stats::median(early), stats::median(late));

        let steps = self.rounds.windows(2).map(|pair| (pair[1] - pair[0]).abs());
        let noise = stats::median(&steps.collect::<Vec<_>>());
        let least = (2.0 * tolerance).max(MIN_SHIFT * early).max(4.0 * noise);
        ((late - early).abs() > least && early > 0.0).then(|| late / early)
    }
}
