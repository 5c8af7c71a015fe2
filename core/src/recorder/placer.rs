//! Turns one stream's completed markers into host times, in stream order.
//!
//! A marker has *bounds*, which hold its true time, and a reported *time*, which is chosen:
//!
//! - A marker in no span takes the clock's best guess.
//! - A marker inside a span takes the previous marker's time plus the device's reading of the
//!   *hop* between the two. The two then err together, and their difference is exact. So that an
//!   endless run of such markers cannot drift off, each hop may lean a few parts per million toward
//!   the clock's guess.
//! - After a hop so long that its reading is coarser than the clock, the clock's guess is taken.

#![allow(
    clippy::inline_always,
    reason = "the steps pass bounds to each other, best in registers"
)]

use super::bases::Candidates;
use super::{Placement, Role};
use crate::backend::{Elapsed, Error, ErrorKind, Timestamp, TimingEvent};
use crate::clock::{Clock, Drift, Estimate, Rate};

/// How far a hop may lean toward the clock's guess, as a share of its length.
const LEAN: Rate = Rate::from_ppm(10.0);
/// The same, while the reported times are more than [`ASTRAY`] nanoseconds outside their bounds.
const CATCH_UP: Rate = Rate::from_ppm(500.0);
const ASTRAY: i64 = 1_000;
/// Leaning is worked out in this many parts of a nanosecond.
const PARTS: i64 = 1 << 16;
/// Hops widen the bounds. After this many nanoseconds of that, a base is read again.
const REANCHOR_GROWTH: i64 = 256;
/// Bounds wider than this many nanoseconds are worth a host clock read to cap them.
const WIDE: i64 = 20_000;

/// The full error is at [`Placer::explain`], since carrying it would slow every step.
type Result<T> = std::result::Result<T, ErrorKind>;

/// A marker to be placed.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) event: &'a dyn TimingEvent,
    /// A host time from before it was recorded.
    pub(super) enqueued: Timestamp,
    pub(super) role: Role,
    /// A marker elsewhere that this one waited for.
    pub(super) after: Option<Placement>,
}

/// A marker that has been placed.
#[derive(Clone, Copy)]
struct Placed {
    time: i64,
    bounds: Estimate,
    /// Bounds on the drift at the marker.
    drift: Drift,
    /// The width of the bounds when a base was last read; `None` if none has been.
    anchored_width: Option<i64>,
    /// The [`PARTS`] by which `time` was rounded.
    carry: i64,
}

impl Placed {
    #[inline(always)]
    fn at_best(bounds: Estimate, drift: Drift, anchored: bool) -> Self {
        Self {
            time: bounds.best,
            bounds,
            drift,
            anchored_width: anchored.then_some(bounds.width()),
            carry: 0,
        }
    }

    #[inline(always)]
    fn placement(&self, clock: &Clock) -> Placement {
        Placement {
            time: Timestamp::from_nanos(self.time as u64),
            uncertainty: (self.bounds.error_of(self.time) + clock.tick()) as u64,
            from_enqueue: self.anchored_width.is_none(),
        }
    }

    /// Sets the time `hop` nanoseconds after `last`'s, leaning toward the best guess.
    #[inline(always)]
    fn follow(&mut self, last: &Self, hop: i64) {
        let plain = last.time + hop;
        let astray = plain < self.bounds.earliest - ASTRAY || plain > self.bounds.latest + ASTRAY;
        let hop = hop.saturating_mul(PARTS);
        let freedom = if astray { CATCH_UP } else { LEAN }.of(hop);
        let drifted = self.drift.best.of(hop) + last.carry;
        let wanted = (self.bounds.best - plain).saturating_mul(PARTS);
        let correction = wanted.max(drifted - freedom).min(drifted + freedom);
        self.time = plain + correction / PARTS;
        self.carry = correction % PARTS;
    }
}

pub(super) struct Placer {
    /// Before the first marker, one at the origin of time.
    last: Placed,
    /// The host's clock at some time in the past.
    seen: i64,
    driver_error: Option<Error>,
}

impl Placer {
    pub(super) fn new() -> Self {
        let origin = Estimate {
            earliest: i64::MIN,
            best: 0,
            latest: 0,
        };
        Self {
            last: Placed {
                time: 0,
                bounds: origin,
                drift: Drift::UNKNOWN,
                anchored_width: None,
                carry: 0,
            },
            seen: 0,
            driver_error: None,
        }
    }

    /// Places `marker`. `previous` is the event of the last marker placed, if it can be trusted.
    ///
    /// # Errors
    /// `NotReady`, a driver error, or `InvalidReading` for a time that contradicts what is known.
    #[inline(always)]
    pub(super) fn place(
        &mut self,
        clock: &Clock,
        marker: Subject<'_>,
        previous: Option<&dyn TimingEvent>,
        bases: Option<Candidates<'_>>,
    ) -> Result<Placement> {
        let enqueued = marker.enqueued.as_nanos() as i64;
        let mut next = match (previous, bases) {
            // Without a base, the previous marker is the best there is, in a span or not.
            (Some(previous), _) if marker.role.in_span || bases.is_none() => {
                self.place_by_hop(clock, marker, previous, bases)?
            }
            (_, Some(bases)) => {
                self.place_by_base(clock, marker, bases, self.last.time.max(enqueued))?
            }
            (_, None) => {
                // The reading is of no use but to show that the marker has completed.
                self.read(marker.event, marker.event)?;
                let now = clock.domain().host().now();
                Placed::at_best(
                    Estimate::bracket(marker.enqueued, now, clock.tick()),
                    Drift::UNKNOWN,
                    false,
                )
            }
        };

        next.time = next.time.max(self.last.time);
        if marker.role.starts {
            next.time = next.time.max(enqueued);
        }
        if let Some(after) = marker.after {
            let time = after.time.as_nanos() as i64;
            if next.bounds.latest + clock.tick() < time - after.uncertainty as i64 {
                return Err(ErrorKind::InvalidReading);
            }
            next.time = next.time.max(time);
        }
        self.last = next;
        Ok(next.placement(clock))
    }

    /// The error of which [`place`](Self::place) has just returned the `kind`.
    pub(super) fn explain(&mut self, kind: ErrorKind) -> Error {
        let error = self
            .driver_error
            .take()
            .filter(|error| error.kind() == kind);
        error.unwrap_or(Error::new(kind, "place a marker"))
    }

    /// Moves the last marker to `floor` if that is later, for whatever follows it.
    #[inline]
    pub(super) fn raise(&mut self, clock: &Clock, floor: Timestamp) -> Option<Placement> {
        let last = Some(&mut self.last).filter(|last| last.bounds.earliest > i64::MIN)?;
        last.time = last.time.max(floor.as_nanos() as i64);
        Some(last.placement(clock))
    }

    #[inline(always)]
    fn place_by_hop(
        &mut self,
        clock: &Clock,
        marker: Subject<'_>,
        previous: &dyn TimingEvent,
        bases: Option<Candidates<'_>>,
    ) -> Result<Placed> {
        let hop = self.read(marker.event, previous)?;
        if hop.as_nanos() < 0 {
            return Err(ErrorKind::InvalidReading);
        }
        let last = self.last;
        let drift = last.drift.at_distance(hop.as_nanos());
        let carried = last.bounds.advance(hop, drift);
        let loose = last
            .anchored_width
            .is_none_or(|width| carried.width() > width + REANCHOR_GROWTH);
        let mut next = if let Some(bases) = bases.filter(|_| loose) {
            self.reanchor(clock, marker, bases, carried)?
        } else {
            let bounds = self.check(clock, marker, carried, bases.is_none())?;
            Placed {
                anchored_width: last.anchored_width,
                ..Placed::at_best(bounds, drift, false)
            }
        };

        let hop_error = carried.width() - last.bounds.width();
        let placements_error = (last.bounds.width() + next.bounds.width()).max(REANCHOR_GROWTH);
        if marker.role.in_span && hop_error <= placements_error {
            next.follow(&last, hop.as_nanos());
        }
        Ok(next)
    }

    #[cold]
    fn reanchor(
        &mut self,
        clock: &Clock,
        marker: Subject<'_>,
        bases: Candidates<'_>,
        carried: Estimate,
    ) -> Result<Placed> {
        let placed = self.place_by_base(clock, marker, bases, carried.best)?;
        let bounds = placed
            .bounds
            .within(carried)
            .ok_or(ErrorKind::InvalidReading)?;
        Ok(Placed::at_best(bounds, placed.drift, true))
    }

    /// Places `marker` from the better base, given a `guess` at its time.
    #[inline(always)]
    fn place_by_base(
        &mut self,
        clock: &Clock,
        marker: Subject<'_>,
        bases: Candidates<'_>,
        guess: i64,
    ) -> Result<Placed> {
        let mut base = bases.best_at(guess);
        let mut elapsed = self.read(marker.event, &*base.event)?;
        let better = bases.best_at(base.tie.time.best + elapsed.as_nanos());
        if !std::ptr::eq(base, better) {
            base = better;
            elapsed = self.read(marker.event, &*base.event)?;
        }
        let bounds = self.check(clock, marker, base.tie.place(elapsed), false);
        let bounds = bounds.inspect_err(|_| clock.distrust(base))?;
        Ok(Placed::at_best(
            bounds,
            base.tie.drift.at_distance(elapsed.as_nanos()),
            true,
        ))
    }

    #[inline(always)]
    fn read(&mut self, event: &dyn TimingEvent, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        event
            .elapsed_since(earlier)
            .map_err(|error| self.driver_error.insert(error).kind())
    }

    /// Narrows `bounds` to what the host knows: the marker completed after it was enqueued, after
    /// the last marker, and before now.
    #[inline(always)]
    fn check(
        &mut self,
        clock: &Clock,
        marker: Subject<'_>,
        bounds: Estimate,
        untied: bool,
    ) -> Result<Estimate> {
        let enqueued = marker.enqueued.as_nanos() as i64 - clock.tick();
        let mut latest = i64::MAX;
        if untied || bounds.width() > WIDE || bounds.latest > self.seen {
            self.seen = clock.domain().host().now().as_nanos() as i64;
            latest = self.seen;
        }
        let bounds = bounds.between(enqueued.max(self.last.bounds.earliest), latest);
        bounds.ok_or(ErrorKind::InvalidReading)
    }
}
