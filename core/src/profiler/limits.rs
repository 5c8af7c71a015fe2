/// The bounds on a profiler's memory. Past one the program's work goes on, and
/// [`Counts`](super::Counts) tells of any loss.
///
/// ```
/// let mut limits = gputick_core::profiler::Limits::default();
/// limits.pending_spans = 4096;
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Spans on each stream that are open or on the device. As many records, for each of up to
    /// eight streams, can wait for a collection or a sink. The default is 131,072.
    pub pending_spans: usize,
    /// Idle events that each stream keeps; more are destroyed. The default is 262,144.
    pub pooled_events: usize,
    /// Rows of statistics for labels, counted once for each track. Past this, labels that differ
    /// only in their ids share a row, and there is a quarter more room. The default is 16,384.
    pub labels: usize,
    /// The length of a label in bytes; a longer one is cut, and has no row. The default is 4,096.
    pub label_bytes: usize,
    /// Streams in use at once, and track names that have rows, as for labels. The default is 4,096.
    pub tracks: usize,
    /// Spans kept for [`recent`](super::Profiler::recent); the oldest go. The default is 1,048,576.
    pub recent_spans: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            pending_spans: 1 << 17,
            pooled_events: 1 << 18,
            labels: 1 << 14,
            label_bytes: 1 << 12,
            tracks: 1 << 12,
            recent_spans: 1 << 20,
        }
    }
}
