//! What a queue shares with its events, which may outlive it.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::backlog::Backlog;
use super::errors::AsyncErrors;
use super::info::QueueInfo;
use super::{lane, node};
use crate::backend::ClockDomain;

pub(super) type Node = node::Node<QueueState>;
pub(super) type Link = node::Link<QueueState>;
pub(super) type Description<'a> = node::Description<'a, QueueState>;
pub(super) type Lane = lane::Lane<QueueState>;

/// Once the queue is dropped and its work has been read, this holds nothing of the driver's.
pub(super) struct QueueState {
    pub(super) info: QueueInfo,
    pub(super) domain: Arc<ClockDomain>,
    pub(super) errors: AsyncErrors,
    /// One for each stream. It is empty until the stream is first used, and again once finished.
    pub(super) lanes: Box<[Mutex<Option<Lane>>]>,
    pub(super) backlog: Mutex<Backlog<Arc<Node>>>,
    /// The backlog's length, so that most submissions need not lock it.
    pub(super) held: AtomicUsize,
    /// Nothing more can be submitted.
    pub(super) is_closed: AtomicBool,
    /// Observers are shown events, so their type belongs to a higher layer.
    pub(super) observers: Option<Box<dyn Any + Send + Sync>>,
}

impl QueueState {
    pub(super) fn lane(&self, index: usize) -> Option<MappedMutexGuard<'_, Lane>> {
        MutexGuard::try_map(self.lanes[index].lock(), Option::as_mut).ok()
    }

    /// Changes a lane that is open, and frees it if that leaves it finished.
    pub(super) fn update_lane<T>(
        &self,
        index: usize,
        change: impl FnOnce(&mut Lane) -> T,
    ) -> Option<T> {
        let mut slot = self.lanes[index].lock();
        let value = change(slot.as_mut()?);
        // A stream's destructor may be the program's, so it runs after the lock is released.
        let finished = slot.take_if(|lane| lane.is_finished());
        drop((slot, finished));
        Some(value)
    }

    /// Has the lanes keep only what the pending commands that somebody still holds need.
    pub(super) fn close(self: &Arc<Self>) {
        self.is_closed.store(true, Ordering::SeqCst);
        let lanes = (0..self.lanes.len()).map(|lane| (Arc::clone(self), lane));
        let mut unclosed: Vec<_> = lanes.collect();
        while let Some((queue, lane)) = unclosed.pop() {
            // What a lane gives up may be all that held a command of another.
            for awaited in queue.update_lane(lane, Lane::close).unwrap_or_default() {
                let queue = awaited.queue.upgrade();
                let closed = queue.filter(|queue| queue.is_closed.load(Ordering::SeqCst));
                unclosed.extend(closed.zip(awaited.position().map(|at| at.lane)));
            }
        }
    }

    pub(super) fn link(self: &Arc<Self>, node: Arc<Node>) -> Link {
        Link {
            node,
            queue: Some(Arc::clone(self)),
        }
    }
}

impl Drop for QueueState {
    fn drop(&mut self) {
        if self.domain.is_inherited() {
            // Dropping a lane would take locks that a thread of the parent may have held.
            std::mem::forget(std::mem::take(&mut self.lanes));
        } else {
            self.errors.deliver_unasked();
        }
    }
}
