//! Reads markers back across lanes and queues, dependencies first. Nothing here waits.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::lane::{Marker, Progress, Trouble};
use super::node::{Origin, Outcome, Position};
use super::state::{Lane, Link, Node, QueueState};
use crate::backend::{ErrorKind, Result, Timestamp};

/// A sweep hands a batch to the device once it has this many commands.
const LONGEST_BATCH: u64 = 512;
/// Events are mostly asked in order, so this many more commands are read while the lane is locked.
const READ_AHEAD: u64 = 32;

type Troubles = VecDeque<Trouble<QueueState>>;

impl QueueState {
    /// Reads back all that has completed. Returns how many commands and waits are left.
    pub(super) fn sweep(&self) -> usize {
        let mut pending = 0;
        for lane in 0..self.lanes.len() {
            let index = u64::MAX;
            self.read_back(Position { lane, index });
            let Some((left, next)) = self.lane(lane).map(|it| (it.pending(), it.next_index()))
            else {
                continue;
            };
            pending += left;
            if let Some(index) = next.checked_sub(LONGEST_BATCH) {
                // The next sweep tries again, and a wait reports the failure.
                let _ = self.flush_through(Position { lane, index });
            }
        }
        pending
    }

    pub(super) fn report_errors(&self) -> Result<()> {
        self.domain.check_process("report errors")?;
        self.sweep();
        self.errors.deliver()
    }

    /// Sees that the command at `position` has been handed to the device.
    pub(super) fn flush_through(&self, position: Position) -> Result<()> {
        if !self.domain.quirks().batches {
            return Ok(());
        }
        let lane = self.lane(position.lane);
        let unflushed = lane.filter(|lane| position.index >= lane.flushed_before);
        if let Some((stream, next)) = unflushed.map(|it| (Arc::clone(&it.stream), it.next_index()))
        {
            stream.flush()?;
            if let Some(mut lane) = self.lane(position.lane) {
                lane.flushed_before = next;
            }
        }
        Ok(())
    }

    fn read_back(&self, target: Position) {
        let mut troubles = Troubles::new();
        self.read_with_dependencies(target, &mut troubles);
        pass_on(troubles);
    }

    /// A lane is stuck only at its oldest entry, and only on an older one. So no lane is on the
    /// stack twice, however long the chain of dependencies.
    fn read_with_dependencies(&self, target: Position, troubles: &mut Troubles) {
        let mut stack = SmallVec::<[(Arc<Self>, Position); 4]>::new();
        loop {
            let top = stack.last().map(|(queue, position)| (&**queue, *position));
            let (queue, position) = top.unwrap_or((self, target));
            let read = |lane: &mut Lane| lane.read(position.index, &queue.errors, troubles);
            match queue
                .update_lane(position.lane, read)
                .unwrap_or(Progress::Reached)
            {
                Progress::Reached if stack.pop().is_some() => {}
                Progress::Needs(node) => match node.queue.upgrade().zip(node.position()) {
                    Some(dependency) => stack.push(dependency),
                    None if poll_native(&node, troubles) => {}
                    // It is a pending native event, or its queue is being dropped, which settles it.
                    None => return,
                },
                Progress::Reached | Progress::Pending => return,
            }
        }
    }
}

/// Settles an adopted event if it has finished, and returns whether the node has an outcome.
fn poll_native(node: &Arc<Node>, troubles: &mut Troubles) -> bool {
    if let Origin::Native(event) = &node.origin {
        match event.query() {
            Ok(false) => {}
            Ok(true) => node.settle(Outcome::Untimed(ErrorKind::NoQueue, None), None),
            Err(error) => {
                node.settle(Outcome::failed(error), None);
                troubles.push_back(Trouble::Failed(Arc::clone(node)));
            }
        }
    }
    node.outcome().is_some()
}

/// Fails everything on a device that depends on a failure. Their streams may wait for ever on a
/// lost device, so their own markers cannot be relied on to tell.
fn pass_on(mut troubles: Troubles) {
    while let Some(trouble) = troubles.pop_front() {
        match trouble {
            Trouble::Failed(node) => {
                let dependents = std::mem::take(&mut node.relations().enqueued_dependents);
                for dependent in dependents.iter().filter_map(Weak::upgrade) {
                    if let Some(error) = node.error_for_dependents() {
                        let queue = dependent.queue.upgrade();
                        let errors = queue.as_ref().map(|queue| &queue.errors);
                        dependent.settle(Outcome::failed(error), errors);
                        troubles.push_back(Trouble::Failed(dependent));
                    }
                }
            }
            Trouble::Suspect(node) if node.outcome().is_some() => {}
            Trouble::Suspect(node) => match node.queue.upgrade().zip(node.position()) {
                Some((queue, position)) => {
                    if let Some(mut lane) = queue.lane(position.lane) {
                        lane.suspect();
                    }
                    queue.read_with_dependencies(position, &mut troubles);
                }
                None => drop(poll_native(&node, &mut troubles)),
            },
        }
    }
}

impl Link {
    /// The outcome, if there is one by now.
    pub(super) fn poll(&self) -> Option<&Outcome> {
        self.node.outcome().or_else(|| {
            self.read_back();
            self.node.outcome()
        })
    }

    /// As [`poll`](Self::poll), after a driver error that a lost device would explain.
    pub(super) fn poll_suspect(&self) -> Option<&Outcome> {
        pass_on([Trouble::Suspect(Arc::clone(&self.node))].into());
        self.node.outcome()
    }

    fn read_back(&self) {
        let mut troubles = Troubles::new();
        if let Some((queue, position)) = self.place() {
            if let Err(error) = queue.flush_through(position) {
                self.node
                    .settle(Outcome::failed(error), Some(&queue.errors));
                troubles.push_back(Trouble::Failed(Arc::clone(&self.node)));
            }
            let index = position.index + READ_AHEAD;
            queue.read_with_dependencies(Position { index, ..position }, &mut troubles);
        } else {
            poll_native(&self.node, &mut troubles);
        }
        pass_on(troubles);
    }

    /// The queue and the position of a command that went to a device.
    pub(super) fn place(&self) -> Option<(&QueueState, Position)> {
        self.queue.as_deref().zip(self.node.position())
    }

    /// The backend's event that completes with this, unless that has been read back.
    pub(super) fn end_marker(&self) -> Result<Option<Marker>> {
        if let Origin::Native(event) = &self.node.origin {
            return Ok(Some(Arc::clone(event)));
        }
        let Some((queue, position)) = self.place() else {
            return Ok(None);
        };
        queue.flush_through(position)?;
        let lane = queue.lane(position.lane);
        Ok(lane.and_then(|lane| lane.end_marker(position.index).cloned()))
    }

    /// The start of work that was running at the last [`poll`](Self::poll), and still is.
    pub(super) fn running_since(&self) -> Option<Result<Timestamp>> {
        if let Some((queue, position)) = self.place() {
            let start = queue.lane(position.lane)?.start_of(position.index)?;
            return Some(start.map(|start| start.time));
        }
        match &self.node.origin {
            Origin::Host { started, .. } => started.get().copied().map(Ok),
            _ => None,
        }
    }
}
