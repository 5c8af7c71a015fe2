use super::stats::{self, Median};

/// One candidate's readings, in nanoseconds a launch.
#[derive(Clone, Debug)]
pub(super) struct Readings {
    /// The step that they come in.
    pub(super) tick: f64,
    /// Every sample, in the order taken.
    pub(super) samples: Vec<f64>,
    /// The median of each round, by its number. A round that the candidate missed has none.
    by_round: Vec<Option<f64>>,
}

impl Readings {
    pub(super) fn new(tick: f64) -> Self {
        Self {
            tick,
            samples: Vec::new(),
            by_round: Vec::new(),
        }
    }

    /// Adds the one or more `samples` of a round that is later than all before.
    pub(super) fn push(&mut self, round: usize, samples: &[f64]) {
        self.by_round.resize(round, None);
        (self.by_round).push(Some(stats::median_between_ticks(samples, self.tick)));
        self.samples.extend(samples);
    }

    pub(super) fn in_round(&self, round: usize) -> Option<f64> {
        *self.by_round.get(round)?
    }

    /// The median of each round that the candidate took part in.
    pub(super) fn rounds(&self) -> impl Iterator<Item = f64> {
        self.by_round.iter().flatten().copied()
    }

    /// The smoothed median of the rounds.
    pub(super) fn median(&self) -> Option<f64> {
        let mut rounds: Vec<_> = self.rounds().collect();
        (!rounds.is_empty()).then(|| stats::smooth_median(&mut rounds))
    }

    /// How much longer this takes than `other`. The interval comes from the differences within each
    /// round, which a slow change in the device's speed leaves alone.
    pub(super) fn minus(&self, other: &Self, risk: f64) -> Option<Median> {
        Some(Median::plain(self.differences(other)?, risk, self.tick))
    }

    /// How much longer this takes than the empty launch, as a smoothed median. Verdicts use
    /// [`minus`](Self::minus), whose interval assumes less about the distribution.
    pub(super) fn net_of(&self, floor: &Self, risk: f64) -> Option<Median> {
        Some(Median::smooth(self.differences(floor)?, risk, self.tick))
    }

    /// `None` if the two have no round in common.
    fn differences(&self, other: &Self) -> Option<Vec<f64>> {
        let pairs = self.by_round.iter().zip(&other.by_round);
        let differences: Vec<_> =
            (pairs.filter_map(|(&ours, &theirs)| Some(ours? - theirs?))).collect();
        (!differences.is_empty()).then_some(differences)
    }
}
