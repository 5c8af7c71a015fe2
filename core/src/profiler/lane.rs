//! One stream's spans and their markers.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::batch::Batch;
use super::budget::MarkerCost;
use super::doorbell::Sleepers;
use super::labels::Series;
use super::pending::{Outcome, PendingSpans, Slot, Stage};
use super::record::Attachments;
use super::{Counts, HostThread, Limits, Shared, SpanId, UnfinishedSpan, Value};
use crate::backend::{Error, ErrorKind, EventOptions, Stream, Timestamp};
use crate::clock::Clock;
use crate::recorder::{MarkerId, Placement, Recorder, Role};

/// Span ids are taken from the profiler this many at a time.
const ID_BLOCK: u64 = 1 << 10;

/// A span that is about to begin.
pub(super) struct NewSpan<'a> {
    pub(super) series: &'a Arc<Series>,
    pub(super) parent: Option<SpanId>,
    pub(super) weight: f32,
    /// Left where they are if the span is refused, to be dropped once the lane is unlocked.
    pub(super) attachments: Option<Attachments>,
    pub(super) is_timestamp: bool,
    /// The span that ends on its start marker.
    pub(super) follows: Option<Slot>,
}

/// What happens at one marker. With neither, it only measures the gap to the next.
#[derive(Clone, Copy, Default)]
struct Boundary {
    ends: Option<Slot>,
    starts: Option<Slot>,
}

pub(super) struct Lane {
    recorder: Recorder<Boundary>,
    clock: Arc<Clock>,
    spans: PendingSpans,
    /// Spans that the host has begun and not ended.
    open: usize,
    /// Spans whose start is read back and whose end is not.
    running: usize,
    /// No unfinished span starts before this.
    horizon: Timestamp,
    ids: Range<u64>,
    counts: Counts,
    last_error: Option<(Timestamp, Error)>,
    marker_cost: MarkerCost,
    /// The time of the marker just read, if it only measures the gap to the next.
    gap_from: Option<Timestamp>,
    /// While set, no driver call is made.
    pub(super) paused: bool,
    /// Set while a collector may be asleep until there is something to read.
    pub(super) sleepers: Option<Arc<Sleepers>>,
}

impl Lane {
    pub(super) fn new(clock: &Arc<Clock>, stream: Box<dyn Stream>, limits: &Limits) -> Self {
        let options = EventOptions::MARKER;
        Self {
            recorder: Recorder::new(Arc::clone(clock), stream, options, limits.pooled_events),
            clock: Arc::clone(clock),
            spans: PendingSpans::new(limits.pending_spans),
            open: 0,
            running: 0,
            horizon: Timestamp::ZERO,
            ids: 0..0,
            counts: Counts::default(),
            last_error: None,
            marker_cost: MarkerCost::default(),
            gap_from: None,
            paused: false,
            sleepers: None,
        }
    }

    /// Begins `span`, or else counts why not. Either way, the span that it follows ends.
    #[inline]
    pub(super) fn begin(
        &mut self,
        span: &mut NewSpan<'_>,
        shared: &Shared,
    ) -> Option<(Slot, SpanId)> {
        self.counts.begun += 1;
        let Some(slot) = self.spans.take_slot(span.series) else {
            span.series.lost.increment();
            self.refuse(ErrorKind::LimitReached, span.follows);
            return None;
        };
        let boundary = Boundary {
            ends: if span.is_timestamp {
                Some(slot)
            } else {
                span.follows
            },
            starts: Some(slot),
        };
        let marked = if shared.sampler.is_budgeted() {
            self.mark_on_budget(boundary, span.weight, shared)
        } else {
            self.mark(
                Role {
                    starts: true,
                    in_span: self.open > 0,
                },
                boundary,
            )
        };
        let submit = match marked {
            Ok(submit) => submit,
            Err(cause) => {
                self.spans.discard(slot, cause);
                self.refuse(cause, span.follows);
                return None;
            }
        };

        if let Some(ended) = span.follows {
            self.close(ended);
        }
        if self.spans.len() == 1 {
            self.horizon = submit;
        }
        self.open += usize::from(!span.is_timestamp);
        let id = self.take_id(shared);
        let pending = &mut self.spans[slot];
        pending.no_start = Some(ErrorKind::NotReady);
        pending.stage = if span.is_timestamp {
            Stage::Ended
        } else {
            Stage::Open
        };
        let record = &mut pending.record;
        record.timing.submit = submit;
        record.timing.shared_start = span.follows.is_some();
        record.id = id;
        record.parent = span.parent;
        record.weight = span.weight;
        record.thread = HostThread::current();
        record.is_timestamp = span.is_timestamp;
        record.attachments = span.attachments.take();
        Some((slot, id))
    }

    #[cold]
    fn refuse(&mut self, cause: ErrorKind, follows: Option<Slot>) {
        self.counts.count_loss(cause);
        if let Some(slot) = follows {
            self.end(slot, None);
        }
    }

    /// Records a start marker, and charges the budget for what markers cost on this stream.
    #[inline(never)]
    fn mark_on_budget(
        &mut self,
        boundary: Boundary,
        weight: f32,
        shared: &Shared,
    ) -> Result<Timestamp, ErrorKind> {
        let mut in_span = self.open > 0;
        if self.marker_cost.wants_gap() {
            self.mark(
                Role {
                    starts: false,
                    in_span,
                },
                Boundary::default(),
            )?;
            in_span = true;
        }
        let submit = self.mark(
            Role {
                starts: true,
                in_span,
            },
            boundary,
        )?;
        let cost = self
            .marker_cost
            .note_record(self.clock.domain().host().now() - submit);
        shared.sampler.charge(submit, weight, cost);
        Ok(submit)
    }

    /// Ends a span with a marker, or else for the reason in `give_up`.
    #[inline]
    pub(super) fn end(&mut self, slot: Slot, give_up: Option<ErrorKind>) {
        self.close(slot);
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
    fn close(&mut self, slot: Slot) {
        self.open -= 1;
        self.spans[slot].stage = Stage::Ended;
    }

    #[inline]
    fn mark(&mut self, role: Role, boundary: Boundary) -> Result<Timestamp, ErrorKind> {
        if self.paused {
            return Err(ErrorKind::NotTimed);
        }
        self.wake_collector();
        self.recorder
            .mark(role, boundary)
            .map_err(|error| self.note_error(error))
    }

    #[inline]
    fn wake_collector(&mut self) {
        if let Some(sleepers) = &self.sleepers {
            sleepers.wake();
            self.sleepers = None;
        }
    }

    #[inline]
    fn take_id(&mut self, shared: &Shared) -> SpanId {
        let id = self.ids.next().unwrap_or_else(|| {
            let first = shared.next_id.fetch_add(ID_BLOCK, Ordering::Relaxed);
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
        let values = &mut self.spans[slot].record.values;
        match values.iter_mut().find(|(known, _)| *known == key) {
            Some((_, known)) => *known = value,
            None => values.push((key, value)),
        }
    }

    /// Where the outcome of a span that is still open will be left.
    pub(super) fn watch(&mut self, slot: Slot) -> Outcome {
        Arc::clone(self.spans[slot].outcome.insert(Outcome::default()))
    }

    /// Reads back up to `limit` markers that have completed, and returns how many there were.
    pub(super) fn read_back(&mut self, limit: usize) -> usize {
        if self.paused || limit == 0 {
            return 0;
        }
        self.recorder.begin_reading();
        for read in 0..limit {
            match self.recorder.read_next(None) {
                Some((boundary, Ok(placed))) => self.pass(boundary, placed, None),
                Some((boundary, Err(error))) => self.pass_failed(boundary, error),
                None => return read,
            }
        }
        limit
    }

    #[cold]
    fn pass_failed(&mut self, boundary: Boundary, error: Error) {
        let cause = self.note_error(error);
        self.pass(boundary, Placement::default(), Some(cause));
    }

    #[allow(clippy::inline_always, reason = "keeps the placement in registers")]
    #[inline(always)]
    fn pass(&mut self, boundary: Boundary, placed: Placement, failure: Option<ErrorKind>) {
        let time = failure.is_none().then_some(placed.time);
        if let Some(slot) = boundary.starts {
            let span = &mut self.spans[slot];
            (span.start, span.no_start) = (placed, failure);
            if let Some((from, to)) = self.gap_from.take().zip(time) {
                self.marker_cost.note_gap(to - from);
            }
        } else {
            self.gap_from = time.filter(|_| boundary.ends.is_none());
        }

        let starts = usize::from(boundary.starts.is_some());
        self.running += starts;
        if let Some(slot) = boundary.ends {
            self.running -= 1;
            if let Err(cause) = self.spans.finish(slot, placed, failure) {
                self.counts.count_loss(cause);
            }
        }
        // Only a span that starts here may be running. A timestamp has ended too.
        if self.running <= usize::from(boundary.starts != boundary.ends).min(starts) {
            self.horizon = self.horizon.max(time.unwrap_or_default());
        }
    }

    /// Moves the finished spans to `batch`, and returns a time before which none of the rest start.
    pub(super) fn deliver(&mut self, batch: &mut Batch) -> Timestamp {
        self.counts.delivered += self.spans.deliver(batch) as u64;
        if self.spans.len() == 0 {
            Timestamp::MAX
        } else {
            self.horizon
        }
    }

    pub(super) fn orphans(&mut self) -> &mut Vec<Attachments> {
        &mut self.spans.orphans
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
        self.recorder.unread()
    }

    /// Whether every marker before `marker` has been read back.
    pub(super) fn has_reached(&self, marker: MarkerId) -> bool {
        self.recorder.oldest_id() >= marker
    }

    /// Whether there is nothing to read back or deliver.
    pub(super) fn is_idle(&self) -> bool {
        self.recorder.is_idle() && !self.spans.has_finished()
    }

    pub(super) fn has_open_spans(&self) -> bool {
        self.open > 0
    }

    /// Whether the span `id` is open in `slot`.
    pub(super) fn holds(&self, slot: Slot, id: SpanId) -> bool {
        self.spans
            .get(slot)
            .is_some_and(|span| span.record.id == id)
    }

    pub(super) fn counts(&self) -> Counts {
        Counts {
            pending: self.spans.len() as u64,
            ..self.counts
        }
    }

    pub(super) fn last_error(&self) -> Option<&(Timestamp, Error)> {
        self.last_error.as_ref()
    }

    pub(super) fn unfinished(&self) -> impl Iterator<Item = UnfinishedSpan> {
        self.spans.unfinished().map(UnfinishedSpan::of)
    }
}
