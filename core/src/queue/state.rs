//! What a queue shares with its events, which may outlive it.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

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
    /// Observers are shown events, so their type belongs to a higher layer.
    pub(super) observers: Option<Box<dyn Any + Send + Sync>>,
}

impl QueueState {
    pub(super) fn lane(&self, index: usize) -> Option<MappedMutexGuard<'_, Lane>> {
        MutexGuard::try_map(self.lanes[index].lock(), Option::as_mut).ok()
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
