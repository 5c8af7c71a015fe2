//! Leads from a track to the lane of the stream that its handle names on the calling thread.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::lane_lock::SharedLane;
use super::pending::Slot;
use super::{Shared, SpanId};
use crate::backend::{Result, Stream};
use crate::clock::Clock;

thread_local! {
    /// Its address names the thread, and it dies with the thread.
    static THIS_THREAD: Arc<()> = Arc::new(());
}

pub(super) enum Route {
    Fixed(SharedLane),
    PerThread(PerThread),
}

/// The lanes of a handle that names a different stream on each thread.
pub(super) struct PerThread {
    clock: Arc<Clock>,
    stream: Box<dyn Fn() -> Box<dyn Stream> + Send + Sync>,
    lanes: Mutex<Vec<(Weak<()>, SharedLane)>>,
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
    pub(super) fn lane_here(&self, shared: &Shared) -> Option<SharedLane> {
        self.known_lane_here().or_else(|| {
            let thread = THIS_THREAD.try_with(Arc::downgrade).ok()?;
            let mut lanes = self.lanes.lock();
            // A token may outlive the thread that began it.
            lanes
                .retain(|(thread, lane)| thread.strong_count() > 0 || lane.lock().has_open_spans());
            let mut registry = shared.registry.lock();
            let lane = registry
                .add_lane(&self.clock, (self.stream)(), &shared.limits)
                .ok()?;
            lanes.push((thread, Arc::clone(&lane)));
            Some(lane)
        })
    }

    fn known_lane_here(&self) -> Option<SharedLane> {
        let here = THIS_THREAD.try_with(Arc::as_ptr).ok()?;
        let lanes = self.lanes.lock();
        let (_, lane) = lanes.iter().find(|(thread, _)| thread.as_ptr() == here)?;
        Some(Arc::clone(lane))
    }

    /// The lane of an open span, and whether that is the calling thread's.
    pub(super) fn lane_of(&self, slot: Slot, id: SpanId) -> Option<(SharedLane, bool)> {
        let holds = |lane: &SharedLane| lane.lock().holds(slot, id);
        if let Some(lane) = self.known_lane_here().filter(holds) {
            return Some((lane, true));
        }
        let lanes = self.lanes.lock();
        let (_, lane) = lanes.iter().find(|(_, lane)| holds(lane))?;
        Some((Arc::clone(lane), false))
    }
}
