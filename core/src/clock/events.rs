//! A source of markers that are a driver's events, which give only differences.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Clock;
use super::base::Base;
use super::placement::{Placement, Role};
use super::placer::{Known, Placer, Reading};
use crate::backend::{Elapsed, Error, ErrorKind, Result, Timestamp, TimingEvent};

/// A marker's distance from its base is the last marker's plus the reading between the two, which
/// saves a driver call, until the sum has gathered this many nanoseconds of rounding.
const MAX_SUMMED_ROUNDING: u64 = 64;

/// A marker's position in its stream, counted from zero.
pub(crate) type MarkerId = u64;

/// A marker to be read.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) id: MarkerId,
    pub(crate) event: &'a dyn TimingEvent,
    /// The event of the marker before, if that was placed.
    pub(crate) previous: Option<&'a dyn TimingEvent>,
    /// A host time from before it was recorded.
    pub(crate) enqueued: Timestamp,
    pub(crate) role: Role,
    /// A marker elsewhere that this one waited for.
    pub(crate) after: Option<Placement>,
}

/// Reads one stream's events, oldest first, and places them on the host's clock.
#[derive(Default)]
pub(crate) struct EventReader {
    /// The bases that pending markers need, each with the first marker that was recorded while it
    /// was the newest.
    bases: VecDeque<(MarkerId, Arc<Base>)>,
    renewals_seen: u64,
    last: Option<Distance>,
    placer: Placer,
}

/// How far a marker lies from a base.
#[derive(Clone, Copy)]
struct Distance {
    /// The base's [number](super::fit::Calibration::number).
    base: u64,
    elapsed: Elapsed,
    /// How much of its rounding comes from adding readings up.
    summed_rounding: u64,
    /// About when the marker ran, on the clock's timeline.
    time: i64,
}

impl EventReader {
    /// Keeps the clock's newest base for marker `id`, which has just been recorded, and later ones.
    pub(crate) fn note_recorded(&mut self, clock: &Clock, id: MarkerId) {
        let renewals = clock.renewals();
        if renewals == std::mem::replace(&mut self.renewals_seen, renewals) {
            return;
        }
        if let Some(base) = clock.newest_base() {
            if self.bases.back().is_some_and(|(first, _)| *first == id) {
                self.bases.pop_back();
            }
            self.bases.push_back((id, base));
        }
    }

    /// Prepares a run of [`read`](Self::read) calls by renewing a stale base.
    pub(crate) fn begin(&mut self, clock: &Clock, next_id: MarkerId) {
        clock.renew_if_stale(clock.domain().host().now());
        self.note_recorded(clock, next_id);
    }

    /// Places the stream's oldest marker, or gives `None` while it is pending. The error is the
    /// driver's, or `InvalidReading` for a time that contradicts what is known.
    pub(crate) fn read(&mut self, clock: &Clock, marker: Subject<'_>) -> Option<Result<Placement>> {
        match self.try_read(clock, &marker) {
            Err(error) if error.kind() == ErrorKind::NotReady => None,
            outcome => Some(outcome),
        }
    }

    /// The last marker as the start of something that came no earlier than `floor`.
    pub(crate) fn raise(&mut self, floor: Timestamp) -> Option<Placement> {
        self.placer.raise(floor)
    }

    fn try_read(&mut self, clock: &Clock, marker: &Subject<'_>) -> Result<Placement> {
        let invalid = || Error::new(ErrorKind::InvalidReading, "place a marker");
        while (self.bases.get(1)).is_some_and(|(first, _)| *first <= marker.id) {
            self.bases.pop_front();
        }
        let bases = self.bases.front().zip(self.bases.back());
        let bases = bases.map(|((_, own), (_, newest))| Candidates { own, newest });

        // Between spans, the marker before is of use only to save reading the base.
        let is_needed = marker.role.in_span || bases.is_none();
        let saves_a_call = || {
            self.last
                .zip(bases)
                .is_some_and(|(last, it)| it.has(last.base))
        };
        let since_previous = match marker.previous {
            Some(previous) if is_needed || saves_a_call() => {
                let elapsed = marker.event.elapsed_since(previous)?;
                if elapsed.as_nanos() < -2 * clock.timebase.jitter {
                    return Err(invalid());
                }
                Some(elapsed)
            }
            _ => None,
        };
        let from_base = match bases {
            Some(bases) => Some(bases.measure(marker.event, self.last.zip(since_previous))?),
            // This reading only shows that the marker has completed.
            None if since_previous.is_none() => {
                marker.event.elapsed_since(marker.event).map(|_| None)?
            }
            None => None,
        };

        let reading = Reading {
            since_calibration: from_base.map(|(base, it)| (&base.calibration, it.elapsed)),
            since_previous: since_previous.filter(|_| is_needed),
        };
        let known = Known {
            enqueued: marker.enqueued,
            role: marker.role,
            after: marker.after,
        };
        let placement = self.placer.place(&clock.timebase, reading, known);
        self.last = placement.and(from_base).map(|(_, distance)| distance);
        if let (None, Some((base, _))) = (placement, from_base) {
            clock.distrust(base);
        }
        placement.ok_or_else(invalid)
    }
}

/// The bases that are likely to lie nearest to one marker.
#[derive(Clone, Copy)]
struct Candidates<'a> {
    /// The newest when the marker was recorded: near if it ran promptly.
    own: &'a Base,
    /// The newest now: near if the marker is being read promptly.
    newest: &'a Base,
}

impl<'a> Candidates<'a> {
    fn has(self, number: u64) -> bool {
        [self.own, self.newest]
            .map(|base| base.calibration.number)
            .contains(&number)
    }

    /// The one that places `time` more tightly.
    fn best_at(self, time: i64) -> &'a Base {
        let (own, newest) = (&self.own.calibration, &self.newest.calibration);
        let newest_is_better = own.number != newest.number
            && own.epoch == newest.epoch
            && newest.width_after(time - newest.time.best) < own.width_after(time - own.time.best);
        if newest_is_better {
            self.newest
        } else {
            self.own
        }
    }

    /// The distance of `event` from the better base, given the last marker's and the time since.
    fn measure(
        self,
        event: &dyn TimingEvent,
        last: Option<(Distance, Elapsed)>,
    ) -> Result<(&'a Base, Distance)> {
        let mut base = self.own;
        if let Some((last, since_last)) = last {
            let sum = Distance {
                elapsed: last.elapsed.plus(since_last)?,
                summed_rounding: last.summed_rounding + since_last.rounding_nanos(),
                time: last.time + since_last.as_nanos(),
                ..last
            };
            base = self.best_at(sum.time);
            if base.calibration.number == sum.base && sum.summed_rounding <= MAX_SUMMED_ROUNDING {
                return Ok((base, sum));
            }
        }
        let read = |base: &'a Base| {
            let elapsed = event.elapsed_since(&*base.event)?;
            let distance = Distance {
                base: base.calibration.number,
                elapsed,
                summed_rounding: 0,
                time: base.calibration.time.best + elapsed.as_nanos(),
            };
            Ok((base, distance))
        };
        let (_, distance) = read(base)?;
        match self.best_at(distance.time) {
            better if better.calibration.number != distance.base => read(better),
            _ => Ok((base, distance)),
        }
    }
}
