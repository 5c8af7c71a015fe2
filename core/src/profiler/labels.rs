//! Finds a track's series by label, with no lock and no reference count.
//!
//! A span that is sampled out does little else, and under a 1% budget it has some 30 ns to do it
//! in. So the table is a hash trie that only grows, whose slots are each written once.

use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::counter::Counter;
use super::{Limits, TrackInfo};

const BITS: u32 = 4;

/// A label on a track.
#[derive(Debug)]
pub(super) struct Name {
    pub(super) label: Box<str>,
    pub(super) track: Arc<TrackInfo>,
}

impl Name {
    /// A name with as much of `label` as the limits allow.
    pub(super) fn cut(label: &str, track: &Arc<TrackInfo>, limits: &Limits) -> Self {
        let mut prefixes = (0..=label.len().min(limits.label_bytes)).rev();
        let label = prefixes.find_map(|end| label.get(..end));
        Self {
            label: label.unwrap_or_default().into(),
            track: Arc::clone(track),
        }
    }
}

/// The spans that share a row of statistics: normally those of one label on one track.
#[derive(Debug)]
pub(super) struct Series {
    pub(super) name: Name,
    /// Its place among all of the profiler's series.
    pub(super) index: usize,
    pub(super) is_always_timed: bool,
    /// A span that takes longer than this is reported to the flight recorder.
    pub(super) deadline: Option<Duration>,
    pub(super) sampled_out: Counter,
    /// Spans that sampling chose. Each is pending, delivered or lost.
    pub(super) chosen: Counter,
    pub(super) lost: Counter,
    /// Those of the above that were inside a twin. A budget pays for them with the twin's launch.
    pub(super) in_twins: Counter,
    /// Under a budget, the chance of being timed, as a share of `u32::MAX`; zero until it is planned.
    pub(super) threshold: AtomicU32,
    /// For the budget: how long a span lasts and what timing one costs, in nanoseconds, or zero.
    pub(super) typical_duration: AtomicU64,
    pub(super) cost: AtomicU64,
}

impl Series {
    pub(super) fn new(name: Name, index: usize) -> Self {
        Self {
            name,
            index,
            is_always_timed: false,
            deadline: None,
            sampled_out: Counter::default(),
            chosen: Counter::default(),
            lost: Counter::default(),
            in_twins: Counter::default(),
            threshold: AtomicU32::new(0),
            typical_duration: AtomicU64::new(0),
            cost: AtomicU64::new(0),
        }
    }

    /// Counts spans inside a twin's replays, which were all `chosen` or all sampled out.
    pub(super) fn count_in_twin(&self, spans: u64, chosen: bool) {
        self.in_twins.add(spans);
        if chosen {
            &self.chosen
        } else {
            &self.sampled_out
        }
        .add(spans);
    }

    /// Counts a span that sampling chose, and that got no marker.
    pub(super) fn count_refused(&self) {
        self.chosen.increment();
        self.lost.increment();
    }
}

/// A span's label, and the series that it is counted in.
#[derive(Clone, Copy)]
pub(super) struct Label<'a> {
    pub(super) text: &'a str,
    pub(super) series: &'a Arc<Series>,
    pub(super) has_own_row: bool,
}

type Level = [OnceLock<Node>; 1 << BITS];

struct Node {
    series: Arc<Series>,
    children: OnceLock<Box<Level>>,
}

#[derive(Default)]
pub(super) struct Labels {
    hasher: foldhash::fast::RandomState,
    top: Level,
}

impl Labels {
    #[inline]
    pub(super) fn get(&self, label: &str) -> Option<&Arc<Series>> {
        let (mut level, mut hash) = (&self.top, self.hash(label));
        loop {
            let node = level[hash as usize % level.len()].get()?;
            if *node.series.name.label == *label {
                return Some(&node.series);
            }
            (level, hash) = (node.children.get()?, hash.rotate_right(BITS));
        }
    }

    /// The series of `label`, which `create` makes if there is none.
    pub(super) fn get_or_insert(
        &self,
        label: &str,
        mut create: impl FnMut() -> Arc<Series>,
    ) -> &Arc<Series> {
        let (mut level, mut hash) = (&self.top, self.hash(label));
        loop {
            let node = level[hash as usize % level.len()].get_or_init(|| Node {
                series: create(),
                children: OnceLock::new(),
            });
            if *node.series.name.label == *label {
                return &node.series;
            }
            level = node.children.get_or_init(Box::default);
            hash = hash.rotate_right(BITS);
        }
    }

    fn hash(&self, label: &str) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(label.as_bytes());
        hasher.finish()
    }
}
