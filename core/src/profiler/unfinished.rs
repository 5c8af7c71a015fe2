use std::sync::Arc;

use super::labels::Series;
use super::pending::{PendingSpan, Stage};
use super::{SpanId, TrackInfo};
use crate::backend::Timestamp;

/// A span that the device has not finished, from [`Profiler::unfinished`](super::Profiler::unfinished).
///
/// On a GPU that hangs, the culprit is in the innermost span that has a `start`.
#[derive(Clone, Debug)]
pub struct Unfinished {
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

impl Unfinished {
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
