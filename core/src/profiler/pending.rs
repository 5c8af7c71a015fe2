//! The spans of one stream that have begun and are not yet delivered, and how markers finish them.

use std::iter;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use slab::Slab;

use super::labels::{Name, Series};
use super::open::Timed;
use super::proven::{ProvenWork, in_device_time};
use super::record::{Attachments, weighted};
use super::stats::PathId;
use super::value::Values;
use super::{HostThread, Record, SpanId, UnfinishedSpan};
use crate::backend::{Error, ErrorKind, Result, Timestamp};
use crate::recorder::{Placement, Timing};

/// Where a watched span's outcome is left.
pub(super) type Outcome = Arc<OnceLock<Result<Timing>>>;

/// A pending span's place in its lane.
pub(super) type Slot = u32;

/// Where a marker was placed, or why it has no time.
pub(super) type Placed = Result<Placement, ErrorKind>;

/// What is known of a span as it begins. The fields are those of its [`Record`].
///
/// It is much smaller than that, because each launch between two spans leaves the caches cold.
#[derive(Clone, Copy)]
pub(super) struct Begun {
    pub(super) id: SpanId,
    pub(super) submit: Timestamp,
    pub(super) shared_start: bool,
    pub(super) is_timestamp: bool,
    pub(super) weight: f32,
    pub(super) thread: HostThread,
    pub(super) parent: Option<SpanId>,
    /// The parent's slot, if that is on the same stream.
    pub(super) parent_slot: Option<Slot>,
    pub(super) parent_path: PathId,
    pub(super) sampled_out_before: u64,
}

/// What most spans have none of.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) own_name: Option<Arc<Name>>,
    pub(super) values: Values,
    pub(super) attachments: Option<Attachments>,
    pub(super) outcome: Option<Outcome>,
}

pub(super) struct PendingSpan {
    /// It stays when the slot is freed, since the next span often has the same.
    pub(super) series: Arc<Series>,
    is_free: bool,
    pub(super) begun: Begun,
    pub(super) host_end: Option<Timestamp>,
    /// A key into [`PendingSpans::extras`].
    extras: Option<usize>,
    start: Placed,
    /// In nanoseconds: the stream's proven work up to the span's start, and its children's time.
    work_before: u64,
    in_children: u64,
}

impl PendingSpan {
    /// Its record, with no extras and no proven work.
    #[inline]
    fn record(&self, timing: Timing) -> Record {
        let begun = &self.begun;
        Record {
            timing,
            host_end: self.host_end.unwrap_or(begun.submit),
            proven_work: Duration::ZERO,
            proven_since: timing.end,
            id: begun.id,
            parent: begun.parent,
            weight: begun.weight,
            thread: begun.thread,
            is_timestamp: begun.is_timestamp,
            replay: None,
            series: Arc::clone(&self.series),
            own_name: None,
            parent_path: begun.parent_path,
            in_children: self.in_children,
            sampled_out_before: begun.sampled_out_before,
            values: Values::default(),
            attachments: None,
        }
    }
}

#[derive(Default)]
pub(super) struct PendingSpans {
    /// Slots are overwritten in place: moving spans in and out was a tenth of their cost.
    slots: Vec<PendingSpan>,
    free: Vec<Slot>,
    extras: Slab<Extras>,
    /// Those that wait for delivery, in the order in which they ended.
    pub(super) finished: Vec<Record>,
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
        self.slots.len() - self.free.len() + self.finished.len()
    }

    pub(super) fn has_finished(&self) -> bool {
        !self.finished.is_empty()
    }

    pub(super) fn earliest_start(&self) -> Timestamp {
        self.earliest_start
    }

    /// The slot that the next span will get.
    pub(super) fn next_slot(&self) -> Slot {
        self.free
            .last()
            .map_or(self.slots.len() as Slot, |&slot| slot)
    }

    #[inline]
    pub(super) fn insert(&mut self, series: &Arc<Series>, begun: Begun) {
        if self.len() == 0 {
            self.earliest_start = begun.submit;
        }
        let slot = self
            .free
            .pop()
            .unwrap_or_else(|| self.add_slot(series, begun));
        let span = self.at(slot);
        if !Arc::ptr_eq(&span.series, series) {
            span.series = Arc::clone(series);
        }
        (span.begun, span.is_free, span.host_end) = (begun, false, None);
        (span.start, span.in_children) = (Err(ErrorKind::NotReady), 0);
    }

    #[cold]
    fn add_slot(&mut self, series: &Arc<Series>, begun: Begun) -> Slot {
        self.slots.push(PendingSpan {
            series: Arc::clone(series),
            is_free: true,
            begun,
            host_end: None,
            extras: None,
            start: Err(ErrorKind::NotReady),
            work_before: 0,
            in_children: 0,
        });
        self.free.reserve(self.slots.len());
        self.slots.len() as Slot - 1
    }

    pub(super) fn at(&mut self, slot: Slot) -> &mut PendingSpan {
        &mut self.slots[slot as usize]
    }

    /// The extras of the span in `slot`, which gets them now if it has none.
    pub(super) fn extras(&mut self, slot: Slot) -> &mut Extras {
        let key = &mut self.slots[slot as usize].extras;
        let key = *key.get_or_insert_with(|| self.extras.insert(Extras::default()));
        &mut self.extras[key]
    }

    pub(super) fn has_extras(&self, span: Timed) -> bool {
        let span = self.slots.get(span.slot as usize);
        span.is_some_and(|span| span.extras.is_some())
    }

    /// What a child of `parent` inherits, unless that is nothing or the parent has finished.
    pub(super) fn values_for_child(&self, parent: Timed) -> Option<Values> {
        let span = self.slots.get(parent.slot as usize)?;
        let extras = span.extras.filter(|_| span.begun.id == parent.id)?;
        self.extras[extras].values.for_child()
    }

    pub(super) fn start(&mut self, slot: Slot, start: &Placed) {
        self.note_gap_until(start);
        self.running += 1;
        self.at(slot).start = *start;
        self.just_started.push(slot);
    }

    /// If no span is running, then none that is unfinished starts before `marker`.
    fn note_gap_until(&mut self, marker: &Placed) {
        if let (0, Ok(marker)) = (self.running, marker) {
            self.earliest_start = self.earliest_start.max(marker.time);
        }
    }

    /// Gives a span its end, frees its slot, and queues its record for delivery. On an idle stream,
    /// its end marker would have been placed within `idle_latency` nanoseconds of being recorded.
    ///
    /// # Errors
    /// Why it has no times. Its attachments are then in `garbage`.
    pub(super) fn finish(
        &mut self,
        slot: Slot,
        end: &Placed,
        idle_latency: u64,
        garbage: &mut Vec<Attachments>,
    ) -> Result<(), ErrorKind> {
        let proven_since = self.prove_work(slot, end, idle_latency);
        self.running -= 1;
        self.note_gap_until(end);
        self.free.push(slot);

        let span = &mut self.slots[slot as usize];
        let extras = span.extras.take();
        span.is_free = true;
        let timing = match (&span.start, end) {
            (Ok(start), Ok(end)) => {
                Timing::new(span.begun.submit, *start, *end, span.begun.shared_start)
            }
            (&Err(cause), _) | (_, &Err(cause)) => {
                span.series.lost.increment();
                let extras = extras.map(|key| self.take_extras(key, Err(cause)));
                garbage.extend(extras.and_then(|it| it.attachments));
                return Err(cause);
            }
        };

        let work = self.work.until(timing.end).saturating_sub(span.work_before);
        let on_host = timing
            .end
            .as_nanos()
            .saturating_sub(timing.start.as_nanos());
        let on_device = timing.duration().as_nanos() as u64;
        let work = in_device_time(work.min(on_host), on_host, on_device).min(on_device);
        // Unlike `push`, this builds the record where it will stay.
        self.finished
            .extend(iter::once_with(|| span.record(timing)));
        let (parent, weight) = (
            span.begun.parent_slot.zip(span.begun.parent),
            span.begun.weight,
        );
        let newest = self.finished.len() - 1;
        let record = &mut self.finished[newest];
        record.proven_work = Duration::from_nanos(work);
        record.proven_since = proven_since.min(timing.end);
        if let Some(key) = extras {
            self.move_extras(key, newest);
        }

        if let Some((slot, id)) = parent
            && let parent = self.at(slot)
            && parent.begun.id == id
        {
            // A child that is always timed is still seen here only as often as its parent is.
            let time = weighted(timing.duration(), weight.max(parent.begun.weight));
            parent.in_children = parent.in_children.saturating_add(time);
        }
        Ok(())
    }

    /// Gives the finished record at `index` its span's extras.
    #[cold]
    fn move_extras(&mut self, key: usize, index: usize) {
        let extras = self.take_extras(key, Ok(self.finished[index].timing));
        let record = &mut self.finished[index];
        (record.own_name, record.values) = (extras.own_name, extras.values);
        record.attachments = extras.attachments;
    }

    /// Removes a span's extras, and tells its watch of its `timing`.
    fn take_extras(&mut self, key: usize, timing: Result<Timing, ErrorKind>) -> Extras {
        let extras = self.extras.remove(key);
        if let Some(outcome) = &extras.outcome {
            outcome.get_or_init(|| timing.map_err(|cause| Error::new(cause, "time a span")));
        }
        extras
    }

    /// Adds the work that the end marker of the span in `slot` proves, and returns when that began.
    fn prove_work(&mut self, slot: Slot, end: &Placed, idle_latency: u64) -> Timestamp {
        let mut since = Timestamp::MAX;
        if let (Ok(end), Some(recorded)) = (end, self.at(slot).host_end) {
            let if_idle = recorded
                .as_nanos()
                .saturating_add(idle_latency.max(end.uncertainty));
            since = self.earliest_start.max(Timestamp::from_nanos(if_idle));
            self.work.add(since, end.time);
        }
        while let Some(slot) = self.just_started.pop() {
            let span = &mut self.slots[slot as usize];
            if let Ok(start) = &span.start {
                span.work_before = self.work.until(start.time);
            }
        }
        since
    }

    /// The record of the span in `slot` as far as it is known: with a submit time, and no other.
    pub(super) fn draft(&self, slot: Slot) -> Record {
        let (span, unplaced) = (&self.slots[slot as usize], Placement::default());
        let mut record = span.record(Timing::new(
            span.begun.submit,
            unplaced,
            unplaced,
            span.begun.shared_start,
        ));
        if let Some(extras) = span.extras.map(|key| &self.extras[key]) {
            (record.own_name, record.values) = (extras.own_name.clone(), extras.values.clone());
        }
        record
    }

    /// The oldest `limit` spans that have not finished.
    pub(super) fn unfinished(&self, limit: usize) -> Vec<UnfinishedSpan> {
        let mut spans: Vec<_> = self
            .slots
            .iter()
            .enumerate()
            .filter(|(_, it)| !it.is_free)
            .collect();
        if limit < spans.len() {
            spans.select_nth_unstable_by_key(limit, |(_, span)| span.begun.id);
            spans.truncate(limit);
        }
        let describe = |(slot, span): (usize, &PendingSpan)| {
            let start = span.start.ok().map(|start| start.time);
            UnfinishedSpan::new(&self.draft(slot as Slot), start, span.host_end.is_some())
        };
        spans.into_iter().map(describe).collect()
    }
}
