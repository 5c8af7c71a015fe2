//! A source of markers that are a driver's events, which give only differences.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::Clock;
use super::base::Base;
use super::placement::{Placement, Role};
use super::placer::{Known, Placer, Reading};
use crate::backend::{Elapsed, Error, ErrorKind, Result, Timestamp, TimingEvent};

/// Reading a base is a second driver call. So after a marker that was placed from one, this many
/// more are each placed from the last, if they follow within this long.
const MAX_RUN: (u32, Duration) = (32, Duration::from_millis(4));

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

impl Subject<'_> {
    fn known(&self) -> Known {
        Known {
            enqueued: self.enqueued,
            role: self.role,
            after: self.after,
        }
    }
}

/// Reads one stream's events, oldest first, and places them on the host's clock.
#[derive(Default)]
pub(crate) struct EventReader {
    /// The bases that pending markers need, each with the first marker that was recorded while it
    /// was the newest.
    bases: VecDeque<(MarkerId, Arc<Base>)>,
    renewals_seen: u64,
    run: Run,
    placer: Placer,
}

/// What is left of [`MAX_RUN`].
#[derive(Default)]
struct Run {
    markers: u32,
    nanos: i64,
    /// A marker that is enqueued after this is surely too late.
    until: Timestamp,
}

impl EventReader {
    /// Keeps the clock's newest base for marker `id`, which has just been recorded, and later ones.
    #[inline]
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

    /// Whether markers can be placed from a base, and not only from when they were enqueued.
    pub(crate) fn has_base(&self) -> bool {
        !self.bases.is_empty()
    }

    /// Prepares a batch of [`read`](Self::read) calls by renewing a stale base.
    pub(crate) fn begin(&mut self, clock: &Clock, next_id: MarkerId) {
        clock.renew_if_stale(clock.domain().host().now());
        self.note_recorded(clock, next_id);
    }

    /// Places the stream's oldest marker, or gives `None` while it is pending. The error is the
    /// driver's, or `InvalidReading` for a time that contradicts what is known.
    #[allow(
        clippy::inline_always,
        reason = "returning the result through memory is a tenth of a span"
    )]
    #[inline(always)]
    pub(crate) fn read(&mut self, clock: &Clock, marker: Subject<'_>) -> Option<Result<Placement>> {
        let is_needed = marker.role.in_span || !self.has_base();
        let may_run_on = self.run.markers > 0 && marker.enqueued <= self.run.until;
        let mut since_previous = None;
        if let Some(previous) = marker.previous.filter(|_| is_needed || may_run_on) {
            match marker.event.elapsed_since(previous) {
                Ok(elapsed) => since_previous = Some(elapsed),
                Err(error) => return unless_pending(error).map(Err),
            }
        }

        let in_run = since_previous.filter(|it| may_run_on && it.as_nanos() <= self.run.nanos);
        if let Some(elapsed) = in_run {
            self.run.markers -= 1;
            self.run.nanos -= elapsed.as_nanos();
            if let Some(placement) = self.placer.shift(elapsed, marker.known()) {
                return Some(Ok(placement));
            }
        }
        let since_previous = since_previous.filter(|_| is_needed || in_run.is_some());
        match self.place(clock, &marker, since_previous, in_run.is_none()) {
            Ok(placement) => Some(Ok(placement)),
            Err(error) => unless_pending(error).map(Err),
        }
    }

    /// The last marker as the start of something that came no earlier than `floor`.
    #[cfg(feature = "queue")]
    pub(crate) fn raise(&mut self, floor: Timestamp) -> Option<Placement> {
        self.placer.raise(floor)
    }

    #[inline(never)]
    fn place(
        &mut self,
        clock: &Clock,
        marker: &Subject<'_>,
        since_previous: Option<Elapsed>,
        reads_base: bool,
    ) -> Result<Placement> {
        let step = since_previous.map(Elapsed::as_nanos);
        if step.is_some_and(|step| step < -2 * clock.timebase.jitter) {
            return Err(invalid());
        }
        while (self.bases.get(1)).is_some_and(|(first, _)| *first <= marker.id) {
            self.bases.pop_front();
        }
        let bases = self.bases.front().zip(self.bases.back());
        let mut from_base = None;
        if let Some(((_, own), (_, newest))) = bases.filter(|_| reads_base) {
            let guess = self.placer.last_time().map(|last| last + step.unwrap_or(0));
            from_base = Some(read_nearer(marker.event, own, newest, guess)?);
        } else if step.is_none() {
            // This reading only shows that the marker has completed.
            marker.event.elapsed_since(marker.event)?;
        }

        let reading = Reading {
            since_calibration: from_base.map(|(base, elapsed)| (&base.calibration, elapsed)),
            since_previous,
        };
        let Some(placement) = self.placer.place(&clock.timebase, reading, marker.known()) else {
            from_base.inspect(|(base, _)| clock.distrust(base));
            return Err(invalid());
        };
        if from_base.is_some() {
            self.run = Run {
                markers: MAX_RUN.0,
                nanos: MAX_RUN.1.as_nanos() as i64,
                until: placement.time + MAX_RUN.1,
            };
        }
        Ok(placement)
    }
}

fn unless_pending(error: Error) -> Option<Error> {
    (error.kind() != ErrorKind::NotReady).then_some(error)
}

fn invalid() -> Error {
    Error::new(ErrorKind::InvalidReading, "place a marker")
}

/// Reads `event` against whichever base places it more tightly, given a `guess` at its time.
///
/// Its `own` base, the newest when it was recorded, is near if it ran promptly. The `newest` is near
/// if it is being read promptly.
fn read_nearer<'a>(
    event: &dyn TimingEvent,
    own: &'a Base,
    newest: &'a Base,
    guess: Option<i64>,
) -> Result<(&'a Base, Elapsed)> {
    let nearer_to = |time: i64| {
        let width = |base: &Base| {
            base.calibration
                .width_after(time - base.calibration.time.best)
        };
        // A base from after a jump of the clocks says nothing of a marker from before it.
        if own.calibration.epoch == newest.calibration.epoch && width(newest) < width(own) {
            newest
        } else {
            own
        }
    };
    let base = guess.map_or(own, nearer_to);
    let elapsed = event.elapsed_since(&*base.event)?;
    let nearer = nearer_to(base.calibration.time.best + elapsed.as_nanos());
    if std::ptr::eq(nearer, base) {
        Ok((base, elapsed))
    } else {
        Ok((nearer, event.elapsed_since(&*nearer.event)?))
    }
}
