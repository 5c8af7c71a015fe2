//! Spans and nodes inside graphs, timed by [stamps](crate::backend::graph).
//!
//! ```text
//! spans in a capture -> outline -+-> stamps in the capture -------------+
//!                                +-> shape -> stamping -> a twin's copy +-> plan
//! log -> live -> runs -> stamped -> records
//! ```

mod capture;
mod context;
mod live;
mod outline;
mod plan;
mod records;
mod runs;
mod shape;
mod stamped;
mod stamping;
mod twin;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

pub(super) use self::capture::TrackGraphs;
pub(super) use self::context::ContextGraphs;
pub use self::twin::Twin;
use super::Shared;
use crate::backend::Result;
use crate::clock::Clock;

/// What a timed replay gives records of, besides the whole replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// The spans that were begun while the graph was captured.
    Spans,
    /// Those spans, and each kernel, copy, memset and other node that does work.
    Nodes,
}

/// The replay of a graph that a [`Record`](super::Record) is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Replay {
    /// How many replays of the graph began before it.
    pub number: u64,
    /// Whether a [`Twin`] launched it. If not, `submit` is the time of the replay's first stamp: the
    /// launch came at some time before that.
    pub launch_seen: bool,
    /// Another branch of the graph can run beside it. That can keep a stamp waiting for room on the
    /// GPU, which makes its start or end late.
    pub may_be_late: bool,
}

/// A profiler's graphs.
#[derive(Default)]
pub(super) struct Graphs {
    /// Whether spans in a capture get stamps.
    pub(super) stamps_captures: bool,
    contexts: Mutex<Vec<Arc<ContextGraphs>>>,
    /// Set for good by the first graph or capture, so that other programs pay for one load.
    in_use: AtomicBool,
}

impl Graphs {
    pub(super) fn new(stamps_captures: bool) -> Self {
        Self {
            stamps_captures,
            ..Self::default()
        }
    }

    /// Loads what stamps need in a context, so that no capture has to.
    pub(super) fn prepare(&self, clock: &Arc<Clock>) -> Result<()> {
        if self.stamps_captures {
            self.of(clock).start()?;
        }
        Ok(())
    }

    fn of(&self, clock: &Arc<Clock>) -> Arc<ContextGraphs> {
        let mut contexts = self.contexts.lock();
        if let Some(known) = contexts.iter().find(|it| Arc::ptr_eq(&it.clock, clock)) {
            return Arc::clone(known);
        }
        let new = Arc::new(ContextGraphs::new(clock));
        contexts.push(Arc::clone(&new));
        new
    }

    fn note_use(&self) {
        self.in_use.store(true, Ordering::Release);
    }
}

impl Shared {
    /// The graphs of each context. There are none in a forked child.
    pub(super) fn graphs(&self) -> impl Iterator<Item = Arc<ContextGraphs>> {
        let in_use = self.graphs.in_use.load(Ordering::Acquire) && !self.is_inherited();
        let indices = 0..if in_use { usize::MAX } else { 0 };
        indices.map_while(|index| self.graphs.contexts.lock().get(index).cloned())
    }
}
