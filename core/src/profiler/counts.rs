use std::fmt;
use std::ops::AddAssign;

use crate::backend::ErrorKind;

/// What became of every span. `begun` is the sum of the [outcomes](Self::outcomes).
///
/// Spans that are begun while the profiler is [off](super::Sampling::Off) are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Counts {
    /// All spans.
    pub begun: u64,
    /// Timed, read back, and added to the statistics.
    pub delivered: u64,
    /// Open, or not yet read back from the device.
    pub pending: u64,
    /// Not chosen by [sampling](super::Sampling).
    pub sampled_out: u64,
    /// Past one of the [limits](super::Limits), or in a replay whose stamps were overwritten unread.
    pub dropped: u64,
    /// Begun or ended inside a [pause](super::Profiler::pause), or a capture that gave them no stamps.
    pub skipped: u64,
    /// Given up before their end, as by a panic.
    pub abandoned: u64,
    /// Lost to a driver error or an impossible reading, or ended on the wrong thread.
    pub failed: u64,
    /// Delivered, but the record was discarded: nobody collected it in time, or a sink was too far
    /// behind. These spans are in the statistics all the same.
    pub unclaimed: u64,
}

impl Counts {
    /// Each outcome's name and count. The counts add up to `begun`.
    pub fn outcomes(&self) -> [(&'static str, u64); 7] {
        [
            ("delivered", self.delivered),
            ("pending", self.pending),
            ("sampled_out", self.sampled_out),
            ("dropped", self.dropped),
            ("skipped", self.skipped),
            ("abandoned", self.abandoned),
            ("failed", self.failed),
        ]
    }

    pub(super) fn count_loss(&mut self, cause: ErrorKind) {
        self.count_losses(cause, 1);
    }

    pub(super) fn count_losses(&mut self, cause: ErrorKind, spans: u64) {
        *match cause {
            ErrorKind::LimitReached => &mut self.dropped,
            ErrorKind::Capturing | ErrorKind::NotTimed => &mut self.skipped,
            ErrorKind::Abandoned => &mut self.abandoned,
            _ => &mut self.failed,
        } += spans;
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.begun += other.begun;
        self.delivered += other.delivered;
        self.pending += other.pending;
        self.sampled_out += other.sampled_out;
        self.dropped += other.dropped;
        self.skipped += other.skipped;
        self.abandoned += other.abandoned;
        self.failed += other.failed;
        self.unclaimed += other.unclaimed;
    }
}

/// Writes `12 begun: 10 delivered, 2 pending`, leaving out what is zero.
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} begun", self.begun)?;
        let mut separator = ':';
        for (name, count) in self.outcomes().into_iter().filter(|(_, count)| *count > 0) {
            write!(f, "{separator} {count} {}", name.replace('_', " "))?;
            separator = ',';
        }
        if self.unclaimed > 0 {
            write!(f, "; {} records unclaimed", self.unclaimed)?;
        }
        Ok(())
    }
}
