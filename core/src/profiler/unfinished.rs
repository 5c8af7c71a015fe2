use std::sync::Arc;

use super::labels::Series;
use super::lane_lock::SharedLane;
use super::pending::{PendingSpan, Stage};
use super::{SpanId, TrackInfo};
use crate::backend::Timestamp;

/// What the device has not finished, from [`Profiler::unfinished`](super::Profiler::unfinished).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Unfinished {
    /// The oldest spans, oldest first.
    pub spans: Vec<UnfinishedSpan>,
    /// Streams whose spans are left out, because their queue is so full that the driver is holding
    /// a thread in the middle of a marker.
    pub blocked_streams: usize,
}

impl Unfinished {
    pub(super) fn on(lanes: &[SharedLane], limit: usize) -> Self {
        let mut found = Self::default();
        for lane in lanes {
            lane.catch_up();
            let visited = lane.visit(|lane| found.spans.extend(lane.unfinished()));
            found.blocked_streams += usize::from(visited.is_none());
        }
        found
            .spans
            .sort_unstable_by_key(|span| (span.submit, span.id));
        found.spans.truncate(limit);
        found
    }
}

/// A span that the device has not finished.
///
/// On a GPU that hangs, the culprit is in the innermost span that has a `start`.
#[derive(Clone, Debug)]
pub struct UnfinishedSpan {
    /// Its id.
    pub id: SpanId,
    /// When the host began it.
    pub submit: Timestamp,
    /// When the stream reached it, if it has.
    pub start: Option<Timestamp>,
    /// Whether the host has ended it. If not, it may be the host that is stuck.
    pub ended: bool,
    series: Arc<Series>,
}

impl UnfinishedSpan {
    pub(super) fn of(span: &PendingSpan) -> Self {
        Self {
            id: span.record.id,
            submit: span.record.timing.submit,
            start: span.no_start.is_none().then_some(span.start.time),
            ended: span.stage == Stage::Ended,
            series: Arc::clone(&span.record.series),
        }
    }

    /// The label that it was begun with.
    pub fn label(&self) -> &str {
        &self.series.label
    }

    /// The track that it is on.
    pub fn track(&self) -> &TrackInfo {
        &self.series.track
    }
}
