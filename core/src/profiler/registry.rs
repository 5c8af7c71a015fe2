//! A profiler's contexts, tracks, series and lanes.

use std::sync::Arc;

use super::labels::{Labels, Name, Series};
use super::lane::LaneId;
use super::lane_lock::SharedLane;
use super::open::Timed;
use super::row_names::{OTHER, RowNames};
use super::{Counts, Limits, TrackInfo, Trigger};
use crate::backend::{ClockDomain, DeviceInfo, Error, ErrorKind, Result};
use crate::clock::Clock;

const OPERATION: &str = "add a track";

/// What all tracks of one name on one device share.
pub(super) struct NamedTrack {
    pub(super) info: Arc<TrackInfo>,
    pub(super) labels: Labels,
}

#[derive(Default)]
pub(super) struct Registry {
    clocks: Vec<Arc<Clock>>,
    tracks: foldhash::HashMap<(&'static str, u32, String), Arc<NamedTrack>>,
    track_rows: RowNames,
    pub(super) series: Vec<Arc<Series>>,
    label_rows: RowNames,
    always_timed: Vec<String>,
    triggers: Vec<Trigger>,
    /// In the order of their ids.
    pub(super) lanes: Vec<SharedLane>,
    next_lane_id: LaneId,
    /// The most lanes that there have been at once.
    pub(super) most_lanes: usize,
    /// The counts of lanes that are gone, and of spans that never reached one.
    settled: Counts,
}

impl Registry {
    pub(super) fn new(always_timed: Vec<String>, triggers: Vec<Trigger>) -> Self {
        Self {
            always_timed,
            triggers,
            ..Self::default()
        }
    }

    pub(super) fn add_clock(&mut self, clock: &Arc<Clock>) {
        if self.clock_of(clock.domain()).is_err() {
            self.clocks.push(Arc::clone(clock));
        }
    }

    pub(super) fn clock_of(&self, domain: &Arc<ClockDomain>) -> Result<Arc<Clock>> {
        let mut clocks = self.clocks.iter();
        let clock = clocks.find(|clock| Arc::ptr_eq(clock.domain(), domain));
        clock.cloned().ok_or_else(|| {
            Error::new(ErrorKind::WrongContext, OPERATION)
                .with_detail("pass the stream's context to `Profiler::add_context` first")
        })
    }

    /// Where the statistics of a track called `name` go.
    pub(super) fn track(
        &mut self,
        name: &str,
        device: &DeviceInfo,
        limits: &Limits,
    ) -> Arc<NamedTrack> {
        let key = |name: &str| (device.backend, device.ordinal, name.to_owned());
        if let Some(track) = self.tracks.get(&key(name)) {
            return Arc::clone(track);
        }
        let exists = |name: &str| self.tracks.contains_key(&key(name));
        let name = self.track_rows.choose("", name, limits.tracks, exists);
        let index = self.tracks.len();
        let track = self.tracks.entry(key(&name)).or_insert_with(|| {
            Arc::new(NamedTrack {
                info: Arc::new(TrackInfo {
                    index,
                    name: name.into(),
                    device: device.clone(),
                }),
                labels: Labels::default(),
            })
        });
        Arc::clone(track)
    }

    /// The series in which `label` is counted on `track`, made now if need be.
    #[cold]
    pub(super) fn series<'a>(
        &mut self,
        track: &'a NamedTrack,
        label: &str,
        limits: &Limits,
    ) -> &'a Arc<Series> {
        let triggers = self.triggers.iter().filter(|it| it.label == label);
        let deadline = triggers.map(|trigger| trigger.longer_than).min();
        let is_always_timed = deadline.is_some() || self.always_timed.iter().any(|it| it == label);

        let exists = |label: &str| track.labels.get(label).is_some();
        let row = if is_always_timed || exists(label) {
            label.into()
        } else if label.len() > limits.label_bytes {
            OTHER.into()
        } else {
            let scope = &track.info.name;
            self.label_rows.choose(scope, label, limits.labels, exists)
        };
        track.labels.get_or_insert(&row, || {
            let name = Name {
                label: (*row).into(),
                track: Arc::clone(&track.info),
            };
            let series = Arc::new(Series {
                is_always_timed,
                deadline,
                ..Series::new(name, self.series.len())
            });
            self.series.push(Arc::clone(&series));
            series
        })
    }

    pub(super) fn next_lane_id(&mut self) -> LaneId {
        self.next_lane_id = self.next_lane_id.wrapping_add(1).max(Timed::NO_LANE + 1);
        self.next_lane_id
    }

    pub(super) fn add_lane(&mut self, lane: &SharedLane, limits: &Limits) -> Result<()> {
        if self.lanes.len() >= limits.tracks {
            return Err(Error::new(ErrorKind::LimitReached, OPERATION).with_detail(format!(
                "`Limits::tracks` allows {} streams at once, so drop the tracks that are not in use",
                limits.tracks
            )));
        }
        let place = self.lanes.partition_point(|other| other.id < lane.id);
        self.lanes.insert(place, Arc::clone(lane));
        self.most_lanes = self.most_lanes.max(self.lanes.len());
        Ok(())
    }

    pub(super) fn lane(&self, id: LaneId) -> Option<SharedLane> {
        let place = self.lanes.binary_search_by_key(&id, |lane| lane.id).ok()?;
        Some(Arc::clone(&self.lanes[place]))
    }

    /// The lanes that no track or watch holds any more.
    pub(super) fn unused_lanes(&self) -> Vec<SharedLane> {
        let unused = self.lanes.iter().filter(|it| Arc::strong_count(it) == 1);
        unused.cloned().collect()
    }

    /// Removes the unused lanes that are empty, for the caller to drop once it holds no lock.
    pub(super) fn take_finished_lanes(&mut self) -> Vec<SharedLane> {
        let is_finished = |lane: &mut SharedLane| {
            // Nobody else has the lane, so its lock is free.
            let is_unused = Arc::strong_count(lane) == 1;
            let counts = is_unused.then(|| lane.with(|lane| lane.final_counts()));
            counts.flatten().map(|it| self.settled += it).is_some()
        };
        self.lanes.extract_if(.., is_finished).collect()
    }

    /// Counts a span for which there was no lane.
    #[cold]
    pub(super) fn count_dropped(&mut self, series: &Series) {
        series.count_refused();
        self.settled.begun += 1;
        self.settled.dropped += 1;
    }

    /// The counts of all spans but those of the present lanes.
    pub(super) fn counts(&self) -> Counts {
        let sampled_out = self.series.iter().map(|it| it.sampled_out.get()).sum();
        Counts {
            begun: self.settled.begun + sampled_out,
            sampled_out,
            ..self.settled
        }
    }
}
