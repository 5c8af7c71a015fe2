//! Turns one stream's completed markers into host times, in stream order.
//!
//! - A marker soon after the last is placed by the hop from that one.
//! - Every so often a base event is read, which keeps the bounds narrow. A marker in no span then
//!   takes the clock's best guess, and one inside a span still [follows](Placed::follow) its hop.
//! - After a hop so long that its reading is coarser than the clock, the clock's guess is taken.

use super::bases::{Bases, Candidates};
use super::placed::Placed;
use super::timing::Source;
use super::{MarkerId, Placement, Role};
use crate::backend::{Elapsed, Error, ErrorKind, Timestamp, TimingEvent};
use crate::clock::{Clock, Drift, Estimate};

/// A hop whose bounds are no wider than this many nanoseconds is never too coarse.
const FINE_HOP: i64 = 256;

/// The full error is at [`Placer::explain`], since carrying it would slow every marker.
type Result<T> = std::result::Result<T, ErrorKind>;

/// A marker to be placed.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) id: MarkerId,
    pub(super) event: &'a dyn TimingEvent,
    /// The event of the last marker placed, if it can be trusted.
    pub(super) previous: Option<&'a dyn TimingEvent>,
    /// A host time from before it was recorded.
    pub(super) enqueued: Timestamp,
    pub(super) role: Role,
    /// A marker elsewhere that this one waited for.
    pub(super) after: Option<Placement>,
}

#[derive(Default)]
pub(super) struct Placer {
    last: Option<Placed>,
    /// The host's clock at some time in the past.
    seen: i64,
    driver_error: Option<Error>,
}

impl Placer {
    /// Places the stream's oldest marker.
    ///
    /// # Errors
    /// `NotReady`, a driver error, or `InvalidReading` for a time that contradicts what is known.
    #[allow(clippy::inline_always, reason = "keeps the placement in registers")]
    #[inline(always)]
    pub(super) fn place(
        &mut self,
        clock: &Clock,
        marker: Subject<'_>,
        bases: &mut Bases,
    ) -> Result<Placement> {
        let enqueued = marker.enqueued.as_nanos() as i64;
        if let (Some(last), Some(previous)) = (&mut self.last, marker.previous)
            && last.may_reach(enqueued)
        {
            let hop = read_hop(marker.event, previous, &mut self.driver_error)?;
            let floor = marker.after.map_or(0, |after| after.time.as_nanos() as i64);
            let strode = last.stride(hop.as_nanos(), marker.role.in_span, |earliest, latest| {
                if earliest > self.seen {
                    self.seen = clock.domain().host().now().as_nanos() as i64;
                }
                earliest <= self.seen && latest >= enqueued.max(floor)
            });
            if strode {
                last.time = last
                    .time
                    .max(floor)
                    .max(if marker.role.starts { enqueued } else { 0 });
                return Ok(last.placement(clock.tick()));
            }
            return self.place_afresh(clock, &marker, Some(hop), bases);
        }
        self.place_afresh(clock, &marker, None, bases)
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
        let last = self.last.as_mut()?;
        last.time = last.time.max(floor.as_nanos() as i64);
        Some(last.placement(clock.tick()))
    }

    /// Places a marker that no stride reaches. `hop` is given if it has been read already.
    #[inline(never)]
    fn place_afresh(
        &mut self,
        clock: &Clock,
        marker: &Subject<'_>,
        hop: Option<Elapsed>,
        bases: &mut Bases,
    ) -> Result<Placement> {
        let bases = bases.candidates(marker.id);
        // Without a base, the previous marker is the best there is, in a span or not.
        let previous = marker
            .previous
            .filter(|_| marker.role.in_span || bases.is_none());
        let mut next = match (self.last.zip(previous), bases) {
            (Some((last, previous)), _) => {
                let hop = hop.map_or_else(
                    || read_hop(marker.event, previous, &mut self.driver_error),
                    Ok,
                )?;
                self.place_by_hop(clock, marker, &last, hop, bases)?
            }
            (_, Some(bases)) => {
                let guess = self
                    .last
                    .map_or(0, |last| last.time)
                    .max(marker.enqueued.as_nanos() as i64);
                self.place_by_base(clock, marker, bases, guess)?
            }
            (_, None) => {
                // The reading is of no use but to show that the marker has completed.
                read(marker.event, marker.event, &mut self.driver_error)?;
                Placed::new(self.bracket(clock, marker), Drift::UNKNOWN, Source::Enqueue)
            }
        };

        next.time = next.time.max(self.last.map_or(0, |last| last.time));
        if marker.role.starts {
            next.time = next.time.max(marker.enqueued.as_nanos() as i64);
        }
        if let Some(after) = marker.after {
            let time = after.time.as_nanos() as i64;
            if next.bounds.latest + clock.tick() < time - after.uncertainty as i64 {
                return Err(ErrorKind::InvalidReading);
            }
            next.time = next.time.max(time);
        }
        let placement = next.placement(clock.tick());
        if bases.is_some() {
            next.begin_stride();
        }
        self.last = Some(next);
        Ok(placement)
    }

    fn place_by_hop(
        &mut self,
        clock: &Clock,
        marker: &Subject<'_>,
        last: &Placed,
        hop: Elapsed,
        bases: Option<Candidates<'_>>,
    ) -> Result<Placed> {
        let drift = last.drift.at_distance(hop.as_nanos());
        let carried = last.bounds.advance(hop, drift);
        let mut next = if let Some(bases) = bases {
            let placed = self.place_by_base(clock, marker, bases, carried.best)?;
            Placed::new(agree(placed.bounds, carried)?, placed.drift, Source::Clock)
        } else {
            Placed::new(
                agree(carried, self.bracket(clock, marker))?,
                drift,
                Source::Enqueue,
            )
        };

        let hop_error = carried.width() - last.bounds.width();
        // The last time may lie far outside its bounds, if a dependency moved it.
        let placements_error = 2 * last.bounds.error_of(last.time) + next.bounds.width();
        if marker.role.in_span && hop_error <= placements_error.max(FINE_HOP) {
            next.follow(last, hop.as_nanos());
        }
        Ok(next)
    }

    /// Places `marker` from the better base, given a `guess` at its time.
    fn place_by_base(
        &mut self,
        clock: &Clock,
        marker: &Subject<'_>,
        bases: Candidates<'_>,
        guess: i64,
    ) -> Result<Placed> {
        let mut base = bases.best_at(guess);
        let mut elapsed = read(marker.event, &*base.event, &mut self.driver_error)?;
        let better = bases.best_at(base.tie.time.best + elapsed.as_nanos());
        if !std::ptr::eq(base, better) {
            base = better;
            elapsed = read(marker.event, &*base.event, &mut self.driver_error)?;
        }
        let bounds = agree(base.tie.place(elapsed), self.bracket(clock, marker));
        let bounds = bounds.inspect_err(|_| clock.distrust(base))?;
        Ok(Placed::new(
            bounds,
            base.tie.drift.at_distance(elapsed.as_nanos()),
            Source::Clock,
        ))
    }

    /// What the host knows of a completed marker: it came after it was enqueued, after the last
    /// marker, and before now.
    fn bracket(&mut self, clock: &Clock, marker: &Subject<'_>) -> Estimate {
        let mut bracket =
            Estimate::bracket(marker.enqueued, clock.domain().host().now(), clock.tick());
        self.seen = bracket.latest;
        if let Some(last) = &self.last {
            bracket.earliest = bracket.earliest.max(last.bounds.earliest);
            bracket.best = bracket.best.max(bracket.earliest);
        }
        bracket
    }
}

#[inline]
fn read(
    event: &dyn TimingEvent,
    earlier: &dyn TimingEvent,
    driver_error: &mut Option<Error>,
) -> Result<Elapsed> {
    event
        .elapsed_since(earlier)
        .map_err(|error| driver_error.insert(error).kind())
}

/// Reads the time since the marker before, which cannot be negative.
#[inline]
fn read_hop(
    event: &dyn TimingEvent,
    previous: &dyn TimingEvent,
    driver_error: &mut Option<Error>,
) -> Result<Elapsed> {
    match read(event, previous, driver_error)? {
        hop if hop.as_nanos() >= 0 => Ok(hop),
        _ => Err(ErrorKind::InvalidReading),
    }
}

fn agree(guide: Estimate, other: Estimate) -> Result<Estimate> {
    guide.within(other).ok_or(ErrorKind::InvalidReading)
}
