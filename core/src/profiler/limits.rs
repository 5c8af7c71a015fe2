/// The bounds on a profiler's memory. Past one, the program's work goes on untimed, and the spans
/// are counted as [dropped](super::Counts::dropped).
///
/// ```
/// let mut limits = gputick_core::profiler::Limits::default();
/// limits.pending_spans = 4096;
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Spans on each stream that are begun and not yet collected. The default is 131,072.
    pub pending_spans: usize,
    /// Idle events that each stream keeps; more are destroyed. The default is 262,144.
    pub pooled_events: usize,
    /// Distinct labels, counted once for each track that uses them. The default is 16,384.
    pub labels: usize,
    /// The length of a label in bytes. The default is 4,096.
    pub label_bytes: usize,
    /// Distinct track names, and streams in use at once. The default is 4,096.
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
