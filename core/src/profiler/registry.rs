//! A profiler's contexts, tracks, series and lanes, and the limits on how many there are.

use std::sync::{Arc, OnceLock};

use super::doorbell::Sleepers;
use super::labels::{Labels, Series};
use super::lane::Lane;
use super::lane_lock::{LaneLock, SharedLane};
use super::{Counts, Doorbell, Limits, TrackInfo};
use crate::backend::{ClockDomain, Error, ErrorKind, Result, Stream, Timestamp};
use crate::clock::Clock;

const OPERATION: &str = "add a track";
const OVERFLOW_LABEL: &str = "(past the label limits)";

/// What all tracks of one name on one device share.
pub(super) struct NamedTrack {
    pub(super) info: Arc<TrackInfo>,
    pub(super) labels: Labels,
    /// Counts the spans whose labels got no series.
    overflow: OnceLock<Arc<Series>>,
}

#[derive(Default)]
pub(super) struct Registry {
    clocks: Vec<Arc<Clock>>,
    tracks: foldhash::HashMap<(&'static str, u32, Box<str>), Arc<NamedTrack>>,
    pub(super) series: Vec<Arc<Series>>,
    /// How many of the series are labels' own.
    labels: usize,
    pub(super) lanes: Vec<SharedLane>,
    /// The counts of lanes that are gone, and of spans that never reached one.
    settled: Counts,
    settled_error: Option<(Timestamp, Error)>,
    pauses: usize,
    sleepers: Arc<Sleepers>,
}

impl Registry {
    pub(super) fn add_clock(&mut self, clock: Arc<Clock>) {
        if self.clock_of(clock.domain()).is_err() {
            self.clocks.push(clock);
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

    pub(super) fn track(
        &mut self,
        name: &str,
        domain: &ClockDomain,
        limits: &Limits,
    ) -> Result<Arc<NamedTrack>> {
        let device = domain.device();
        let key = (device.backend, device.ordinal, name.into());
        if let Some(track) = self.tracks.get(&key) {
            return Ok(Arc::clone(track));
        }
        check_room(self.tracks.len(), limits, "track names")?;
        let track = Arc::new(NamedTrack {
            info: Arc::new(TrackInfo {
                index: self.tracks.len(),
                name: name.into(),
                device: device.clone(),
            }),
            labels: Labels::default(),
            overflow: OnceLock::new(),
        });
        self.tracks.insert(key, Arc::clone(&track));
        Ok(track)
    }

    /// The series of `label` on `track`, made now if the limits allow. If they do not, a span is
    /// counted as dropped.
    pub(super) fn series<'a>(
        &mut self,
        track: &'a NamedTrack,
        label: &str,
        limits: &Limits,
    ) -> Option<&'a Arc<Series>> {
        let series = track.labels.get_or_insert(label, || {
            let fits = self.labels < limits.labels && label.len() <= limits.label_bytes;
            self.labels += usize::from(fits);
            fits.then(|| self.add_series(track, label))
        });
        if series.is_none() {
            let overflow = track
                .overflow
                .get_or_init(|| self.add_series(track, OVERFLOW_LABEL));
            self.count_dropped(overflow);
        }
        series
    }

    fn add_series(&mut self, track: &NamedTrack, label: &str) -> Arc<Series> {
        let series = Series::new(label, &track.info, self.series.len());
        self.series.push(Arc::clone(&series));
        series
    }

    pub(super) fn add_lane(
        &mut self,
        clock: &Arc<Clock>,
        stream: Box<dyn Stream>,
        limits: &Limits,
    ) -> Result<SharedLane> {
        self.retire_lanes();
        check_room(self.lanes.len(), limits, "streams")?;
        let mut lane = Lane::new(clock, stream, limits);
        lane.paused = self.pauses > 0;
        lane.sleepers = Some(Arc::clone(&self.sleepers));
        let lane = LaneLock::new(lane);
        self.lanes.push(Arc::clone(&lane));
        Ok(lane)
    }

    /// Lets go of the lanes that nobody can add to, once they are empty.
    pub(super) fn retire_lanes(&mut self) {
        // Dropping a lane destroys its events, which is a driver call.
        if self.pauses > 0 {
            return;
        }
        self.lanes.retain(|lane| {
            let Some(lane) = (Arc::strong_count(lane) == 1).then(|| lane.lock()) else {
                return true;
            };
            if lane.is_idle() {
                self.settled += lane.counts();
                keep_later(&mut self.settled_error, lane.last_error());
            }
            !lane.is_idle()
        });
    }

    /// Counts a span for which there was no room.
    pub(super) fn count_dropped(&mut self, series: &Series) {
        series.lost.increment();
        self.settled.begun += 1;
        self.settled.dropped += 1;
    }

    pub(super) fn counts(&self) -> Counts {
        let mut counts = self.settled;
        for lane in &self.lanes {
            counts += lane.counts();
        }
        for series in &self.series {
            let sampled_out = series.sampled_out.get();
            counts.begun += sampled_out;
            counts.sampled_out += sampled_out;
        }
        counts
    }

    pub(super) fn last_error(&self) -> Option<Error> {
        let mut last = self.settled_error.clone();
        for lane in &self.lanes {
            lane.visit(|lane| keep_later(&mut last, lane.last_error()));
        }
        last.map(|(_, error)| error)
    }

    /// Adds or removes one pause. Taking each lane's lock waits out any driver call under way.
    pub(super) fn change_pauses(&mut self, change: isize) {
        self.pauses = self.pauses.saturating_add_signed(change);
        for lane in &self.lanes {
            lane.lock().paused = self.pauses > 0;
        }
    }

    /// Has the next marker on any lane ring `doorbell`. Returns whether all lanes are idle.
    pub(super) fn ring_on_work(&self, doorbell: &Doorbell) -> bool {
        self.sleepers.add(doorbell);
        let arm_if_idle = |lane: &mut Lane| {
            lane.sleepers = lane.is_idle().then(|| Arc::clone(&self.sleepers));
            lane.is_idle()
        };
        let mut lanes = self.lanes.iter();
        lanes.all(|lane| lane.visit(arm_if_idle) == Some(true))
    }
}

fn keep_later(kept: &mut Option<(Timestamp, Error)>, other: Option<&(Timestamp, Error)>) {
    if other.map(|other| other.0) > kept.as_ref().map(|kept| kept.0) {
        *kept = other.cloned();
    }
}

fn check_room(used: usize, limits: &Limits, what: &str) -> Result<()> {
    if used < limits.tracks {
        return Ok(());
    }
    Err(Error::new(ErrorKind::LimitReached, OPERATION)
        .with_detail(format!("`Limits::tracks` allows {} {what}", limits.tracks)))
}
