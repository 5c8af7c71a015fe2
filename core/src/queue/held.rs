//! Commands that wait on the host, and their release by whoever ends that wait.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::backlog::{Order, Release};
use super::info::EventId;
use super::node::{Outcome, walk};
use super::scope;
use super::state::{Link, Node, QueueState};

impl QueueState {
    /// Whether a new command need not wait for anything that is held.
    pub(super) fn admits(&self, order: Order) -> bool {
        self.held.load(Ordering::Acquire) == 0 || self.backlog.lock().admits(EventId::MAX, order)
    }

    /// Calls `release` once the command's turn has come and all of `after` have left the host.
    pub(super) fn hold(
        self: &Arc<Self>,
        node: &Arc<Node>,
        order: Order,
        after: &[&Link],
        release: Release,
    ) {
        let mut backlog = self.backlog.lock();
        // One blocker more than it has dependencies keeps it held until all of them know of it.
        backlog.push(
            node.info.id,
            Arc::clone(node),
            order,
            after.len() + 1,
            release,
        );
        self.held.store(backlog.len(), Ordering::Release);
        drop(backlog);

        for dependency in after {
            let mut relations = dependency.node.relations();
            if dependency.node.is_on_host() {
                relations.held_dependents.push(self.link(Arc::clone(node)));
            } else {
                drop(relations);
                self.wake(node, &dependency.node);
            }
        }
        self.unblock(node);
    }

    /// Takes a command that was enqueued, or that has this `outcome`, out of the backlog.
    pub(super) fn stop_holding(&self, node: &Arc<Node>, outcome: Option<Outcome>) {
        let mut backlog = self.backlog.lock();
        let (freed, unused) = backlog.remove(node.info.id);
        // Under the lock, so that it is seen to finish and to give up its place at the same time.
        if let Some(outcome) = outcome {
            node.settle(outcome, Some(&self.errors));
        }
        self.held.store(backlog.len(), Ordering::Release);
        drop(backlog);

        let node = Arc::clone(node);
        scope::run_soon(move || {
            drop(unused);
            wake_dependents(&node);
            freed.into_iter().for_each(scope::run_soon);
        });
    }

    fn wake(&self, node: &Arc<Node>, dependency: &Node) {
        match dependency.error_for_dependents() {
            Some(error) => self.stop_holding(node, Some(Outcome::failed(error))),
            None => self.unblock(node),
        }
    }

    fn unblock(&self, node: &Node) {
        let release = self.backlog.lock().unblock(node.info.id);
        release.into_iter().for_each(scope::run_soon);
    }

    /// The nearest held commands that one submitted as `id` must wait for.
    pub(super) fn held_ahead_of(&self, id: EventId) -> Vec<Arc<Node>> {
        let backlog = self.backlog.lock();
        let order = backlog.order_of(id).unwrap_or(Order::Total);
        backlog.ahead_of(id, order).into_iter().cloned().collect()
    }
}

/// Tells the commands that are held for `node` that it has left the host, or has failed.
pub(super) fn wake_dependents(node: &Node) {
    let dependents = std::mem::take(&mut node.relations().held_dependents);
    for Link { node: held, queue } in dependents {
        if let Some(queue) = queue {
            queue.wake(&held, node);
        }
    }
}

/// Whether any of `awaited` cannot finish before the closure or host task that this thread is in.
pub(super) fn would_deadlock(awaited: impl IntoIterator<Item = Arc<Node>>) -> bool {
    let mut on_host = awaited.into_iter().filter(|node| node.is_on_host());
    if scope::is_submitting() {
        return on_host.next().is_some();
    }
    let tasks = scope::running_tasks();
    let blockers = |node: &Node| {
        let queue = node.queue.upgrade();
        let mut blockers = queue.map_or(Vec::new(), |queue| queue.held_ahead_of(node.info.id));
        blockers.extend(node.relations().wait_list.iter().cloned());
        blockers.retain(|node| node.is_on_host());
        blockers
    };
    !tasks.is_empty() && walk(on_host, blockers).any(|node| tasks.contains(&node.info.id))
}
