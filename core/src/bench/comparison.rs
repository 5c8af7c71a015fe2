use std::fmt;
use std::ops::RangeInclusive;

use super::Measurement;
use super::series::Series;

/// Several candidates' times, taken in turns. An index is a candidate's place in the list given.
///
/// The confidence holds for all pairs at once: among candidates that are truly alike, the chance of
/// any verdict but [`Indistinguishable`](Verdict::Indistinguishable) is at most one minus it.
#[derive(Clone, Debug)]
pub struct Comparison {
    measurements: Vec<Measurement>,
    series: Vec<Series>,
    risk: f64,
}

/// How one candidate stands to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verdict {
    /// It takes less time.
    Faster,
    /// It takes more time.
    Slower,
    /// The samples do not show which.
    Indistinguishable,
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

impl Comparison {
    pub(super) fn new(
        measurements: Vec<Measurement>,
        series: Vec<Series>,
        confidence: f64,
    ) -> Self {
        Self {
            risk: risk_per_pair(confidence, series.len()),
            measurements,
            series,
        }
    }

    /// Each candidate's time.
    pub fn measurements(&self) -> &[Measurement] {
        &self.measurements
    }

    /// Each candidate's time, to keep.
    pub fn into_measurements(self) -> Vec<Measurement> {
        self.measurements
    }

    /// The index of the candidate with the least time. Others may be indistinguishable from it.
    pub fn fastest(&self) -> usize {
        let indices = 0..self.measurements.len();
        (indices.min_by_key(|&index| (self.measurements[index].net, self.measurements[index].raw)))
            .unwrap_or_default()
    }

    /// How `candidate` stands to `baseline`.
    ///
    /// # Panics
    /// If either index is out of range.
    pub fn verdict(&self, candidate: usize, baseline: usize) -> Verdict {
        self.difference(candidate, baseline).verdict
    }

    /// How much longer `candidate` takes than `baseline`.
    ///
    /// # Panics
    /// If either index is out of range.
    pub fn difference(&self, candidate: usize, baseline: usize) -> Difference {
        let estimate = self.series[candidate].minus(&self.series[baseline], self.risk);
        let (low, high) = (estimate.low.floor() as i64, estimate.high.ceil() as i64);
        Difference {
            nanos: estimate.value.round() as i64,
            interval: low..=high,
            verdict: match estimate.is_confident {
                true if high < 0 => Verdict::Faster,
                true if low > 0 => Verdict::Slower,
                _ => Verdict::Indistinguishable,
            },
        }
    }
}

/// Writes each candidate's report, and how it stands to the fastest.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fastest = self.fastest();
        for (index, measurement) in self.measurements.iter().enumerate() {
            let gap = if index == 0 { "" } else { "\n" };
            write!(f, "{gap}{measurement}\n  verdict    ")?;
            if index == fastest {
                f.write_str("least time")?;
            } else {
                let Difference { nanos, verdict, .. } = self.difference(index, fastest);
                let name = self.measurements[fastest].name.escape_debug();
                write!(f, "{verdict}, at {nanos:+} ns against {name}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::Indistinguishable => "indistinguishable",
        })
    }
}
