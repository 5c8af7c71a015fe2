//! Finds a track's series by label, with no lock and no reference count.
//!
//! A span that is sampled out does little else, and under a 1% budget it has some 30 ns to do it
//! in. So the table is a hash trie that only grows, whose slots are each written once.

#![allow(clippy::inline_always, reason = "a literal label folds away")]

use std::hash::{BuildHasher, Hasher};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::TrackInfo;
use super::counter::Counter;

const BITS: u32 = 4;

/// The spans of one label on one track.
#[derive(Debug)]
pub(super) struct Series {
    pub(super) label: Box<str>,
    pub(super) track: Arc<TrackInfo>,
    /// Its place among all of the profiler's series.
    pub(super) index: usize,
    pub(super) sampled_out: Counter,
    /// Spans that should have been timed and were not.
    pub(super) lost: Counter,
}

impl Series {
    pub(super) fn new(label: &str, track: &Arc<TrackInfo>, index: usize) -> Arc<Self> {
        Arc::new(Self {
            label: label.into(),
            track: Arc::clone(track),
            index,
            sampled_out: Counter::default(),
            lost: Counter::default(),
        })
    }
}

/// One level of the trie. Nodes and short labels lie in place, because a launch leaves the nearest
/// cache cold, and each pointer to follow is then a miss.
type Level = [OnceLock<Node>; 1 << BITS];

struct Node {
    label: SmallVec<[u8; 24]>,
    series: Arc<Series>,
    children: OnceLock<Box<Level>>,
}

#[derive(Default)]
pub(super) struct Labels {
    hasher: foldhash::fast::RandomState,
    top: Level,
}

impl Labels {
    #[inline(always)]
    pub(super) fn get(&self, label: &str) -> Option<&Arc<Series>> {
        self.find(label, |node| node.children.get().map(|level| &**level))?
            .ok()
    }

    /// The series for `label`, which `create` makes if there is none. Callers must take turns.
    pub(super) fn get_or_insert(
        &self,
        label: &str,
        create: impl FnOnce() -> Option<Arc<Series>>,
    ) -> Option<&Arc<Series>> {
        self.get(label).or_else(|| {
            let series = create()?;
            let slot = self
                .find(label, |node| Some(node.children.get_or_init(Box::default)))?
                .err()?;
            let node = Node {
                label: label.as_bytes().into(),
                series,
                children: OnceLock::new(),
            };
            Some(&slot.get_or_init(|| node).series)
        })
    }

    /// The series of `label`, or else the empty slot where it belongs.
    #[inline(always)]
    fn find<'a>(
        &'a self,
        label: &str,
        descend: impl Fn(&'a Node) -> Option<&'a Level>,
    ) -> Option<Result<&'a Arc<Series>, &'a OnceLock<Node>>> {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(label.as_bytes());
        let (mut level, mut path) = (&self.top, hasher.finish());
        loop {
            let slot = &level[path as usize % level.len()];
            match slot.get() {
                Some(node) if *node.label == *label.as_bytes() => return Some(Ok(&node.series)),
                Some(node) => level = descend(node)?,
                None => return Some(Err(slot)),
            }
            path = path.rotate_right(BITS);
        }
    }
}
