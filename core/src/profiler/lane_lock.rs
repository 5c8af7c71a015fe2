//! The lock round a lane, as those who record and those who read take it.
//!
//! A driver blocks the thread that records on a stream which is far behind, and on a hung GPU it
//! does so for ever. That thread holds the lane's lock, so readers pass such a lane over.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::Counts;
use super::lane::Lane;

/// Markers that are read back under one hold of the lock, which keeps spans from beginning.
const READ_BATCH: usize = 128;
/// How long a reader waits for a thread that is recording.
const PATIENCE: Duration = Duration::from_millis(10);
/// How long after that readers do not wait at all.
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(super) type SharedLane = Arc<LaneLock>;

pub(super) struct LaneLock {
    lane: Mutex<Lane>,
    /// Readers take turns here first, so that none takes another for a thread that is stuck.
    last_visit: Mutex<Visit>,
}

#[derive(Default)]
struct Visit {
    counts: Counts,
    gave_up: Option<Instant>,
}

impl LaneLock {
    pub(super) fn new(lane: Lane) -> SharedLane {
        Arc::new(Self {
            lane: Mutex::new(lane),
            last_visit: Mutex::default(),
        })
    }

    /// Waits for any driver call that is under way on the lane.
    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, Lane> {
        self.lane.lock()
    }

    /// Runs `action` on the lane, unless a thread is stuck in it.
    pub(super) fn visit<T>(&self, action: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        let mut visit = self.last_visit.lock();
        let mut lane = match self.lane.try_lock() {
            Some(lane) => lane,
            None if visit.gave_up.is_some_and(|at| at.elapsed() < RETRY_AFTER) => return None,
            None => self.lane.try_lock_for(PATIENCE).or_else(|| {
                visit.gave_up = Some(Instant::now());
                None
            })?,
        };
        let value = action(&mut lane);
        (visit.counts, visit.gave_up) = (lane.counts(), None);
        MutexGuard::unlock_fair(lane);
        Some(value)
    }

    /// The lane's counts, as they were at the last visit if it is stuck.
    pub(super) fn counts(&self) -> Counts {
        self.visit(|_| ());
        self.last_visit.lock().counts
    }

    /// Reads back up to `limit` markers, and returns how many. It works in batches, so that other
    /// threads' spans get a turn, and calls `after_batch` under the lock after each.
    pub(super) fn read_back(
        &self,
        mut limit: usize,
        mut after_batch: impl FnMut(&mut Lane),
    ) -> usize {
        let mut read = 0;
        loop {
            let batch = self.visit(|lane| {
                // Markers that are recorded later are left, or a busy thread could keep this going.
                limit = limit.min(read + lane.unread());
                let batch = lane.read_back(READ_BATCH.min(limit - read));
                after_batch(lane);
                batch
            });
            read += batch.unwrap_or(0);
            if batch != Some(READ_BATCH) {
                return read;
            }
        }
    }

    /// Reads back all that has completed, and leaves its delivery to a collection.
    pub(super) fn catch_up(&self) {
        let mut orphans = Vec::new();
        self.read_back(usize::MAX, |lane| orphans.append(lane.orphans()));
    }
}
