//! One graph that has stamps: its replays, and what becomes of each.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;

use super::plan::Plan;
use super::records::{Launch, Template, records};
use super::runs::{ENTANGLED, OVERWRITTEN, Outcome, Run, Runs};
use crate::backend::graph::StampLease;
use crate::backend::{Error, ErrorKind, Result, Timestamp};
use crate::clock::{Placement, StampClock};
use crate::profiler::record::{Attachments, weighted};
use crate::profiler::sampling::Dice;
use crate::profiler::{Counts, Record, Shared, SpanId};

/// What it costs the host to make one record, for a budget. Its stamps run in any case.
const RECORD_COST: Duration = Duration::from_nanos(200);

/// What reading has given and is yet to be handed on.
#[derive(Default)]
pub(super) struct Output {
    pub(super) records: Vec<Record>,
    pub(super) counts: Counts,
    /// To be dropped under no lock.
    pub(super) garbage: Vec<Attachments>,
}

pub(super) struct StampedGraph {
    pub(super) plan: Plan,
    /// One for each of the plan's spans.
    templates: Vec<Template>,
    pub(super) runs: Runs,
    /// A twin's launches that have no outcome yet, oldest first.
    pub(super) launches: VecDeque<Launch>,
    /// A twin's bare launches since its last timed one. Other graphs are launched unseen.
    pub(super) bare_launches: Option<Arc<AtomicU64>>,
    /// How many replays have an outcome.
    pub(super) settled: u64,
    /// How often each stamp had run when the log was found to have gone round.
    pub(super) runs_at_overwrite: Option<Vec<u64>>,
    /// No replay that has no outcome yet began long before this.
    pub(super) earliest_start: Timestamp,
    /// The last stamp of the latest replay, in the device's nanoseconds and on the host's clock.
    latest: Option<(u64, Placement)>,
    /// The unfinished spans that the flight recorder knows of, if it has a trigger for any.
    suspects: Option<HashMap<SpanId, Record>>,
    lease: Arc<StampLease>,
    dice: Dice,
}

impl StampedGraph {
    pub(super) fn new(
        shared: &Shared,
        plan: Plan,
        templates: Vec<Template>,
        lease: Arc<StampLease>,
    ) -> Self {
        Self {
            runs: Runs::new(plan.stamps.len(), plan.is_chain()),
            suspects: templates
                .iter()
                .any(|it| it.series.deadline.is_some())
                .then(HashMap::default),
            plan,
            templates,
            launches: VecDeque::new(),
            bare_launches: None,
            settled: 0,
            runs_at_overwrite: None,
            earliest_start: Timestamp::ZERO,
            latest: None,
            lease,
            dice: shared.sampler.new_dice(),
        }
    }

    /// Whether the graph and its executables are gone, so that no stamp of its will run again.
    pub(super) fn is_gone(&self) -> bool {
        Arc::strong_count(&self.lease) == 1
    }

    /// How many replays are known to be on the device.
    pub(super) fn pending(&self) -> u64 {
        self.launches.len().max(self.runs.open.len()) as u64
    }

    /// The spans that are pending, and those of bare launches that their rows have yet to count.
    pub(super) fn counts(&self) -> Counts {
        let spans = self.templates.len() as u64;
        let bare = self
            .launches
            .iter()
            .map(|launch| launch.bare_before)
            .sum::<u64>()
            + self
                .bare_launches
                .as_ref()
                .map_or(0, |bare| bare.load(Relaxed));
        let (pending, sampled_out) = (self.pending() * spans, bare * spans.saturating_sub(1));
        Counts {
            begun: pending + sampled_out,
            pending,
            sampled_out,
            ..Counts::default()
        }
    }

    /// Turns the replays that have an outcome into records, or counts.
    pub(super) fn take_outcomes(
        &mut self,
        shared: &Shared,
        clock: &StampClock,
        output: &mut Output,
    ) {
        for outcome in std::mem::take(&mut self.runs.outcomes) {
            match outcome {
                Outcome::Finished(run) => {
                    let launch = self.launches.pop_front();
                    match self.place(clock, &run.nanos, launch.as_ref()) {
                        Ok(stamps) => self.finish(shared, &run, &stamps, launch.as_ref(), output),
                        Err(error) => {
                            self.lose(shared, launch, 1, shared.note_error(error), output);
                        }
                    }
                    self.settled += 1;
                }
                Outcome::Lost(numbers, cause) => {
                    shared.note_error(explain(cause));
                    let count = numbers.end - numbers.start;
                    let seen = count.min(self.launches.len() as u64);
                    for _ in 0..seen {
                        let launch = self.launches.pop_front();
                        self.lose(shared, launch, 1, cause, output);
                    }
                    self.lose(shared, None, count - seen, cause, output);
                    self.settled += count;
                }
            }
        }
        if let Some(bare) = self
            .bare_launches
            .as_ref()
            .filter(|_| self.launches.is_empty())
        {
            self.count_bare(bare.swap(0, Relaxed));
        }
    }

    /// The spans that the device has not finished, each with its start: all of a replay's that have
    /// begun, and the whole of up to `limit` launches that have not.
    pub(super) fn unfinished(
        &self,
        clock: &StampClock,
        limit: usize,
    ) -> Vec<(Record, Option<Timestamp>)> {
        let (mut launches, mut spans) = (self.launches.iter(), Vec::new());
        for run in &self.runs.open {
            let launch = launches.next();
            // Stamps that are deferred have no entries yet. What they hold is of this replay if it is
            // from after its first stamp.
            let first = run.nanos.iter().flatten().min();
            let peek = |stamp| {
                clock
                    .deferred_nanos(stamp)
                    .filter(|nanos| first.is_some_and(|it| nanos >= it))
            };
            let nanos = run.nanos.iter().zip(&self.plan.stamps);
            let nanos: Vec<_> = nanos
                .map(|(nanos, &stamp)| nanos.or_else(|| peek(stamp)))
                .collect();
            let Ok(stamps) = self.place(clock, &nanos, launch) else {
                continue;
            };
            let points = self.plan.place(&stamps);
            let records = records(&self.plan, &self.templates, &points, run, launch);
            for (record, span) in records.iter().zip(&self.plan.spans) {
                if let (Some(start), None) = (points[span.start], points[span.end]) {
                    spans.push((record.without_attachments(), Some(start.time)));
                }
            }
        }
        spans.extend(
            launches
                .take(limit)
                .map(|launch| (launch.whole.without_attachments(), None)),
        );
        spans
    }

    /// Tells the flight recorder which spans have begun or finished since this was last called.
    pub(super) fn report_suspects(&mut self, shared: &Shared, clock: &StampClock) {
        let Some(mut known) = self.suspects.take() else {
            return;
        };
        let unfinished = self.unfinished(clock, 1).into_iter();
        let now: HashMap<_, _> = unfinished.map(|(record, _)| (record.id, record)).collect();
        for record in now
            .values()
            .filter(|record| known.remove(&record.id).is_none())
        {
            shared.suspects.note_begun(record);
        }
        for record in known.values() {
            shared.suspects.note_finished(&record.series, record.id);
        }
        self.suspects = Some(now);
    }

    /// Places the stamps that have run.
    fn place(
        &self,
        clock: &StampClock,
        readings: &[Option<u64>],
        launch: Option<&Launch>,
    ) -> Result<Vec<Option<Placement>>> {
        let nanos: Vec<_> = readings.iter().flatten().copied().collect();
        let launched = launch.map_or(Timestamp::ZERO, |launch| launch.whole.timing.submit);
        let before = self
            .latest
            .filter(|(last, _)| nanos.iter().all(|it| it >= last));
        let mut placed = Vec::new();
        clock
            .ticks
            .place(&nanos, launched, before.map(|it| it.1), &mut placed)?;
        let mut placed = placed.into_iter();
        Ok(readings
            .iter()
            .map(|nanos| nanos.and_then(|_| placed.next()))
            .collect())
    }

    fn finish(
        &mut self,
        shared: &Shared,
        run: &Run,
        stamps: &[Option<Placement>],
        launch: Option<&Launch>,
        output: &mut Output,
    ) {
        let placed = run
            .nanos
            .iter()
            .zip(stamps)
            .filter_map(|(nanos, at)| nanos.zip(*at));
        self.latest = placed.max_by_key(|(nanos, _)| *nanos);
        self.earliest_start = self
            .earliest_start
            .max(self.latest.unwrap_or_default().1.time);
        self.count_bare(launch.map_or(0, |launch| launch.bare_before));
        if launch.is_none() && shared.sampler.is_off() {
            return;
        }
        let points = self.plan.place(stamps);
        let mut records = records(&self.plan, &self.templates, &points, run, launch);
        if launch.is_some() {
            records[1..]
                .iter()
                .for_each(|record| record.series.count_in_twin(1, true));
        } else {
            self.sample(shared, &mut records);
        }
        for (index, span) in self.plan.spans.iter().enumerate() {
            let child = &records[index];
            let (time, track) = (
                weighted(child.timing.duration(), child.weight),
                child.track().index,
            );
            if let Some(parent) = span.parent.filter(|&it| records[it].track().index == track) {
                records[parent].in_children += time;
            }
        }

        // As elsewhere, spans come in the order in which they ended, and children before parents.
        records.retain(|record| record.weight > 0.0);
        records.sort_by_cached_key(|it| (it.timing.end, Reverse(it.timing.start), Reverse(it.id)));
        output.records.append(&mut records);
    }

    /// Gives each record the weight that sampling chooses, or zero.
    fn sample(&self, shared: &Shared, records: &mut [Record]) {
        let mut draws = Vec::with_capacity(records.len());
        for (record, span) in records.iter_mut().zip(&self.plan.spans) {
            let (series, tree) = (&record.series, span.parent.map(|parent| draws[parent]));
            let (draw, weight) = shared.sampler.choose(shared, series, tree, &self.dice);
            if weight.is_some() {
                series.chosen.increment();
                shared.sampler.charge(series, RECORD_COST);
            }
            record.weight = weight.unwrap_or(0.0);
            draws.push(draw);
        }
    }

    /// Counts the spans of one `launch`, or of `replays` that were launched unseen, as lost.
    pub(super) fn lose(
        &self,
        shared: &Shared,
        launch: Option<Launch>,
        replays: u64,
        cause: ErrorKind,
        output: &mut Output,
    ) {
        if replays == 0 || (launch.is_none() && shared.sampler.is_off()) {
            return;
        }
        for (index, template) in self.templates.iter().enumerate() {
            match launch {
                // It was counted as chosen when it was launched.
                Some(_) if index == 0 => {}
                Some(_) => template.series.count_in_twin(replays, true),
                None => template.series.chosen.add(replays),
            }
            template.series.lost.add(replays);
        }
        if let Some(launch) = launch {
            self.count_bare(launch.bare_before);
            output.garbage.extend(launch.whole.attachments);
        }
        let spans = replays * self.templates.len() as u64;
        output.counts.begun += spans;
        output.counts.count_losses(cause, spans);
    }

    /// Counts the spans inside bare launches as sampled out. Sampling has counted the launches.
    fn count_bare(&self, launches: u64) {
        for template in self.templates.iter().skip(1).filter(|_| launches > 0) {
            template.series.count_in_twin(launches, false);
        }
    }
}

fn explain(cause: ErrorKind) -> Error {
    let error = Error::new(cause, "time a replay");
    match cause {
        OVERWRITTEN => error.with_detail("its stamps were overwritten before they were read"),
        ENTANGLED => error.with_detail(
            "it ran at the same time as another executable of its graph, and their stamps cannot \
             be told apart, so capture a graph for each",
        ),
        _ => error,
    }
}
