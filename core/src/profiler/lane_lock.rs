//! The lock round a lane, as those who record and those who read take it.
//!
//! A driver blocks the thread that records on a stream which is far behind, and on a hung GPU it
//! does so for ever. That thread holds the lane's lock, so readers pass such a lane over.

#![allow(
    clippy::inline_always,
    reason = "see the note on speed in the `lane` module"
)]

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::lane::{Lane, LaneId, READ_BATCH};
use super::record::Attachments;
use super::{Counts, Shared};
use crate::backend::Timestamp;

/// How long a reader waits for a thread that is recording, before it takes the lane to be stuck.
const PATIENCE: Duration = Duration::from_millis(10);

/// How markers are read back.
#[derive(Clone, Copy)]
pub(super) struct Reader {
    /// It waits for a lane that is in use, unless that is stuck.
    is_patient: bool,
    /// The records are about to be taken, so more of them may wait than otherwise.
    pub(super) is_collecting: bool,
}

impl Reader {
    pub(super) const COLLECTING: Self = Self {
        is_patient: true,
        is_collecting: true,
    };
    /// For a snapshot, or another look at what has finished.
    pub(super) const LOOKING: Self = Self {
        is_patient: true,
        is_collecting: false,
    };
    /// In a loop that has a timeout, and collects at its end.
    pub(super) const WAITING: Self = Self {
        is_patient: false,
        is_collecting: true,
    };
    pub(super) const POLLING: Self = Self {
        is_patient: false,
        is_collecting: false,
    };
}

pub(super) type SharedLane = Arc<LaneLock>;

pub(super) struct LaneLock {
    pub(super) id: LaneId,
    lane: Mutex<Lane>,
    /// Readers queue here first, so that none takes another for a thread that is stuck.
    last_visit: Mutex<Visit>,
    /// No span that the lane has yet to deliver starts before this many nanoseconds.
    earliest_start: AtomicU64,
}

#[derive(Default)]
struct Visit {
    counts: Counts,
    was_stuck: bool,
}

impl From<Lane> for SharedLane {
    fn from(lane: Lane) -> Self {
        Arc::new(LaneLock {
            id: lane.id,
            lane: Mutex::new(lane),
            last_visit: Mutex::default(),
            earliest_start: AtomicU64::new(u64::MAX),
        })
    }
}

impl LaneLock {
    /// Runs `action` on the lane, after any driver call that is under way on it.
    #[inline(always)]
    pub(super) fn with<T>(&self, action: impl FnOnce(&mut Lane) -> T) -> T {
        let mut lane = self.lane.lock();
        let (value, garbage) = self.run(&mut lane, action);
        drop(lane);
        drop(garbage);
        value
    }

    /// Runs `action` on the lane, unless a thread is stuck in it.
    pub(super) fn visit<T>(&self, action: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        self.visit_as(Reader::LOOKING, action)
    }

    /// Runs `action` on the lane, if it is not in use.
    pub(super) fn try_visit<T>(&self, action: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        self.visit_as(Reader::POLLING, action)
    }

    fn visit_as<T>(&self, reader: Reader, action: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        let mut visit = if reader.is_patient {
            self.last_visit.lock()
        } else {
            self.last_visit.try_lock()?
        };
        let mut lane = if reader.is_patient && !visit.was_stuck {
            visit.was_stuck = true;
            self.lane.try_lock_for(PATIENCE)?
        } else {
            self.lane.try_lock()?
        };
        let (value, garbage) = self.run(&mut lane, action);
        (visit.counts, visit.was_stuck) = (lane.counts(), false);
        MutexGuard::unlock_fair(lane);
        drop(visit);
        drop(garbage);
        Some(value)
    }

    /// Keeps `earliest_start` true through `action`, and takes the lane's garbage.
    #[inline(always)]
    fn run<T>(
        &self,
        lane: &mut Lane,
        action: impl FnOnce(&mut Lane) -> T,
    ) -> (T, Option<Vec<Attachments>>) {
        let publish = |time: Timestamp| {
            self.earliest_start
                .store(time.as_nanos(), Ordering::Release);
        };
        if lane.spans.len() == 0 {
            publish(lane.spans.earliest_start());
        }
        let value = action(lane);
        if lane.spans.len() == 0 {
            publish(Timestamp::MAX);
        } else if !lane.spans.has_finished() {
            publish(lane.spans.earliest_start());
        }
        let has_garbage = !lane.garbage.is_empty();
        (value, has_garbage.then(|| mem::take(&mut lane.garbage)))
    }

    pub(super) fn earliest_start(&self) -> Timestamp {
        Timestamp::from_nanos(self.earliest_start.load(Ordering::Acquire))
    }

    /// The lane's counts, as they were at the last visit if it is stuck.
    pub(super) fn counts(&self) -> Counts {
        self.visit(|_| ());
        self.last_visit.lock().counts
    }

    /// Reads back up to `limit` markers, delivers their spans, and returns how many were read. It
    /// works in batches, between which other threads can begin spans.
    pub(super) fn read_back(&self, shared: &Shared, mut limit: usize, reader: Reader) -> usize {
        let mut read = 0;
        while let Some((batch, is_undelivered)) = self.visit_as(reader, |lane| {
            // Markers that are recorded later are left, or a busy thread could keep this going.
            limit = limit.min(read + lane.unread());
            let batch = lane.read_back(shared, READ_BATCH.min(limit - read), reader.is_collecting);
            (batch, lane.spans.has_finished())
        }) {
            read += batch;
            if is_undelivered && reader.is_patient {
                drop(shared.ledger.lock());
            } else if batch < READ_BATCH {
                break;
            }
        }
        read
    }
}
