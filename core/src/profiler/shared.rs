//! The state that a profiler's handles share, and the work that spans all of its streams.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard, ReentrantMutex};

use super::builder::Hook;
use super::flight::Suspects;
use super::graph::Graphs;
use super::lane::Lane;
use super::lane_lock::{Reader, SharedLane};
use super::ledger::Ledger;
use super::registry::Registry;
use super::sampling::Sampler;
use super::subscription::Listeners;
use super::{Counts, Limits, Record, SpanId};
use crate::backend::{ClockDomain, Error, ErrorKind, HostClock, Result, Stream};
use crate::clock::Clock;
use crate::recorder::poll_until;

pub(super) struct Shared {
    /// Tells this profiler's spans from others' when a parent is looked for.
    pub(super) id: SpanId,
    /// The first context's domain, which stands for all in telling the time and noticing a fork.
    pub(super) domain: Arc<ClockDomain>,
    pub(super) limits: Limits,
    pub(super) hooks: Vec<Hook>,
    pub(super) sampler: Sampler,
    pub(super) registry: Mutex<Registry>,
    pub(super) ledger: Mutex<Ledger>,
    pub(super) graphs: Graphs,
    pub(super) suspects: Suspects,
    pub(super) listeners: Listeners,
    pub(super) last_error: Mutex<Option<Error>>,
    /// Buffers that are reused, so that collecting allocates nothing.
    pub(super) spare_records: Mutex<VecDeque<Record>>,
    spare_lanes: Mutex<Vec<SharedLane>>,
    /// Which lane a limited collection starts with, so that none starves.
    first_lane: AtomicUsize,
    pauses: AtomicUsize,
    /// Held round the driver calls that are no lane's. Only a pause ever waits for it.
    calling: ReentrantMutex<()>,
    /// The program has dropped its last handle, so no more spans can begin.
    is_dropped: AtomicBool,
}

/// Held by the program's handles but not by collectors, which thereby learn when to let go.
pub(super) struct InUse(pub(super) Arc<Shared>);

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.is_dropped.store(true, Ordering::SeqCst);
        if !self.0.is_inherited() {
            self.0.listeners.wake();
        }
    }
}

impl Shared {
    pub(super) fn new(
        domain: Arc<ClockDomain>,
        limits: Limits,
        hooks: Vec<Hook>,
        sampler: Sampler,
        registry: Registry,
        ledger: Ledger,
        graphs: Graphs,
    ) -> Self {
        Self {
            id: SpanId::block(1).take(),
            domain,
            limits,
            hooks,
            sampler,
            registry: Mutex::new(registry),
            ledger: Mutex::new(ledger),
            graphs,
            suspects: Suspects::default(),
            listeners: Listeners::default(),
            last_error: Mutex::default(),
            spare_records: Mutex::default(),
            spare_lanes: Mutex::default(),
            first_lane: AtomicUsize::new(0),
            pauses: AtomicUsize::new(0),
            calling: ReentrantMutex::new(()),
            is_dropped: AtomicBool::new(false),
        }
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.domain.is_inherited()
    }

    pub(super) fn is_dropped(&self) -> bool {
        self.is_dropped.load(Ordering::SeqCst)
    }

    pub(super) fn host(&self) -> &dyn HostClock {
        self.domain.host()
    }

    /// Takes one of the profiler's locks, except in a forked child, where it may be held for ever.
    pub(super) fn lock<'a, T>(&self, mutex: &'a Mutex<T>) -> Option<MutexGuard<'a, T>> {
        (!self.is_inherited()).then(|| mutex.lock())
    }

    /// Calls `action` on each lane, starting from the `first`, with no lock held.
    pub(super) fn for_each_lane(&self, first: usize, action: impl FnMut(SharedLane)) {
        let Some(mut lanes) = self
            .lock(&self.spare_lanes)
            .map(|mut it| mem::take(&mut *it))
        else {
            return;
        };
        lanes.clone_from(&self.registry.lock().lanes);
        let first = first.checked_rem(lanes.len()).unwrap_or(0);
        lanes.rotate_left(first);
        lanes.drain(..).for_each(action);
        *self.spare_lanes.lock() = lanes;
    }

    /// Notes that the program takes records itself, so that they are kept for it beside any sink's.
    pub(super) fn expect_collection(&self) {
        if let Some(mut ledger) = self.lock(&self.ledger) {
            ledger.inboxes.program_collects = true;
        }
    }

    /// Reads back up to `markers` completed markers, and delivers the spans that they finish.
    pub(super) fn read_back(&self, mut markers: usize, reader: Reader) {
        if self.is_inherited() {
            return;
        }
        let first = match markers {
            usize::MAX => 0,
            _ => self.first_lane.fetch_add(1, Ordering::Relaxed) + 1,
        };
        self.for_each_lane(first, |lane| {
            markers -= lane.read_back(self, markers, reader);
        });
        for graphs in self.graphs() {
            markers -= graphs.read_back(self, markers, reader.is_collecting);
        }
        self.retire_lanes();
        self.sampler.replan_if_due(self);
    }

    /// **Blocks** until every span that has ended is delivered.
    pub(super) fn wait(&self, timeout: Duration) -> Result<()> {
        const OPERATION: &str = "wait for spans";
        self.domain.check_process(OPERATION)?;
        let mut awaited = Vec::new();
        self.for_each_lane(0, |lane| awaited.push((lane, None)));
        let mut replays: Vec<_> = self.graphs().map(|graphs| (graphs, None)).collect();
        let finished = poll_until(self.host(), timeout, || {
            replays.retain_mut(|(graphs, launched)| {
                graphs.read_back(self, usize::MAX, true);
                !graphs.has_settled(launched.get_or_insert_with(|| graphs.launched()))
            });
            awaited.retain_mut(|(lane, end)| {
                *end = end.or_else(|| lane.try_visit(|lane| lane.flush(self)));
                lane.read_back(self, usize::MAX, Reader::WAITING);
                end.and_then(|end| lane.try_visit(|lane| lane.has_delivered(end))) != Some(true)
            });
            (awaited.is_empty() && replays.is_empty()).then_some(())
        });
        finished.ok_or(Error::new(ErrorKind::TimedOut, OPERATION))?;
        self.retire_lanes();
        self.sampler.replan_if_due(self);
        Ok(())
    }

    pub(super) fn counts(&self) -> Counts {
        let Some(registry) = self.lock(&self.registry) else {
            return Counts::default();
        };
        // Taken together, so that a lane which is retired meanwhile counts once.
        let (mut counts, lanes) = (registry.counts(), registry.lanes.clone());
        drop(registry);
        for lane in lanes {
            counts += lane.counts();
        }
        self.graphs().for_each(|graphs| counts += graphs.counts());
        counts.unclaimed = self.ledger.lock().inboxes.unclaimed;
        counts
    }

    pub(super) fn add_lane(
        &self,
        clock: &Arc<Clock>,
        stream: Box<dyn Stream>,
    ) -> Result<SharedLane> {
        // A program that never collects has no other occasion to free the streams it has dropped.
        let unused = self.registry.lock().unused_lanes();
        for lane in unused {
            lane.read_back(self, usize::MAX, Reader::POLLING);
        }
        self.retire_lanes();

        let id = self.registry.lock().next_lane_id();
        let lane = Lane::new(id, clock, stream, &self.limits).into();
        let added = self.registry.lock().add_lane(&lane, &self.limits);
        added.map(|()| lane)
    }

    /// Drops the lanes that nobody can add to, once they are empty.
    fn retire_lanes(&self) {
        self.unless_paused(|| {
            let retired = self.registry.lock().take_finished_lanes();
            drop(retired);
        });
    }

    /// Makes driver calls that are no lane's and can wait, unless another thread is making some.
    pub(super) fn unless_paused<T>(&self, calls: impl FnOnce() -> T) -> Option<T> {
        let _calling = self.calling.try_lock()?;
        (!self.is_paused()).then(calls)
    }

    /// Keeps `error` as the last, unless the program caused it on purpose, and returns its kind.
    #[cold]
    pub(super) fn note_error(&self, error: Error) -> ErrorKind {
        let kind = error.kind();
        if !matches!(
            kind,
            ErrorKind::Capturing | ErrorKind::NotTimed | ErrorKind::Abandoned
        ) {
            *self.last_error.lock() = Some(error);
        }
        kind
    }

    pub(super) fn is_paused(&self) -> bool {
        self.pauses.load(Ordering::SeqCst) > 0
    }

    pub(super) fn pause(&self) {
        let wait_for_calls = || self.for_each_lane(0, |lane| lane.with(|_| ()));
        // Healthy streams go on being timed for as long as another is stuck in the driver.
        wait_for_calls();
        self.pauses.fetch_add(1, Ordering::SeqCst);
        wait_for_calls();
        if !self.is_inherited() {
            drop(self.calling.lock());
        }
    }

    pub(super) fn resume(&self) {
        self.pauses.fetch_sub(1, Ordering::SeqCst);
    }
}
