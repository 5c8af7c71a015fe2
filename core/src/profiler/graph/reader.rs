//! Reads one context's log for one profiler, and hands each entry to its graph.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::outline::Outline;
use super::stamped::{Harvest, StampedGraph};
use crate::backend::graph::{Cursor, Entry};
use crate::backend::{ErrorKind, Result, Timestamp};
use crate::clock::{Clock, StampClock};
use crate::profiler::{Counts, Shared, SpanId, UnfinishedSpan};

/// How many entries are read before the lock is let go, and the least that a program which does
/// not collect reads at a time.
const BATCH: usize = 512;
/// For how long replays may make no progress before the driver is asked whether the device works.
const STALL: Duration = Duration::from_millis(100);
/// How much earlier than the time when it was not yet in the log a stamp is likely to be placed.
const PLACING_ERROR: Duration = Duration::from_millis(1);

/// Names a graph that has stamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::profiler) enum Key {
    /// By its capture's id.
    Capture(u64),
    /// By a count of the graphs that were stamped after their capture.
    Rewritten(u64),
}

/// One profiler's graphs in one context.
pub(in crate::profiler) struct ContextGraphs {
    pub(super) clock: Arc<Clock>,
    stamps: OnceLock<Arc<StampClock>>,
    /// The ledger's lock is taken under this one. Of the driver's calls, only those of a capture
    /// are made under it, and no stream can hold those up.
    pub(super) state: Mutex<State>,
    /// No record that is yet to be delivered starts before this many nanoseconds.
    earliest_start: AtomicU64,
}

#[derive(Default)]
pub(super) struct State {
    /// By their captures' ids. One that has stamps becomes a graph when it is first replayed.
    pub(super) outlines: HashMap<u64, Outline>,
    /// The capture that each open span began in.
    pub(super) open_spans: HashMap<SpanId, u64>,
    pub(super) graphs: HashMap<Key, StampedGraph>,
    /// For each stamp's index, its graph and its place there.
    pub(super) owners: HashMap<u32, (Key, usize)>,
    /// The spans that have an outcome.
    pub(super) counts: Counts,
    rewritten: u64,
    cursor: Cursor,
    /// When an entry was last read, or the device last checked.
    progressed: Timestamp,
    listeners_sleep: bool,
}

impl ContextGraphs {
    pub(super) fn new(clock: &Arc<Clock>) -> Self {
        let state = State {
            listeners_sleep: true,
            ..State::default()
        };
        Self {
            clock: Arc::clone(clock),
            stamps: OnceLock::new(),
            state: Mutex::new(state),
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
            self.state.lock().cursor = cursor;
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
        let (mut harvest, now) = (Harvest::default(), shared.host().now());
        let mut state = self.state.lock();
        // Asked first, so that all of their entries are in the log by now.
        let gone = state.gone();
        let has_news = state.cursor.is_behind_by(&stamps.log, 1);
        let is_stalled = !has_news && state.has_pending() && now >= state.progressed + STALL;
        if has_news || is_stalled {
            state.progressed = now;
        }
        drop(state);
        let health = shared.unless_paused(|| {
            has_news.then(|| stamps.ticks.renew_if_stale());
            is_stalled.then(|| stamps.check_device())?.err()
        });
        let failure = health.flatten().map(|error| error.kind());

        // Entries that come later are left, or a busy device could keep this going.
        let (limit, mut read) = (limit.min(stamps.log.layout().entries() as usize + 1), 0);
        loop {
            let mut state = self.state.lock();
            let wanted = BATCH.min(limit - read);
            let batch = state.read(shared, stamps, wanted, &mut harvest);
            read += batch;
            if batch < wanted {
                let is_lost = failure == Some(ErrorKind::DeviceLost);
                state.settle(shared, stamps, &gone, is_lost, &mut harvest);
            }
            state.deliver(shared, is_collecting, &mut harvest);
            if batch < wanted {
                let earliest = state.quiet_until(now) - PLACING_ERROR;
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
        let Some((stamps, state)) = self
            .stamps()
            .filter(|_| !shared.is_inherited())
            .and_then(|it| Some((it, self.state.try_lock()?)))
        else {
            return;
        };
        let quarter = stamps.log.layout().entries().div_ceil(4);
        let has_news = state.cursor.is_behind_by(&stamps.log, 1);
        let step = state.cursor.is_behind_by(&stamps.log, quarter).then(|| {
            let largest = state.graphs.values().map(|it| it.plan.stamps.len()).max();
            BATCH.max(2 * largest.unwrap_or(0))
        });
        drop(state);
        if let Some(step) = step {
            self.read_back(shared, step, false);
        } else if has_news {
            shared.unless_paused(|| stamps.ticks.renew_if_stale());
        }
    }

    /// Reads the last replays of graphs that are gone, whose stamps are free only after that.
    pub(super) fn read_back_if_short_of_stamps(&self, shared: &Shared) {
        if self
            .stamps()
            .is_some_and(|stamps| stamps.log.is_half_leased())
            && !self.state.lock().gone().is_empty()
        {
            self.read_back(shared, usize::MAX, false);
        }
    }

    pub(in crate::profiler) fn earliest_start(&self) -> Timestamp {
        Timestamp::from_nanos(self.earliest_start.load(Ordering::Acquire))
    }

    pub(in crate::profiler) fn counts(&self) -> Counts {
        let state = self.state.lock();
        let mut counts = state.counts;
        state
            .graphs
            .values()
            .for_each(|graph| counts += graph.counts());
        counts
    }

    pub(in crate::profiler) fn unfinished(&self, limit: usize, spans: &mut Vec<UnfinishedSpan>) {
        if let Some(stamps) = self.stamps() {
            for graph in self.state.lock().graphs.values() {
                let unfinished = graph.unfinished(stamps, limit).into_iter();
                spans.extend(
                    unfinished.map(|(record, start)| UnfinishedSpan::new(&record, start, true)),
                );
            }
        }
    }

    /// For each graph, how many of its replays are known to have been launched.
    pub(in crate::profiler) fn launched(&self) -> Vec<(Key, u64)> {
        let state = self.state.lock();
        let graphs = state.graphs.iter();
        graphs
            .map(|(key, graph)| (*key, graph.settled + graph.pending()))
            .collect()
    }

    /// Whether all that was [launched](Self::launched) has an outcome.
    pub(in crate::profiler) fn has_settled(&self, launched: &[(Key, u64)]) -> bool {
        let graphs = &self.state.lock().graphs;
        let is_behind = |graph: &StampedGraph, count| graph.settled < count && graph.pending() > 0;
        !launched
            .iter()
            .any(|(key, count)| graphs.get(key).is_some_and(|it| is_behind(it, *count)))
    }

    /// Whether nothing can come until the listeners are woken. A graph that the program launches
    /// itself can be replayed at any time, but that is of no interest once the profiler is dropped.
    pub(in crate::profiler) fn is_idle(&self, is_dropped: bool) -> bool {
        let mut state = self.state.lock();
        let can_come_unseen = state.outlines.values().any(|it| it.lease.is_some())
            || state.graphs.values().any(|it| it.bare_launches.is_none());
        state.listeners_sleep = !state.has_pending() && (is_dropped || !can_come_unseen);
        state.listeners_sleep
    }
}

impl State {
    pub(super) fn wake_listeners(&mut self, shared: &Shared) {
        if std::mem::take(&mut self.listeners_sleep) {
            shared.listeners.wake();
        }
    }

    /// Takes in a graph that was stamped after its capture.
    pub(super) fn add(&mut self, shared: &Shared, mut graph: StampedGraph) -> Key {
        self.rewritten += 1;
        let key = Key::Rewritten(self.rewritten);
        let stamps = graph.plan.stamps.iter().enumerate();
        self.owners
            .extend(stamps.map(|(place, stamp)| (stamp.index, (key, place))));
        graph.quiet_until = shared.host().now();
        self.graphs.insert(key, graph);
        self.wake_listeners(shared);
        key
    }

    fn has_pending(&self) -> bool {
        self.graphs.values().any(|graph| graph.pending() > 0)
    }

    fn gone(&self) -> Vec<Key> {
        let outlines = self.outlines.iter().filter(|(_, it)| it.is_gone());
        let graphs = self.graphs.iter().filter(|(_, it)| it.is_gone());
        let outlines = outlines.map(|(capture, _)| Key::Capture(*capture));
        outlines.chain(graphs.map(|(key, _)| *key)).collect()
    }

    /// Reads up to `limit` entries, and returns how many there were.
    fn read(
        &mut self,
        shared: &Shared,
        stamps: &StampClock,
        limit: usize,
        harvest: &mut Harvest,
    ) -> usize {
        let Ok(words) = stamps.log.words() else {
            return 0;
        };
        for read in 0..limit {
            let entry = self.cursor.next(&stamps.log, words);
            if std::mem::take(&mut self.cursor.was_overtaken) {
                self.note_overwritten(shared, stamps, words);
            }
            let Some(entry) = entry else {
                return read;
            };
            // Other profilers' graphs write here too, and so did the stamp that had this index before.
            if let Some(&(key, place)) = self.owners.get(&entry.index)
                && let Some(run) = self.run_of(key, place, entry)
                && let Some(graph) = self.graph(shared, key)
            {
                let nanos_at = |position| stamps.nanos(words, position);
                graph.runs.add(Entry { run, ..entry }, place, nanos_at);
                if !graph.runs.outcomes.is_empty() {
                    graph.harvest(shared, stamps, harvest);
                }
            }
        }
        limit
    }

    /// Which run of its stamp an entry is, counted from zero.
    fn run_of(&self, key: Key, place: usize, entry: Entry) -> Option<u64> {
        let stamps = match (self.graphs.get(&key), key) {
            (Some(graph), _) => &graph.plan.stamps,
            (None, Key::Capture(capture)) => &self.outlines.get(&capture)?.stamps,
            (None, Key::Rewritten(_)) => return None,
        };
        entry.run.checked_sub(stamps[place].first_run)
    }

    /// A graph that has been replayed. If that is the first time, its capture is over.
    fn graph(&mut self, shared: &Shared, key: Key) -> Option<&mut StampedGraph> {
        if let Key::Capture(capture) = key
            && let Some(outline) = self.outlines.remove(&capture)
        {
            let (plan, templates) = outline.plan();
            let graph = StampedGraph::new(shared, plan, templates, outline.lease?);
            self.graphs.insert(key, graph);
        }
        self.graphs.get_mut(&key)
    }

    fn note_overwritten(&mut self, shared: &Shared, stamps: &StampClock, words: &[AtomicU64]) {
        let runs_of = |stamp: &_| stamps.log.runs(words, *stamp);
        let outlines = self.outlines.iter();
        let replayed = outlines.filter(|(_, it)| it.stamps.iter().any(|it| runs_of(it) > 0));
        for key in replayed
            .map(|(id, _)| Key::Capture(*id))
            .collect::<Vec<_>>()
        {
            self.graph(shared, key);
        }
        for graph in self.graphs.values_mut() {
            graph.runs.note_overwritten();
            graph.runs_at_overwrite = Some(graph.plan.stamps.iter().map(runs_of).collect());
        }
    }

    /// Draws the conclusions that only the end of the log allows, and lets go of graphs that are gone.
    fn settle(
        &mut self,
        shared: &Shared,
        stamps: &StampClock,
        gone: &[Key],
        is_lost: bool,
        harvest: &mut Harvest,
    ) {
        let Ok(words) = stamps.log.words() else {
            return;
        };
        for graph in self.graphs.values_mut() {
            graph.runs.poll(|position| stamps.nanos(words, position));
            if let Some(runs) = graph.runs_at_overwrite.take() {
                graph.runs.settle(&runs);
            }
            graph.harvest(shared, stamps, harvest);
            if is_lost {
                graph
                    .runs
                    .fail(graph.settled + graph.pending(), ErrorKind::DeviceLost);
                graph.harvest(shared, stamps, harvest);
            }
            graph.report_suspects(shared, stamps);
        }
        for &key in gone {
            // An outline with no stamps is only dropped.
            self.graph(shared, key);
            if let Some(mut graph) = self.graphs.remove(&key) {
                graph
                    .runs
                    .fail(graph.settled + graph.pending(), ErrorKind::Abandoned);
                graph.harvest(shared, stamps, harvest);
                graph.report_suspects(shared, stamps);
                for stamp in &graph.plan.stamps {
                    self.owners.remove(&stamp.index);
                }
            }
        }
    }

    fn deliver(&mut self, shared: &Shared, is_collecting: bool, harvest: &mut Harvest) {
        self.counts += std::mem::take(&mut harvest.counts);
        if !harvest.records.is_empty() {
            let (records, garbage) = (harvest.records.drain(..), &mut harvest.garbage);
            let delivered = shared
                .ledger
                .lock()
                .deliver(shared, records, is_collecting, garbage);
            self.counts.begun += delivered;
            self.counts.delivered += delivered;
        }
    }

    /// When the oldest replay that has no outcome can have begun, if the log was read to its end `now`.
    fn quiet_until(&mut self, now: Timestamp) -> Timestamp {
        let graphs = self.graphs.values_mut().map(|graph| {
            if graph.runs.open.is_empty() {
                graph.quiet_until = now;
            }
            graph.quiet_until
        });
        graphs.fold(now, Ord::min)
    }
}
