//! A weighted histogram that stores only the buckets in use, so that a label with few spans is small.

use foldhash::HashMap;

use super::{Basis, Figure, Quantiles};

/// Times in nanoseconds. A bucket holds those that agree in their first `BITS + 1` bits, so its
/// middle is within one part in `2 << BITS` of each.
#[derive(Clone)]
pub(super) struct Distribution<const BITS: u32> {
    /// The weight in each bucket, by its middle.
    buckets: HashMap<u64, f64>,
    pub(super) min: u64,
    pub(super) max: u64,
}

impl<const BITS: u32> Default for Distribution<BITS> {
    fn default() -> Self {
        Self {
            buckets: HashMap::default(),
            min: u64::MAX,
            max: 0,
        }
    }
}

impl<const BITS: u32> Distribution<BITS> {
    pub(super) fn add(&mut self, nanos: u64, weight: f32) {
        let width = 1 << (nanos | 1).ilog2().saturating_sub(BITS);
        let middle = (nanos & !(width - 1)) + width / 2;
        *self.buckets.entry(middle).or_default() += f64::from(weight);
        self.min = self.min.min(nanos);
        self.max = self.max.max(nanos);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (&middle, weight) in &other.buckets {
            *self.buckets.entry(middle).or_default() += weight;
        }
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }

    /// An empty distribution that has this one's memory.
    pub(super) fn take_cleared(&mut self) -> Self {
        let mut buckets = std::mem::take(&mut self.buckets);
        buckets.clear();
        Self {
            buckets,
            ..Self::default()
        }
    }

    pub(super) fn quantiles(&self, basis: Basis) -> Option<Quantiles> {
        let mut buckets: Vec<_> = self
            .buckets
            .iter()
            .map(|(&it, &weight)| (it, weight))
            .collect();
        buckets.sort_unstable_by_key(|&(middle, _)| middle);
        let mut total = 0.0;
        for (_, weight) in &mut buckets {
            total += *weight;
            *weight = total;
        }
        let at = |quantile: f64| {
            let below = buckets.partition_point(|&(_, weight)| weight < quantile * total);
            let nanos = buckets.get(below)?.0.clamp(self.min, self.max);
            Some(Figure { nanos, basis })
        };
        Some(Quantiles {
            p50: at(0.5)?,
            p90: at(0.9)?,
            p99: at(0.99)?,
            p999: at(0.999)?,
        })
    }
}
