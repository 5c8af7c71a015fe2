//! Events that the host finishes: by hand, or by running a task.

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::errors::catch_panic;
use super::event::Event;
use super::held::wake_dependents;
use super::info::EventKind;
use super::node::{Origin, Outcome};
use super::scope;
use super::state::{Description, Link, Node};
use super::streams::Links;
use crate::backend::{Context, Error, ErrorKind, Result, Timestamp};
use crate::recorder::{Placement, Timing, poll_until};

pub(super) const RUN: &str = "run a host task";

pub(super) type Executor = Box<dyn Fn(HostJob) + Send + Sync>;
pub(super) type TaskBody = Box<dyn FnOnce() -> Result<()> + Send>;

/// The right to finish an [`Event`] from the host. Dropping it unfinished fails the event.
///
/// Commands that depend on the event are held on the host, and the call that finishes it enqueues
/// them. The event runs from when it is made until it is finished, and has those times.
///
/// ```
/// # use std::time::Duration;
/// # use gputick_core::queue::{HostEvent, Queue, Status};
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// let queue = Queue::builder(&context).build()?;
/// let input = HostEvent::new(&context, "read the input");
/// let upload = queue
///     .command("upload")
///     .after([&input.event()])
///     .submit_or_hold(|stream| stream.launch(Duration::from_micros(80)))?;
/// assert_eq!(upload.status(), Status::Submitted);
///
/// input.complete();
/// upload.wait()?;
/// # Ok::<(), gputick_core::Error>(())
/// ```
#[must_use = "dropping a host event fails it"]
pub struct HostEvent(Arc<Node>);

impl HostEvent {
    /// An unfinished event, timed on the host clock of `context`. Any queue can depend on it.
    pub fn new(context: &impl Context, name: &str) -> Self {
        let description = Description {
            name,
            kind: EventKind::HostEvent,
            after: &[],
        };
        let (domain, now) = (context.domain(), context.domain().host().now());
        let node = Node::new(domain, Weak::new(), &description, now, Origin::host());
        // The right to finish the event is no handle to it.
        node.handles.store(0, Ordering::Relaxed);
        note_start(&node, now);
        Self(node)
    }

    /// The event, to wait for and to depend on.
    pub fn event(&self) -> Event {
        Event::another(Link {
            node: Arc::clone(&self.0),
            queue: None,
        })
    }

    /// Completes the event, and enqueues the commands that waited only for it.
    pub fn complete(self) {
        self.finish(ended_now(&self.0, self.0.submit));
    }

    /// Fails the event. The commands that depend on it fail too, and do not run.
    pub fn fail(self, error: Error) {
        self.finish(Outcome::failed(error));
    }

    fn finish(&self, outcome: Outcome) {
        if !self.0.domain.is_inherited() {
            self.0.settle(outcome, None);
            let node = Arc::clone(&self.0);
            scope::run_soon(move || wake_dependents(&node));
        }
    }
}

impl Drop for HostEvent {
    fn drop(&mut self) {
        if self.0.outcome().is_none() {
            self.finish(dropped("complete a host event"));
        }
    }
}

impl fmt::Debug for HostEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostEvent").field(&self.0.info).finish()
    }
}

fn note_start(node: &Node, now: Timestamp) {
    if let Origin::Host { started, .. } = &node.origin {
        started.get_or_init(|| now);
    }
}

fn ended_now(node: &Node, start: Timestamp) -> Outcome {
    let [start, end] = [start, node.domain.host().now()].map(|it| Placement::on_host(it, None));
    Outcome::Timed(Timing::new(node.submit, start, end, false))
}

fn dropped(operation: &'static str) -> Outcome {
    let error = Error::new(ErrorKind::WorkFailed, operation);
    Outcome::failed(error.with_detail("it was dropped unfinished"))
}

/// A host task, as a queue hands it to its [executor](super::QueueBuilder::executor).
///
/// It waits for no other host work, so one thread is enough for any number of queues. Dropping it
/// fails the task's event.
#[must_use = "dropping a job fails its task"]
pub struct HostJob {
    pub(super) node: Arc<Node>,
    pub(super) after: Links,
    /// What it follows only by its place in the queue. A failure there is not passed on.
    pub(super) earlier: Links,
    pub(super) body: Option<TaskBody>,
    /// Tells the queue how the task ended.
    pub(super) report: Option<Box<dyn FnOnce(Outcome) + Send>>,
}

impl HostJob {
    pub(super) fn hand_to(self, executor: Option<&Executor>) {
        // An executor that panics drops the job, which reports that.
        let _ = catch_panic(RUN, || {
            if let Some(execute) = executor {
                execute(self);
            }
            Ok(())
        });
    }

    /// **Blocks** until the device work before the task has finished, runs the task, and enqueues
    /// the commands that waited for it.
    pub fn run(mut self) {
        let outcome = self.try_run().unwrap_or_else(Outcome::failed);
        self.finish(|| outcome);
    }

    fn finish(&mut self, outcome: impl FnOnce() -> Outcome) {
        if let Some(report) = self.report.take()
            && !self.node.domain.is_inherited()
        {
            report(outcome());
        }
    }

    fn try_run(&mut self) -> Result<Outcome> {
        self.node.domain.check_process(RUN)?;
        let host = self.node.domain.host();
        for link in self.after.iter().chain(&self.earlier) {
            // Waiting for the reported end too keeps the task's own times in order with it.
            let is_over = || link.poll().filter(|_| !link.node.ends_in_future(host));
            poll_until(host, Duration::MAX, is_over);
        }
        for Link { node, .. } in &self.after {
            node.error_for_dependents().map_or(Ok(()), Err)?;
            node.outcome().map_or(Ok(()), Outcome::result)?;
        }

        let start = host.now();
        note_start(&self.node, start);
        if let Some(body) = self.body.take() {
            scope::run_task(self.node.info.id, || catch_panic(RUN, body))?;
        }
        Ok(ended_now(&self.node, start))
    }
}

impl Drop for HostJob {
    fn drop(&mut self) {
        self.finish(|| dropped(RUN));
    }
}

impl fmt::Debug for HostJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostJob").field(&self.node.info).finish()
    }
}
