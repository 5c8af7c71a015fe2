//! The state behind an event. `Q` is the state of its queue, which a higher layer defines.
//!
//! A queue owns its unfinished nodes, so a node points back only weakly, and a [`Link`] keeps both
//! alive. A node lets go of its dependencies as it settles, so no chain is ever dropped at once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use foldhash::HashSet;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::errors::AsyncErrors;
use super::info::{EventId, EventInfo, EventKind};
use crate::backend::{ClockDomain, Error, ErrorKind, HostClock, Result, Timestamp, TimingEvent};
use crate::profiler::HostThread;
use crate::recorder::{Placement, Timing};

/// A node, with the queue that can read it back.
pub(super) struct Link<Q> {
    pub(super) node: Arc<Node<Q>>,
    pub(super) queue: Option<Arc<Q>>,
}

/// Where a command is within its queue.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) lane: usize,
    pub(super) index: u64,
}

/// Where a node was when it was made.
pub(super) enum Origin {
    Device(Position),
    Host {
        /// Where a held command went.
        position: OnceLock<Position>,
        /// When host work began.
        started: OnceLock<Timestamp>,
    },
    Native(Arc<dyn TimingEvent>),
}

/// How a node ended. Errors are boxed, since copying room for them would slow every command.
pub(super) enum Outcome {
    Timed(Timing),
    /// It completed after anything at this placement, and has no times for this reason.
    Untimed(ErrorKind, Option<Placement>),
    /// The same, where its times could not be read.
    Unread(Box<Error>, Option<Placement>),
    /// It went into a graph capture. A stream that waits for this event joins the capture.
    Captured(Result<Arc<dyn TimingEvent>, Box<Error>>),
    Failed(Box<Error>),
}

/// What a node is made from.
pub(super) struct Description<'a, Q> {
    pub(super) name: &'a str,
    pub(super) kind: EventKind,
    pub(super) after: &'a [&'a Link<Q>],
}

pub(super) struct Node<Q> {
    pub(super) info: EventInfo,
    pub(super) domain: Arc<ClockDomain>,
    pub(super) queue: Weak<Q>,
    pub(super) submit: Timestamp,
    pub(super) origin: Origin,
    /// How many events name it. The `Arc`'s own count includes the queue's references.
    pub(super) handles: AtomicUsize,
    outcome: OnceLock<Outcome>,
    /// Most commands have no relations, and this spares them the lock.
    has_relations: AtomicBool,
    relations: Mutex<Relations<Q>>,
}

/// A node's edges to others.
pub(super) struct Relations<Q> {
    /// The dependencies that had not completed when it was made.
    pub(super) wait_list: SmallVec<[Arc<Node<Q>>; 2]>,
    /// The other queues of those, kept for as long as an event names this node.
    pub(super) other_queues: SmallVec<[Arc<Q>; 2]>,
    /// Commands on a device that fail if this does.
    pub(super) enqueued_dependents: SmallVec<[Weak<Node<Q>>; 2]>,
    /// Held commands that wait for this to leave the host.
    pub(super) held_dependents: Vec<Link<Q>>,
    /// Each of these counts as a handle.
    pub(super) follow_ups: BTreeMap<EventId, Link<Q>>,
    pub(super) follow_up_of: BTreeMap<EventId, Weak<Node<Q>>>,
    /// The first failure among the follow-ups that have been let go.
    pub(super) follow_up_error: Option<Error>,
}

impl<Q> Node<Q> {
    /// A node with one handle.
    pub(super) fn new(
        domain: &Arc<ClockDomain>,
        queue: Weak<Q>,
        description: &Description<'_, Q>,
        submit: Timestamp,
        origin: Origin,
    ) -> Arc<Self> {
        let mut node = Self {
            info: EventInfo {
                id: EventId::MAX,
                // With room for most of the commands that it may be used for later.
                name: String::with_capacity(32),
                kind: description.kind,
                thread: HostThread::current(),
                dependencies: Vec::with_capacity(4),
            },
            domain: Arc::clone(domain),
            queue,
            submit,
            origin: Origin::host(),
            handles: AtomicUsize::new(1),
            outcome: OnceLock::new(),
            has_relations: AtomicBool::new(false),
            relations: Mutex::default(),
        };
        node.reuse(description, submit, origin);
        Arc::new(node)
    }

    /// Makes this a new node of the same queue, so that a warm queue allocates nothing.
    pub(super) fn reuse(&mut self, new: &Description<'_, Q>, submit: Timestamp, origin: Origin) {
        self.info.id = EventId::next();
        new.name.clone_into(&mut self.info.name);
        self.info.kind = new.kind;
        self.info.thread = HostThread::current();
        self.info.dependencies.clear();
        (self.submit, self.origin, self.outcome) = (submit, origin, OnceLock::new());
        *self.handles.get_mut() = 1;

        let (has_relations, relations) = (self.has_relations.get_mut(), self.relations.get_mut());
        if std::mem::take(has_relations) {
            relations.enqueued_dependents.clear();
            relations.follow_up_error = None;
        }
        for Link { node, queue } in new.after {
            self.info.dependencies.push(node.info.id);
            if node.outcome().is_none_or(Outcome::is_failed) {
                *has_relations = true;
                relations.wait_list.push(Arc::clone(node));
                if !node.queue.ptr_eq(&self.queue) {
                    relations.other_queues.extend(queue.clone());
                }
            }
        }
    }

    pub(super) fn relations(&self) -> MutexGuard<'_, Relations<Q>> {
        self.has_relations.store(true, Ordering::Relaxed);
        self.relations.lock()
    }

    /// The relations, unless there have been none. One that another thread is adding may be missed.
    pub(super) fn relations_if_any(&self) -> Option<MutexGuard<'_, Relations<Q>>> {
        let has_relations = self.has_relations.load(Ordering::Relaxed);
        has_relations.then(|| self.relations.lock())
    }

    pub(super) fn outcome(&self) -> Option<&Outcome> {
        self.outcome.get()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.outcome().is_some_and(Outcome::is_failed)
    }

    /// The latest time reported for this or for anything before it. No dependent starts earlier.
    pub(super) fn reached(&self) -> Option<Placement> {
        match self.outcome()? {
            Outcome::Timed(timing) => Some(Placement {
                time: timing.end,
                uncertainty: timing.uncertainty.as_nanos() as u64,
                ..Placement::default()
            }),
            Outcome::Untimed(_, before) | Outcome::Unread(_, before) => *before,
            Outcome::Captured(_) | Outcome::Failed(_) => None,
        }
    }

    /// Whether its reported end is still to come on `host`, as it can be within its uncertainty.
    /// An end that is further off is on another timeline, such as a simulator's.
    pub(super) fn ends_in_future(&self, host: &dyn HostClock) -> bool {
        self.reached().is_some_and(|end| {
            let ahead = (end.time - host.now()).as_nanos();
            (1..=end.uncertainty.into()).contains(&ahead)
        })
    }

    /// The error of a command that depends on this, if this has failed.
    pub(super) fn error_for_dependents(&self) -> Option<Error> {
        let Outcome::Failed(cause) = self.outcome()? else {
            return None;
        };
        Some(match cause.kind() {
            // The first cause is passed down a chain as it is, so that the message does not grow.
            ErrorKind::DependencyFailed => Error::clone(cause),
            _ => Error::new(ErrorKind::DependencyFailed, "run a command")
                .with_detail(format!("{:?} failed ({cause})", self.info.name))
                .with_source(Error::clone(cause)),
        })
    }

    /// Its error, if one of its dependencies has failed.
    pub(super) fn failed_dependency(&self) -> Option<Error> {
        let relations = self.relations_if_any()?;
        let mut wait_list = relations.wait_list.iter();
        wait_list.find_map(|node| node.error_for_dependents())
    }

    /// Whether it may be settled while its stream has yet to reach its marker.
    pub(super) fn may_fail_early(&self) -> bool {
        let has_dependencies = !self.info.dependencies.is_empty();
        self.outcome().map_or(has_dependencies, Outcome::is_failed)
    }

    pub(super) fn position(&self) -> Option<Position> {
        match &self.origin {
            Origin::Device(position) => Some(*position),
            Origin::Host { position, .. } => position.get().copied(),
            Origin::Native(_) => None,
        }
    }

    /// Whether it is unfinished, and nothing on a device stands for it.
    pub(super) fn is_on_host(&self) -> bool {
        matches!(&self.origin, Origin::Host { position, .. } if position.get().is_none())
            && self.outcome().is_none()
    }

    /// Gives the node its outcome, unless it has one. A failure is added to `errors` first, so that
    /// whoever sees it finds it there.
    pub(super) fn settle(&self, outcome: Outcome, errors: Option<&AsyncErrors>) {
        let outcome = self.outcome.get_or_init(|| {
            if let (Outcome::Failed(error), Some(errors)) = (&outcome, errors) {
                errors.push(&self.info.name, error);
            }
            outcome
        });
        if let Some(mut relations) = self.relations_if_any() {
            relations.wait_list.clear();
            if !outcome.is_failed() {
                relations.enqueued_dependents.clear();
            }
        }
    }
}

/// Each of `first` and of what `neighbours` leads to, once, and only as far as it is asked for.
pub(super) fn walk<Q>(
    first: impl IntoIterator<Item = Arc<Node<Q>>>,
    neighbours: impl Fn(&Node<Q>) -> Vec<Arc<Node<Q>>>,
) -> impl Iterator<Item = Arc<Node<Q>>> {
    let (mut unvisited, mut seen) = (VecDeque::from_iter(first), HashSet::default());
    let mut last: Option<Arc<Node<Q>>> = None;
    std::iter::from_fn(move || {
        unvisited.extend(last.iter().flat_map(|node| neighbours(node)));
        last = std::iter::from_fn(|| unvisited.pop_front()).find(|node| seen.insert(node.info.id));
        last.clone()
    })
}

impl Origin {
    pub(super) fn host() -> Self {
        Self::Host {
            position: OnceLock::new(),
            started: OnceLock::new(),
        }
    }
}

impl Outcome {
    pub(super) fn failed(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }

    pub(super) fn is_failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    /// What a wait gives.
    pub(super) fn result(&self) -> Result<()> {
        match self {
            Self::Timed(_) | Self::Untimed(..) | Self::Unread(..) => Ok(()),
            Self::Captured(_) | Self::Failed(_) => self.timing().map(drop),
        }
    }

    pub(super) fn timing(&self) -> Result<Timing> {
        match self {
            Self::Timed(timing) => Ok(*timing),
            Self::Untimed(cause, _) => Err(no_times(*cause)),
            Self::Unread(error, _) | Self::Failed(error) => Err(Error::clone(error)),
            Self::Captured(_) => Err(Error::new(ErrorKind::Captured, "use an event")),
        }
    }
}

pub(super) fn no_times(cause: ErrorKind) -> Error {
    Error::new(cause, "read an event's times")
}

impl<Q> Link<Q> {
    /// `None` if the node's queue is gone, and can no longer read it back.
    pub(super) fn upgrade(node: Arc<Node<Q>>) -> Option<Self> {
        let queue = node.queue.upgrade();
        (queue.is_some() || node.position().is_none()).then_some(Self { node, queue })
    }
}

impl<Q> Clone for Link<Q> {
    fn clone(&self) -> Self {
        Self {
            node: Arc::clone(&self.node),
            queue: self.queue.clone(),
        }
    }
}

impl<Q> Default for Relations<Q> {
    fn default() -> Self {
        Self {
            wait_list: SmallVec::new(),
            other_queues: SmallVec::new(),
            enqueued_dependents: SmallVec::new(),
            held_dependents: Vec::new(),
            follow_ups: BTreeMap::new(),
            follow_up_of: BTreeMap::new(),
            follow_up_error: None,
        }
    }
}
