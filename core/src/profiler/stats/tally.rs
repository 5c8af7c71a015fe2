//! Sums and distributions of spans, which can be merged.

use hdrhistogram::Histogram;

use super::{Basis, Figure, Quantiles};
use crate::recorder::Timing;

/// Histograms count in integers, so a weight is counted in parts of this size.
const WEIGHT_PARTS: f32 = 256.0;
/// Histograms are made with room for a second, and grow only for longer times.
const PRESIZED_NANOS: u64 = 1 << 30;

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub(super) timed: u64,
    pub(super) sampled_out: u64,
    pub(super) lost: u64,
    total: u64,
    weighted_total: f64,
    weight: f64,
    /// To 1%.
    durations: Distribution<2>,
    /// To 7%, which takes an eighth of the memory.
    delays: Distribution<1>,
}

impl Tally {
    #[inline]
    pub(super) fn add(&mut self, timing: &Timing, weight: f32) {
        let duration = timing.end.as_nanos() - timing.start.as_nanos();
        self.timed += 1;
        self.total = self.total.saturating_add(duration);
        self.weighted_total += f64::from(weight) * duration as f64;
        self.weight += f64::from(weight);
        let parts = (weight * WEIGHT_PARTS) as u64;
        self.durations.add(duration, parts);
        self.delays
            .add(timing.start.as_nanos() - timing.submit.as_nanos(), parts);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.timed += other.timed;
        self.sampled_out += other.sampled_out;
        self.lost += other.lost;
        self.total = self.total.saturating_add(other.total);
        self.weighted_total += other.weighted_total;
        self.weight += other.weight;
        self.durations.merge(&other.durations);
        self.delays.merge(&other.delays);
    }

    /// Empties the tally, and keeps its memory.
    pub(super) fn clear(&mut self) {
        *self = Self {
            durations: self.durations.take_cleared(),
            delays: self.delays.take_cleared(),
            ..Self::default()
        };
    }

    pub(super) fn count(&self) -> u64 {
        self.timed + self.sampled_out + self.lost
    }

    /// The basis of figures that sampling can estimate. Losses are not random, so nothing can be
    /// said of the spans that they took.
    fn basis(&self) -> Basis {
        match (self.sampled_out, self.lost) {
            (0, 0) => Basis::Exact,
            (0, _) => Basis::Observed,
            _ => Basis::Estimated,
        }
    }

    /// Histograms are weighted, so they are estimates even if chance left no span out.
    fn quantile_basis(&self) -> Basis {
        if self.weight > self.timed as f64 {
            Basis::Estimated
        } else {
            self.basis()
        }
    }

    /// A figure of the timed spans that says nothing of the others.
    pub(super) fn observed(&self, nanos: u64) -> Option<Figure> {
        let basis = if self.timed == self.count() {
            Basis::Exact
        } else {
            Basis::Observed
        };
        (self.timed > 0).then_some(Figure { nanos, basis })
    }

    pub(super) fn total(&self) -> Option<Figure> {
        let basis = self.basis();
        let nanos = if basis == Basis::Estimated {
            // The count is exact, so scaling the mean by it is steadier than summing weights.
            (self.weighted_total / self.weight * (self.timed + self.sampled_out) as f64) as u64
        } else {
            self.total
        };
        (self.timed > 0).then_some(Figure { nanos, basis })
    }

    pub(super) fn min(&self) -> Option<Figure> {
        self.observed(self.durations.min)
    }

    pub(super) fn max(&self) -> Option<Figure> {
        self.observed(self.durations.max)
    }

    pub(super) fn durations(&self) -> Option<Quantiles> {
        self.durations.quantiles(self.quantile_basis())
    }

    pub(super) fn delays(&self) -> Option<Quantiles> {
        self.delays.quantiles(self.quantile_basis())
    }
}

/// A histogram of `DIGITS` significant digits, with exact extremes.
#[derive(Clone)]
struct Distribution<const DIGITS: u8> {
    /// Made on first use, since it is most of a label's memory.
    histogram: Option<Histogram<u64>>,
    min: u64,
    max: u64,
}

impl<const DIGITS: u8> Default for Distribution<DIGITS> {
    fn default() -> Self {
        Self {
            histogram: None,
            min: u64::MAX,
            max: 0,
        }
    }
}

impl<const DIGITS: u8> Distribution<DIGITS> {
    #[inline]
    fn histogram(&mut self) -> Option<&mut Histogram<u64>> {
        if self.histogram.is_none() {
            self.histogram = Histogram::new_with_max(PRESIZED_NANOS, DIGITS).ok();
            self.histogram.as_mut()?.auto(true);
        }
        self.histogram.as_mut()
    }

    #[inline]
    fn add(&mut self, nanos: u64, count: u64) {
        self.min = self.min.min(nanos);
        self.max = self.max.max(nanos);
        if let Some(histogram) = self.histogram() {
            // A histogram that grows fails only where `usize` is too small to index it.
            let _ = histogram.record_n(nanos, count);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        if let Some(other) = &other.histogram
            && let Some(histogram) = self.histogram()
        {
            let _ = histogram.add(other);
        }
    }

    fn take_cleared(&mut self) -> Self {
        let mut histogram = self.histogram.take();
        histogram.iter_mut().for_each(Histogram::reset);
        Self {
            histogram,
            ..Self::default()
        }
    }

    fn quantiles(&self, basis: Basis) -> Option<Quantiles> {
        let histogram = self
            .histogram
            .as_ref()
            .filter(|histogram| !histogram.is_empty())?;
        let at = |quantile| {
            let bucket = histogram.median_equivalent(histogram.value_at_quantile(quantile));
            Figure {
                nanos: bucket.max(self.min).min(self.max),
                basis,
            }
        };
        Some(Quantiles {
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p999: at(0.999),
        })
    }
}
