//! A queue without its stream type: what its handles and its events share.
//!
//! Locks are taken in this order, and at most one of each kind at a time: a queue's [`Front`], a
//! lane's books, then a node's ties or the list of errors.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::backlog::{Backlog, Order};
use super::errors::AsyncErrors;
use super::held::{Held, HeldWork};
use super::host::Executor;
use super::lane::{ErasedStream, Lane};
use super::node::{Birth, Link, Node, Origin};
use super::scope::{self, Permit};
use super::{EventId, EventKind, Observer, QueueInfo};
use crate::backend::{Error, ErrorKind, Result, Timestamp};
use crate::clock::Clock;
use crate::profiler::HostThread;
use crate::recorder::poll_until;

pub(super) const SUBMIT: &str = "submit a command";

/// Markers are read back after this many commands, so that they do not pile up when nobody asks.
const SWEEP_EVERY: u32 = 128;

pub(super) type StreamFactory = Box<dyn Fn() -> Result<Box<dyn ErasedStream>> + Send + Sync>;

/// Enqueues a command's work.
pub(super) trait Work: FnOnce(&dyn ErasedStream) -> Result<()> {}

impl<F: FnOnce(&dyn ErasedStream) -> Result<()>> Work for F {}

/// A command, apart from its work.
pub(super) struct Request<'a> {
    pub(super) name: &'a str,
    pub(super) kind: EventKind,
    pub(super) order: Order,
    pub(super) after: &'a [&'a Link],
    pub(super) wants_event: bool,
}

pub(super) struct Engine {
    pub(super) info: QueueInfo,
    pub(super) clock: Arc<Clock>,
    pub(super) create_stream: StreamFactory,
    /// The program may enqueue on the stream too.
    pub(super) borrowed: bool,
    /// The thread that a borrowed per-thread stream belongs to.
    pub(super) thread: Option<HostThread>,
    pub(super) shares_boundaries: bool,
    pub(super) pending_limit: usize,
    pub(super) executor: Option<Executor>,
    pub(super) observers: Vec<Box<dyn Observer>>,
    pub(super) errors: AsyncErrors,
    /// Filled from the first, as they are needed.
    pub(super) lanes: Box<[OnceLock<Lane>]>,
    /// The last sweep left more than the limit pending.
    pub(super) full: AtomicBool,
    pub(super) front: Mutex<Front>,
}

/// What submissions take turns at. It stays locked while a command's closure runs.
pub(super) struct Front {
    pub(super) backlog: Backlog<Held>,
    /// One for each lane that exists.
    pub(super) tips: Vec<Tip>,
    /// The lane that was chosen last.
    pub(super) cursor: usize,
    /// The lane of a timed end marker that is the last thing the queue enqueued. The
    /// next command may start from it.
    pub(super) boundary: Option<usize>,
    /// What completes with the newest barrier or tag of an out-of-order queue.
    pub(super) fence: Option<Arc<Node>>,
    /// The host task that ended last, until a command has followed it.
    pub(super) last_task: Option<Arc<Node>>,
    pub(super) ids: Range<u64>,
    pub(super) unswept: u32,
}

/// What was last put on a lane.
#[derive(Default)]
pub(super) struct Tip {
    /// There may be work behind the last end marker.
    pub(super) unmarked: bool,
    /// The lane has yet to wait for the queue's fence.
    pub(super) behind_fence: bool,
}

impl Front {
    pub(super) fn new() -> Self {
        Self {
            backlog: Backlog::new(),
            tips: Vec::new(),
            cursor: 0,
            boundary: None,
            fence: None,
            last_task: None,
            ids: 0..0,
            unswept: 0,
        }
    }
}

impl Engine {
    /// Runs `action` on the locked front, then whatever that put off, then a sweep if one is due.
    #[inline]
    pub(super) fn with_front<T>(
        &self,
        operation: &'static str,
        action: impl FnOnce(&mut Front) -> Result<T>,
    ) -> Result<T> {
        self.clock.domain().check_process(operation)?;
        let permit = Permit::take(operation)?;
        let mut front = self.front.lock();
        let result = action(&mut front);
        let sweep = front.unswept >= SWEEP_EVERY;
        if sweep {
            front.unswept = 0;
        }
        drop((front, permit));
        if sweep {
            self.sweep();
        }
        result
    }

    /// Enqueues a command, or holds it if it must wait for the host and `keep` can store its work.
    #[inline]
    pub(super) fn submit<W: Work>(
        self: &Arc<Self>,
        request: &Request<'_>,
        work: Option<W>,
        keep: impl FnOnce(W) -> Result<HeldWork>,
    ) -> Result<Option<Arc<Node>>> {
        self.with_front(SUBMIT, |front| {
            self.check_room(front)?;
            let must_hold = request.kind == EventKind::HostTask
                || !front.backlog.admits(request.order)
                || request.after.iter().any(|link| link.node.is_on_host());
            if let Some(error) = request.after.iter().find_map(|link| link.node.blame()) {
                let node = self.node_on_host(front, request);
                self.errors.fail(&node, error);
                Ok(Some(node))
            } else if must_hold {
                let work = work.map(keep).transpose()?;
                Ok(Some(self.hold(front, request, work)))
            } else {
                self.dispatch(front, request, None, work)
            }
        })
    }

    #[inline]
    fn check_room(&self, front: &Front) -> Result<()> {
        let is_full = || self.full.load(Ordering::Relaxed);
        if is_full() {
            self.sweep();
        }
        if is_full() || front.backlog.len() >= self.pending_limit {
            let detail = format!("{} commands are pending", self.pending_limit);
            return Err(Error::new(ErrorKind::LimitReached, SUBMIT).with_detail(detail));
        }
        Ok(())
    }

    /// A node for a command that is not going to the device now.
    pub(super) fn node_on_host(
        self: &Arc<Self>,
        front: &mut Front,
        request: &Request<'_>,
    ) -> Arc<Node> {
        self.new_node(request.birth(front, self.now(), Origin::Host))
    }

    pub(super) fn new_node(self: &Arc<Self>, birth: Birth<'_>) -> Arc<Node> {
        Node::new(self.clock.domain(), Arc::downgrade(self), birth)
    }

    pub(super) fn link(self: &Arc<Self>, node: Arc<Node>) -> Link {
        Link {
            node,
            engine: Some(Arc::clone(self)),
        }
    }

    pub(super) fn now(&self) -> Timestamp {
        self.clock.domain().host().now()
    }

    /// A lane that a [`Tip`] or a node's position names.
    #[inline]
    pub(super) fn lane(&self, index: usize) -> &Lane {
        let lane = self.lanes[index].get();
        lane.expect("a lane is made before anything names it")
    }

    pub(super) fn open_lanes(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().map_while(OnceLock::get)
    }

    pub(super) fn report_errors(&self) -> Result<()> {
        self.clock.domain().check_process("report errors")?;
        self.sweep();
        self.errors.deliver()
    }

    /// **Blocks** until everything submitted so far has finished.
    pub(super) fn wait(self: &Arc<Self>, timeout: Duration) -> Result<()> {
        const OPERATION: &str = "wait for a queue";
        if scope::task().is_some_and(|task| task.queue == self.info.id) {
            return Err(Error::new(ErrorKind::Nested, OPERATION));
        }
        let ticket = self.with_front(OPERATION, |front| Ok(front.backlog.next_ticket()))?;
        let host = self.clock.domain().host();
        let timed_out = || Error::new(ErrorKind::TimedOut, OPERATION);
        let began = host.now();

        let tails = poll_until(host, timeout, || {
            let tails = self.with_front(OPERATION, |front| {
                let enqueued = front.backlog.is_turn_of(ticket, Order::Total);
                enqueued.then(|| self.tails(front, None)).transpose()
            });
            tails.transpose()
        });
        let tails = tails.ok_or_else(timed_out)??;
        let left = timeout.saturating_sub(host.now() - began);
        let finished = || tails.iter().all(|tail| tail.poll().is_some());
        poll_until(host, left, || finished().then_some(())).ok_or_else(timed_out)?;

        let failure = tails.iter().find_map(|tail| tail.node.failure());
        failure.cloned().map_or(Ok(()), Err)
    }
}

impl Request<'_> {
    #[inline]
    pub(super) fn birth(&self, front: &mut Front, submit: Timestamp, origin: Origin) -> Birth<'_> {
        Birth {
            id: EventId::next_of(&mut front.ids),
            name: self.name,
            kind: self.kind,
            submit,
            origin,
            after: self.after,
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if self.clock.domain().is_inherited() {
            // Closing the books would take locks that a thread of the parent may have held.
            std::mem::forget(std::mem::take(&mut self.lanes));
        }
    }
}
