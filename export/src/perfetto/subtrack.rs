//! Decides whether a slice can join others on one Perfetto track.
//!
//! Perfetto sorts a track's begin and end events by time, keeps ties in the order of the file, and
//! pairs them like brackets. Slices that overlap without nesting would swap their ends, so they go
//! on separate tracks of one name, which the UI draws as one. Each of those is a subtrack.
//!
//! Spans arrive as they end, so a parent comes after its children. It can take them in, unless one
//! starts on the same nanosecond and is in the file already: that one's begin event would then open
//! the outer bracket. Within a batch, slices are written in their [order](Slice::order).

use std::cmp::Reverse;
use std::collections::VecDeque;

use gputick_core::Timestamp;

#[derive(Clone, Copy, Debug)]
pub(super) struct Slice {
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    /// The number of the batch that it is written with.
    pub(super) batch: u64,
}

impl Slice {
    /// Where the slice at `index` of a batch is written: after all that it lies in.
    pub(super) fn order(self, index: usize) -> impl Ord {
        (self.start, Reverse(self.end), Reverse(index))
    }
}

pub(super) struct Subtrack {
    pub(super) uuid: u64,
    /// The outermost slices so far, in order. The first stands for all that are forgotten.
    outermost: VecDeque<Slice>,
    memory: usize,
}

impl Subtrack {
    /// A subtrack on which a parent can take in up to `memory` children.
    pub(super) fn new(uuid: u64, memory: usize) -> Self {
        Self {
            uuid,
            outermost: VecDeque::new(),
            memory,
        }
    }

    /// Adds `new` if Perfetto would read it, and all that came before, rightly.
    pub(super) fn try_add(&mut self, new: Slice) -> bool {
        let slices = &mut self.outermost;
        if slices.back().is_none_or(|last| last.end <= new.start) {
            slices.push_back(new);
        } else {
            let first = slices.partition_point(|old| old.end <= new.start);
            let last = slices.partition_point(|old| old.start <= new.end);
            // On the same nanosecond, a slice of an earlier batch begins first.
            let begins_first = |old: &Slice| (old.start, old.batch) < (new.start, new.batch);
            if first < last && (begins_first(&slices[first]) || new.end < slices[last - 1].end) {
                return false;
            }
            slices.drain(first..last);
            slices.insert(first, new);
        }
        if slices.len() > self.memory + 1 {
            (slices[1].start, slices[1].batch) = (slices[0].start, slices[0].batch);
            slices.pop_front();
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn slice(start: u64, end: u64) -> Slice {
        Slice {
            start: Timestamp::from_nanos(start),
            end: Timestamp::from_nanos(end),
            batch: 0,
        }
    }

    /// The end that Perfetto would give each slice.
    fn paired_ends(slices: &[Slice]) -> Vec<Timestamp> {
        let edges = slices.iter().enumerate();
        let mut edges: Vec<_> = edges
            .flat_map(|(index, slice)| [(slice.start, Some(index)), (slice.end, None)])
            .collect();
        edges.sort_by_key(|edge| edge.0);
        let (mut open, mut ends) = (Vec::new(), vec![Timestamp::MAX; slices.len()]);
        for (time, begins) in edges {
            match begins {
                Some(index) => open.push(index),
                None => ends[open.pop().unwrap()] = time,
            }
        }
        ends
    }

    #[test]
    fn neighbours_and_parents_share_a_subtrack() {
        let mut subtrack = Subtrack::new(0, 2);
        for (start, end) in [(0, 2), (3, 4), (4, 6), (2, 6), (6, 6), (6, 9)] {
            assert!(subtrack.try_add(slice(start, end)), "{start}..{end}");
        }
        assert!(!subtrack.try_add(slice(8, 10)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn admitted_slices_keep_their_ends(
            offered in prop::collection::vec((0..40_u64, 0..8_u64), 1..60),
            memory in 1..8_usize,
            batch_size in 1..20_u64,
        ) {
            let mut subtrack = Subtrack::new(0, memory);
            let offered = (0..).zip(offered).map(|(index, (start, length))| Slice {
                batch: index / batch_size,
                ..slice(start, start + length)
            });
            let mut admitted: Vec<_> = offered.filter(|&it| subtrack.try_add(it)).enumerate().collect();
            admitted.sort_by_key(|&(index, slice)| (slice.batch, slice.order(index)));
            let admitted: Vec<_> = admitted.into_iter().map(|(_, slice)| slice).collect();
            let ends: Vec<_> = admitted.iter().map(|slice| slice.end).collect();
            prop_assert_eq!(paired_ends(&admitted), ends);
            prop_assert!(subtrack.outermost.len() <= memory + 1);
        }
    }
}
