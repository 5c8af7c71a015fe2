use super::{Record, Shared, SpanId, TrackInfo, Value};
use crate::backend::Timestamp;
use crate::recorder::{Placement, Timing};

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
    pub(super) fn of(shared: &Shared, limit: usize) -> Self {
        let (mut spans, mut blocked_streams) = (Vec::new(), 0);
        shared.for_each_lane(0, |lane| {
            let visited = lane.visit(|lane| spans.extend(lane.spans.unfinished(limit)));
            blocked_streams += usize::from(visited.is_none());
        });
        shared
            .graphs()
            .for_each(|graphs| graphs.unfinished(limit, &mut spans));
        spans.sort_unstable_by_key(|span| (span.submit, span.id));
        spans.truncate(limit);
        Self {
            spans,
            blocked_streams,
        }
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
    record: Record,
}

impl UnfinishedSpan {
    /// `record` has its submit time, and no other yet.
    pub(super) fn new(record: &Record, start: Option<Timestamp>, ended: bool) -> Self {
        Self {
            id: record.id,
            submit: record.timing.submit,
            start,
            ended,
            record: record.without_attachments(),
        }
    }

    /// The label that it was begun with.
    pub fn label(&self) -> &str {
        self.record.label()
    }

    /// The track that it is on.
    pub fn track(&self) -> &TrackInfo {
        self.record.track()
    }

    /// The values that have been set on it.
    pub fn values(&self) -> &[(&'static str, Value)] {
        self.record.values()
    }

    /// A record that shows the span in a trace, as lasting until `now`.
    pub(super) fn until(self, now: Timestamp) -> Record {
        let start = self.start.unwrap_or(self.submit);
        let end = now.max(start);
        let [from, to] = [start, end].map(|time| Placement::on_host(time, None));
        let mut record = self.record;
        record.timing = Timing::new(self.submit, from, to, record.timing.shared_start);
        record.proven_since = end;
        record.values.set("unfinished", true.into());
        if self.start.is_none() {
            record.values.set("start_seen", false.into());
        }
        if !self.ended {
            record.host_end = end;
        }
        record
    }
}
