use std::fmt;
use std::ops::RangeInclusive;

use super::readings::Readings;
use super::{BenchError, Measurement, Stop};
use crate::backend::Error;

/// Several candidates' times, taken in turns. An index is a candidate's place in the list given,
/// and methods panic on one that is out of range. It prints as a [ranking](Self::ranking).
///
/// ```
/// use std::time::Duration;
/// use gputick_core::bench::{Candidate, Verdict};
/// use gputick_core::{Bench, Stream};
/// use gputick_mock::MockStream;
///
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// let mut candidates = [30, 10, 20].map(|micros| {
///     let work = move |stream: &MockStream| stream.spin(Duration::from_micros(micros));
///     Candidate::new(format!("tile {micros}"), work)
/// });
/// let comparison = Bench::new(&context)?.compare(&mut candidates)?;
/// println!("{comparison}");
/// assert_eq!(comparison.fastest(), 1);
/// assert_eq!(comparison.verdict(2, 1), Verdict::Slower);
/// # Ok::<(), gputick_core::Error>(())
/// ```
///
/// The confidence holds for all pairs at once: among candidates that are truly alike, the chance of
/// any verdict but [`Indistinguishable`](Verdict::Indistinguishable) is at most one minus it.
#[derive(Clone, Debug)]
pub struct Comparison<E = Error> {
    /// At least one of them has a time.
    pub(super) outcomes: Vec<Outcome<E>>,
    fastest: usize,
    risk: f64,
}

#[derive(Clone, Debug)]
pub(super) enum Outcome<E> {
    Timed(Box<Measurement>, Readings),
    Failed(String, BenchError<E>),
}

/// How one candidate stands to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "snake_case")
)]
pub enum Verdict {
    /// It takes less time.
    Faster,
    /// It takes more time.
    Slower,
    /// The samples do not show which.
    Indistinguishable,
    /// One of the two has no time.
    Failed,
}

/// How much longer one candidate takes than another, from [`Comparison::difference`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The median difference within a round; negative if the candidate is faster.
    pub nanos: i64,
    /// Its confidence interval, in nanoseconds.
    pub interval: RangeInclusive<i64>,
    /// Which side of zero the interval lies on, if there were enough rounds to tell.
    pub verdict: Verdict,
}

/// The chance of a false verdict that each pair of `count` candidates may have (Bonferroni).
pub(super) fn risk_per_pair(confidence: f64, count: usize) -> f64 {
    (1.0 - confidence) / (count * (count - 1) / 2).max(1) as f64
}

impl<E> Outcome<E> {
    fn timed(&self) -> Option<(&Measurement, &Readings)> {
        match self {
            Self::Timed(measurement, readings) => Some((measurement, readings)),
            Self::Failed(..) => None,
        }
    }

    fn into_result(self) -> Result<Measurement, BenchError<E>> {
        match self {
            Self::Timed(measurement, _) => Ok(*measurement),
            Self::Failed(name, error) => Err(error.named(&name)),
        }
    }
}

impl<E> Comparison<E> {
    /// If all of the one or more candidates failed, this gives the first one's error.
    pub(super) fn new(
        mut outcomes: Vec<Outcome<E>>,
        confidence: f64,
    ) -> Result<Self, BenchError<E>> {
        // One that lost early can have the least time only because the device slowed down later.
        let times = outcomes.iter().enumerate().filter_map(|(index, outcome)| {
            let (time, _) = outcome.timed()?;
            Some((time.stop == Stop::Lost, time.net, time.raw, index))
        });
        match times.min() {
            Some((.., fastest)) => Ok(Self {
                risk: risk_per_pair(confidence, outcomes.len()),
                outcomes,
                fastest,
            }),
            None => Err((outcomes.swap_remove(0).into_result()).expect_err("none has a time")),
        }
    }

    pub(super) fn into_fastest(mut self) -> Measurement {
        let fastest = self.outcomes.swap_remove(self.fastest).into_result();
        fastest.ok().expect("the fastest has a time")
    }

    /// The index of the candidate with the least time. Others may be indistinguishable from it.
    pub fn fastest(&self) -> usize {
        self.fastest
    }

    /// A candidate's time, unless it failed.
    pub fn measurement(&self, index: usize) -> Option<&Measurement> {
        Some(self.outcomes[index].timed()?.0)
    }

    /// The times of the candidates that did not fail, in the order given.
    pub fn measurements(&self) -> impl Iterator<Item = &Measurement> {
        (0..self.outcomes.len()).filter_map(|index| self.measurement(index))
    }

    /// Why a candidate has no time, if it failed.
    pub fn failure(&self, index: usize) -> Option<&BenchError<E>> {
        match &self.outcomes[index] {
            Outcome::Timed(..) => None,
            Outcome::Failed(_, error) => Some(error),
        }
    }

    /// How `candidate` stands to `other`. One that lost the race is slower than the winner.
    pub fn verdict(&self, candidate: usize, other: usize) -> Verdict {
        let (Some(ours), Some(theirs)) = (self.measurement(candidate), self.measurement(other))
        else {
            return Verdict::Failed;
        };
        if ours.stop == Stop::Lost && other == self.fastest {
            Verdict::Slower
        } else if theirs.stop == Stop::Lost && candidate == self.fastest {
            Verdict::Faster
        } else {
            let difference = self.difference(candidate, other);
            difference.map_or(Verdict::Indistinguishable, |difference| difference.verdict)
        }
    }

    /// How much longer `candidate` takes than `other`, in the rounds that both took part in.
    /// It is `None` if there were none, or either failed.
    pub fn difference(&self, candidate: usize, other: usize) -> Option<Difference> {
        let (_, ours) = self.outcomes[candidate].timed()?;
        let median = ours.minus(self.outcomes[other].timed()?.1, self.risk)?;
        let (low, high) = (median.low.floor() as i64, median.high.ceil() as i64);
        Some(Difference {
            nanos: median.value.round() as i64,
            interval: low..=high,
            verdict: match median.is_confident {
                true if high < 0 => Verdict::Faster,
                true if low > 0 => Verdict::Slower,
                _ => Verdict::Indistinguishable,
            },
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::Indistinguishable => "indistinguishable",
            Self::Failed => "failed",
        })
    }
}
