//! Records markers on one stream, and reads them back without waiting.
//!
//! A span, a queue's command and a benchmark's sample are all two markers on a [`Recorder`]. It has
//! no lock: its owner has one anyway, and keeps its own books under it.

mod bases;
mod ordering;
mod placed;
mod placer;
#[cfg(test)]
mod tests;
mod timing;
mod wait;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use self::bases::Bases;
use self::ordering::Lent;
pub(crate) use self::ordering::Reading;
use self::placer::{Placer, Subject};
pub(crate) use self::timing::Placement;
pub use self::timing::Timing;
pub use self::wait::Completion;
pub(crate) use self::wait::poll_until;
use crate::backend::{Error, ErrorKind, EventOptions, Result, Stream, Timestamp, TimingEvent};
use crate::clock::Clock;

/// How long the oldest marker may stay pending before the device is asked whether it is alive.
const STALL_CHECK: Duration = Duration::from_millis(100);

/// A marker's position in its stream, counted from zero.
pub(crate) type MarkerId = u64;

/// What a marker's time will be used for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Role {
    /// Something starts here, so the time must not be before the submit time.
    pub(crate) starts: bool,
    /// The stretch since the previous marker is part of a duration, and must be exact.
    pub(crate) in_span: bool,
}

impl Role {
    /// The start of a span that lies in no other.
    pub(crate) const START: Self = Self {
        starts: true,
        in_span: false,
    };
    pub(crate) const END: Self = Self {
        starts: false,
        in_span: true,
    };
    const NONE: Self = Self {
        starts: false,
        in_span: false,
    };
}

struct Marker<T> {
    /// An error holds the place of a marker that could not be recorded.
    event: Result<Box<dyn TimingEvent>, ErrorKind>,
    enqueued: Timestamp,
    role: Role,
    timed: bool,
    payload: T,
}

/// One stream's markers, each with a payload that comes back with its time.
pub(crate) struct Recorder<T> {
    stream: Box<dyn Stream>,
    clock: Arc<Clock>,
    options: EventOptions,
    pool: Vec<Box<dyn TimingEvent>>,
    untimed_pool: Vec<Box<dyn TimingEvent>>,
    pool_limit: usize,
    /// Some events may be [`Lent`], and those must stay out of the pools.
    has_lent: bool,
    pending: VecDeque<Marker<T>>,
    oldest: MarkerId,
    /// The event of the marker before the oldest, if that was placed.
    previous: Option<Box<dyn TimingEvent>>,
    bases: Bases,
    placer: Placer,
    /// The marker that was last found pending, and when to query it if it still is.
    stalled: (MarkerId, Timestamp),
}

impl<T> Recorder<T> {
    /// A recorder that keeps up to `pool_limit` idle events. This makes no driver call.
    pub(crate) fn new(
        clock: Arc<Clock>,
        stream: Box<dyn Stream>,
        options: EventOptions,
        pool_limit: usize,
    ) -> Self {
        Self {
            stream,
            clock,
            options,
            pool: Vec::new(),
            untimed_pool: Vec::new(),
            pool_limit,
            has_lent: false,
            pending: VecDeque::new(),
            oldest: 0,
            previous: None,
            bases: Bases::default(),
            placer: Placer::default(),
            stalled: (MarkerId::MAX, Timestamp::MAX),
        }
    }

    pub(crate) fn stream(&self) -> &dyn Stream {
        &*self.stream
    }

    /// The id that the next marker will get.
    #[inline]
    pub(crate) fn next_id(&self) -> MarkerId {
        self.oldest + self.pending.len() as u64
    }

    /// The id of the oldest marker that has not been read back, or [`next_id`](Self::next_id).
    #[inline]
    pub(crate) fn oldest_id(&self) -> MarkerId {
        self.oldest
    }

    /// How many markers have not been read back.
    #[inline]
    pub(crate) fn unread(&self) -> usize {
        self.pending.len()
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    /// Records a marker, and renews a stale base on whichever side of it is outside a span.
    /// Returns the submit time if the marker [starts](Role::starts) something.
    ///
    /// # Errors
    /// `Capturing` or a driver error. Nothing is then pending, and the payload is dropped.
    #[inline]
    pub(crate) fn mark(&mut self, role: Role, payload: T) -> Result<Timestamp> {
        self.check_not_capturing()?;
        let event = match self.pool.pop() {
            Some(event) => event,
            None => self.clock.create_event(self.options)?,
        };
        let enqueued = if role.in_span {
            self.clock.domain().host().now()
        } else {
            self.clock.fresh_now()
        };
        if let Err(error) = self.stream.record(&*event) {
            self.pool.push(event);
            return Err(error);
        }
        if role.in_span {
            self.clock.renew_if_stale(enqueued);
        }
        self.bases.follow(&self.clock, self.next_id());
        self.pending.push_back(Marker {
            event: Ok(event),
            enqueued,
            role,
            timed: true,
            payload,
        });
        Ok(enqueued)
    }

    #[inline]
    fn check_not_capturing(&self) -> Result<()> {
        if self.stream.is_capturing()? {
            return Err(Error::new(ErrorKind::Capturing, "record a marker"));
        }
        Ok(())
    }

    /// Queues `payload` with no marker. It comes back in its turn, with an error of `kind`.
    pub(crate) fn mark_missing(&mut self, kind: ErrorKind, payload: T) {
        self.pending.push_back(Marker {
            event: Err(kind),
            enqueued: Timestamp::ZERO,
            role: Role::NONE,
            timed: true,
            payload,
        });
    }

    /// Prepares a run of [`read_next`](Self::read_next) calls by renewing a stale base.
    pub(crate) fn begin_reading(&mut self) {
        if !self.is_idle() {
            self.clock.renew_if_stale(self.clock.domain().host().now());
            self.bases.follow(&self.clock, self.next_id());
        }
    }

    /// The oldest marker's payload and time, or `None` while that marker is pending.
    ///
    /// The time will not be before `after`, a marker on another stream that this one waited for.
    #[inline]
    pub(crate) fn read_next(&mut self, after: Option<Placement>) -> Option<(T, Result<Placement>)> {
        match self.place_oldest(after)? {
            Ok(placement) => Some((self.take_oldest(true)?, Ok(placement))),
            Err(cause) => {
                let error = self.explain(cause)?;
                Some((self.take_oldest(false)?, Err(error)))
            }
        }
    }

    #[inline]
    fn place_oldest(&mut self, after: Option<Placement>) -> Option<Result<Placement, ErrorKind>> {
        let marker = self.pending.front()?;
        let subject = Subject {
            id: self.oldest,
            previous: self.previous.as_deref(),
            event: match &marker.event {
                Ok(event) => &**event,
                Err(cause) => return Some(Err(*cause)),
            },
            enqueued: marker.enqueued,
            role: marker.role,
            after,
        };
        Some(self.placer.place(&self.clock, subject, &mut self.bases))
    }

    /// Why the oldest marker has no time, or `None` if it may yet get one.
    #[cold]
    fn explain(&mut self, cause: ErrorKind) -> Option<Error> {
        match cause {
            ErrorKind::NotReady => self.check_stalled().err(),
            _ => Some(self.placer.explain(cause)),
        }
    }

    /// Takes the oldest marker off the ring. If it was `placed`, the next may be placed from it.
    #[inline]
    fn take_oldest(&mut self, placed: bool) -> Option<T> {
        let marker = self.pending.pop_front()?;
        self.oldest += 1;
        match marker.event {
            Ok(event) if marker.timed => {
                // After a bad reading either of its two events may be at fault, so neither is kept.
                if let Some(previous) = self.previous.take() {
                    self.release(previous, true);
                }
                if placed {
                    self.previous = Some(event);
                } else {
                    self.release(event, true);
                }
            }
            Ok(event) => self.release(event, false),
            Err(_) => {}
        }
        Some(marker.payload)
    }

    /// Looks into an oldest marker that has been pending for long: it may sit in an unflushed
    /// batch, or on a dead device, which only a query tells.
    #[cold]
    fn check_stalled(&mut self) -> Result<()> {
        let now = self.clock.domain().host().now();
        let (marker, check_at) = self.stalled;
        if marker == self.oldest {
            if now < check_at {
                return Ok(());
            }
            // If this one is dead then so is the next, which need not wait its turn.
            self.stalled = (self.oldest + 1, now);
            self.stream.flush()?;
            if let Some(Marker {
                event: Ok(event), ..
            }) = self.pending.front()
            {
                event.query()?;
            }
        }
        self.stalled = (self.oldest, now + STALL_CHECK);
        Ok(())
    }

    #[inline]
    fn release(&mut self, event: Box<dyn TimingEvent>, timed: bool) {
        let pool = if timed {
            &mut self.pool
        } else {
            &mut self.untimed_pool
        };
        if pool.len() < self.pool_limit && !(self.has_lent && Lent::within(&*event).is_some()) {
            pool.push(event);
        }
    }
}
