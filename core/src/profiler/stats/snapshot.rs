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
    /// The tree of paths, each node followed by its children. [`tree`](Self::tree) displays it.
    pub paths: Vec<PathRow>,
    /// Timed spans that are missing from `paths`, which past 65,536 nodes takes only 16 more of a label.
    pub spans_without_path: u64,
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

    /// The node of the last of `labels` as nested in the others, outermost first; the first such
    /// node, if several tracks have one.
    pub fn path(&self, labels: &[&str]) -> Option<&PathRow> {
        let mut path = Vec::new();
        self.paths.iter().find(|node| {
            path.truncate(node.depth);
            path.push(node.label.as_str());
            path == labels
        })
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
    /// How many should have been timed, and were dropped, skipped, abandoned or failed.
    pub lost: u64,
    /// The sum of the durations.
    pub total: Option<Figure>,
    /// The time that the spans cover: during which at least one of them was running. It includes
    /// any time for which a stream sat idle inside a span, so it is not the GPU's utilization.
    pub busy: Option<Figure>,
    /// For at least this much of the time that the spans cover, a stream had work. Under sampling
    /// it is estimated for a label, as a part of `total`, and absent for a track or a device.
    pub proven_work: Option<Figure>,
    /// The time between a track's or a device's spans, if all of them were timed.
    pub idle: Option<Figure>,
    /// The shortest duration.
    pub min: Option<Figure>,
    /// The longest duration.
    pub max: Option<Figure>,
    /// The [proven work](crate::Record::proven_work) in that longest span.
    pub proven_work_of_max: Option<Figure>,
    /// The durations, to 1%.
    pub duration: Option<Quantiles>,
    /// The times from submit to start, to 7%.
    pub queue_delay: Option<Quantiles>,
}

/// The statistics of one label where it is nested in certain others, such as `gemm` in `attention`.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PathRow {
    /// The device, which says whether the times are simulated.
    pub device: DeviceInfo,
    /// The track's name.
    pub track: String,
    /// The label.
    pub label: String,
    /// How many nodes it is nested in. Its parent is the nearest one before it that is less deep.
    pub depth: usize,
    /// It has no parent in the tree only because no span of that parent has been delivered.
    pub has_unknown_parent: bool,
    /// How many of its spans were timed.
    pub timed: u64,
    /// The sum of the durations.
    pub total: Option<Figure>,
    /// The part of that which was not in a child on the same stream.
    pub own: Option<Figure>,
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
        let mark = self.basis.mark();
        f.pad(&format!("{mark}{:.2?}", self.duration()))
    }
}
