use std::fmt;
use std::time::Duration;

use crate::backend::DeviceInfo;
use crate::profiler::Counts;

/// A profiler's statistics. It displays as a table and, with the `serde` feature, serializes.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Snapshot {
    /// Each device's row, followed by each of its tracks' rows, followed by each of its labels'.
    pub rows: Vec<Row>,
    /// What has become of every span since the profiler was made.
    pub counts: Counts,
}

impl Snapshot {
    /// The row of `label` on `track`; the first device's, if several have one.
    pub fn row(&self, track: &str, label: &str) -> Option<&Row> {
        let wanted = (Some(track), Some(label));
        self.rows
            .iter()
            .find(|row| (row.track.as_deref(), row.label.as_deref()) == wanted)
    }
}

/// The statistics of one label on one track, of a whole track, or of a whole device.
///
/// The times are absent where no span was timed.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Row {
    /// The device, which says whether the times are simulated.
    pub device: DeviceInfo,
    /// The track's name; absent in a device's row.
    pub track: Option<String>,
    /// The label; absent in a track's or a device's row.
    pub label: Option<String>,
    /// The exact number of spans, timed or not.
    pub count: u64,
    /// How many of them were timed.
    pub timed: u64,
    /// The sum of the durations.
    pub total: Option<Figure>,
    /// The time during which at least one of the spans was running.
    pub busy: Option<Figure>,
    /// The shortest duration.
    pub min: Option<Figure>,
    /// The longest duration.
    pub max: Option<Figure>,
    /// The durations, to 1%.
    pub duration: Option<Quantiles>,
    /// The times from submit to start, to 7%.
    pub queue_delay: Option<Quantiles>,
}

/// The times below which a half, 90%, 99% and 99.9% of spans lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Quantiles {
    pub p50: Figure,
    pub p90: Figure,
    pub p99: Figure,
    pub p999: Figure,
}

/// A length of time, and what it rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Figure {
    /// The length, in nanoseconds.
    pub nanos: u64,
    /// What it rests on.
    pub basis: Basis,
}

impl Figure {
    /// The length.
    pub fn duration(self) -> Duration {
        Duration::from_nanos(self.nanos)
    }
}

/// What a [`Figure`] rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "lowercase")
)]
pub enum Basis {
    /// Every span was timed.
    Exact,
    /// It is estimated, from a random sample, for all spans that were not lost.
    Estimated,
    /// It holds for the timed spans only.
    Observed,
}

/// Writes `10.24µs`, after `~` if it is estimated or `*` if it is only observed.
impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = match self.basis {
            Basis::Exact => "",
            Basis::Estimated => "~",
            Basis::Observed => "*",
        };
        f.pad(&format!("{mark}{:.2?}", self.duration()))
    }
}

const HEADINGS: [&str; 7] = ["total", "busy", "min", "p50", "p99", "max", "delay p50"];

impl Row {
    fn figures(&self) -> [Option<Figure>; HEADINGS.len()] {
        let (p50, p99) = self
            .duration
            .map(|duration| (duration.p50, duration.p99))
            .unzip();
        let delay = self.queue_delay.map(|delay| delay.p50);
        [self.total, self.busy, self.min, p50, p99, self.max, delay]
    }

    fn write_name(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.track, &self.label) {
            (_, Some(label)) => writeln!(f, "      {}", label.escape_debug()),
            (Some(track), None) => writeln!(f, "    {}", track.escape_debug()),
            (None, None) if self.device.simulated => writeln!(f, "  {} (simulated)", self.device),
            (None, None) => writeln!(f, "  {}", self.device),
        }
    }
}

/// Names come last, so that their width cannot upset the columns.
impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>10} {:>10}", "count", "timed")?;
        HEADINGS
            .iter()
            .try_for_each(|heading| write!(f, " {heading:>10}"))?;
        writeln!(f, "  device, track, label")?;
        let mut inexact = false;
        for row in &self.rows {
            write!(f, "{:>10} {:>10}", row.count, row.timed)?;
            for figure in row.figures() {
                inexact |= figure.is_some_and(|figure| figure.basis != Basis::Exact);
                match figure {
                    Some(figure) => write!(f, " {figure:>10}")?,
                    None => write!(f, " {:>10}", "-")?,
                }
            }
            row.write_name(f)?;
        }
        if inexact {
            writeln!(f, "~ estimated from a sample; * of the timed spans only")?;
        }
        write!(f, "{}", self.counts)
    }
}
