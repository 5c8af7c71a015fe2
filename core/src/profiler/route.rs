//! Leads from a track to the lane of the stream that its handle names on the calling thread.

use std::borrow::Cow;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Shared;
use super::lane::LaneId;
use super::lane_lock::SharedLane;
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
        let domain = stream.domain();
        let clock = shared.registry.lock().clock_of(domain)?;
        let stream = stream.clone();
        Ok(if stream.is_per_thread() {
            Self::PerThread(PerThread {
                clock,
                stream: Box::new(move || Box::new(stream.clone())),
                lanes: Mutex::default(),
            })
        } else {
            Self::Fixed(shared.add_lane(&clock, Box::new(stream))?)
        })
    }

    /// The calling thread's lane; `None` past the limit on streams, or if the thread is exiting.
    pub(super) fn lane_here(&self, shared: &Shared) -> Option<Cow<'_, SharedLane>> {
        match self {
            Self::Fixed(lane) => Some(Cow::Borrowed(lane)),
            Self::PerThread(lanes) => lanes.find().or_else(|| lanes.add(shared)).map(Cow::Owned),
        }
    }

    /// The lane of an open span, and whether it is the calling thread's; `None` in a forked child.
    pub(super) fn lane_of(
        &self,
        shared: &Shared,
        id: LaneId,
    ) -> Option<(Cow<'_, SharedLane>, bool)> {
        match self {
            _ if shared.is_inherited() => None,
            Self::Fixed(lane) => Some((Cow::Borrowed(lane), true)),
            Self::PerThread(lanes) => match lanes.find().filter(|lane| lane.id == id) {
                Some(lane) => Some((Cow::Owned(lane), true)),
                None => Some((Cow::Owned(shared.registry.lock().lane(id)?), false)),
            },
        }
    }
}

impl PerThread {
    #[inline(never)]
    fn find(&self) -> Option<SharedLane> {
        let here = THIS_THREAD.try_with(Arc::as_ptr).ok()?;
        let lanes = self.lanes.lock();
        let (_, lane) = lanes.iter().find(|(thread, _)| thread.as_ptr() == here)?;
        Some(Arc::clone(lane))
    }

    #[cold]
    fn add(&self, shared: &Shared) -> Option<SharedLane> {
        let thread = THIS_THREAD.try_with(Arc::downgrade).ok()?;
        let mut lanes = self.lanes.lock();
        lanes.retain(|(thread, _)| thread.strong_count() > 0);
        drop(lanes);
        let lane = shared.add_lane(&self.clock, (self.stream)()).ok()?;
        self.lanes.lock().push((thread, Arc::clone(&lane)));
        Some(lane)
    }
}
