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

use super::bases::Candidates;
use super::{Placement, Role};
use crate::backend::{Elapsed, Result, Timestamp, TimingEvent};
use crate::clock::{Base, Clock, Drift, Estimate};

/// How far a hop may lean toward the clock's guess, as a share of its length.
const LEAN: f64 = 10e-6;
/// The same, while the reported times are more than [`ASTRAY`] nanoseconds outside their bounds.
const CATCH_UP: f64 = 500e-6;
const ASTRAY: i64 = 1_000;
/// Hops widen the bounds. After this many nanoseconds of that, a base is read again.
const REANCHOR_GROWTH: i64 = 256;
/// Bounds wider than this many nanoseconds are worth a host clock read to cap them.
const WIDE: i64 = 20_000;

/// A marker to be placed.
pub(super) struct Subject<'a> {
    pub(super) event: &'a dyn TimingEvent,
    /// A host time from before it was recorded.
    pub(super) enqueued: Timestamp,
    pub(super) role: Role,
    /// A marker elsewhere that this one waited for.
    pub(super) after: Option<Placement>,
}

/// The last marker that was placed.
#[derive(Clone, Copy)]
struct Last {
    time: i64,
    bounds: Estimate,
    /// Bounds on the drift at the marker.
    drift: Drift,
    /// The width of the bounds when a base was last read; `None` if none has been.
    anchored_width: Option<i64>,
    /// The fraction of a nanosecond by which `time` was rounded.
    carry: f64,
}

impl Last {
    #[inline]
    fn placement(&self, clock: &Clock) -> Placement {
        Placement {
            time: Timestamp::from_nanos(self.time as u64),
            uncertainty: (self.bounds.error_of(self.time) + clock.tick()) as u64,
            from_enqueue: self.anchored_width.is_none(),
        }
    }
}

#[derive(Default)]
pub(super) struct Placer {
    last: Option<Last>,
    /// The host's clock at some time in the past.
    seen: Timestamp,
}

impl Placer {
    /// Places `marker`, which follows `previous`, if that is the last marker placed.
    ///
    /// # Errors
    /// `NotReady`, a driver error, or `InvalidReading` for a time that contradicts what is known.
    #[inline]
    pub(super) fn place(
        &mut self,
        clock: &Clock,
        marker: &Subject<'_>,
        previous: Option<&dyn TimingEvent>,
        bases: Option<Candidates<'_>>,
    ) -> Result<Placement> {
        // Without a base, the previous marker is the best there is, in a span or not.
        let chained = previous
            .zip(self.last)
            .filter(|_| marker.role.in_span || bases.is_none());
        let mut next = match chained {
            Some((previous, last)) => {
                let hop = marker.event.elapsed_since(previous)?;
                self.place_by_hop(clock, marker, &last, hop, bases)?
            }
            None => self.place_afresh(clock, marker, bases)?,
        };

        let mut floor = self.last.map_or(0, |last| last.time);
        if marker.role.starts {
            floor = floor.max(marker.enqueued.as_nanos() as i64);
        }
        if let Some(after) = marker.after {
            let time = after.time.as_nanos() as i64;
            if next.bounds.latest + clock.tick() < time - after.uncertainty as i64 {
                return Err(Elapsed::invalid());
            }
            floor = floor.max(time);
        }
        next.time = next.time.max(floor);
        self.last = Some(next);
        Ok(next.placement(clock))
    }

    /// Moves the last marker to `floor` if that is later, for whatever follows it.
    #[inline]
    pub(super) fn raise(&mut self, clock: &Clock, floor: Timestamp) -> Option<Placement> {
        let last = self.last.as_mut()?;
        last.time = last.time.max(floor.as_nanos() as i64);
        Some(last.placement(clock))
    }

    #[inline]
    fn place_afresh(
        &mut self,
        clock: &Clock,
        marker: &Subject<'_>,
        bases: Option<Candidates<'_>>,
    ) -> Result<Last> {
        let Some(bases) = bases else {
            // The reading is of no use but to show that the marker has completed.
            marker.event.elapsed_since(marker.event)?;
            let bounds =
                Estimate::bracket(marker.enqueued, clock.domain().host().now(), clock.tick());
            return Ok(Last {
                time: bounds.best,
                bounds,
                drift: Drift::UNKNOWN,
                anchored_width: None,
                carry: 0.0,
            });
        };
        let guess = self.last.map_or(0, |last| last.time);
        self.read_base(
            clock,
            marker,
            bases,
            guess.max(marker.enqueued.as_nanos() as i64),
        )
    }

    #[inline]
    fn place_by_hop(
        &mut self,
        clock: &Clock,
        marker: &Subject<'_>,
        last: &Last,
        hop: Elapsed,
        bases: Option<Candidates<'_>>,
    ) -> Result<Last> {
        if hop.as_nanos() < 0 {
            return Err(Elapsed::invalid());
        }
        let drift = last.drift.at_distance(hop.as_nanos());
        let carried = last.bounds.advance(hop, drift);
        let loose = last
            .anchored_width
            .is_none_or(|width| carried.width() > width + REANCHOR_GROWTH);
        let mut next = if let Some(bases) = bases.filter(|_| loose) {
            let mut next = self.read_base(clock, marker, bases, carried.best)?;
            next.bounds = next.bounds.within(carried).ok_or(Elapsed::invalid())?;
            next.anchored_width = Some(next.bounds.width());
            next
        } else {
            let bounds = self.check(clock, marker, carried, bases.is_none());
            Last {
                bounds: bounds.ok_or(Elapsed::invalid())?,
                drift,
                ..*last
            }
        };

        let hop_error = carried.width() - last.bounds.width();
        let placements_error = (last.bounds.width() + next.bounds.width()).max(REANCHOR_GROWTH);
        (next.time, next.carry) = if marker.role.in_span && hop_error <= placements_error {
            lean(last, hop.as_nanos(), &next)
        } else {
            (next.bounds.best, 0.0)
        };
        Ok(next)
    }

    /// Places `marker` from the better base, given a `guess` at its time.
    #[inline]
    fn read_base(
        &mut self,
        clock: &Clock,
        marker: &Subject<'_>,
        bases: Candidates<'_>,
        guess: i64,
    ) -> Result<Last> {
        let mut base: &Base = bases.best_at(guess);
        let mut bounds = base.place(marker.event)?;
        let better = bases.best_at(bounds.best);
        if !std::ptr::eq(base, better) {
            base = better;
            bounds = base.place(marker.event)?;
        }
        let Some(bounds) = self.check(clock, marker, bounds, false) else {
            clock.distrust(base);
            return Err(Elapsed::invalid());
        };
        Ok(Last {
            time: bounds.best,
            bounds,
            drift: base.tie.drift.at_distance(bounds.best - base.tie.time.best),
            anchored_width: Some(bounds.width()),
            carry: 0.0,
        })
    }

    /// Narrows `bounds` to what the host knows: the marker completed after it was enqueued, after
    /// the last marker, and before now. `None` if that leaves nothing.
    #[inline]
    fn check(
        &mut self,
        clock: &Clock,
        marker: &Subject<'_>,
        bounds: Estimate,
        untied: bool,
    ) -> Option<Estimate> {
        let mut earliest = marker.enqueued.as_nanos() as i64 - clock.tick();
        if let Some(last) = &self.last {
            earliest = earliest.max(last.bounds.earliest);
        }
        let mut latest = i64::MAX;
        if untied || bounds.width() > WIDE || bounds.latest > self.seen.as_nanos() as i64 {
            self.seen = clock.domain().host().now();
            latest = self.seen.as_nanos() as i64;
        }
        bounds.between(earliest, latest)
    }
}

/// The time and carry of a marker `hop` nanoseconds after `last`, leaning toward `next`'s guess.
#[inline]
fn lean(last: &Last, hop: i64, next: &Last) -> (i64, f64) {
    let plain = last.time + hop;
    let astray = plain < next.bounds.earliest - ASTRAY || plain > next.bounds.latest + ASTRAY;
    let freedom = hop as f64 * if astray { CATCH_UP } else { LEAN };
    let drifted = hop as f64 * next.drift.best + last.carry;
    let wanted = (next.bounds.best - plain) as f64 - drifted;
    let correction = drifted + wanted.max(-freedom).min(freedom);
    let whole = correction as i64;
    (plain + whole, correction - whole as f64)
}
