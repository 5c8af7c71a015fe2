//! Leads from a track to the lane of the stream that its handle names on the calling thread.

use std::sync::{Arc, Weak};
use std::thread::ThreadId;

use parking_lot::Mutex;

use super::Shared;
use super::registry::SharedLane;
use crate::backend::{Result, Stream};
use crate::clock::Clock;

pub(super) enum Route {
    Fixed(SharedLane),
    PerThread(PerThread),
}

/// The lanes of a handle that names a different stream on each thread.
pub(super) struct PerThread {
    clock: Arc<Clock>,
    stream: Box<dyn Fn() -> Box<dyn Stream> + Send + Sync>,
    /// Each with a pointer that dies with its thread.
    lanes: Mutex<Vec<(Weak<ThreadId>, ThreadLane)>>,
}

#[derive(Clone)]
pub(super) struct ThreadLane {
    pub(super) lane: SharedLane,
    thread: ThreadId,
}

thread_local! {
    static ALIVE: Arc<ThreadId> = Arc::new(std::thread::current().id());
}

impl Route {
    pub(super) fn new<S: Stream + Clone>(shared: &Shared, stream: &S) -> Result<Self> {
        let mut registry = shared.registry.lock();
        let clock = registry.clock_of(stream.domain())?;
        let stream = stream.clone();
        Ok(if stream.is_per_thread() {
            Self::PerThread(PerThread {
                clock,
                stream: Box::new(move || Box::new(stream.clone())),
                lanes: Mutex::default(),
            })
        } else {
            Self::Fixed(registry.add_lane(&clock, Box::new(stream), &shared.limits)?)
        })
    }
}

impl PerThread {
    /// The calling thread's lane; `None` past the limit on streams, or if the thread is exiting.
    pub(super) fn lane(&self, shared: &Shared) -> Option<ThreadLane> {
        let alive = ALIVE.try_with(Arc::clone).ok()?;
        let mut lanes = self.lanes.lock();
        if let Some((_, lane)) = lanes.iter().find(|(_, lane)| lane.thread == *alive) {
            return Some(lane.clone());
        }
        lanes.retain(|(thread, _)| thread.strong_count() > 0);
        let lane = shared
            .registry
            .lock()
            .add_lane(&self.clock, (self.stream)(), &shared.limits);
        let lane = ThreadLane {
            lane: lane.ok()?,
            thread: *alive,
        };
        lanes.push((Arc::downgrade(&alive), lane.clone()));
        Some(lane)
    }
}

impl ThreadLane {
    pub(super) fn is_current(&self) -> bool {
        ALIVE
            .try_with(|alive| **alive == self.thread)
            .unwrap_or(false)
    }
}
