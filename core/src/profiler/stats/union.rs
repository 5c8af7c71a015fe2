//! The length of a union of intervals that arrive out of order, in bounded memory.

use crate::backend::Timestamp;

const FIRST_COMPACTION: usize = 32;

/// Intervals that were summed to save memory, though later ones might still overlap them.
#[derive(Clone, Copy)]
struct Folded {
    start: u64,
    end: u64,
    covered: u64,
}

pub(super) struct Union {
    /// The length of the intervals that nothing can overlap any more.
    settled: u64,
    folded: Option<Folded>,
    intervals: Vec<(u64, u64)>,
    /// The intervals are in order and apart, as those of one stream mostly are.
    tidy: bool,
    compact_at: usize,
    limit: usize,
    exact: bool,
}

impl Union {
    /// A union that folds its intervals when more than `limit` are in doubt.
    pub(super) fn new(limit: usize) -> Self {
        Self {
            settled: 0,
            folded: None,
            intervals: Vec::new(),
            tidy: true,
            compact_at: FIRST_COMPACTION,
            limit,
            exact: true,
        }
    }

    /// Adds an interval. Neither it nor any later one starts before `settled_until`.
    pub(super) fn add(&mut self, start: Timestamp, end: Timestamp, settled_until: Timestamp) {
        let (start, end) = (start.as_nanos(), end.as_nanos());
        match self.intervals.last_mut() {
            Some(last) if (last.0..=last.1).contains(&start) => last.1 = last.1.max(end),
            _ => self.insert(start, end, settled_until),
        }
    }

    fn insert(&mut self, mut start: u64, mut end: u64, settled_until: Timestamp) {
        while let Some(last) = self.intervals.last().filter(|last| start <= last.1) {
            if end < last.0 {
                self.tidy = false;
                break;
            }
            (start, end) = (start.min(last.0), end.max(last.1));
            self.intervals.pop();
        }
        self.intervals.push((start, end));
        if self.intervals.len() >= self.compact_at {
            self.compact(settled_until);
        }
    }

    /// The union's length in nanoseconds, and whether that is exact or only a lower bound.
    pub(super) fn length(&mut self, settled_until: Timestamp) -> (u64, bool) {
        self.compact(settled_until);
        let folded = self.folded.map_or(0, |folded| folded.covered);
        (self.settled + folded + total(&self.intervals), self.exact)
    }

    fn compact(&mut self, settled_until: Timestamp) {
        if !std::mem::replace(&mut self.tidy, true) {
            self.intervals.sort_unstable();
            self.intervals.dedup_by(|later, kept| {
                let overlaps = later.0 <= kept.1;
                if overlaps {
                    kept.1 = kept.1.max(later.1);
                }
                overlaps
            });
        }
        self.resolve_folded(settled_until.as_nanos());

        let settled = self
            .intervals
            .partition_point(|interval| interval.1 <= settled_until.as_nanos());
        self.settled += total(&self.intervals[..settled]);
        self.intervals.drain(..settled);
        if self.intervals.len() > self.limit {
            self.fold(self.intervals.len() - self.limit / 2);
        }
        self.compact_at = FIRST_COMPACTION.max(2 * self.intervals.len());
    }

    fn fold(&mut self, count: usize) {
        let oldest = &self.intervals[..count];
        let mut folded = Folded {
            start: oldest[0].0,
            end: oldest[count - 1].1,
            covered: total(oldest),
        };
        if let Some(earlier) = self.folded {
            folded.start = folded.start.min(earlier.start);
            folded.end = folded.end.max(earlier.end);
            folded.covered += earlier.covered;
        }
        self.folded = Some(folded);
        self.intervals.drain(..count);
    }

    /// An interval that spans the folded ones replaces them, which is the usual case: a long outer
    /// span was what kept them in doubt. One that only reaches into them loses that part.
    fn resolve_folded(&mut self, settled_until: u64) {
        let Some(Folded {
            start,
            end,
            covered,
        }) = self.folded
        else {
            return;
        };
        let first = self
            .intervals
            .partition_point(|interval| interval.1 <= start);
        let after = self
            .intervals
            .partition_point(|interval| interval.0 < end)
            .max(first);
        for interval in &mut self.intervals[first..after] {
            if interval.0 <= start && interval.1 >= end {
                self.folded = None;
                return;
            }
            (self.exact, self.tidy) = (false, false);
            *interval = if interval.0 < start {
                (interval.0, start)
            } else {
                (end, end.max(interval.1))
            };
        }
        if end <= settled_until {
            self.settled += covered;
            self.folded = None;
        }
    }
}

fn total(intervals: &[(u64, u64)]) -> u64 {
    intervals.iter().map(|(start, end)| end - start).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(union: &mut Union, start: u64, end: u64, settled_until: u64) {
        let [start, end, settled_until] = [start, end, settled_until].map(Timestamp::from_nanos);
        union.add(start, end, settled_until);
    }

    #[test]
    fn matches_a_bitmap_and_never_overstates_it() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let limit = [4, 10_000][seed as usize % 2];
            let (mut union, mut busy) = (Union::new(limit), vec![false; 7_000]);
            for step in 0..500 {
                let settled_until = step * 10;
                let start = settled_until + rng.u64(..1_000);
                let end = start + rng.u64(..12);
                busy[start as usize..end as usize].fill(true);
                add(&mut union, start, end, settled_until);
            }
            let truth = busy.iter().filter(|busy| **busy).count() as u64;
            let (length, exact) = union.length(Timestamp::ZERO);
            assert_eq!(exact, limit > 4);
            assert!(if exact {
                length == truth
            } else {
                length <= truth
            });
        }
    }

    #[test]
    fn a_long_outer_interval_is_exact_in_bounded_memory() {
        let mut union = Union::new(64);
        add(&mut union, 0, 5, 0);
        for inner in 1..100_000 {
            add(&mut union, inner * 10, inner * 10 + 3, 7);
        }
        assert!(union.intervals.capacity() <= 256);
        assert_eq!(
            union.length(Timestamp::from_nanos(7)),
            (5 + 99_999 * 3, true)
        );
        add(&mut union, 7, 1_000_007, 7);
        assert_eq!(union.length(Timestamp::MAX), (5 + 1_000_000, true));
    }
}
