//! The state behind an event.
//!
//! A queue's engine owns its unfinished nodes, so a node points back only weakly, and a [`Link`]
//! keeps both alive. A node lets go of its dependencies as it settles, so no chain of nodes is ever
//! dropped at once.

use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::engine::Engine;
use super::held::Waiter;
use super::{Event, EventId, EventInfo, EventKind};
use crate::backend::{ClockDomain, Error, ErrorKind, HostClock, Result, Timestamp, TimingEvent};
use crate::profiler::HostThread;
use crate::recorder::{MarkerId, Placement, Timing};

/// A node, with the engine that can read it back.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) node: Arc<Node>,
    pub(super) engine: Option<Arc<Engine>>,
}

/// Where a command's end marker is, within its queue.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) lane: usize,
    pub(super) marker: MarkerId,
}

/// Where a node was when it was made.
pub(super) enum Origin {
    Device(Position),
    Host,
    Native(Arc<dyn TimingEvent>),
}

/// How a node ended. The errors are boxed to keep the usual outcomes small.
///
/// A placement here is the latest time reported for anything before the node.
pub(super) enum Outcome {
    Timed(Timing),
    /// It completed, and has no times for this reason.
    Untimed(ErrorKind, Option<Placement>),
    /// It completed, and its times could not be read.
    Unread(Box<Error>, Option<Placement>),
    Failed(Box<Error>),
}

/// What a node is made from.
pub(super) struct Birth<'a> {
    pub(super) id: EventId,
    pub(super) name: &'a str,
    pub(super) kind: EventKind,
    pub(super) submit: Timestamp,
    pub(super) origin: Origin,
    pub(super) after: &'a [&'a Link],
}

pub(super) struct Node {
    pub(super) info: EventInfo,
    pub(super) domain: Arc<ClockDomain>,
    pub(super) engine: Weak<Engine>,
    pub(super) submit: Timestamp,
    pub(super) origin: Origin,
    outcome: OnceLock<Outcome>,
    /// Some dependency had not completed when it was made.
    has_wait_list: bool,
    /// How many [`Event`]s name it.
    pub(super) handles: AtomicUsize,
    /// Spares the last handle the lock, where there are no companions to let go.
    pub(super) has_companions: AtomicBool,
    /// No other lock is taken under this one.
    pub(super) ties: Mutex<Ties>,
}

/// What a back-to-back command with no dependencies never needs.
#[derive(Default)]
pub(super) struct Ties {
    pub(super) wait_list: SmallVec<[Arc<Node>; 2]>,
    /// Held commands that wait for this to leave the host.
    waiters: Vec<Waiter>,
    /// Where a held command went.
    position: Option<Position>,
    /// When host work began.
    pub(super) started: Option<Placement>,
    /// Companions, which only the node's handles can reach, and which go with the last of those.
    pub(super) follow_ups: Vec<Event>,
    pub(super) other_engines: SmallVec<[Arc<Engine>; 2]>,
}

impl Node {
    pub(super) fn new(
        domain: &Arc<ClockDomain>,
        engine: Weak<Engine>,
        birth: Birth<'_>,
    ) -> Arc<Self> {
        let mut node = Self {
            info: EventInfo {
                id: birth.id,
                // With room for most of the commands that it may be used for later.
                name: String::with_capacity(32),
                kind: birth.kind,
                thread: HostThread::current(),
                dependencies: Vec::with_capacity(4),
            },
            domain: Arc::clone(domain),
            engine,
            submit: birth.submit,
            origin: Origin::Host,
            outcome: OnceLock::new(),
            has_wait_list: false,
            handles: AtomicUsize::new(0),
            has_companions: AtomicBool::new(false),
            ties: Mutex::default(),
        };
        node.reuse(birth);
        Arc::new(node)
    }

    /// Makes this a new node of the same queue, in the memory that it has.
    #[inline]
    pub(super) fn reuse(&mut self, birth: Birth<'_>) {
        self.info.id = birth.id;
        birth.name.clone_into(&mut self.info.name);
        self.info.kind = birth.kind;
        self.info.thread = HostThread::current();
        self.info.dependencies.clear();
        self.submit = birth.submit;
        self.origin = birth.origin;
        self.outcome = OnceLock::new();

        let ties = self.ties.get_mut();
        ties.position = None;
        for Link { node, engine } in birth.after {
            self.info.dependencies.push(node.info.id);
            if node.outcome().is_none() || node.failure().is_some() {
                ties.wait_list.push(Arc::clone(node));
            }
            if node.outcome().is_none() && !node.engine.ptr_eq(&self.engine) {
                ties.other_engines.extend(engine.clone());
            }
        }
        self.has_wait_list = !ties.wait_list.is_empty();
        *self.has_companions.get_mut() = !ties.other_engines.is_empty();
    }

    #[inline]
    pub(super) fn outcome(&self) -> Option<&Outcome> {
        self.outcome.get()
    }

    #[inline]
    pub(super) fn failure(&self) -> Option<&Error> {
        match self.outcome()? {
            Outcome::Failed(error) => Some(error),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn capture_error(&self) -> Option<&Error> {
        self.failure()
            .filter(|error| error.kind() == ErrorKind::Captured)
    }

    /// The latest time reported for this or for anything before it. No dependent starts earlier.
    #[inline]
    pub(super) fn reached(&self) -> Option<Placement> {
        match self.outcome()? {
            Outcome::Timed(timing) => Some(Placement::end_of(timing)),
            Outcome::Untimed(_, before) | Outcome::Unread(_, before) => *before,
            Outcome::Failed(_) => None,
        }
    }

    /// Its reported end, if that is after `time` on the clock `host`.
    ///
    /// An end that is surely in the future is on another timeline, such as a simulator's.
    #[inline]
    pub(super) fn end_after(&self, time: Timestamp, host: &dyn HostClock) -> Option<Placement> {
        self.reached().filter(|end| {
            end.time > time && end.time <= host.now() + Duration::from_nanos(end.uncertainty)
        })
    }

    /// The error of a command that depends on this, if this has failed.
    ///
    /// A captured command has not: later commands of its capture may follow it.
    #[inline]
    pub(super) fn blame(&self) -> Option<Error> {
        self.blame_for(self.failure()?)
    }

    #[cold]
    fn blame_for(&self, cause: &Error) -> Option<Error> {
        match cause.kind() {
            ErrorKind::Captured => None,
            // The first cause is passed down a chain as it is, so that the message does not grow.
            ErrorKind::DependencyFailed => Some(cause.clone()),
            _ => Some(
                Error::new(ErrorKind::DependencyFailed, "run a command")
                    .with_detail(format!("{:?} failed ({cause})", self.info.name)),
            ),
        }
    }

    /// The [`blame`](Self::blame) of the first dependency that has one.
    #[inline]
    pub(super) fn failed_dependency(&self) -> Option<Error> {
        if !self.has_wait_list {
            return None;
        }
        let ties = self.ties.lock();
        ties.wait_list.iter().find_map(|node| node.blame())
    }

    /// Whether it may be settled while its stream has yet to reach its marker.
    pub(super) fn may_fail_early(&self) -> bool {
        match self.outcome() {
            None => self.has_wait_list,
            Some(outcome) => matches!(outcome, Outcome::Failed(_)),
        }
    }

    #[inline]
    pub(super) fn position(&self) -> Option<Position> {
        match self.origin {
            Origin::Device(position) => Some(position),
            Origin::Host => self.ties.lock().position,
            Origin::Native(_) => None,
        }
    }

    /// Whether it is unfinished, and nothing on a device stands for it.
    #[inline]
    pub(super) fn is_on_host(&self) -> bool {
        matches!(self.origin, Origin::Host) && self.position().is_none() && self.outcome().is_none()
    }

    /// Wakes `waiter` when this leaves the host. Returns false, and does not, if it has left.
    pub(super) fn wake_later(&self, waiter: impl FnOnce() -> Waiter) -> bool {
        if !matches!(self.origin, Origin::Host) {
            return false;
        }
        let mut ties = self.ties.lock();
        let on_host = ties.position.is_none() && self.outcome().is_none();
        ties.waiters.extend(on_host.then(waiter));
        on_host
    }

    /// Notes that a held command has been enqueued.
    pub(super) fn leave_host(&self, position: Position) {
        self.ties.lock().position = Some(position);
        self.wake_waiters();
    }

    /// Gives the node its outcome, unless it has one.
    #[inline]
    pub(super) fn settle(&self, outcome: impl FnOnce() -> Outcome) {
        self.outcome.get_or_init(outcome);
        if self.has_wait_list {
            self.ties.lock().wait_list.clear();
        }
        if matches!(self.origin, Origin::Host) {
            self.wake_waiters();
        }
    }

    fn wake_waiters(&self) {
        let waiters = std::mem::take(&mut self.ties.lock().waiters);
        for waiter in waiters {
            waiter.wake(self.blame());
        }
    }
}

impl Outcome {
    pub(super) fn failed(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }

    #[inline]
    pub(super) fn timing(&self) -> Result<Timing> {
        match self {
            Self::Timed(timing) => Ok(*timing),
            Self::Untimed(cause, _) => Err(no_times(*cause)),
            Self::Unread(error, _) | Self::Failed(error) => Err(Error::clone(error)),
        }
    }
}

pub(super) fn no_times(cause: ErrorKind) -> Error {
    Error::new(cause, "read an event's times")
}
