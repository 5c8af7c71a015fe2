//! What the host remembers of a span between its beginning and its end.

use super::SpanId;
use super::lane::LaneId;
use super::pending::Slot;
use super::sampling::Draw;
use super::stats::PathId;

/// A span's later children are sampled apart from it, once this many spans have begun inside it.
/// Otherwise one span round a whole run would have all of the run timed, or none.
pub(super) const LARGEST_TREE: u64 = 1 << 12;

/// A span that has begun.
#[derive(Clone, Copy, Debug)]
pub(super) struct Open {
    /// `None` if it has no markers.
    pub(super) timed: Option<Timed>,
    pub(super) draw: Draw,
    pub(super) path: PathId,
}

/// Where to find a span that has markers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timed {
    pub(super) id: SpanId,
    pub(super) lane: LaneId,
    pub(super) slot: Slot,
}

impl Timed {
    /// No lane has this id.
    pub(super) const NO_LANE: LaneId = 0;

    /// A span in a graph capture, which has no lane and no record of its own.
    pub(super) fn in_capture(id: SpanId) -> Self {
        Self {
            id,
            lane: Self::NO_LANE,
            slot: 0,
        }
    }

    pub(super) fn is_in_capture(self) -> bool {
        self.lane == Self::NO_LANE
    }

    pub(super) fn record_id(self) -> Option<SpanId> {
        (!self.is_in_capture()).then_some(self.id)
    }
}

/// A span to nest others in, from [`SpanToken::as_parent`](super::SpanToken::as_parent).
///
/// It can go to any thread, and outlive its span.
#[derive(Clone, Copy, Debug)]
pub struct Parent {
    pub(super) profiler: SpanId,
    pub(super) open: Open,
    pub(super) kinship: Kinship,
}

impl Parent {
    /// Its markers, if it has any and is not a doubtful parent.
    pub(super) fn certain(&self) -> Option<Timed> {
        self.open
            .timed
            .filter(|_| self.kinship != Kinship::Doubtful)
    }
}

/// How much a span takes over from its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kinship {
    /// The parent's draw, path and values.
    Whole,
    /// The path and the values, as the tree is past [`LARGEST_TREE`].
    SampledApart,
    /// Nothing, as the parent may be another task's guard. If it ends first, it was no parent.
    Doubtful,
}

impl Kinship {
    /// The kinship with a parent inside which `spans` have begun.
    pub(super) fn after(spans: u64) -> Self {
        if spans < LARGEST_TREE {
            Self::Whole
        } else {
            Self::SampledApart
        }
    }
}
