//! Histograms and loss counters, through the `metrics` facade.
//!
//! | Metric | Type | Labels |
//! |---|---|---|
//! | `gputick_duration_seconds` | histogram | `device`, `track`, `label`, `simulated` |
//! | `gputick_queue_delay_seconds` | histogram | the same |
//! | `gputick_host_duration_seconds` | histogram | the same |
//! | `gputick_proven_work_seconds` | histogram | the same |
//! | `gputick_spans_total` | counter | `outcome` |
//! | `gputick_spans_pending` | gauge | |
//! | `gputick_records_unclaimed_total` | counter | |
//!
//! ```
//! # use std::time::Duration;
//! # use gputick_core::{Collector, Profiler};
//! use gputick_export::metrics::MetricsExporter;
//!
//! # let context = gputick_mock::Simulator::default().context(0)?;
//! let profiler = Profiler::new(&context)?;
//! let collector = Collector::spawn(Duration::from_millis(100))?;
//! let (mut metrics, source) = (MetricsExporter::new(), profiler.clone());
//! collector.collect_from(&profiler, move |records| metrics.export(records, source.counts()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod quota;

use foldhash::HashMap;
use gputick_core::backend::Process;
use gputick_core::profiler::Counts;
use metrics::{Histogram, Key, Label, Level, Metadata, Unit};

use self::quota::Quota;
use crate::{Entry, Export};

/// Bucket bounds in seconds that suit GPU work, from 2 µs to 10 s, for recorders that want some.
pub const BUCKETS: &[f64] = &[
    2e-6, 5e-6, 1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2,
    0.5, 1.0, 2.0, 5.0, 10.0,
];

/// Each series's histograms, and what they hold.
const HISTOGRAMS: [(&str, &str); 4] = [
    ("gputick_duration_seconds", "Stream time from start to end"),
    (
        "gputick_queue_delay_seconds",
        "Time from submission to start",
    ),
    (
        "gputick_host_duration_seconds",
        "Host time from beginning a span to ending it",
    ),
    (
        "gputick_proven_work_seconds",
        "Time within a span for which its stream surely had work",
    ),
];
const SPANS: &str = "gputick_spans_total";
const UNCLAIMED: &str = "gputick_records_unclaimed_total";
const PENDING: &str = "gputick_spans_pending";

/// Feeds the current `metrics` recorder from one profiler or command log.
///
/// A sampled span enters the histograms as many times as it stands for, so that their counts, sums
/// and quantiles estimate those of all spans, even as the sampling rate changes.
///
/// In a forked child an inherited exporter does nothing, since the recorder's locks may be held.
#[derive(Debug)]
pub struct MetricsExporter {
    owner: Process,
    /// Each series's place in `series`, by device, track and label.
    index: HashMap<(&'static str, u32), ByName<ByName<usize>>>,
    series: Vec<SeriesHandles>,
    quota: Quota,
    batch: u64,
    reported: Counts,
}

type ByName<T> = HashMap<Box<str>, T>;

#[derive(Debug)]
struct SeriesHandles {
    keys: [Key; 4],
    /// These are fetched anew for each batch, since a recorder may drop a series that goes idle.
    histograms: [Option<Histogram>; 4],
    fetched_in: u64,
    /// A histogram takes whole counts, so the fraction of a weight is carried to the next span.
    carried_weight: f64,
}

impl Default for MetricsExporter {
    fn default() -> Self {
        Self::new()
    }
}

impl MetricsExporter {
    /// An exporter that has reported nothing yet.
    pub fn new() -> Self {
        Self {
            owner: Process::current(),
            index: HashMap::default(),
            series: Vec::new(),
            quota: Quota::default(),
            batch: 0,
            reported: Counts::default(),
        }
    }

    /// Adds `batch` to the histograms, and brings the counters up to the source's `counts`.
    ///
    /// Call it with an empty batch too, or losses go unreported while nothing gets through.
    pub fn export(&mut self, batch: &[impl Export], counts: Counts) {
        if self.owner.is_inherited() {
            return;
        }
        if self.batch == 0 {
            describe();
        }
        self.batch += 1;
        for work in batch {
            self.observe(&work.entry());
        }
        self.count(counts);
    }

    fn observe(&mut self, work: &Entry<'_>) {
        const METADATA: Metadata<'_> = Metadata::new("gputick", Level::INFO, Some(module_path!()));
        let index = self.find(work);
        let series = &mut self.series[index];
        if std::mem::replace(&mut series.fetched_in, self.batch) != self.batch {
            series.histograms = Default::default();
        }

        series.carried_weight += f64::from(work.weight);
        let times = series.carried_weight as usize;
        series.carried_weight -= times as f64;
        let lasts = !work.is_instant;
        let progress = work.progress.filter(|_| lasts);
        let samples = [
            lasts.then(|| work.timing.duration()),
            work.queue_delay(),
            progress.map(|it| it.host_duration),
            progress.map(|it| it.proven_work),
        ];
        for ((sample, histogram), key) in
            samples.iter().zip(&mut series.histograms).zip(&series.keys)
        {
            if let Some(sample) = *sample {
                let register =
                    || metrics::with_recorder(|it| it.register_histogram(key, &METADATA));
                histogram
                    .get_or_insert_with(register)
                    .record_many(sample, times);
            }
        }
    }

    fn find(&mut self, work: &Entry<'_>) -> usize {
        let device = (work.device.backend, work.device.ordinal);
        let tracks = self.index.entry(device).or_default();
        if let Some(&index) = tracks
            .get(work.track)
            .and_then(|labels| labels.get(work.label))
        {
            return index;
        }
        let (track, label) = self.quota.name(work.track, work.label, self.series.len());
        let labels = tracks.entry(track.as_str().into()).or_default();
        *labels.entry(label.as_str().into()).or_insert_with(|| {
            let labels = vec![
                Label::new("device", work.device.to_string()),
                Label::new("track", track),
                Label::new("label", label),
                Label::new("simulated", work.device.simulated.to_string()),
            ];
            self.series.push(SeriesHandles {
                keys: HISTOGRAMS.map(|(name, _)| Key::from_parts(name, labels.clone())),
                histograms: Default::default(),
                fetched_in: 0,
                carried_weight: 0.0,
            });
            self.series.len() - 1
        })
    }

    /// Reports changes, not totals, so that several sources add up.
    fn count(&mut self, counts: Counts) {
        let before = std::mem::replace(&mut self.reported, counts);
        metrics::counter!(UNCLAIMED).increment(counts.unclaimed.saturating_sub(before.unclaimed));
        for ((outcome, now), (_, before)) in counts.outcomes().into_iter().zip(before.outcomes()) {
            if outcome == "pending" {
                metrics::gauge!(PENDING).increment(now as f64 - before as f64);
            } else {
                metrics::counter!(SPANS, "outcome" => outcome)
                    .increment(now.saturating_sub(before));
            }
        }
    }
}

impl Drop for MetricsExporter {
    fn drop(&mut self) {
        if self.reported.pending > 0 && !self.owner.is_inherited() {
            metrics::gauge!(PENDING).decrement(self.reported.pending as f64);
        }
    }
}

fn describe() {
    for (name, description) in HISTOGRAMS {
        metrics::describe_histogram!(name, Unit::Seconds, description);
    }
    metrics::describe_counter!(SPANS, "Spans by what became of them");
    metrics::describe_counter!(
        UNCLAIMED,
        "Records that were discarded before anybody took them"
    );
    metrics::describe_gauge!(PENDING, "Spans that are begun and not yet collected");
}
