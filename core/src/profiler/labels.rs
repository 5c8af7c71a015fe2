//! Finds a track's series by label, with no lock and no reference count.
//!
//! A span that is sampled out does little else, and under a 1% budget it has some 30 ns to do it
//! in. So the table is a hash trie that only grows, whose slots are each written once.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::TrackInfo;

const BITS: u32 = 4;

/// The spans of one label on one track.
#[derive(Debug)]
pub(super) struct Series {
    pub(super) label: Box<str>,
    pub(super) track: Arc<TrackInfo>,
    /// Its place among all of the profiler's series.
    pub(super) index: usize,
    pub(super) sampled_out: AtomicU64,
    /// Spans that should have been timed and were not.
    pub(super) lost: AtomicU64,
}

impl Series {
    pub(super) fn new(label: &str, track: &Arc<TrackInfo>, index: usize) -> Arc<Self> {
        Arc::new(Self {
            label: label.into(),
            track: Arc::clone(track),
            index,
            sampled_out: AtomicU64::new(0),
            lost: AtomicU64::new(0),
        })
    }

    #[inline]
    pub(super) fn count_sampled_out(&self) {
        self.sampled_out.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn count_lost(&self) {
        self.lost.fetch_add(1, Ordering::Relaxed);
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
    #[inline]
    pub(super) fn get(&self, label: &str) -> Option<&Arc<Series>> {
        self.find(label, self.hasher.hash_one(label)).ok()
    }

    /// The series for `label`, which `create` makes if there is none. Callers must take turns.
    pub(super) fn get_or_insert(
        &self,
        label: &str,
        create: impl FnOnce() -> Option<Arc<Series>>,
    ) -> Option<&Arc<Series>> {
        let hash = self.hasher.hash_one(label);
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

    /// The series, or else the slot where it belongs.
    #[inline]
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
