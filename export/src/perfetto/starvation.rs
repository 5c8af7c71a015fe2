//! Finds the times within one stream's spans for which no work is proven.
//!
//! Each record proves work from some time until its end, and records come in the order of their
//! ends. What lies between two such stretches is a gap. It counts only once a span is seen to cover
//! it, since outside spans the stream may have had work that nobody timed.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use gputick_core::{Timestamp, Timing};

use crate::Progress;

/// How many gaps can wait for the span that covers them. Older ones are not shown.
const MAX_GAPS: usize = 1 << 12;

#[derive(Default)]
pub(super) struct Gaps {
    latest_end: Timestamp,
    /// Those that no span has covered yet, oldest first.
    uncovered: VecDeque<Range<Timestamp>>,
}

impl Gaps {
    /// Takes in a record, and gives the gaps within it that no earlier record gave.
    pub(super) fn add(&mut self, timing: &Timing, progress: &Progress) -> Vec<Range<Timestamp>> {
        if timing.end < self.latest_end {
            return Vec::new();
        }
        if self.latest_end < progress.proven_since {
            if self.uncovered.len() == MAX_GAPS {
                self.uncovered.pop_front();
            }
            self.uncovered
                .push_back(self.latest_end..progress.proven_since);
        }
        self.latest_end = timing.end;

        let first = self
            .uncovered
            .partition_point(|gap| gap.end <= timing.start);
        let mut covered: Vec<_> = self.uncovered.drain(first..).collect();
        if let Some(gap) = covered.first_mut().filter(|gap| gap.start < timing.start) {
            self.uncovered.push_back(gap.start..timing.start);
            gap.start = timing.start;
        }
        // If the span had more work than that leaves, records that prove some are missing.
        let unproven = (timing.end - timing.start).saturating_sub(progress.proven_work);
        if unproven < covered.iter().map(|gap| gap.end - gap.start).sum() {
            covered.clear();
        }
        // Perfetto would nest a slice in one that ends as it begins, if that is written later.
        covered.retain_mut(|gap| {
            gap.end = gap.end - Duration::from_nanos(1);
            !gap.is_empty()
        });
        covered
    }
}
