//! What the host remembers of a span between its beginning and its end.

use super::SpanId;
use super::lane::LaneId;
use super::pending::Slot;
use super::sampling::Draw;
use super::stats::PathId;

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
    /// It may be another task's guard. Its children then take over neither its draw, nor its path,
    /// nor its values, and if it ends first it was no parent.
    pub(super) is_doubtful: bool,
}

impl Parent {
    /// Its markers, if it has any and is not a doubtful parent.
    pub(super) fn certain(&self) -> Option<Timed> {
        self.open.timed.filter(|_| !self.is_doubtful)
    }
}
