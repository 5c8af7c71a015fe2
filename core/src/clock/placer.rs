//! Turns one stream's device times into host times, in stream order. There is no device in here.
//!
//! A marker gets *bounds*, which hold its true time, and a reported time, which is chosen:
//!
//! - A marker in no span is reported at the best guess of its bounds.
//! - Inside a span, it is reported at the previous marker's time plus the device's reading between
//!   the two. They then err together, and their difference is exact.
//! - So that an endless run of spans cannot wander off, that step is steered toward the best guess.

use super::bounds::Bounds;
use super::drift::{Drift, PPM, share};
use super::fit::Calibration;
use super::placement::{Placement, Role};
use super::slew::{Segment, Slew, Timeline};
use super::timebase::Timebase;
use crate::backend::{Elapsed, Timestamp};

/// A time that is within this many nanoseconds of the best guess is not steered.
const ON_COURSE: u64 = 64;
/// How far a step may be steered, as a share of its length.
const STEERING: f64 = 10.0 * PPM;
/// The same while times are reported more than [`FAR_OFF`] nanoseconds outside their bounds. This
/// is kept out of durations.
const STEERING_WHEN_FAR_OFF: f64 = 500.0 * PPM;
const FAR_OFF: i64 = 1_000;
/// A reading that is exact to this many nanoseconds is never too coarse for a duration.
const FINE_READING: i64 = 256;

/// What a source of markers has read from the device about one of them.
#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    /// The device time since a calibration, if there is one yet.
    pub(super) since_calibration: Option<(&'a Calibration, Elapsed)>,
    /// The device time since the last marker that was placed.
    pub(super) since_previous: Option<Elapsed>,
}

/// What the host knows of a marker.
#[derive(Clone, Copy)]
pub(super) struct Known {
    /// A time from before it was recorded.
    pub(super) enqueued: Timestamp,
    pub(super) role: Role,
    /// A marker elsewhere that it waited for.
    pub(super) after: Option<Placement>,
}

/// A marker that has been placed. Its times are in nanoseconds.
#[derive(Clone, Copy)]
struct Placed {
    /// Bounds on the timebase's timeline.
    bounds: Bounds,
    drift: Drift,
    /// What takes a time from the timebase's timeline to the host's clock, at this marker.
    to_host: i64,
    /// Bounds on the true time, on the host's clock.
    on_host: Bounds,
    /// The reported time.
    time: i64,
    /// See [`Placement::steady`].
    steady: i64,
    /// The fraction of a nanosecond that `time` has lost to rounding.
    carry: f64,
    from_enqueue: bool,
}

impl Placed {
    fn placement(&self) -> Placement {
        Placement {
            time: Timestamp::from_nanos(self.time as u64),
            uncertainty: self.on_host.error_of(self.time) as u64,
            from_enqueue: self.from_enqueue,
            steady: Some(self.steady),
        }
    }

    fn raise(&mut self, floor: Timestamp) {
        self.time = self.time.max(floor.as_nanos() as i64);
    }
}

/// Places the markers of one stream.
#[derive(Default)]
pub(super) struct Placer {
    last: Option<Placed>,
    /// The segments of the slew in which markers last ran and were enqueued.
    ran_in: SegmentCache,
    enqueued_in: SegmentCache,
}

impl Placer {
    /// Places the stream's next marker. `None` is for a reading that contradicts what is known.
    pub(super) fn place(
        &mut self,
        timebase: &Timebase,
        reading: Reading<'_>,
        known: Known,
    ) -> Option<Placement> {
        let (bounds, drift) = self.bound(timebase, reading, known.enqueued)?;
        let mut next = self.at_best_guess(timebase, bounds, drift, known.enqueued);
        next.from_enqueue = reading.since_calibration.is_none();
        if let Some(last) = self.last {
            if known.role.in_span {
                self.follow(timebase, &last, &mut next, reading.since_previous);
            }
            next.time = next.time.max(last.time);
        }
        if known.role.starts {
            next.raise(known.enqueued);
        }
        if let Some(after) = known.after {
            if next.on_host.latest < after.time.as_nanos() as i64 - after.uncertainty as i64 {
                return None;
            }
            next.raise(after.time);
        }
        Some(self.last.insert(next).placement())
    }

    /// Moves the last marker to `floor` if that is later, for whatever follows it.
    pub(super) fn raise(&mut self, floor: Timestamp) -> Option<Placement> {
        let last = self.last.as_mut()?;
        last.raise(floor);
        Some(last.placement())
    }

    /// Intersects all that is known of a marker's time: its distance from a calibration and from
    /// the last marker, and that it ran after it was enqueued and before now.
    fn bound(
        &mut self,
        timebase: &Timebase,
        reading: Reading<'_>,
        enqueued: Timestamp,
    ) -> Option<(Bounds, Drift)> {
        let calibrated = reading.since_calibration.map(|(calibration, elapsed)| {
            let drift = calibration.drift.at_distance(elapsed.as_nanos());
            (calibration.place(elapsed), drift)
        });
        let carried = self.last.as_ref().zip(reading.since_previous);
        let carried = carried.map(|(last, elapsed)| {
            let drift = last.drift.at_distance(elapsed.as_nanos());
            (last.bounds.advance(elapsed, drift), drift)
        });
        let measured = match (calibrated, carried) {
            (Some((bounds, drift)), Some((carried, _))) => Some((bounds.within(carried)?, drift)),
            (one, other) => one.or(other),
        };

        let latest = measured.map_or(i64::MAX, |(bounds, _)| bounds.latest);
        let bracket = self.bracket(timebase, enqueued, latest);
        let (bounds, drift) = measured.unwrap_or((bracket, Drift::UNKNOWN));
        Some((bounds.within(bracket)?, drift))
    }

    /// What the host alone knows of a completed marker, whose reading says that it ran by `latest`.
    fn bracket(&mut self, timebase: &Timebase, enqueued: Timestamp, latest: i64) -> Bounds {
        let Timebase { slew, timeline, .. } = timebase;
        let (mut opened, mut error) = (enqueued.as_nanos() as i64, 0);
        if *timeline == Timeline::Unslewed {
            let segment = self.enqueued_in.at(slew, Timeline::Slewed, opened);
            error = segment.error_at(Timeline::Slewed, opened);
            opened -= segment.gain_at(Timeline::Slewed, opened);
        }
        // The segment ends after `latest`, or else at the present.
        let closed = self.ran_in.at(slew, *timeline, latest).to.on(*timeline);
        let mut bracket = timebase.bracket(opened - error, closed);
        bracket.best = opened;
        if let Some(last) = &self.last {
            let earliest = last.bounds.earliest - 2 * timebase.jitter;
            bracket.earliest = bracket.earliest.max(earliest);
        }
        bracket
    }

    /// A marker that is reported at the best guess of its bounds.
    fn at_best_guess(
        &mut self,
        timebase: &Timebase,
        bounds: Bounds,
        drift: Drift,
        enqueued: Timestamp,
    ) -> Placed {
        let Timebase { slew, timeline, .. } = timebase;
        let gain = self.ran_in.gain_at(slew, *timeline, bounds.best);
        let (mut on_host, mut to_host) = (bounds, 0);
        if *timeline == Timeline::Unslewed {
            let mut convert = |time, side| {
                let segment = self.ran_in.at(slew, *timeline, time);
                time + segment.gain_at(*timeline, time) + side * segment.error_at(*timeline, time)
            };
            let floor = enqueued.as_nanos() as i64 - timebase.tick - timebase.jitter;
            on_host.earliest = convert(bounds.earliest, -1).max(floor);
            on_host.latest = convert(bounds.latest, 1);
            on_host.best = (bounds.best + gain).max(on_host.earliest);
            to_host = gain;
        }
        Placed {
            bounds,
            drift,
            to_host,
            on_host: on_host.widen(timebase.margin()),
            time: on_host.best,
            steady: bounds.best + to_host - gain,
            carry: 0.0,
            from_enqueue: false,
        }
    }

    /// Reports `next` one step after `last`, which lies in the same span.
    fn follow(
        &mut self,
        timebase: &Timebase,
        last: &Placed,
        next: &mut Placed,
        since_last: Option<Elapsed>,
    ) {
        let (step, drifted) = match since_last.filter(|&elapsed| is_fine(elapsed, last, next)) {
            Some(elapsed) => (elapsed.as_nanos().max(0), next.drift.best),
            None => ((next.bounds.best - last.bounds.best).max(0), 0.0),
        };
        let drifted = drifted * step as f64 + last.carry;
        let unsteered = last.time + step + (next.to_host - last.to_host);

        let plain = unsteered + drifted as i64;
        let near = next.on_host.widen(FAR_OFF);
        let is_near = (near.earliest..=near.latest).contains(&plain);
        let steering = if plain.abs_diff(next.on_host.best) <= ON_COURSE {
            0.0
        } else if is_near {
            STEERING
        } else {
            STEERING_WHEN_FAR_OFF
        };
        let limit = steering * step as f64;
        let wanted = (next.on_host.best - unsteered) as f64;
        let correction = wanted.clamp(drifted - limit, drifted + limit);

        next.time = unsteered + correction as i64;
        next.carry = correction - (correction as i64) as f64;
        next.steady = last.steady + step + if is_near { correction } else { drifted } as i64;
        if timebase.timeline == Timeline::Slewed {
            let mut gain_at = |time| self.ran_in.gain_at(&timebase.slew, Timeline::Slewed, time);
            next.steady += gain_at(last.time) - gain_at(next.time);
        }
    }
}

/// Whether the reading between two markers says more than the difference of their bounds. A long
/// one does not, since a driver's rounding and the drift's error both grow with it.
fn is_fine(elapsed: Elapsed, last: &Placed, next: &Placed) -> bool {
    let nanos = elapsed.as_nanos();
    let drift = last.drift.at_distance(nanos);
    let width = share(drift.width(), nanos) + 2 * elapsed.rounding_nanos() as i64;
    width <= (last.bounds.width() + next.bounds.width()).max(FINE_READING)
}

/// The segment that was last asked for, which spares most markers the slew's lock.
#[derive(Default)]
struct SegmentCache(Option<Segment>);

impl SegmentCache {
    fn at(&mut self, slew: &Slew, timeline: Timeline, time: i64) -> &Segment {
        self.0.take_if(|segment| !segment.contains(timeline, time));
        self.0
            .get_or_insert_with(|| slew.segment_at(timeline, time))
    }

    fn gain_at(&mut self, slew: &Slew, timeline: Timeline, time: i64) -> i64 {
        self.at(slew, timeline, time).gain_at(timeline, time)
    }
}
