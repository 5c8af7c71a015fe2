//! The spans of one stream that have begun and are not yet delivered, and how markers finish them.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use slab::Slab;

use super::open::Timed;
use super::proven::ProvenWork;
use super::record::{Attachments, weighted};
use super::{Record, UnfinishedSpan};
use crate::backend::{Error, ErrorKind, Result, Timestamp};
use crate::recorder::{Placement, Timing};

/// Where a watched span's outcome is left.
pub(super) type Outcome = Arc<OnceLock<Result<Timing>>>;

/// A pending span's place in its lane.
pub(super) type Slot = u32;

/// Where a marker was placed, or why it has no time.
pub(super) type Placed = Result<Placement, ErrorKind>;

pub(super) struct PendingSpan {
    pub(super) record: Record,
    pub(super) stage: Stage,
    pub(super) outcome: Option<Outcome>,
    /// Its parent, if that is on the same stream.
    parent: Option<Timed>,
    start: Placed,
    /// The stream's proven work up to the span's start.
    work_before: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Open,
    /// The host has ended it.
    Ended,
    /// Its times are known.
    Finished,
}

#[derive(Default)]
pub(super) struct PendingSpans {
    spans: Slab<PendingSpan>,
    /// Those that wait for delivery, in the order in which they ended.
    finished: VecDeque<Slot>,
    /// Those that have started since the last one finished. The next to finish may prove work from
    /// before their starts.
    just_started: Vec<Slot>,
    /// How many have started and not finished.
    running: usize,
    /// No unfinished span starts before this.
    earliest_start: Timestamp,
    work: ProvenWork,
}

impl PendingSpans {
    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(super) fn has_finished(&self) -> bool {
        !self.finished.is_empty()
    }

    pub(super) fn earliest_start(&self) -> Timestamp {
        self.earliest_start
    }

    /// The slot that the next span will get.
    pub(super) fn next_slot(&self) -> Slot {
        self.spans.vacant_key() as Slot
    }

    pub(super) fn insert(&mut self, record: Record, parent: Option<Timed>) {
        if self.spans.is_empty() {
            self.earliest_start = record.timing.submit;
        }
        self.spans.insert(PendingSpan {
            record,
            stage: Stage::Open,
            outcome: None,
            parent,
            start: Err(ErrorKind::NotReady),
            work_before: Duration::ZERO,
        });
    }

    pub(super) fn at(&mut self, slot: Slot) -> &mut PendingSpan {
        &mut self.spans[slot as usize]
    }

    /// The record of `span`, unless that has left its slot.
    pub(super) fn find(&mut self, span: Timed) -> Option<&mut Record> {
        let record = &mut self.spans.get_mut(span.slot as usize)?.record;
        (record.id == span.id).then_some(record)
    }

    pub(super) fn start(&mut self, slot: Slot, start: Placed) {
        self.note_gap_until(start);
        self.running += 1;
        self.at(slot).start = start;
        self.just_started.push(slot);
    }

    /// If no span is running, then none that is unfinished starts before `marker`.
    fn note_gap_until(&mut self, marker: Placed) {
        if let (0, Ok(marker)) = (self.running, marker) {
            self.earliest_start = self.earliest_start.max(marker.time);
        }
    }

    /// Gives a span its end, and queues it for delivery. On an idle stream, its end marker would
    /// have been placed within `idle_latency` of being recorded.
    ///
    /// # Errors
    /// Why it has no times. Its slot is then free, and its attachments are in `garbage`.
    pub(super) fn finish(
        &mut self,
        slot: Slot,
        end: Placed,
        idle_latency: Duration,
        garbage: &mut Vec<Attachments>,
    ) -> Result<(), ErrorKind> {
        let proven_since = self.prove_work(slot, end, idle_latency);
        self.running -= 1;
        self.note_gap_until(end);

        let span = &mut self.spans[slot as usize];
        let (record, begun) = (&mut span.record, span.start);
        let Timing {
            submit,
            shared_start,
            ..
        } = record.timing;
        let timing = begun.and_then(|start| Ok(Timing::new(submit, start, end?, shared_start)));
        if let Some(outcome) = span.outcome.take() {
            outcome.get_or_init(|| timing.map_err(|cause| Error::new(cause, "time a span")));
        }
        let timing = match timing {
            Ok(timing) => timing,
            Err(cause) => {
                record.series.lost.increment();
                garbage.extend(self.spans.remove(slot as usize).record.attachments);
                return Err(cause);
            }
        };

        let work = self.work.until(timing.end).saturating_sub(span.work_before);
        record.timing = timing;
        record.proven_work = work.min(timing.duration());
        record.proven_since = proven_since.min(timing.end);
        span.stage = Stage::Finished;
        let (weight, parent) = (record.weight, span.parent);
        if let Some(parent) = parent.and_then(|parent| self.find(parent)) {
            // A child that is always timed is still seen here only as often as its parent is.
            let time = weighted(timing.duration(), weight.max(parent.weight));
            parent.in_children = parent.in_children.saturating_add(time);
        }
        self.finished.push_back(slot);
        Ok(())
    }

    /// Adds the work that the end marker of the span in `slot` proves, and returns when that began.
    fn prove_work(&mut self, slot: Slot, end: Placed, idle_latency: Duration) -> Timestamp {
        let mut since = Timestamp::MAX;
        if let Ok(end) = end {
            let margin = idle_latency.max(Duration::from_nanos(end.uncertainty));
            since = self
                .earliest_start
                .max(self.at(slot).record.host_end + margin);
            self.work.add(since, end.time);
        }
        for slot in self.just_started.drain(..) {
            let span = &mut self.spans[slot as usize];
            span.work_before = self.work.until(span.start.unwrap_or_default().time);
        }
        since
    }

    /// Removes the finished span that ended first.
    pub(super) fn take_finished(&mut self) -> Option<Record> {
        Some(
            self.spans
                .remove(self.finished.pop_front()? as usize)
                .record,
        )
    }

    /// The oldest `limit` spans that have not finished.
    pub(super) fn unfinished(&self, limit: usize) -> Vec<UnfinishedSpan> {
        let spans = self.spans.iter().map(|(_, span)| span);
        let mut spans: Vec<_> = spans.filter(|it| it.stage != Stage::Finished).collect();
        if limit < spans.len() {
            spans.select_nth_unstable_by_key(limit, |span| span.record.id);
            spans.truncate(limit);
        }
        let describe = |span: &PendingSpan| {
            let start = span.start.ok().map(|start| start.time);
            UnfinishedSpan::new(&span.record, start, span.stage == Stage::Ended)
        };
        spans.into_iter().map(describe).collect()
    }
}
