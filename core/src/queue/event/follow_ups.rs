//! Events that a wait for another covers too.

use std::sync::{Arc, Weak};

use parking_lot::MutexGuard;

use super::Event;
use crate::backend::{Error, ErrorKind, Result};
use crate::queue::node::{Relations, walk};
use crate::queue::state::{Link, Node, QueueState};

impl Event {
    /// Makes waits for this event cover `follow_up` too, such as a task that prints a kernel's
    /// output. This event's status, times and dependents do not change.
    ///
    /// A follow-up's own follow-ups are covered as well, until a wait has seen it finish.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) if this is the default event, or would
    /// become its own follow-up.
    pub fn add_follow_up(&self, follow_up: &Self) -> Result<()> {
        const OPERATION: &str = "add a follow-up event";
        let refuse = |why| Err(Error::new(ErrorKind::InvalidArgument, OPERATION).with_detail(why));
        let Some(Link { node: parent, .. }) = self.live_link(OPERATION)? else {
            return refuse("the default event cannot have one");
        };
        let Some(Link { node: child, .. }) = follow_up.live_link(OPERATION)? else {
            return Ok(());
        };
        // Added before the check, so that two threads cannot each add half of a circle unseen.
        (child.relations().follow_up_of).insert(parent.info.id, Arc::downgrade(parent));
        let replaced = (follow_up.clone().0.take())
            .and_then(|link| parent.relations().follow_ups.insert(child.info.id, link));
        drop(Self(replaced));
        if leads_to(child, parent) {
            drop(remove(parent, child));
            return refuse("the event would follow itself");
        }
        Ok(())
    }

    /// One of its follow-ups, if any is left.
    pub(super) fn first_follow_up(&self) -> Option<Self> {
        let relations = self.live_relations()?;
        relations
            .follow_ups
            .values()
            .next()
            .cloned()
            .map(Self::another)
    }

    /// The first failure among the follow-ups that it has let go.
    pub(super) fn follow_up_result(&self) -> Result<()> {
        let error = self
            .live_relations()
            .and_then(|it| it.follow_up_error.clone());
        error.map_or(Ok(()), Err)
    }

    fn live_relations(&self) -> Option<MutexGuard<'_, Relations<QueueState>>> {
        let link = self
            .link()
            .filter(|link| !link.node.domain.is_inherited())?;
        link.node.relations_if_any()
    }

    /// Lets go of a follow-up that has finished, and keeps its `result` for later waits.
    pub(super) fn finish_follow_up(&self, follow_up: &Self, result: Result<()>) {
        if let (Some(parent), Some(child)) = (self.link(), follow_up.link()) {
            if let Err(error) = result {
                parent.node.relations().follow_up_error.get_or_insert(error);
            }
            drop(remove(&parent.node, &child.node));
        }
    }
}

/// Takes the follow-ups of a node that has lost its last handle.
pub(super) fn take_all(parent: &Node) -> Vec<Event> {
    let follow_ups = std::mem::take(&mut parent.relations().follow_ups);
    let orphan = |link: Link| {
        link.node.relations().follow_up_of.remove(&parent.info.id);
        Event(Some(link))
    };
    follow_ups.into_values().map(orphan).collect()
}

fn remove(parent: &Node, child: &Node) -> Event {
    let link = parent.relations().follow_ups.remove(&child.info.id);
    child.relations().follow_up_of.remove(&parent.info.id);
    Event(link)
}

/// Whether `to` is `from`, or among its follow-ups or theirs. The search goes from both ends and
/// stops with the shorter, so that a chain takes linear time to build in either direction.
fn leads_to(from: &Arc<Node>, to: &Arc<Node>) -> bool {
    let upward = walk([Arc::clone(to)], |node| {
        let relations = node.relations();
        relations
            .follow_up_of
            .values()
            .filter_map(Weak::upgrade)
            .collect()
    });
    let downward = walk([Arc::clone(from)], |node| {
        let relations = node.relations();
        relations
            .follow_ups
            .values()
            .map(|link| Arc::clone(&link.node))
            .collect()
    });
    let mut pairs = upward.zip(downward);
    pairs.any(|(above, below)| Arc::ptr_eq(&above, from) || Arc::ptr_eq(&below, to))
}
