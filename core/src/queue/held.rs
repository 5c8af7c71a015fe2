//! Commands that wait on the host, and their release by whoever ends that wait.

use std::sync::Arc;

use smallvec::SmallVec;

use super::backlog::{Order, Ticket};
use super::engine::{Engine, Front, Request, Work};
use super::errors::catch_panic;
use super::host::{HostJob, TaskBody};
use super::node::{Link, Node};
use super::scope;
use crate::backend::{Error, Result};

const RELEASE: &str = "enqueue a held command";

pub(super) enum HeldWork {
    Device(Box<dyn Work + Send>),
    Host(TaskBody),
}

pub(super) struct Held {
    /// It keeps its queue alive.
    link: Link,
    order: Order,
    after: Vec<Link>,
    wants_event: bool,
    work: Option<HeldWork>,
}

/// A held command, as one of its dependencies knows it.
pub(super) struct Waiter {
    engine: Arc<Engine>,
    ticket: Ticket,
}

impl Waiter {
    /// Tells the command that the dependency has left the host, or has failed.
    pub(super) fn wake(self, failure: Option<Error>) {
        let Self { engine, ticket } = self;
        engine.update_backlog(move |engine, front| match failure {
            None => front.backlog.unblock(ticket),
            Some(error) => {
                if let Some(held) = front.backlog.remove(ticket) {
                    engine.errors.fail(&held.link.node, error);
                }
            }
        });
    }
}

impl Engine {
    pub(super) fn hold(
        self: &Arc<Self>,
        front: &mut Front,
        request: &Request<'_>,
        work: Option<HeldWork>,
    ) -> Arc<Node> {
        let node = self.node_on_host(front, request);
        let waiter = || Waiter {
            engine: Arc::clone(self),
            ticket: front.backlog.next_ticket(),
        };
        let after = request.after.iter().copied();
        let blockers = after.clone().filter(|link| link.node.wake_later(waiter));
        let blockers = blockers.count();
        // One that failed just now will wake nobody.
        if let Some(error) = node.failed_dependency() {
            waiter().wake(Some(error));
        }
        let held = Held {
            link: self.link(Arc::clone(&node)),
            order: request.order,
            after: after.cloned().collect(),
            wants_event: request.wants_event,
            work,
        };
        front.backlog.push(request.order, blockers, held);
        self.release_ready(front);
        node
    }

    /// Makes `change` as soon as this thread may lock the queue, and releases what that frees.
    pub(super) fn update_backlog(
        self: Arc<Self>,
        change: impl FnOnce(&Self, &mut Front) + 'static,
    ) {
        scope::when_free(move || {
            // This fails only in a forked child, where nothing may be enqueued.
            let _ = self.with_front(RELEASE, |front| {
                change(&self, front);
                self.release_ready(front);
                Ok(())
            });
        });
    }

    fn release_ready(self: &Arc<Self>, front: &mut Front) {
        while let Some((ticket, held)) = front.backlog.take_ready() {
            let node = Arc::clone(&held.link.node);
            if let Err(error) = catch_panic(RELEASE, || self.release(front, ticket, held)) {
                front.backlog.remove(ticket);
                self.errors.fail(&node, error);
            }
        }
    }

    fn release(self: &Arc<Self>, front: &mut Front, ticket: Ticket, held: Held) -> Result<()> {
        let node = &held.link.node;
        node.failed_dependency().map_or(Ok(()), Err)?;
        let work = match held.work {
            None => None,
            Some(HeldWork::Device(work)) => Some(work),
            // It keeps its place in the backlog until it has run.
            Some(HeldWork::Host(body)) => {
                let earlier = self.predecessors(front, held.order, None)?;
                HostJob::hand_over(self, ticket, held.link.node, held.after, earlier, body);
                return Ok(());
            }
        };
        let after: SmallVec<[&Link; 4]> = held.after.iter().collect();
        let request = Request {
            name: &node.info.name,
            kind: node.info.kind,
            order: held.order,
            after: &after,
            wants_event: held.wants_event,
        };
        self.dispatch(front, &request, Some(node), work)?;
        front.backlog.remove(ticket);
        Ok(())
    }
}
