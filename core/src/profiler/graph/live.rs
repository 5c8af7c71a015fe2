//! Hands each entry of the log to its graph.

use std::sync::atomic::AtomicU64;

use foldhash::HashMap;

use super::outline::Outline;
use super::stamped::{Output, StampedGraph};
use crate::backend::graph::{Cursor, Entry};
use crate::backend::{ErrorKind, Timestamp};
use crate::clock::StampClock;
use crate::profiler::{Counts, Shared, SpanId};

/// Names a graph that has stamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::profiler) enum Key {
    /// By its capture's id.
    Capture(u64),
    /// By a count of the graphs that were stamped after their capture.
    Rewritten(u64),
}

/// The captures and graphs that are alive, and the place in the log up to which they have been read.
#[derive(Default)]
pub(super) struct LiveGraphs {
    /// By their captures' ids. One that has stamps becomes a graph when it is first replayed.
    pub(super) outlines: HashMap<u64, Outline>,
    /// The capture that each open span began in.
    pub(super) open_spans: HashMap<SpanId, u64>,
    pub(super) graphs: HashMap<Key, StampedGraph>,
    /// For each stamp's index, its graph and its place there.
    pub(super) owners: HashMap<u32, (Key, usize)>,
    /// The spans that have an outcome.
    pub(super) counts: Counts,
    /// How many outlines and graphs were left when those that are gone were last let go.
    pub(super) len_when_settled: usize,
    rewritten: u64,
    pub(super) cursor: Cursor,
    /// When an entry was last read, or the device last checked.
    pub(super) progressed: Timestamp,
    /// The collectors have been woken since they last found nothing to do.
    pub(super) listeners_woken: bool,
}

impl LiveGraphs {
    pub(super) fn wake_listeners(&mut self, shared: &Shared) {
        if !std::mem::replace(&mut self.listeners_woken, true) {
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
        graph.earliest_start = shared.host().now();
        self.graphs.insert(key, graph);
        self.wake_listeners(shared);
        key
    }

    pub(super) fn len(&self) -> usize {
        self.outlines.len() + self.graphs.len()
    }

    pub(super) fn has_pending(&self) -> bool {
        self.graphs.values().any(|graph| graph.pending() > 0)
    }

    pub(super) fn gone(&self) -> Vec<Key> {
        let outlines = self.outlines.iter().filter(|(_, it)| it.is_gone());
        let graphs = self.graphs.iter().filter(|(_, it)| it.is_gone());
        let outlines = outlines.map(|(capture, _)| Key::Capture(*capture));
        outlines.chain(graphs.map(|(key, _)| *key)).collect()
    }

    /// Reads up to `limit` entries, and returns how many there were.
    pub(super) fn read(
        &mut self,
        shared: &Shared,
        stamps: &StampClock,
        limit: usize,
        output: &mut Output,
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
                    graph.take_outcomes(shared, stamps, output);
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
    pub(super) fn settle(
        &mut self,
        shared: &Shared,
        stamps: &StampClock,
        gone: &[Key],
        is_lost: bool,
        output: &mut Output,
    ) {
        let Ok(words) = stamps.log.words() else {
            return;
        };
        for graph in self.graphs.values_mut() {
            graph.runs.poll(|position| stamps.nanos(words, position));
            if let Some(runs) = graph.runs_at_overwrite.take() {
                graph.runs.settle(&runs);
            }
            graph.take_outcomes(shared, stamps, output);
            if is_lost {
                graph
                    .runs
                    .fail(graph.settled + graph.pending(), ErrorKind::DeviceLost);
                graph.take_outcomes(shared, stamps, output);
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
                graph.take_outcomes(shared, stamps, output);
                graph.report_suspects(shared, stamps);
                for stamp in &graph.plan.stamps {
                    self.owners.remove(&stamp.index);
                }
            }
        }
        self.len_when_settled = self.len();
    }

    pub(super) fn deliver(&mut self, shared: &Shared, is_collecting: bool, output: &mut Output) {
        self.counts += std::mem::take(&mut output.counts);
        if !output.records.is_empty() {
            let (records, garbage) = (&mut output.records, &mut output.garbage);
            let delivered = shared
                .ledger
                .lock()
                .deliver(shared, records, is_collecting, garbage);
            self.counts.begun += delivered;
            self.counts.delivered += delivered;
        }
    }

    /// When the oldest replay that has no outcome can have begun, if the log was read to its end `now`.
    pub(super) fn earliest_start(&mut self, now: Timestamp) -> Timestamp {
        let graphs = self.graphs.values_mut().map(|graph| {
            if graph.runs.open.is_empty() {
                graph.earliest_start = now;
            }
            graph.earliest_start
        });
        graphs.fold(now, Ord::min)
    }
}
