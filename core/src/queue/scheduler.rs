//! Decides whether a command goes to a stream now or is held, and waits for a whole queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use smallvec::SmallVec;

use super::backlog::Order;
use super::errors::catch_panic;
use super::held::would_deadlock;
use super::host::{Executor, HostJob, TaskBody};
use super::info::{EventId, EventKind};
use super::node::{Origin, Outcome};
use super::scope::{self, Submitting};
use super::state::{Description, Link, Node, QueueState};
use super::streams::{Claim, Streams};
use super::writer::{Request, Work};
use crate::backend::{Error, ErrorKind, Result};
use crate::recorder::poll_until;

pub(super) const SUBMIT: &str = "submit a command";
const RELEASE: &str = "enqueue a held command";

/// Markers are read back after this many commands, so that they do not pile up when nobody asks.
const SWEEP_EVERY: u32 = 128;

pub(super) enum HeldWork {
    Device(Box<dyn Work + Send>),
    Host(TaskBody),
}

/// The part of a queue that only its handles and its held commands keep alive.
pub(super) struct Scheduler {
    pub(super) state: Arc<QueueState>,
    pub(super) streams: Streams,
    pub(super) executor: Option<Executor>,
    pub(super) pending_limit: usize,
    /// The last sweep left more than the limit pending.
    pub(super) is_full: AtomicBool,
}

impl Scheduler {
    /// Enqueues a command, or holds it if it must wait for the host and `keep` can store its work.
    pub(super) fn submit<W: Work>(
        self: &Arc<Self>,
        request: &Request<'_>,
        work: Option<W>,
        keep: impl FnOnce(W) -> Result<HeldWork>,
    ) -> Result<Option<Arc<Node>>> {
        self.state.domain.check_process(SUBMIT)?;
        let _submitting = Submitting::begin(SUBMIT)?;
        self.check_room()?;
        let description = &request.description;
        // A command is held under a claim too, so no barrier can pass it unseen.
        let mut claim = self.streams.claim(request);
        if description.kind != EventKind::HostTask
            && self.state.admits(request.order)
            && !(description.after.iter()).any(|it| it.node.is_on_host() || it.node.has_failed())
        {
            match claim.add_waits(request) {
                Ok(()) => {
                    let node = claim.enqueue(request, work);
                    self.finish(claim);
                    return node;
                }
                Err(error) if error.kind() != ErrorKind::DependencyFailed => return Err(error),
                Err(_) => {}
            }
        }

        let (domain, queue) = (&self.state.domain, Arc::downgrade(&self.state));
        let node = Node::new(
            domain,
            queue,
            description,
            domain.host().now(),
            Origin::host(),
        );
        match node.failed_dependency() {
            Some(error) => node.settle(Outcome::failed(error), Some(&self.state.errors)),
            None => self.hold(&node, request, work.map(keep).transpose()?),
        }
        Ok(Some(node))
    }

    fn check_room(&self) -> Result<()> {
        let is_full = self.is_full.load(Ordering::Relaxed) && self.sweep();
        if is_full || self.state.held.load(Ordering::Relaxed) >= self.pending_limit {
            let detail = format!("{} commands are pending", self.pending_limit);
            return Err(Error::new(ErrorKind::LimitReached, SUBMIT).with_detail(detail));
        }
        Ok(())
    }

    fn finish(&self, claim: Claim<'_>) {
        if claim.finish(SWEEP_EVERY) {
            self.sweep();
        }
    }

    /// Reads back what has completed, and returns whether the queue is still full.
    fn sweep(&self) -> bool {
        let is_full = self.state.sweep() >= self.pending_limit;
        self.is_full.store(is_full, Ordering::Relaxed);
        is_full
    }

    fn hold(self: &Arc<Self>, node: &Arc<Node>, request: &Request<'_>, work: Option<HeldWork>) {
        let (scheduler, held) = (Arc::clone(self), Arc::clone(node));
        let (order, wants_event) = (request.order, request.wants_event);
        let after: Vec<Link> = request.description.after.iter().copied().cloned().collect();
        let release = move || {
            let after: SmallVec<[&Link; 4]> = after.iter().collect();
            let request = Request {
                description: Description {
                    name: &held.info.name,
                    kind: held.info.kind,
                    after: &after,
                },
                order,
                wants_event,
                held: Some(&held),
            };
            if let Err(error) = catch_panic(RELEASE, || scheduler.release(&held, &request, work)) {
                scheduler
                    .state
                    .stop_holding(&held, Some(Outcome::failed(error)));
            }
        };
        self.state
            .hold(node, order, request.description.after, Box::new(release));
    }

    fn release(
        self: &Arc<Self>,
        node: &Arc<Node>,
        request: &Request<'_>,
        work: Option<HeldWork>,
    ) -> Result<()> {
        let _submitting = Submitting::begin(RELEASE)?;
        node.failed_dependency().map_or(Ok(()), Err)?;
        let mut claim = self.streams.claim(request);
        let work = match work {
            None => None,
            Some(HeldWork::Device(work)) => Some(work),
            // It keeps its place in the backlog until it has run.
            Some(HeldWork::Host(body)) => {
                let (scheduler, task) = (Arc::clone(self), Arc::clone(node));
                let report = move |outcome| scheduler.state.stop_holding(&task, Some(outcome));
                let job = HostJob {
                    earlier: claim.predecessors(request.order)?,
                    node: Arc::clone(node),
                    after: request.description.after.iter().copied().cloned().collect(),
                    body: Some(body),
                    report: Some(Box::new(report)),
                };
                let scheduler = Arc::clone(self);
                scope::run_soon(move || job.hand_to(scheduler.executor.as_ref()));
                return Ok(());
            }
        };
        claim.add_waits(request)?;
        claim.enqueue(request, work)?;
        self.state.stop_holding(node, None);
        self.finish(claim);
        Ok(())
    }

    /// **Blocks** until everything submitted so far has finished.
    pub(super) fn wait(&self, timeout: Duration) -> Result<()> {
        const OPERATION: &str = "wait for a queue";
        let (state, now) = (&self.state, EventId::next());
        state.domain.check_process(OPERATION)?;
        if would_deadlock(state.held_ahead_of(now)) {
            return Err(Error::new(ErrorKind::Nested, OPERATION));
        }
        let (host, began) = (state.domain.host(), state.domain.host().now());
        let time_left = || timeout.saturating_sub(host.now() - began);
        let timed_out = || Error::new(ErrorKind::TimedOut, OPERATION);

        let are_enqueued = || state.backlog.lock().admits(now, Order::Total).then_some(());
        poll_until(host, timeout, are_enqueued).ok_or_else(timed_out)?;
        let submitting = Submitting::begin(OPERATION)?;
        let tails = self.streams.tails(OPERATION, time_left)?;
        drop(submitting);

        let mut first_failure = Ok(());
        for tail in &tails {
            let outcome = poll_until(host, time_left(), || tail.poll()).ok_or_else(timed_out)?;
            first_failure = first_failure.and(outcome.result());
        }
        first_failure
    }
}
