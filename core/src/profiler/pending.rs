//! The spans of one stream that have begun and are not yet delivered.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};
use std::sync::{Arc, OnceLock};

use super::Record;
use super::batch::Batch;
use super::labels::Series;
use super::record::Attachments;
use crate::backend::{Error, ErrorKind, Result};
use crate::recorder::{Placement, Timing};

/// Where a watched span's outcome is left.
pub(super) type Outcome = Arc<OnceLock<Result<Timing>>>;

/// A pending span's place, counted from one so that an absent slot takes no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot(pub(super) NonZeroU32);

impl Slot {
    /// Stands in a span that has no markers.
    pub(super) const NONE: Self = Self(NonZeroU32::MAX);

    #[inline]
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

pub(super) struct PendingSpan {
    pub(super) record: Record,
    pub(super) start: Placement,
    /// Why `start` means nothing: `NotReady` until the start marker is read back.
    pub(super) no_start: Option<ErrorKind>,
    pub(super) stage: Stage,
    pub(super) outcome: Option<Outcome>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Open,
    /// The host has ended it.
    Ended,
    /// Its times are known, or its slot is free.
    Finished,
}

/// Slots are overwritten in place, for the reason given at [`Record::take_from`].
pub(super) struct PendingSpans {
    slots: Vec<PendingSpan>,
    free: Vec<Slot>,
    /// Those that wait for delivery, in the order in which they ended.
    finished: Vec<Slot>,
    /// The attachments of lost spans, which whoever read them back drops once it holds no lock.
    pub(super) orphans: Vec<Attachments>,
    limit: usize,
}

impl PendingSpans {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            slots: Vec::new(),
            free: Vec::new(),
            finished: Vec::new(),
            orphans: Vec::new(),
            limit: limit.min(Slot::NONE.index()),
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    pub(super) fn has_finished(&self) -> bool {
        !self.finished.is_empty()
    }

    /// A slot whose record is of `series` and has no extras; `None` at the limit.
    #[inline]
    pub(super) fn take_slot(&mut self, series: &Arc<Series>) -> Option<Slot> {
        let Some(slot) = self.free.pop() else {
            return self.add_slot(series);
        };
        let record = &mut self[slot].record;
        if !Arc::ptr_eq(&record.series, series) {
            record.series = Arc::clone(series);
        }
        Some(slot)
    }

    #[cold]
    fn add_slot(&mut self, series: &Arc<Series>) -> Option<Slot> {
        let index = Some(self.slots.len()).filter(|&index| index < self.limit)?;
        self.slots.push(PendingSpan {
            record: Record::blank(series),
            start: Placement::default(),
            no_start: None,
            stage: Stage::Finished,
            outcome: None,
        });
        self.free.reserve(self.slots.len());
        self.finished
            .reserve(self.slots.len() - self.finished.len());
        Some(Slot(NonZeroU32::MIN.saturating_add(index as u32)))
    }

    /// Gives a span its end, and queues it for delivery.
    ///
    /// # Errors
    /// Why it has no times. Its slot is then free.
    #[allow(clippy::inline_always, reason = "keeps the placement in registers")]
    #[inline(always)]
    pub(super) fn finish(
        &mut self,
        slot: Slot,
        end: Placement,
        no_end: Option<ErrorKind>,
    ) -> Result<(), ErrorKind> {
        let span = &mut self.slots[slot.index()];
        if let Some(cause) = span.no_start.or(no_end) {
            self.discard(slot, cause);
            return Err(cause);
        }
        let timing = &mut span.record.timing;
        *timing = Timing::new(timing.submit, span.start, end, timing.shared_start);
        span.stage = Stage::Finished;
        if let Some(outcome) = span.outcome.take() {
            outcome.get_or_init(|| Ok(*timing));
        }
        self.finished.push(slot);
        Ok(())
    }

    /// Frees the slot of a span that is lost.
    #[cold]
    pub(super) fn discard(&mut self, slot: Slot, cause: ErrorKind) {
        let span = &mut self.slots[slot.index()];
        self.orphans.extend(span.record.attachments.take());
        span.stage = Stage::Finished;
        span.record.series.lost.increment();
        span.record.clear_extras();
        if let Some(outcome) = span.outcome.take() {
            outcome.get_or_init(|| Err(Error::new(cause, "time a span")));
        }
        self.free.push(slot);
    }

    /// Moves the finished spans to `batch`, and returns how many there were.
    pub(super) fn deliver(&mut self, batch: &mut Batch) -> usize {
        for slot in &self.finished {
            batch.push_from(&mut self.slots[slot.index()].record);
        }
        batch.orphans.append(&mut self.orphans);
        let delivered = self.finished.len();
        self.free.append(&mut self.finished);
        delivered
    }

    pub(super) fn unfinished(&self) -> impl Iterator<Item = &PendingSpan> {
        self.slots
            .iter()
            .filter(|span| span.stage != Stage::Finished)
    }

    pub(super) fn get(&self, slot: Slot) -> Option<&PendingSpan> {
        self.slots.get(slot.index())
    }
}

impl Index<Slot> for PendingSpans {
    type Output = PendingSpan;

    #[inline]
    fn index(&self, slot: Slot) -> &PendingSpan {
        &self.slots[slot.index()]
    }
}

impl IndexMut<Slot> for PendingSpans {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut PendingSpan {
        &mut self.slots[slot.index()]
    }
}
