//! Records markers on one stream, and reads them back without waiting.
//!
//! A span is two markers on a [`Recorder`]. It has no lock, since its owner has one anyway.

mod timing;
mod wait;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub use self::timing::Timing;
pub use self::wait::Completion;
pub(crate) use self::wait::poll_until;
use crate::backend::{Error, ErrorKind, EventOptions, Result, Stream, Timestamp, TimingEvent};
use crate::clock::Clock;
pub(crate) use crate::clock::{EventReader, MarkerId, Placement, Role, Subject};

/// How long the oldest marker may stay pending before the device is asked whether it is alive.
pub(crate) const STALL_CHECK: Duration = Duration::from_millis(100);

struct Marker<T> {
    /// An error holds the place of a marker that could not be recorded.
    event: Result<Box<dyn TimingEvent>, ErrorKind>,
    enqueued: Timestamp,
    role: Role,
    payload: T,
}

/// One stream's markers, each with a payload that comes back with its time.
pub(crate) struct Recorder<T> {
    stream: Box<dyn Stream>,
    clock: Arc<Clock>,
    options: EventOptions,
    pool: Vec<Box<dyn TimingEvent>>,
    pool_limit: usize,
    pending: VecDeque<Marker<T>>,
    oldest: MarkerId,
    last_enqueued: Timestamp,
    /// The event of the marker before the oldest, if that was placed.
    previous: Option<Box<dyn TimingEvent>>,
    reader: EventReader,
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
            pool_limit,
            pending: VecDeque::new(),
            oldest: 0,
            last_enqueued: Timestamp::ZERO,
            previous: None,
            reader: EventReader::default(),
            stalled: (MarkerId::MAX, Timestamp::MAX),
        }
    }

    pub(crate) fn stream(&self) -> &dyn Stream {
        &*self.stream
    }

    /// The id that the next marker will get.
    pub(crate) fn next_id(&self) -> MarkerId {
        self.oldest + self.pending.len() as u64
    }

    /// The id of the oldest marker that has not been read back, or [`next_id`](Self::next_id).
    pub(crate) fn oldest_id(&self) -> MarkerId {
        self.oldest
    }

    /// How many markers have not been read back.
    pub(crate) fn unread(&self) -> usize {
        self.pending.len()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    /// Records a marker, and renews a stale base on whichever side of it is outside a span.
    /// Returns the submit time if the marker [starts](Role::starts) something.
    ///
    /// # Errors
    /// `Capturing` or a driver error. Nothing is then pending, and the payload is dropped.
    pub(crate) fn mark(&mut self, role: Role, payload: T) -> Result<Timestamp> {
        self.check_not_capturing()?;
        let event = match self.pool.pop() {
            Some(event) => event,
            None => self.clock.create_event(self.options)?,
        };
        let host = self.clock.domain().host();
        let enqueued = if !role.in_span {
            self.clock.fresh_now()
        } else if role.starts || !self.reader.has_base() {
            host.now()
        } else {
            // An end's time comes from the device. This only has to be before it.
            host.recent().max(self.last_enqueued)
        };
        self.last_enqueued = enqueued;
        if let Err(error) = self.stream.record(&*event) {
            self.pool.push(event);
            return Err(error);
        }
        if role.in_span {
            self.clock.renew_if_stale(enqueued);
        }
        self.reader.note_recorded(&self.clock, self.next_id());
        self.pending.push_back(Marker {
            event: Ok(event),
            enqueued,
            role,
            payload,
        });
        Ok(enqueued)
    }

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
            role: Role::END,
            payload,
        });
    }

    /// Prepares a batch of [`read_next`](Self::read_next) calls by renewing a stale base.
    pub(crate) fn begin_reading(&mut self) {
        if !self.is_idle() {
            self.reader.begin(&self.clock, self.next_id());
        }
    }

    /// The oldest marker's payload and time, or `None` while that marker is pending. If it has no
    /// time, `note_error` gets the cause, and only its kind is returned.
    #[inline]
    pub(crate) fn read_next(
        &mut self,
        note_error: impl FnOnce(Error) -> ErrorKind,
    ) -> Option<(T, Result<Placement, ErrorKind>)> {
        let marker = self.pending.front()?;
        let error = match &marker.event {
            Ok(event) => {
                let subject = Subject {
                    id: self.oldest,
                    previous: self.previous.as_deref(),
                    event: &**event,
                    enqueued: marker.enqueued,
                    role: marker.role,
                    after: None,
                };
                match self.reader.read(&self.clock, subject) {
                    Some(Ok(placement)) => return Some((self.take_oldest(true)?, Ok(placement))),
                    Some(Err(error)) => error,
                    None => self.check_stalled().err()?,
                }
            }
            Err(cause) => Error::new(*cause, "place a marker"),
        };
        Some((self.take_oldest(false)?, Err(note_error(error))))
    }

    /// Takes the oldest marker off the ring. If it was `placed`, the next may be placed from it.
    #[inline]
    fn take_oldest(&mut self, placed: bool) -> Option<T> {
        let marker = self.pending.pop_front()?;
        self.oldest += 1;
        if let Ok(event) = marker.event {
            // After a bad reading either of its two events may be at fault, so neither is kept.
            if let Some(previous) = self.previous.take() {
                self.release(previous);
            }
            if placed {
                self.previous = Some(event);
            } else {
                self.release(event);
            }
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
    fn release(&mut self, event: Box<dyn TimingEvent>) {
        if self.pool.len() < self.pool_limit {
            self.pool.push(event);
        }
    }
}
