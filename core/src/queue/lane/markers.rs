//! Turns the markers of one stream's commands into outcomes, in stream order.

use std::cmp::max_by_key;
use std::sync::Arc;

use crate::backend::{Error, ErrorKind, EventOptions, Result, Timestamp, TimingEvent};
use crate::clock::{Clock, EventReader, Placement, Role, Subject};
use crate::queue::node::Outcome;
use crate::recorder::{STALL_CHECK, Timing};

/// How many idle events of each kind, and how many finished nodes, a lane keeps for later commands.
pub(super) const POOL_LIMIT: usize = 4096;

/// Shared, so that another stream can wait for it with no lock held, and the program can keep it.
pub(in crate::queue) type Marker = Arc<dyn TimingEvent>;

/// A marker's time, or why it has none.
type Placed = Result<Placement, Box<Error>>;

/// Idle events, by how they were made.
#[derive(Default)]
pub(in crate::queue) struct Pool([Vec<Marker>; 3]);

impl Pool {
    pub(in crate::queue) fn of(&mut self, options: EventOptions) -> &mut Vec<Marker> {
        let kind = match options {
            EventOptions::MARKER => 0,
            EventOptions::TIMED => 1,
            _ => 2,
        };
        &mut self.0[kind]
    }
}

/// Where a command's start time comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::queue) enum Start {
    /// A marker of its own.
    Own,
    /// The end marker of the command before.
    Shared,
    /// Its end marker, since it has no work.
    AtEnd,
    /// It has no times, for this reason, and its end marker only shows completion.
    Untimed(ErrorKind),
}

/// What was recorded for one command.
pub(in crate::queue) struct Markers {
    pub(in crate::queue) start: Start,
    /// Its own start marker, until that has been read.
    pub(in crate::queue) first: Option<Marker>,
    pub(in crate::queue) last: Marker,
    /// A host time from before either was recorded.
    pub(in crate::queue) enqueued: Timestamp,
}

pub(super) struct MarkerReader {
    pub(super) clock: Arc<Clock>,
    pub(super) events: EventReader,
    /// `None` once the queue has been dropped.
    pub(super) pool: Option<Pool>,
    /// The start of the oldest command, once that has been read.
    pub(super) started: Option<Placed>,
    /// The latest time reported for anything that the next marker follows.
    pub(super) floor: Option<Placement>,
    /// The device may be lost, so a pending marker is queried at once.
    pub(super) is_suspect: bool,
    /// The latest time reported for a dependency, until a marker has been placed after it.
    awaited: Option<Placement>,
    /// Whether the latest reading of a timed marker gave a time.
    was_placed: bool,
    /// The last timed marker, if it was placed.
    previous: Option<Marker>,
    /// When to query the oldest marker, if it is still pending then.
    query_at: Option<Timestamp>,
}

impl MarkerReader {
    pub(super) fn new(clock: Arc<Clock>) -> Self {
        Self {
            clock,
            events: EventReader::default(),
            pool: Some(Pool::default()),
            started: None,
            floor: None,
            is_suspect: false,
            awaited: None,
            was_placed: false,
            previous: None,
            query_at: None,
        }
    }

    /// Places the next marker no earlier than a dependency's `end`.
    pub(super) fn follow(&mut self, end: Option<Placement>) {
        let later = |known| max_by_key(known, end, |it| it.map(|it| it.time));
        (self.awaited, self.floor) = (later(self.awaited), later(self.floor));
    }

    /// The outcome of the oldest command, or `None` while it is pending. With no `submit` time of
    /// its own, it gets that of its end.
    pub(super) fn read(
        &mut self,
        index: u64,
        markers: &mut Markers,
        submit: Option<Timestamp>,
    ) -> Option<Outcome> {
        let role = match markers.start {
            Start::Untimed(cause) => {
                return self.confirm(&markers.last, Outcome::Untimed(cause, self.floor));
            }
            Start::AtEnd => Role::START,
            Start::Own | Start::Shared => {
                if self.started.is_none() {
                    self.started = Some(self.read_start(index, markers)?);
                }
                Role::END
            }
        };
        let end = match self.place(index, &markers.last, markers.enqueued, role)? {
            Ok(end) => end,
            Err(error) => return self.confirm(&markers.last, Outcome::Unread(error, self.floor)),
        };
        Some(match self.started.take().unwrap_or(Ok(end)) {
            Ok(start) => {
                let is_shared = markers.start == Start::Shared;
                let submit = submit.unwrap_or(end.time);
                Outcome::Timed(Timing::new(submit, start, end, is_shared))
            }
            Err(error) => Outcome::Unread(error, Some(end)),
        })
    }

    /// Moves on from a command that [`read`](Self::read) has given an outcome.
    pub(super) fn pass(&mut self, markers: Markers) {
        self.started = None;
        match markers.start {
            Start::Untimed(_) => self.recycle(Some(markers.last)),
            _ => self.pass_timed(Some(markers.last)),
        }
    }

    fn read_start(&mut self, index: u64, markers: &mut Markers) -> Option<Placed> {
        let Some(first) = &markers.first else {
            let shared = self.events.raise(markers.enqueued);
            let lost = || {
                Error::new(
                    ErrorKind::InvalidReading,
                    "read the end of the command before",
                )
            };
            return Some(
                shared
                    .filter(|_| self.previous.is_some())
                    .ok_or_else(|| Box::new(lost())),
            );
        };
        let start = self.place(index, first, markers.enqueued, Role::START)?;
        self.pass_timed(markers.first.take());
        Some(start)
    }

    fn place(
        &mut self,
        index: u64,
        marker: &Marker,
        enqueued: Timestamp,
        role: Role,
    ) -> Option<Placed> {
        let subject = Subject {
            id: index,
            event: &**marker,
            previous: self.previous.as_deref(),
            enqueued,
            role,
            after: self.awaited,
        };
        let error = match self.events.read(&self.clock, subject) {
            Some(Ok(placement)) => {
                (self.floor, self.awaited, self.query_at) = (Some(placement), None, None);
                self.was_placed = true;
                return Some(Ok(placement));
            }
            Some(Err(error)) => error,
            None => self.check_stalled(marker).err()?,
        };
        self.was_placed = false;
        Some(Err(Box::new(error)))
    }

    /// After a bad reading either of its two events may be at fault, so neither is read again.
    fn pass_timed(&mut self, marker: Option<Marker>) {
        let previous = std::mem::replace(&mut self.previous, marker.filter(|_| self.was_placed));
        self.recycle(previous);
    }

    /// What became of a command whose end marker gave no time: `outcome`, once it is complete.
    fn confirm(&mut self, marker: &Marker, outcome: Outcome) -> Option<Outcome> {
        match self.query(marker) {
            Ok(is_complete) => is_complete.then_some(outcome),
            Err(error) => Some(Outcome::failed(error)),
        }
    }

    /// Only a query tells a lost device from a slow one. It is rare, as it can disturb a capture.
    fn check_stalled(&mut self, marker: &Marker) -> Result<()> {
        let now = self.clock.domain().host().now();
        if self.is_suspect || now >= *self.query_at.get_or_insert(now + STALL_CHECK) {
            self.query_at = Some(now + STALL_CHECK);
            self.query(marker)?;
        }
        Ok(())
    }

    fn query(&mut self, marker: &Marker) -> Result<bool> {
        let is_complete = marker.query();
        self.is_suspect = is_complete.is_err();
        is_complete
    }

    fn recycle(&mut self, marker: Option<Marker>) {
        if let (Some(marker), Some(pool)) = (marker, &mut self.pool) {
            let idle = pool.of(marker.state().options());
            if idle.len() < POOL_LIMIT && Arc::strong_count(&marker) == 1 {
                idle.push(marker);
            }
        }
    }
}
