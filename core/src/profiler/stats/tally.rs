//! Sums and distributions of spans, which can be merged. Times are in nanoseconds.

use super::distribution::Distribution;
use super::{Basis, Figure};
use crate::backend::Timestamp;
use crate::profiler::Record;
use crate::profiler::proven::in_device_time;
use crate::profiler::record::weighted;

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub(super) timed: u64,
    pub(super) sampled_out: u64,
    pub(super) lost: u64,
    /// Some span stands for more than itself, or ran among spans that were sampled out.
    pub(super) is_sample: bool,
    /// Sums in which each span counts for as many as it stands for.
    pub(super) total: u64,
    pub(super) proven_work: u64,
    /// Sums over the timed spans alone: of the durations, of the host's time from start to end, and
    /// of the parts of the durations with no proven work.
    measured: u64,
    pub(super) covered: u64,
    pub(super) unproven: u64,
    pub(super) proven_work_of_max: u64,
    /// To 1%.
    pub(super) durations: Distribution<6>,
    /// To 7%, which takes an eighth of the memory.
    pub(super) delays: Distribution<3>,
}

impl Tally {
    pub(super) fn add(&mut self, record: &Record) {
        let (timing, weight) = (&record.timing, record.weight);
        let [submit, start, end] =
            [timing.submit, timing.start, timing.end].map(Timestamp::as_nanos);
        let (covered, delay) = (end.saturating_sub(start), start.saturating_sub(submit));
        let duration = timing.duration().as_nanos() as u64;
        let work = record.proven_work.as_nanos() as u64;

        self.timed += 1;
        self.is_sample |= weight > 1.0;
        accumulate(&mut self.total, weighted(timing.duration(), weight));
        accumulate(&mut self.proven_work, weighted(record.proven_work, weight));
        accumulate(&mut self.measured, duration);
        accumulate(&mut self.covered, covered);
        accumulate(&mut self.unproven, duration.saturating_sub(work));
        if duration > self.durations.max {
            self.proven_work_of_max = work;
        }
        self.durations.add(duration, weight);
        if record.replay.is_none_or(|replay| replay.launch_seen) {
            self.delays.add(delay, weight);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.timed += other.timed;
        self.sampled_out += other.sampled_out;
        self.lost += other.lost;
        self.is_sample |= other.is_sample;
        accumulate(&mut self.total, other.total);
        accumulate(&mut self.proven_work, other.proven_work);
        accumulate(&mut self.measured, other.measured);
        accumulate(&mut self.covered, other.covered);
        accumulate(&mut self.unproven, other.unproven);
        if other.durations.max > self.durations.max {
            self.proven_work_of_max = other.proven_work_of_max;
        }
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

    /// A stretch of the host's clock among these spans, in the time that their durations are in.
    pub(super) fn in_device_time(&self, nanos: u64) -> u64 {
        in_device_time(nanos, self.covered, self.measured)
    }

    pub(super) fn count(&self) -> u64 {
        self.timed + self.sampled_out + self.lost
    }

    /// The basis of figures that sampling can estimate. Losses are not random, so nothing can be
    /// said of the spans that they took.
    pub(super) fn basis(&self) -> Basis {
        if self.is_sample || self.sampled_out > 0 {
            Basis::Estimated
        } else if self.lost > 0 {
            Basis::Observed
        } else {
            Basis::Exact
        }
    }

    /// The figure for a weighted sum.
    pub(super) fn figure(&self, nanos: u64) -> Option<Figure> {
        let basis = self.basis();
        (self.timed > 0).then_some(Figure { nanos, basis })
    }

    /// A figure of the timed spans that says nothing of the others.
    pub(super) fn observed(&self, nanos: u64) -> Option<Figure> {
        let basis = match self.basis() {
            Basis::Exact => Basis::Exact,
            _ => Basis::Observed,
        };
        (self.timed > 0).then_some(Figure { nanos, basis })
    }
}

pub(super) fn accumulate(sum: &mut u64, nanos: u64) {
    *sum = sum.saturating_add(nanos);
}
