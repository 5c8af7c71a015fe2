//! What queues and events say about themselves.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::backend::DeviceInfo;
use crate::profiler::HostThread;

/// A number that is greater than zero, and than any that was given before in this process.
pub(super) fn unique_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Names an event. It is unique in the process, and a later event has a greater one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventId(u64);

impl EventId {
    /// Later than every event.
    pub(super) const MAX: Self = Self(u64::MAX);

    /// The id as a number, which is never zero.
    pub fn get(self) -> u64 {
        self.0
    }

    pub(super) fn next() -> Self {
        Self(unique_number())
    }
}

/// What an event stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// A [command](super::Queue::command).
    Command,
    /// A [kernel](super::Queue::kernel), whose range may have been empty.
    Kernel,
    /// A [barrier](super::Queue::barrier).
    Barrier,
    /// A [profiling tag](super::Queue::tag).
    Tag,
    /// A [host task](super::Queue::host_task).
    HostTask,
    /// A [`HostEvent`](super::HostEvent).
    HostEvent,
    /// A [backend's own event](super::Event::from_native).
    Native,
}

/// What is known of an event from the moment that it is made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventInfo {
    /// Its id.
    pub id: EventId,
    /// The name that it was given.
    pub name: String,
    /// What it stands for.
    pub kind: EventKind,
    /// The thread that submitted it.
    pub thread: HostThread,
    /// The events that it was told to wait for, finished or not.
    pub dependencies: Vec<EventId>,
}

/// How far an event has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    /// It is not known to have started. Without profiling, device work stays so until it ends.
    Submitted,
    /// It has started and not ended.
    Running,
    /// It has ended.
    Complete,
    /// It will never complete. [`wait`](super::Event::wait) gives the cause.
    Failed,
}

/// What a queue is called, and how it was built.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueInfo {
    /// A number that no other queue in the process has.
    pub id: u64,
    /// The name that it was given.
    pub name: Box<str>,
    /// The device that it feeds.
    pub device: DeviceInfo,
    /// Whether each command follows the one before.
    pub in_order: bool,
    /// Whether its commands are timed.
    pub profiling: bool,
}
