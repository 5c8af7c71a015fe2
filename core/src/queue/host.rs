//! Events that the host finishes: by hand, or by running a task.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::backlog::Ticket;
use super::dispatch::Links;
use super::engine::Engine;
use super::errors::catch_panic;
use super::node::{Birth, Link, Node, Origin, Outcome};
use super::{Event, EventId, EventKind, scope};
use crate::backend::{Context, Error, ErrorKind, Result};
use crate::recorder::{Placement, Timing, poll_until};

const RUN: &str = "run a host task";

pub(super) type Executor = Box<dyn Fn(HostJob) + Send + Sync>;
pub(super) type TaskBody = Box<dyn FnOnce() -> Result<()> + Send>;

/// The right to finish an [`Event`] from the host. Dropping it unfinished fails the event.
///
/// Commands that depend on the event are held on the host, and the call that finishes it enqueues
/// them. The event runs from when it is made until it is finished, and has those times.
#[must_use = "dropping a host event fails it"]
pub struct HostEvent(Arc<Node>);

impl HostEvent {
    /// An unfinished event, timed on the host clock of `context`. Any queue can depend on it.
    pub fn new(context: &impl Context, name: &str) -> Self {
        let domain = context.domain();
        let birth = Birth {
            id: EventId::unique(),
            name,
            kind: EventKind::HostEvent,
            submit: domain.host().now(),
            origin: Origin::Host,
            after: &[],
        };
        let node = Node::new(domain, Weak::new(), birth);
        node.ties.lock().started = Some(Placement::on_host(node.submit, None));
        Self(node)
    }

    /// The event, to wait for and to depend on.
    pub fn event(&self) -> Event {
        Event::new(Link {
            node: Arc::clone(&self.0),
            engine: None,
        })
    }

    /// Completes the event, and enqueues the commands that waited only for it.
    pub fn complete(self) {
        self.finish(|| ended_now(&self.0, Placement::on_host(self.0.submit, None)));
    }

    /// Fails the event. The commands that depend on it fail too, and do not run.
    pub fn fail(self, error: Error) {
        self.finish(|| Outcome::failed(error));
    }

    fn finish(&self, outcome: impl FnOnce() -> Outcome) {
        if !self.0.domain.is_inherited() {
            self.0.settle(outcome);
        }
    }
}

impl Drop for HostEvent {
    fn drop(&mut self) {
        self.finish(|| Outcome::failed(dropped("complete a host event")));
    }
}

impl fmt::Debug for HostEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostEvent").field(&self.0.info).finish()
    }
}

fn ended_now(node: &Node, start: Placement) -> Outcome {
    let end = Placement::on_host(node.domain.host().now(), Some(start));
    Outcome::Timed(Timing::new(node.submit, start, end, false))
}

fn dropped(operation: &'static str) -> Error {
    Error::new(ErrorKind::WorkFailed, operation).with_detail("it was dropped unfinished")
}

/// A host task, as a queue hands it to its [executor](super::QueueBuilder::executor).
///
/// It waits for no other host work, so one thread is enough for any number of queues. Dropping it
/// fails the task's event.
#[must_use = "dropping a job fails its task"]
pub struct HostJob {
    engine: Arc<Engine>,
    ticket: Ticket,
    node: Arc<Node>,
    after: Vec<Link>,
    /// What it follows only by its place in the queue. A failure there is not passed on.
    earlier: Links,
    body: Option<TaskBody>,
    outcome: Option<Outcome>,
}

impl HostJob {
    pub(super) fn hand_over(
        engine: &Arc<Engine>,
        ticket: Ticket,
        node: Arc<Node>,
        after: Vec<Link>,
        earlier: Links,
        body: TaskBody,
    ) {
        let job = Self {
            engine: Arc::clone(engine),
            ticket,
            node,
            after,
            earlier,
            body: Some(body),
            outcome: None,
        };
        let engine = Arc::clone(engine);
        scope::when_free(move || {
            // An executor that panics drops the job, which reports that.
            let _ = catch_panic(RUN, || {
                if let Some(execute) = &engine.executor {
                    execute(job);
                }
                Ok(())
            });
        });
    }

    /// **Blocks** until the device work before the task has finished, runs the task, and enqueues
    /// the commands that waited for it.
    pub fn run(mut self) {
        self.outcome = Some(self.try_run().unwrap_or_else(Outcome::failed));
    }

    fn try_run(&mut self) -> Result<Outcome> {
        let domain = &self.node.domain;
        domain.check_process(RUN)?;
        let awaited = || self.after.iter().chain(&self.earlier);
        for link in awaited() {
            poll_until(domain.host(), Duration::MAX, || link.poll());
        }
        let failure = |link: &Link| link.node.blame().or(link.node.failure().cloned());
        self.after.iter().find_map(failure).map_or(Ok(()), Err)?;

        let now = domain.host().now();
        let floors = awaited().map(|link| link.node.end_after(now, domain.host()));
        let start = Placement::on_host(now, floors.fold(None, Placement::later));
        self.node.ties.lock().started = Some(start);
        if let Some(body) = self.body.take() {
            let task = scope::Task {
                queue: self.engine.info.id,
                event: self.node.info.id,
            };
            scope::run_task(task, || catch_panic(RUN, body))?;
        }
        Ok(ended_now(&self.node, start))
    }
}

impl Drop for HostJob {
    fn drop(&mut self) {
        let (ticket, node) = (self.ticket, Arc::clone(&self.node));
        let outcome = self.outcome.take();
        // Under the queue's lock, so that whoever sees the task finished finds its place free.
        Arc::clone(&self.engine).update_backlog(move |engine, front| {
            front.backlog.remove(ticket);
            match outcome.unwrap_or_else(|| Outcome::failed(dropped(RUN))) {
                Outcome::Failed(error) => engine.errors.fail(&node, *error),
                complete => node.settle(|| complete),
            }
            let end = |node: &Node| node.reached().map(|end| end.time);
            if end(&node) > front.last_task.as_deref().and_then(end) {
                front.last_task = Some(node);
            }
        });
    }
}

impl fmt::Debug for HostJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostJob").field(&self.node.info).finish()
    }
}
