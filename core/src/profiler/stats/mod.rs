//! Statistics by device, track and label, and by path.

mod cover;
mod distribution;
mod paths;
mod snapshot;
mod table;
mod tally;
mod union;

use std::sync::Arc;

use self::cover::{Cover, Covered, Reported};
pub(super) use self::paths::PathId;
use self::paths::Paths;
pub use self::snapshot::{Basis, Figure, PathRow, Quantiles, Row, Snapshot};
use self::tally::Tally;
use self::union::Union;
use super::labels::Series;
use super::{Counts, Record, TrackInfo, budget};
use crate::backend::Timestamp;

/// How many separate busy stretches may be in doubt, because a span that could overlap them is
/// still pending. A device's come from many streams, so it needs the most room.
const LABEL_STRETCHES: usize = 1 << 8;
const TRACK_STRETCHES: usize = 1 << 12;
const DEVICE_STRETCHES: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Period {
    Ever,
    /// Since the last snapshot of this kind.
    SinceLast,
}

struct LabelStats {
    /// Since the last [`Period::SinceLast`], and before it.
    current: Tally,
    earlier: Tally,
    /// How many sampled-out spans the stream is known to have got past.
    sampled_out: u64,
    busy: Union,
    reported_busy: Reported,
}

impl LabelStats {
    fn new() -> Self {
        Self {
            current: Tally::default(),
            earlier: Tally::default(),
            sampled_out: 0,
            busy: Union::new(LABEL_STRETCHES),
            reported_busy: Reported::default(),
        }
    }

    /// Whether any span of `series` has an outcome. Those that went into a graph have none.
    fn update(&mut self, series: &Series) -> bool {
        let (sampled_out, lost) = (series.sampled_out.get(), series.lost.get());
        let settled = self.current.timed + self.earlier.timed + lost;
        // While a timed span is pending, those sampled out after it wait with it for their period.
        if settled >= series.chosen.get() {
            self.sampled_out = self.sampled_out.max(sampled_out);
        }
        self.current.sampled_out = self.sampled_out - self.earlier.sampled_out;
        self.current.lost = lost - self.earlier.lost;
        settled + self.sampled_out > 0
    }

    fn report(&mut self, period: Period, settled_until: Timestamp) -> (Tally, Covered) {
        let mut tally = self.current.clone();
        match period {
            Period::Ever => tally.merge(&self.earlier),
            Period::SinceLast => {
                self.earlier.merge(&tally);
                self.current.clear();
            }
        }
        let (busy, is_exact) = self.busy.length(settled_until);
        let covered = Covered::of_label(&tally, self.reported_busy.part(busy, period), is_exact);
        (tally, covered)
    }
}

struct TrackStats {
    cover: Cover,
    /// An index into [`Statistics::devices`].
    device: usize,
    /// How many of the spans that sampling chose have been in a period.
    reported: u64,
    /// So many had been chosen when a period last had spans that were sampled out.
    chosen_among_others: u64,
}

impl TrackStats {
    /// Marks a period's `tally` as a sample if its spans were pending in an earlier period that had
    /// spans sampled out, since those ran among them. `chosen` is the track's count so far.
    fn end_period(&mut self, tally: &mut Tally, chosen: u64) {
        tally.is_sample |= self.reported < self.chosen_among_others;
        self.reported += tally.timed + tally.lost;
        if tally.sampled_out > 0 {
            self.chosen_among_others = chosen;
        }
    }
}

#[derive(Default)]
pub(super) struct Statistics {
    /// By the series' index.
    labels: Vec<LabelStats>,
    /// By the track's index.
    tracks: Vec<Option<TrackStats>>,
    devices: Vec<(DeviceKey, Cover)>,
    paths: Paths,
    /// No span that is yet to be added starts before this.
    settled_until: Timestamp,
}

type DeviceKey = (&'static str, u32);

fn device_of(track: &TrackInfo) -> DeviceKey {
    (track.device.backend, track.device.ordinal)
}

impl Statistics {
    /// Notes that no later record will start before `time`.
    pub(super) fn settle_until(&mut self, time: Timestamp) {
        self.settled_until = self.settled_until.max(time);
    }

    pub(super) fn add(&mut self, record: &Record) {
        let (timing, settled_until) = (&record.timing, self.settled_until);
        let (label, track, device) = self.stats_of(&record.series);
        label.current.add(record);
        label.sampled_out = label.sampled_out.max(record.sampled_out_before);
        label.busy.add(timing.start, timing.end, settled_until);
        track.add(record, settled_until);
        device.add(record, settled_until);
        self.paths.add(record);
        budget::note_duration(&record.series, timing.duration().as_nanos() as u64);
    }

    /// The statistics of a series, its track and its device.
    fn stats_of(&mut self, series: &Series) -> (&mut LabelStats, &mut Cover, &mut Cover) {
        let info = &*series.name.track;
        if self.labels.len() <= series.index {
            self.labels.resize_with(series.index + 1, LabelStats::new);
        }
        if self.tracks.len() <= info.index {
            self.tracks.resize_with(info.index + 1, || None);
        }
        let track = self.tracks[info.index].get_or_insert_with(|| {
            let known = self.devices.iter().position(|it| it.0 == device_of(info));
            let device = known.unwrap_or_else(|| {
                self.devices
                    .push((device_of(info), Cover::new(DEVICE_STRETCHES)));
                self.devices.len() - 1
            });
            let cover = Cover::new(TRACK_STRETCHES);
            TrackStats {
                cover,
                device,
                reported: 0,
                chosen_among_others: 0,
            }
        });
        let device = &mut self.devices[track.device].1;
        (&mut self.labels[series.index], &mut track.cover, device)
    }

    pub(super) fn snapshot(
        &mut self,
        all: &[Arc<Series>],
        period: Period,
        counts: Counts,
    ) -> Snapshot {
        let with_rows = all.iter().filter(|it| self.stats_of(it).0.update(it));
        let mut series: Vec<&Series> = with_rows.map(|series| &**series).collect();
        series.sort_by_key(|it| (device_of(&it.name.track), it.name.track.index, it.index));

        let mut chosen = vec![0; self.tracks.len()];
        for series in all {
            chosen[series.name.track.index] += series.chosen.get();
        }

        let until = self.settled_until;
        let mut rows = Vec::new();
        // For each series, what the figures of its label and of its whole track rest on.
        let mut bases = vec![(Basis::Exact, Basis::Exact); all.len()];
        for on_device in
            series.chunk_by(|a, b| device_of(&a.name.track) == device_of(&b.name.track))
        {
            let (device_row, mut device_tally) = (rows.len(), Tally::default());
            for on_track in on_device.chunk_by(|a, b| a.name.track.index == b.name.track.index) {
                let (track_row, mut track_tally) = (rows.len(), Tally::default());
                for series in on_track {
                    let (tally, covered) = self.stats_of(series).0.report(period, until);
                    rows.push(row(series, Scope::Label, &tally, covered));
                    bases[series.index].0 = tally.basis();
                    track_tally.merge(&tally);
                }
                let track = on_track[0].name.track.index;
                if let (Period::SinceLast, Some(stats)) = (period, &mut self.tracks[track]) {
                    stats.end_period(&mut track_tally, chosen[track]);
                }
                for series in on_track {
                    bases[series.index].1 = track_tally.basis();
                }
                let covered = self
                    .stats_of(on_track[0])
                    .1
                    .report(&track_tally, period, until);
                rows.insert(
                    track_row,
                    row(on_track[0], Scope::Track, &track_tally, covered),
                );
                device_tally.merge(&track_tally);
            }
            let covered = self
                .stats_of(on_device[0])
                .2
                .report(&device_tally, period, until);
            rows.insert(
                device_row,
                row(on_device[0], Scope::Device, &device_tally, covered),
            );
        }
        Snapshot {
            rows,
            paths: self.paths.report(period, &bases),
            spans_without_path: self.paths.left_out,
            counts,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Device,
    Track,
    Label,
}

fn row(series: &Series, scope: Scope, tally: &Tally, covered: Covered) -> Row {
    let name = &series.name;
    Row {
        device: name.track.device.clone(),
        track: (scope != Scope::Device).then(|| name.track.name.to_string()),
        label: (scope == Scope::Label).then(|| name.label.to_string()),
        count: tally.count(),
        timed: tally.timed,
        lost: tally.lost,
        total: tally.figure(tally.total),
        busy: covered.busy,
        proven_work: covered.proven_work,
        idle: covered.idle,
        min: tally.observed(tally.durations.min),
        max: tally.observed(tally.durations.max),
        proven_work_of_max: tally.observed(tally.proven_work_of_max),
        duration: tally.durations.quantiles(tally.basis()),
        queue_delay: tally.delays.quantiles(tally.basis()),
    }
}
