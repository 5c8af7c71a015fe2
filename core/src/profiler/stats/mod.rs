//! Statistics by device, track and label.

mod snapshot;
mod tally;
mod union;

use std::sync::Arc;

pub use self::snapshot::{Basis, Figure, Quantiles, Row, Snapshot};
use self::tally::Tally;
use self::union::Union;
use super::labels::Series;
use super::{Counts, Record, TrackInfo};
use crate::backend::{DeviceInfo, Timestamp};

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

/// Busy time, and what it was at the last [`Period::SinceLast`].
struct Busy {
    union: Union,
    reported: u64,
}

impl Busy {
    fn new(stretches: usize) -> Self {
        Self {
            union: Union::new(stretches),
            reported: 0,
        }
    }

    fn report(&mut self, period: Period, horizon: Timestamp) -> (u64, bool) {
        let (mut nanos, exact) = self.union.length(horizon);
        if period == Period::SinceLast {
            nanos = nanos.saturating_sub(std::mem::replace(&mut self.reported, nanos));
        }
        (nanos, exact)
    }
}

struct LabelBook {
    /// Since the last [`Period::SinceLast`], and before it.
    current: Tally,
    earlier: Tally,
    busy: Busy,
}

impl LabelBook {
    fn new() -> Self {
        Self {
            current: Tally::default(),
            earlier: Tally::default(),
            busy: Busy::new(LABEL_STRETCHES),
        }
    }

    fn report(&mut self, series: &Series, period: Period) -> Tally {
        self.current.sampled_out = series.sampled_out.get() - self.earlier.sampled_out;
        self.current.lost = series.lost.get() - self.earlier.lost;
        let mut tally = self.current.clone();
        match period {
            Period::Ever => tally.merge(&self.earlier),
            Period::SinceLast => {
                self.earlier.merge(&tally);
                self.current.clear();
            }
        }
        tally
    }
}

struct TrackBook {
    busy: Busy,
    /// An index into [`Statistics::devices`].
    device: usize,
}

#[derive(Default)]
pub(super) struct Statistics {
    /// By the series' index.
    labels: Vec<LabelBook>,
    /// By the track's index.
    tracks: Vec<Option<TrackBook>>,
    devices: Vec<(DeviceKey, Busy)>,
    /// No span that is yet to be added starts before this.
    horizon: Timestamp,
}

type DeviceKey = (&'static str, u32);

fn device_key(device: &DeviceInfo) -> DeviceKey {
    (device.backend, device.ordinal)
}

impl Statistics {
    /// Adds a collection's records. No later record will start before `horizon`.
    pub(super) fn add(&mut self, records: &[Record], horizon: Timestamp) {
        let before = self.horizon;
        for record in records {
            let timing = &record.timing;
            let (label, track, device) = self.books(&record.series);
            label.current.add(timing, record.weight);
            for busy in [&mut label.busy, track, device] {
                busy.union.add(timing.start, timing.end, before);
            }
        }
        self.horizon = horizon;
    }

    /// The books of a series, its track and its device.
    #[inline]
    fn books(&mut self, series: &Series) -> (&mut LabelBook, &mut Busy, &mut Busy) {
        if self.labels.len() <= series.index {
            self.labels.resize_with(series.index + 1, LabelBook::new);
        }
        if self.tracks.len() <= series.track.index {
            self.tracks.resize_with(series.track.index + 1, || None);
        }
        let track = self.tracks[series.track.index]
            .get_or_insert_with(|| open_track(&series.track, &mut self.devices));
        (
            &mut self.labels[series.index],
            &mut track.busy,
            &mut self.devices[track.device].1,
        )
    }

    pub(super) fn snapshot(
        &mut self,
        series: &[Arc<Series>],
        period: Period,
        counts: Counts,
    ) -> Snapshot {
        let mut series: Vec<&Series> = series.iter().map(|series| &**series).collect();
        series.sort_by_key(|series| {
            (
                device_key(&series.track.device),
                series.track.index,
                series.index,
            )
        });
        let horizon = self.horizon;
        let mut rows = Vec::new();
        for on_device in
            series.chunk_by(|a, b| device_key(&a.track.device) == device_key(&b.track.device))
        {
            let (device_row, mut device_tally) = (rows.len(), Tally::default());
            for on_track in on_device.chunk_by(|a, b| a.track.index == b.track.index) {
                let (track_row, mut track_tally) = (rows.len(), Tally::default());
                for series in on_track {
                    let (label, ..) = self.books(series);
                    let tally = label.report(series, period);
                    rows.push(row(
                        series,
                        Scope::Label,
                        &tally,
                        label.busy.report(period, horizon),
                    ));
                    track_tally.merge(&tally);
                }
                let busy = self.books(on_track[0]).1.report(period, horizon);
                rows.insert(
                    track_row,
                    row(on_track[0], Scope::Track, &track_tally, busy),
                );
                device_tally.merge(&track_tally);
            }
            let busy = self.books(on_device[0]).2.report(period, horizon);
            rows.insert(
                device_row,
                row(on_device[0], Scope::Device, &device_tally, busy),
            );
        }
        Snapshot { rows, counts }
    }
}

#[cold]
fn open_track(track: &TrackInfo, devices: &mut Vec<(DeviceKey, Busy)>) -> TrackBook {
    let key = device_key(&track.device);
    let device = devices
        .iter()
        .position(|(known, _)| *known == key)
        .unwrap_or_else(|| {
            devices.push((key, Busy::new(DEVICE_STRETCHES)));
            devices.len() - 1
        });
    TrackBook {
        busy: Busy::new(TRACK_STRETCHES),
        device,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Device,
    Track,
    Label,
}

fn row(series: &Series, scope: Scope, tally: &Tally, (busy, exact): (u64, bool)) -> Row {
    Row {
        device: series.track.device.clone(),
        track: (scope != Scope::Device).then(|| series.track.name.to_string()),
        label: (scope == Scope::Label).then(|| series.label.to_string()),
        count: tally.count(),
        timed: tally.timed,
        total: tally.total(),
        busy: tally.observed(busy).map(|figure| Figure {
            basis: if exact { figure.basis } else { Basis::Observed },
            ..figure
        }),
        min: tally.min(),
        max: tally.max(),
        duration: tally.durations(),
        queue_delay: tally.delays(),
    }
}
