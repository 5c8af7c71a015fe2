use std::fmt;

use crate::backend::Timestamp;
use crate::profiler::Record;
use crate::profiler::recent::Window;

/// Spans that took too long, and those around them, for a [`FlightRecorder`](super::FlightRecorder)'s
/// function.
pub struct Incident {
    /// When it was reported.
    pub at: Timestamp,
    /// The spans that finished, and took too long: the first 1,024 since the last incident.
    pub culprits: Vec<Record>,
    /// The spans that have been unfinished for too long. Each ends at [`at`](Self::at), and has the
    /// value `unfinished`. One that has the value `start_seen`, which is false, starts at its submit time.
    pub unfinished: Vec<Record>,
    pub(super) window: Window,
    /// Culprits that have left the window, and the other spans that a stuck stream is in.
    pub(super) besides: Vec<Record>,
}

impl Incident {
    /// Every span of the incident, once: the last seconds, the culprits and the unfinished spans.
    /// Nothing is copied. The records have no attachments.
    pub fn batches(&self) -> impl Iterator<Item = &[Record]> {
        let batches = self
            .window
            .batches()
            .chain([&*self.besides, &self.unfinished]);
        batches.filter(|batch| !batch.is_empty())
    }
}

impl fmt::Debug for Incident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incident")
            .field("at", &self.at)
            .field("culprits", &self.culprits)
            .field("unfinished", &self.unfinished)
            .finish_non_exhaustive()
    }
}

/// What became of a flight recorder's incidents, from
/// [`Profiler::incident_counts`](crate::Profiler::incident_counts).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct IncidentCounts {
    /// Incidents that the recorder's function handled.
    pub reported: u64,
    /// Incidents for which it returned an error, or panicked.
    pub failed: u64,
}
