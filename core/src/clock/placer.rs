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
use super::slew::Timeline;
use super::timebase::{SlewReader, Timebase};
use crate::backend::{Elapsed, Timestamp};

/// A time that is within this many nanoseconds of the best guess is not steered.
const ON_COURSE: u64 = 64;
/// How far a step may be steered, as a share of its length.
const STEERING: f64 = 10.0 * PPM;
/// The same while times are reported more than [`FAR_OFF`] nanoseconds outside their bounds. This
/// is kept out of durations.
const STEERING_WHEN_FAR_OFF: f64 = 500.0 * PPM;
const FAR_OFF: i64 = 1_000;
/// For how many nanoseconds the rates at one marker serve for later ones.
const MAX_SHIFT: i64 = 4_000_000;
/// A reading that is exact to this many nanoseconds is never too coarse for a duration.
const FINE_READING: i64 = 256;

/// What a source of markers has read from the device about one of them.
#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    /// The device time since a calibration, if one was read.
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

    fn is_near(&self, time: i64) -> bool {
        let near = self.on_host.widen(FAR_OFF);
        (near.earliest..=near.latest).contains(&time)
    }

    /// Reports the marker one step after `last`, which lies in the same span.
    fn follow(&mut self, last: &Self, since_last: Option<Elapsed>) {
        let (step, drift) = match since_last.filter(|&elapsed| is_fine(elapsed, last, self)) {
            Some(elapsed) => (elapsed.as_nanos().max(0), self.drift.best),
            None => ((self.bounds.best - last.bounds.best).max(0), 0.0),
        };
        let drifted = drift * step as f64 + last.carry;
        let stepped = last.time + step + (self.to_host - last.to_host);

        let unsteered = stepped + drifted as i64;
        let is_near = self.is_near(unsteered);
        let mut correction = drifted;
        if unsteered.abs_diff(self.on_host.best) > ON_COURSE {
            let limit = step as f64
                * if is_near {
                    STEERING
                } else {
                    STEERING_WHEN_FAR_OFF
                };
            let wanted = (self.on_host.best - stepped) as f64;
            correction = wanted.clamp(drifted - limit, drifted + limit);
        }

        self.time = stepped + correction as i64;
        self.carry = correction - (correction as i64) as f64;
        self.steady = last.steady + step + if is_near { correction } else { drifted } as i64;
    }
}

/// How a marker's times move for each nanosecond that the device reads after it, less one.
#[derive(Clone, Copy)]
struct Rates {
    /// The drift and the steering.
    best: f64,
    /// The most by which that is wrong.
    error: f64,
    /// What slewing adds on the way to the host's clock, and to the steady one.
    to_host: f64,
    to_steady: f64,
    /// They hold for markers that surely ran by this time, on the timebase's timeline.
    until: i64,
}

/// Places the markers of one stream.
#[derive(Default)]
pub(super) struct Placer {
    last: Option<Placed>,
    slew: SlewReader,
    rates: Option<Rates>,
}

impl Placer {
    /// Places the stream's next marker. `None` is for a reading that contradicts what is known.
    pub(super) fn place(
        &mut self,
        timebase: &Timebase,
        reading: Reading<'_>,
        known: Known,
    ) -> Option<Placement> {
        self.rates = None;
        let mut next = self.locate(timebase, reading, known.enqueued)?;
        if let Some(last) = &self.last {
            if known.role.in_span {
                next.follow(last, reading.since_previous);
                if timebase.timeline == Timeline::Slewed {
                    let mut gain_at = |time| self.slew.gain_at(timebase, time).best;
                    next.steady += gain_at(last.time) - gain_at(next.time);
                }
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
        self.rates = self.rates_after(timebase, &next);
        self.last = Some(next);
        Some(next.placement())
    }

    /// Places a marker that came `elapsed` after the last by shifting that one, if nothing has
    /// changed between the two. Most markers can be, for a fifth of the work of [`Self::place`].
    #[inline]
    pub(super) fn shift(&mut self, elapsed: Elapsed, known: Known) -> Option<Placement> {
        let (last, rates, step) = (
            self.last.as_mut()?,
            self.rates.as_ref()?,
            elapsed.as_nanos(),
        );
        let correction = rates.best * step as f64 + last.carry;
        let moved = step + correction as i64;
        // The three extra nanoseconds cover what is cut off the products.
        let error = share(rates.error, step) + elapsed.rounding_nanos() as i64 + 3;
        let bounds = last.bounds.shift(moved).widen(error);
        let to_host = share(rates.to_host, step);
        let on_host = last.on_host.shift(moved + to_host).widen(error);
        let is_possible = step >= 0 && on_host.latest >= known.enqueued.as_nanos() as i64;
        if !is_possible || bounds.latest > rates.until || known.after.is_some() {
            return None;
        }

        (last.bounds, last.on_host) = (bounds, on_host);
        last.to_host += to_host;
        last.time += moved + to_host;
        last.steady += moved + share(rates.to_steady, step);
        // A span starts on a whole nanosecond, so that equal spans get equal durations.
        last.carry = if known.role.in_span {
            correction - (moved - step) as f64
        } else {
            0.0
        };
        if known.role.starts {
            last.raise(known.enqueued);
        }
        Some(last.placement())
    }

    /// The rates, if the marker is calibrated and near its bounds, and the slew is steady there.
    fn rates_after(&self, timebase: &Timebase, marker: &Placed) -> Option<Rates> {
        let (slope, until) = self.slew.steady_from(timebase, marker.bounds.earliest)?;
        if marker.from_enqueue || !marker.is_near(marker.time) {
            return None;
        }
        let behind = marker.on_host.best - marker.time;
        let steering = if behind.unsigned_abs() > ON_COURSE {
            STEERING
        } else {
            0.0
        };
        let drift = marker.drift.at_distance(MAX_SHIFT);
        let (to_host, to_steady) = match timebase.timeline {
            Timeline::Unslewed => (slope, 0.0),
            Timeline::Slewed => (0.0, -slope),
        };
        Some(Rates {
            best: drift.best + steering.copysign(behind as f64),
            // A slew stretches the error by up to a tenth.
            error: (drift.width() + steering) * 1.125,
            to_host,
            to_steady,
            until: until.min(marker.bounds.latest + MAX_SHIFT),
        })
    }

    /// About when the last marker ran, on the timebase's timeline.
    pub(super) fn last_time(&self) -> Option<i64> {
        self.last.as_ref().map(|last| last.bounds.best)
    }

    /// Moves the last marker to `floor` if that is later, for whatever follows it.
    #[cfg(feature = "queue")]
    pub(super) fn raise(&mut self, floor: Timestamp) -> Option<Placement> {
        let last = self.last.as_mut()?;
        last.raise(floor);
        Some(last.placement())
    }

    /// Bounds a marker by all that is known, and reports it at the best guess.
    fn locate(
        &mut self,
        timebase: &Timebase,
        reading: Reading<'_>,
        enqueued: Timestamp,
    ) -> Option<Placed> {
        let (mut bounds, mut drift) = (Bounds::UNKNOWN, Drift::UNKNOWN);
        let mut from_enqueue = true;
        if let Some(last) = &self.last {
            bounds.earliest = last.bounds.earliest - 2 * timebase.jitter;
            if let Some(elapsed) = reading.since_previous {
                drift = last.drift.at_distance(elapsed.as_nanos());
                bounds = last.bounds.advance(elapsed, drift);
                from_enqueue = last.from_enqueue;
            }
        }
        if let Some((calibration, elapsed)) = reading.since_calibration {
            drift = calibration.drift.at_distance(elapsed.as_nanos());
            bounds = calibration.place(elapsed).within(bounds)?;
            from_enqueue = false;
        }

        // It ran after it was enqueued, and before now.
        let enqueued = enqueued.as_nanos() as i64;
        let closed = self.slew.present_or_after(timebase, bounds.latest);
        let opened = self.slew.on_timeline(timebase, enqueued);
        let mut bracket = timebase.bracket(opened.earliest, closed);
        bracket.best = opened.best;
        bounds = if from_enqueue && reading.since_previous.is_none() {
            bracket.within(bounds)?
        } else {
            bounds.within(bracket)?
        };

        let gain = self.slew.gain_at(timebase, bounds.best).best;
        let (mut on_host, mut to_host) = (bounds, 0);
        if timebase.timeline == Timeline::Unslewed {
            on_host.earliest += self.slew.gain_at(timebase, bounds.earliest).earliest;
            on_host.latest += self.slew.gain_at(timebase, bounds.latest).latest;
            on_host.best += gain;
            to_host = gain;
        }
        Some(Placed {
            bounds,
            drift,
            to_host,
            on_host: on_host.widen(timebase.margin()),
            time: on_host.best,
            steady: bounds.best + to_host - gain,
            carry: 0.0,
            from_enqueue,
        })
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
