//! Finds a track's series by label, with no lock and no reference count.
//!
//! A span that is sampled out does little else, and under a 1% budget it has some 30 ns to do it
//! in. So the table is a hash trie that only grows, whose slots are each written once.

#![allow(clippy::inline_always, reason = "a literal label folds away")]

use std::hash::{BuildHasher, Hasher};
use std::sync::{Arc, OnceLock};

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

type Slot = OnceLock<Box<Node>>;

struct Node {
    hash: u64,
    series: Arc<Series>,
    children: [Slot; 1 << BITS],
}

#[derive(Default)]
pub(super) struct Labels {
    hasher: foldhash::fast::RandomState,
    roots: [Slot; 1 << BITS],
}

impl Labels {
    #[inline(always)]
    pub(super) fn get(&self, label: &str) -> Option<&Arc<Series>> {
        self.find(label, self.hash(label)).ok()
    }

    /// The series for `label`, which `create` makes if there is none. Callers must take turns.
    pub(super) fn get_or_insert(
        &self,
        label: &str,
        create: impl FnOnce() -> Option<Arc<Series>>,
    ) -> Option<&Arc<Series>> {
        let hash = self.hash(label);
        let vacant = match self.find(label, hash) {
            Ok(series) => return Some(series),
            Err(vacant) => vacant,
        };
        let node = Box::new(Node {
            hash,
            series: create()?,
            children: Default::default(),
        });
        Some(&vacant.get_or_init(|| node).series)
    }

    #[inline(always)]
    fn hash(&self, label: &str) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(label.as_bytes());
        hasher.finish()
    }

    /// The series, or else the slot where it belongs.
    #[inline(always)]
    fn find(&self, label: &str, hash: u64) -> Result<&Arc<Series>, &Slot> {
        let (mut slots, mut path) = (&self.roots, hash);
        loop {
            let slot = &slots[path as usize % slots.len()];
            let node = slot.get().ok_or(slot)?;
            if node.hash == hash && *node.series.label == *label {
                return Ok(&node.series);
            }
            (slots, path) = (&node.children, path.rotate_right(BITS));
        }
    }
}
