//! One profiler's graphs in one context, as the rest of the profiler reads them back.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::live::{Key, LiveGraphs};
use super::stamped::{Output, StampedGraph};
use crate::backend::graph::Cursor;
use crate::backend::{ErrorKind, Result, Timestamp};
use crate::clock::{Clock, StampClock};
use crate::profiler::{Counts, Shared, UnfinishedSpan};

/// How many entries are read before the lock is let go, and the least that a program which does
/// not collect reads at a time.
const BATCH: usize = 512;
/// So many graphs that are gone may always be kept.
const FEW_GRAPHS: usize = 16;
/// For how long replays may make no progress before the driver is asked whether the device works.
const STALL: Duration = Duration::from_millis(100);
/// How much earlier than the time when it was not yet in the log a stamp is likely to be placed.
const PLACING_ERROR: Duration = Duration::from_millis(1);

pub(in crate::profiler) struct ContextGraphs {
    pub(super) clock: Arc<Clock>,
    stamps: OnceLock<Arc<StampClock>>,
    /// The ledger's lock is taken under this one. Of the driver's calls, only those of a capture
    /// are made under it, and no stream can hold those up.
    pub(super) live: Mutex<LiveGraphs>,
    /// No record that is yet to be delivered starts before this many nanoseconds.
    earliest_start: AtomicU64,
}

impl ContextGraphs {
    pub(super) fn new(clock: &Arc<Clock>) -> Self {
        Self {
            clock: Arc::clone(clock),
            stamps: OnceLock::new(),
            live: Mutex::default(),
            earliest_start: AtomicU64::new(u64::MAX),
        }
    }

    /// **Blocks** the first time, while it loads the stamp kernels.
    pub(super) fn start(&self) -> Result<&StampClock> {
        if let Some(stamps) = self.stamps() {
            return Ok(stamps);
        }
        let stamps = self.clock.stamps()?;
        let cursor = Cursor::at_end(&stamps.log)?;
        Ok(self.stamps.get_or_init(|| {
            self.live.lock().cursor = cursor;
            let now = self.clock.domain().host().now();
            self.earliest_start.store(now.as_nanos(), Ordering::Release);
            stamps
        }))
    }

    pub(super) fn stamps(&self) -> Option<&StampClock> {
        self.stamps.get().map(|stamps| &**stamps)
    }

    /// Reads up to `limit` entries, delivers the replays that they finish, and returns how many it
    /// read. The only driver calls are the clock's probe, and a check on a device that is stalled.
    pub(in crate::profiler) fn read_back(
        &self,
        shared: &Shared,
        limit: usize,
        is_collecting: bool,
    ) -> usize {
        let Some(stamps) = self.stamps().filter(|_| !shared.is_paused()) else {
            return 0;
        };
        let (mut output, now) = (Output::default(), shared.host().now());
        let mut live = self.live.lock();
        // Asked first, so that all of their entries are in the log by now.
        let gone = live.gone();
        let has_news = live.cursor.is_behind_by(&stamps.log, 1);
        let is_stalled = !has_news && live.has_pending() && now >= live.progressed + STALL;
        if has_news || is_stalled {
            live.progressed = now;
        }
        drop(live);
        let health = shared.unless_paused(|| {
            has_news.then(|| stamps.ticks.renew_if_stale());
            is_stalled.then(|| stamps.check_device())?.err()
        });
        let failure = health.flatten().map(|error| error.kind());

        // Entries that come later are left, or a busy device could keep this going.
        let (limit, mut read) = (limit.min(stamps.log.layout().entries() as usize + 1), 0);
        loop {
            let mut live = self.live.lock();
            let wanted = BATCH.min(limit - read);
            let batch = live.read(shared, stamps, wanted, &mut output);
            read += batch;
            if batch < wanted {
                let is_lost = failure == Some(ErrorKind::DeviceLost);
                live.settle(shared, stamps, &gone, is_lost, &mut output);
            }
            live.deliver(shared, is_collecting, &mut output);
            if batch < wanted {
                let earliest = live.earliest_start(now) - PLACING_ERROR;
                self.earliest_start
                    .store(earliest.as_nanos(), Ordering::Release);
            }
            if batch < wanted || read == limit {
                return read;
            }
        }
    }

    /// Keeps the clock fresh and the log from going round, for a program that does not collect.
    pub(in crate::profiler) fn keep_up(&self, shared: &Shared) {
        let Some((stamps, live)) = self
            .stamps()
            .filter(|_| !shared.is_inherited())
            .and_then(|it| Some((it, self.live.try_lock()?)))
        else {
            return;
        };
        let quarter = stamps.log.layout().entries().div_ceil(4);
        let has_news = live.cursor.is_behind_by(&stamps.log, 1);
        let step = live.cursor.is_behind_by(&stamps.log, quarter).then(|| {
            let largest = live.graphs.values().map(|it| it.plan.stamps.len()).max();
            BATCH.max(2 * largest.unwrap_or(0))
        });
        drop(live);
        if let Some(step) = step {
            self.read_back(shared, step, false);
        } else if has_news {
            shared.unless_paused(|| stamps.ticks.renew_if_stale());
        }
    }

    /// Lets go of the graphs that are gone, for a program that keeps making new ones and does not
    /// collect. Their last replays must be read first, so that waits until it is worth it.
    pub(super) fn make_room(&self, shared: &Shared) {
        let Some(stamps) = self.stamps() else {
            return;
        };
        let live = self.live.lock();
        let has_doubled = live.len() > 2 * live.len_when_settled + FEW_GRAPHS;
        let is_due = has_doubled || (stamps.log.is_half_leased() && !live.gone().is_empty());
        drop(live);
        if is_due {
            self.read_back(shared, usize::MAX, false);
        }
    }

    pub(in crate::profiler) fn earliest_start(&self) -> Timestamp {
        Timestamp::from_nanos(self.earliest_start.load(Ordering::Acquire))
    }

    pub(in crate::profiler) fn counts(&self) -> Counts {
        let live = self.live.lock();
        let mut counts = live.counts;
        live.graphs
            .values()
            .for_each(|graph| counts += graph.counts());
        counts
    }

    pub(in crate::profiler) fn unfinished(&self, limit: usize, spans: &mut Vec<UnfinishedSpan>) {
        if let Some(stamps) = self.stamps() {
            for graph in self.live.lock().graphs.values() {
                let unfinished = graph.unfinished(stamps, limit).into_iter();
                spans.extend(
                    unfinished.map(|(record, start)| UnfinishedSpan::new(&record, start, true)),
                );
            }
        }
    }

    /// For each graph, how many of its replays are known to have been launched.
    pub(in crate::profiler) fn launched(&self) -> Vec<(Key, u64)> {
        let live = self.live.lock();
        let graphs = live.graphs.iter();
        graphs
            .map(|(key, graph)| (*key, graph.settled + graph.pending()))
            .collect()
    }

    /// Whether all that was [launched](Self::launched) has an outcome.
    pub(in crate::profiler) fn has_settled(&self, launched: &[(Key, u64)]) -> bool {
        let graphs = &self.live.lock().graphs;
        let is_behind = |graph: &StampedGraph, count| graph.settled < count && graph.pending() > 0;
        !launched
            .iter()
            .any(|(key, count)| graphs.get(key).is_some_and(|it| is_behind(it, *count)))
    }

    /// Whether nothing can come until the listeners are woken. A graph that the program launches
    /// itself can be replayed at any time, but that is of no interest once the profiler is dropped.
    pub(in crate::profiler) fn is_idle(&self, is_dropped: bool) -> bool {
        let mut live = self.live.lock();
        let can_come_unseen = live.outlines.values().any(|it| it.lease.is_some())
            || live.graphs.values().any(|it| it.bare_launches.is_none());
        let is_idle = !live.has_pending() && (is_dropped || !can_come_unseen);
        live.listeners_woken &= !is_idle;
        is_idle
    }
}
