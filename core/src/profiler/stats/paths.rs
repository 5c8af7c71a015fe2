//! Statistics by path: a label together with the labels that it was nested in.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;

use super::tally::accumulate;
use super::{Basis, Figure, PathRow, Period};
use crate::profiler::Record;
use crate::profiler::labels::Series;
use crate::profiler::record::weighted;

const MOST_PATHS: usize = 1 << 16;
/// Past that, each label gets a few more from a reserve, so that a flood leaves room for the others.
const RESERVE: usize = MOST_PATHS / 2;
const RESERVE_OF_LABEL: u8 = 16;

/// Names a path by a 64-bit hash, so that a span that is sampled out has one at no real cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::profiler) struct PathId(u64);

impl PathId {
    /// The path of no span at all.
    pub(in crate::profiler) const ROOT: Self = Self(0);

    pub(in crate::profiler) fn child(self, series: &Series) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one((self.0, series.index)))
    }
}

#[derive(Clone, Copy, Default)]
struct Sums {
    timed: u64,
    total: u64,
    in_children: u64,
}

struct Node {
    parent: PathId,
    series: Arc<Series>,
    is_in_graph: bool,
    ever: Sums,
    since_last: Sums,
}

#[derive(Default)]
pub(super) struct Paths {
    nodes: HashMap<PathId, Node>,
    /// By the index of a series.
    from_reserve: HashMap<usize, u8>,
    /// Timed spans whose paths found no room.
    pub(super) left_out: u64,
}

impl Paths {
    pub(super) fn add(&mut self, record: &Record) {
        let path = record.parent_path.child(&record.series);
        if self.nodes.len() >= MOST_PATHS && !self.nodes.contains_key(&path) {
            let taken = self.from_reserve.entry(record.series.index).or_default();
            if *taken == RESERVE_OF_LABEL || self.nodes.len() == MOST_PATHS + RESERVE {
                self.left_out += 1;
                return;
            }
            *taken += 1;
        }
        let node = self.nodes.entry(path).or_insert_with(|| Node {
            parent: record.parent_path,
            series: Arc::clone(&record.series),
            is_in_graph: record.replay.is_some(),
            ever: Sums::default(),
            since_last: Sums::default(),
        });
        let total = weighted(record.timing.duration(), record.weight);
        for sums in [&mut node.ever, &mut node.since_last] {
            sums.timed += 1;
            accumulate(&mut sums.total, total);
            accumulate(&mut sums.in_children, record.in_children);
        }
    }

    /// The tree, each node before its children. `bases` has, by the index of a series, what the
    /// figures of its label and of its whole track rest on.
    pub(super) fn report(&mut self, period: Period, bases: &[(Basis, Basis)]) -> Vec<PathRow> {
        // In each list the oldest label comes last, and so is the first to be popped.
        let mut nodes: Vec<_> = self.nodes.iter().collect();
        nodes.sort_unstable_by_key(|(path, node)| Reverse((node.series.index, **path)));
        let (mut children, mut stack) = (HashMap::<_, Vec<_>>::default(), Vec::new());
        for (path, node) in nodes {
            if self.nodes.contains_key(&node.parent) {
                children.entry(node.parent).or_default().push((path, node));
            } else {
                stack.push((0, (path, node)));
            }
        }

        let mut rows = Vec::new();
        while let Some((depth, (path, node))) = stack.pop() {
            let children = children.remove(path).unwrap_or_default();
            // A replay is read from stamps, so a span round it did not see it finish.
            let replays = children.iter().filter(|(_, it)| it.is_replay_in(node));
            let mut sums = node.sums(period);
            replays.for_each(|(_, it)| accumulate(&mut sums.in_children, it.sums(period).total));
            rows.push(node.row(depth, sums, bases[node.series.index]));
            stack.extend(children.into_iter().map(|child| (depth + 1, child)));
        }
        if period == Period::SinceLast {
            for node in self.nodes.values_mut() {
                node.since_last = Sums::default();
            }
        }
        rows
    }
}

impl Node {
    fn sums(&self, period: Period) -> Sums {
        match period {
            Period::Ever => self.ever,
            Period::SinceLast => self.since_last,
        }
    }

    fn is_replay_in(&self, parent: &Self) -> bool {
        let [track, parents] = [self, parent].map(|node| node.series.name.track.index);
        self.is_in_graph && !parent.is_in_graph && track == parents
    }

    fn row(&self, depth: usize, sums: Sums, (of_label, of_track): (Basis, Basis)) -> PathRow {
        let figure = |nanos, basis| (sums.timed > 0).then_some(Figure { nanos, basis });
        let name = &self.series.name;
        PathRow {
            device: name.track.device.clone(),
            track: name.track.name.to_string(),
            label: name.label.to_string(),
            depth,
            has_unknown_parent: depth == 0 && self.parent != PathId::ROOT,
            timed: sums.timed,
            total: figure(sums.total, of_label),
            // Any span that the track is missing might have been a child.
            own: figure(sums.total.saturating_sub(sums.in_children), of_track),
        }
    }
}
