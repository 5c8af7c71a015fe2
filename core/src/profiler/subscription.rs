//! What a thread needs to read a profiler back on the program's behalf, and to sleep in between.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use slab::Slab;

use super::lane_lock::Reader;
use super::{Profiler, Record, Shared};

/// The wakers of a profiler's subscriptions.
#[derive(Default)]
pub(super) struct Listeners(Mutex<Slab<Waker>>);

impl Listeners {
    #[cold]
    pub(super) fn wake(&self) {
        self.0.lock().iter().for_each(|(_, it)| it.wake_by_ref());
    }
}

/// Whether a subscriber has more to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    Busy,
    /// Nothing until it is woken.
    Idle,
    /// The program has dropped the profiler, and everything has been taken.
    Over,
}

/// A hold on a profiler that does not count as the program's use of it.
pub(crate) struct Subscription {
    pub(super) shared: Arc<Shared>,
    listener: usize,
    inbox: Option<usize>,
    handled: AtomicU64,
}

impl Subscription {
    /// A subscription that gets no records. `waker` is woken by the first marker after it was
    /// [idle](Activity::Idle), and when the program drops the profiler.
    pub(super) fn new(profiler: &Profiler, waker: Waker) -> Self {
        Self {
            shared: Arc::clone(&profiler.shared),
            listener: profiler.shared.listeners.0.lock().insert(waker),
            inbox: None,
            handled: AtomicU64::new(0),
        }
    }

    /// As [`new`](Self::new), but it gets every record, and `hurry` is woken when many of those wait.
    /// There is none in a forked child.
    pub(crate) fn to_records(profiler: &Profiler, waker: Waker, hurry: Waker) -> Option<Self> {
        let inbox = profiler
            .shared
            .lock(&profiler.shared.ledger)?
            .inboxes
            .open(hurry);
        let mut subscription = Self::new(profiler, waker);
        subscription.inbox = Some(inbox);
        Some(subscription)
    }

    pub(crate) fn is_to(&self, profiler: &Profiler) -> bool {
        Arc::ptr_eq(&self.shared, &profiler.shared)
    }

    pub(crate) fn is_profiler_dropped(&self) -> bool {
        self.shared.is_dropped()
    }

    pub(crate) fn read_back(&self) {
        let reader = self.inbox.map_or(Reader::LOOKING, |_| Reader::COLLECTING);
        self.shared.read_back(usize::MAX, reader);
    }

    /// **Blocks** until every span that has ended is delivered, or for `timeout`.
    pub(crate) fn wait(&self, timeout: Duration) {
        // What is not delivered in time shows in `left`.
        let _ = self.shared.wait(timeout);
    }

    /// Moves its records to the empty `buffer`.
    pub(crate) fn take(&self, buffer: &mut VecDeque<Record>) {
        let garbage = self
            .inbox
            .map(|inbox| self.shared.ledger.lock().inboxes.take_for(inbox, buffer));
        drop(garbage);
    }

    fn waiting(&self) -> usize {
        let ledger = self.shared.ledger.lock();
        self.inbox.map_or(0, |it| ledger.inboxes.waiting_for(it))
    }

    /// Notes that the subscriber is done with this many of the records that it took.
    pub(crate) fn note_handled(&self, records: usize) {
        self.handled.fetch_add(records as u64, Ordering::Relaxed);
    }

    /// How many spans are pending, or have records that were due to it and are not handled.
    pub(crate) fn left(&self) -> u64 {
        let mut pending = self.shared.counts().pending;
        // A stuck stream's counts are old, and lack at least the span that is stuck.
        self.shared.for_each_lane(0, |lane| {
            pending += u64::from(lane.visit(|_| ()).is_none());
        });
        let ledger = self.shared.ledger.lock();
        let due = self.inbox.map_or(0, |it| ledger.inboxes.ever_added_for(it));
        pending + due - self.handled.load(Ordering::Relaxed)
    }

    pub(crate) fn activity(&self) -> Activity {
        // Asked first, as spans can begin until it is true.
        let is_dropped = self.is_profiler_dropped();
        let mut is_idle = true;
        self.shared.for_each_lane(0, |lane| {
            let visit = lane.try_visit(|lane| {
                lane.wakes_listeners |= lane.is_idle();
                lane.is_idle()
            });
            is_idle &= visit == Some(true);
        });
        for graphs in self.shared.graphs() {
            is_idle &= graphs.is_idle(is_dropped);
        }
        match (is_idle && self.waiting() == 0, is_dropped) {
            (true, true) => Activity::Over,
            // Spans that are sampled out wake nobody, and a budget should see that load fall.
            (true, false) if !self.shared.sampler.is_throttled() => Activity::Idle,
            _ => Activity::Busy,
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if !self.shared.is_inherited() {
            self.shared.listeners.0.lock().remove(self.listener);
            let left = self
                .inbox
                .map(|inbox| self.shared.ledger.lock().inboxes.close(inbox));
            drop(left);
        }
    }
}
