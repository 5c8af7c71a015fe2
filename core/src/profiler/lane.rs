//! One stream's spans, from their beginning until they are collected.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use slab::Slab;
use smallvec::SmallVec;

use super::budget::MarkerCost;
use super::labels::Series;
use super::record::Attachments;
use super::{Counts, Doorbell, HostThread, Limits, Record, SpanId, Unfinished, Value};
use crate::backend::{Error, ErrorKind, EventOptions, Result, Stream, Timestamp};
use crate::clock::Clock;
use crate::recorder::{MarkerId, Placement, Recorder, Role, Timing};

/// Span ids are taken from the profiler this many at a time.
const ID_BLOCK: u64 = 1 << 10;

/// A pending span's place in its lane.
pub(super) type Slot = u32;

/// Where a watched span's outcome is left.
pub(super) type Outcome = Arc<OnceLock<Result<Timing>>>;

/// A span that is about to begin.
pub(super) struct NewSpan<'a> {
    pub(super) series: &'a Arc<Series>,
    pub(super) parent: Option<SpanId>,
    pub(super) weight: f32,
    pub(super) attachments: Option<Attachments>,
    pub(super) is_timestamp: bool,
    /// The overhead budget wants to know what its markers cost.
    pub(super) metered: bool,
}

/// A span whose start marker is recorded.
pub(super) struct Begun {
    pub(super) slot: Slot,
    pub(super) id: SpanId,
    pub(super) submit: Timestamp,
    pub(super) marker_cost: Duration,
}

/// What happens at one marker.
#[derive(Clone, Copy, Default)]
struct Boundary {
    ends: Option<Slot>,
    starts: Option<Slot>,
}

struct PendingSpan {
    record: Record,
    /// `None` until the start marker is read back.
    start: Option<Result<Placement, ErrorKind>>,
    ended: bool,
    outcome: Option<Outcome>,
}

pub(super) struct Lane {
    recorder: Recorder<Boundary>,
    clock: Arc<Clock>,
    spans: Slab<PendingSpan>,
    finished: Vec<Record>,
    limit: usize,
    /// Spans that the host has begun and not ended.
    open: usize,
    /// Spans whose start is read back and whose end is not.
    running: usize,
    /// No span in `spans` starts before this.
    horizon: Timestamp,
    ids: Range<u64>,
    counts: Counts,
    last_error: Option<(Timestamp, Error)>,
    marker_cost: MarkerCost,
    /// The time of the marker just read, if it was recorded only to measure the gap to the next.
    gap_from: Option<Timestamp>,
    /// While set, no driver call is made.
    pub(super) paused: bool,
    /// A collector that sleeps until there is something to read.
    pub(super) sleeper: Option<Doorbell>,
}

impl Lane {
    pub(super) fn new(clock: &Arc<Clock>, stream: Box<dyn Stream>, limits: &Limits) -> Self {
        let options = EventOptions::MARKER;
        Self {
            recorder: Recorder::new(Arc::clone(clock), stream, options, limits.pooled_events),
            clock: Arc::clone(clock),
            spans: Slab::new(),
            finished: Vec::new(),
            limit: limits.pending_spans.min(Slot::MAX as usize),
            open: 0,
            running: 0,
            horizon: Timestamp::ZERO,
            ids: 0..0,
            counts: Counts::default(),
            last_error: None,
            marker_cost: MarkerCost::default(),
            gap_from: None,
            paused: false,
            sleeper: None,
        }
    }

    /// Begins `span` and, on the same marker, ends the one in `ends`.
    #[inline]
    pub(super) fn begin(
        &mut self,
        span: NewSpan<'_>,
        ends: Option<Slot>,
        next_id: &AtomicU64,
    ) -> Result<Begun, ErrorKind> {
        self.counts.begun += 1;
        let slot = self.spans.vacant_key() as Slot;
        let marked = if self.pending() >= self.limit {
            Err(ErrorKind::LimitReached)
        } else {
            self.mark_start(&span, slot, ends)
        };
        let submit = marked.inspect_err(|&cause| {
            self.counts.count_loss(cause);
            span.series.count_lost();
            if let Some(slot) = ends {
                self.end(slot, None, None);
            }
        })?;

        if let Some(ended) = ends {
            self.close(ended);
        }
        if self.spans.is_empty() {
            self.horizon = submit;
        }
        self.open += usize::from(!span.is_timestamp);
        let mut marker_cost = Duration::ZERO;
        if span.metered {
            let took = self.clock.domain().host().now() - submit;
            marker_cost = self.marker_cost.note_record(took);
        }
        let id = self.take_id(next_id);
        let unplaced = Placement::default();
        self.spans.insert(PendingSpan {
            record: Record {
                timing: Timing::new(submit, unplaced, unplaced, ends.is_some()),
                id,
                parent: span.parent,
                weight: span.weight,
                thread: HostThread::current(),
                is_timestamp: span.is_timestamp,
                series: Arc::clone(span.series),
                values: SmallVec::new(),
                attachments: span.attachments,
            },
            start: None,
            ended: span.is_timestamp,
            outcome: None,
        });
        Ok(Begun {
            slot,
            id,
            submit,
            marker_cost,
        })
    }

    #[inline]
    fn mark_start(
        &mut self,
        span: &NewSpan<'_>,
        slot: Slot,
        ends: Option<Slot>,
    ) -> Result<Timestamp, ErrorKind> {
        let mut in_span = self.open > 0;
        if span.metered && self.marker_cost.wants_gap() {
            self.mark(
                Role {
                    starts: false,
                    in_span,
                },
                Boundary::default(),
            )?;
            in_span = true;
        }
        let boundary = Boundary {
            ends: if span.is_timestamp { Some(slot) } else { ends },
            starts: Some(slot),
        };
        self.mark(
            Role {
                starts: true,
                in_span,
            },
            boundary,
        )
    }

    /// Ends a span with a marker, or else for the reason in `give_up`.
    #[inline]
    pub(super) fn end(&mut self, slot: Slot, give_up: Option<ErrorKind>, outcome: Option<Outcome>) {
        self.close(slot).outcome = outcome;
        let boundary = Boundary {
            ends: Some(slot),
            starts: None,
        };
        let role = Role {
            starts: false,
            in_span: true,
        };
        if let Some(cause) = give_up.or_else(|| self.mark(role, boundary).err()) {
            // The slot stays taken until its start marker has been read back.
            self.recorder.mark_missing(cause, boundary);
            self.wake_collector();
        }
    }

    #[inline]
    fn close(&mut self, slot: Slot) -> &mut PendingSpan {
        self.open -= 1;
        let span = &mut self.spans[slot as usize];
        span.ended = true;
        span
    }

    #[inline]
    fn mark(&mut self, role: Role, boundary: Boundary) -> Result<Timestamp, ErrorKind> {
        if self.paused {
            return Err(ErrorKind::NotTimed);
        }
        let submit = self.recorder.mark(role, boundary);
        self.wake_collector();
        submit.map_err(|error| self.note_error(error))
    }

    #[inline]
    fn wake_collector(&mut self) {
        if let Some(doorbell) = self.sleeper.take() {
            doorbell.ring();
        }
    }

    #[inline]
    fn take_id(&mut self, next_id: &AtomicU64) -> SpanId {
        let id = self.ids.next().unwrap_or_else(|| {
            let first = next_id.fetch_add(ID_BLOCK, Ordering::Relaxed);
            self.ids = first + 1..first + ID_BLOCK;
            first
        });
        SpanId(NonZeroU64::MIN.saturating_add(id))
    }

    #[cold]
    fn note_error(&mut self, error: Error) -> ErrorKind {
        let kind = error.kind();
        if !matches!(
            kind,
            ErrorKind::Capturing | ErrorKind::NotTimed | ErrorKind::Abandoned
        ) {
            self.last_error = Some((self.clock.domain().host().now(), error));
        }
        kind
    }

    pub(super) fn set_value(&mut self, slot: Slot, key: &'static str, value: Value) {
        let values = &mut self.spans[slot as usize].record.values;
        match values.iter_mut().find(|(known, _)| *known == key) {
            Some((_, known)) => *known = value,
            None => values.push((key, value)),
        }
    }

    /// Reads back up to `limit` markers that have completed, and returns how many there were.
    pub(super) fn read_back(&mut self, limit: usize) -> usize {
        if self.paused || limit == 0 {
            return 0;
        }
        self.recorder.begin_reading();
        for read in 0..limit {
            let Some((boundary, placed)) = self.recorder.read_next(None) else {
                return read;
            };
            let placed = placed.map_err(|error| self.note_error(error));
            self.pass(boundary, placed);
        }
        limit
    }

    #[inline]
    fn pass(&mut self, boundary: Boundary, placed: Result<Placement, ErrorKind>) {
        let time = placed.ok().map(|placed| placed.time);
        let gap_from = self.gap_from.take();
        if let Some(slot) = boundary.starts {
            self.spans[slot as usize].start = Some(placed);
            if let Some((from, to)) = gap_from.zip(time) {
                self.marker_cost.note_gap(to - from);
            }
        } else if boundary.ends.is_none() {
            self.gap_from = time;
        }

        let starts = usize::from(boundary.starts.is_some());
        self.running += starts;
        if let Some(slot) = boundary.ends {
            self.running -= 1;
            self.finish(slot, placed);
        }
        if self.running <= starts {
            self.horizon = self.horizon.max(time.unwrap_or_default());
        }
    }

    #[inline]
    fn finish(&mut self, slot: Slot, end: Result<Placement, ErrorKind>) {
        let PendingSpan {
            mut record,
            start,
            outcome,
            ..
        } = self.spans.remove(slot as usize);
        let Timing {
            submit,
            shared_start,
            ..
        } = record.timing;
        let start = start.unwrap_or(Err(ErrorKind::NeverRecorded));
        let timing = start.and_then(|start| Ok(Timing::new(submit, start, end?, shared_start)));
        if let Some(outcome) = outcome {
            outcome.get_or_init(|| timing.map_err(|kind| Error::new(kind, "time a span")));
        }
        match timing {
            Ok(timing) => {
                record.timing = timing;
                self.finished.push(record);
            }
            Err(cause) => {
                self.counts.count_loss(cause);
                record.series.count_lost();
            }
        }
    }

    /// Moves the finished spans to `records`.
    pub(super) fn deliver(&mut self, records: &mut Vec<Record>) {
        self.counts.delivered += self.finished.len() as u64;
        records.append(&mut self.finished);
    }

    /// A time before which no undelivered span starts, if there are any.
    pub(super) fn horizon(&self) -> Option<Timestamp> {
        (!self.spans.is_empty()).then_some(self.horizon)
    }

    /// Hands the markers recorded so far to the device, and returns the id of the next.
    pub(super) fn flush(&mut self) -> MarkerId {
        if !self.paused
            && let Err(error) = self.recorder.stream().flush()
        {
            self.note_error(error);
        }
        self.recorder.next_id()
    }

    /// How many markers have not been read back.
    pub(super) fn unread(&self) -> usize {
        (self.recorder.next_id() - self.recorder.oldest_id()) as usize
    }

    /// Whether every marker before `marker` has been read back.
    pub(super) fn has_reached(&self, marker: MarkerId) -> bool {
        self.recorder.oldest_id() >= marker
    }

    /// Whether there is nothing to read back or deliver.
    pub(super) fn is_idle(&self) -> bool {
        self.recorder.is_idle() && self.finished.is_empty()
    }

    #[inline]
    fn pending(&self) -> usize {
        self.spans.len() + self.finished.len()
    }

    pub(super) fn counts(&self) -> Counts {
        Counts {
            pending: self.pending() as u64,
            ..self.counts
        }
    }

    pub(super) fn last_error(&self) -> Option<&(Timestamp, Error)> {
        self.last_error.as_ref()
    }

    pub(super) fn unfinished(&self) -> impl Iterator<Item = Unfinished> {
        self.spans.iter().map(|(_, span)| Unfinished {
            series: Arc::clone(&span.record.series),
            id: span.record.id,
            submit: span.record.timing.submit,
            start: span.start.and_then(Result::ok).map(|start| start.time),
            ended: span.ended,
        })
    }
}
