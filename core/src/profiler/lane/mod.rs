//! One stream's spans and their markers.
//!
//! A note on speed. Between two spans, a launch has pushed this code out of the processor's caches.
//! So the usual way through a beginning or an end is inlined into one straight piece, and what few
//! spans need is `#[cold]`. That also halves the cost of a span that is sampled out.

#![allow(clippy::inline_always, reason = "see the note on speed above")]

mod reading;

use std::mem;
use std::sync::Arc;

pub(super) use self::reading::READ_BATCH;
use super::budget::MarkerCost;
use super::labels::Series;
use super::open::Timed;
use super::pending::{Begun, Extras, PendingSpans, Slot};
use super::record::{Attachments, SpanIds};
use super::track::path_of;
use super::{Counts, HostThread, Limits, Parent, Shared, SpanId, Value};
use crate::backend::{ErrorKind, EventOptions, Stream, Timestamp};
use crate::clock::Clock;
use crate::recorder::{MarkerId, Recorder, Role};

/// Tells a lane from the profiler's others.
pub(super) type LaneId = u32;

/// A span that is about to begin.
pub(super) struct NewSpan<'a> {
    pub(super) series: &'a Arc<Series>,
    pub(super) parent: Option<&'a Parent>,
    pub(super) weight: f32,
    /// Left where they are if the span is refused, to be dropped once the lane is unlocked.
    pub(super) extras: Option<&'a mut Extras>,
    pub(super) is_timestamp: bool,
    /// The span that ends on its start marker. It is taken once that is recorded.
    pub(super) follows: &'a mut Option<Ending>,
}

/// A span that is about to end.
#[derive(Clone, Copy)]
pub(super) struct Ending {
    pub(super) span: Timed,
    /// What was taken for its parent has turned out to be another task's guard.
    pub(super) loses_parent: bool,
}

/// What happens at one marker.
#[derive(Clone, Copy)]
enum Boundary {
    Start(Slot),
    End(Slot),
    Shared {
        ends: Slot,
        starts: Slot,
    },
    Timestamp(Slot),
    /// Nothing: the gap to the next marker tells a budget what a marker costs.
    Calibration,
}

pub(super) struct Lane {
    pub(super) id: LaneId,
    recorder: Recorder<Boundary>,
    clock: Arc<Clock>,
    pub(super) spans: PendingSpans,
    /// Spans that the host has begun and not ended.
    open: usize,
    ids: SpanIds,
    counts: Counts,
    marker_cost: MarkerCost,
    /// The time of the marker just read, if it was for calibration.
    calibrating_from: Option<Timestamp>,
    /// The stream next reads back by itself once it has recorded this marker.
    next_read: MarkerId,
    /// Set while a collector may be asleep until there is something to read.
    pub(super) wakes_listeners: bool,
    /// Attachments that are no longer needed. They are dropped once the lane is unlocked.
    pub(super) garbage: Vec<Attachments>,
}

impl Lane {
    pub(super) fn new(
        id: LaneId,
        clock: &Arc<Clock>,
        stream: Box<dyn Stream>,
        limits: &Limits,
    ) -> Self {
        let options = EventOptions::MARKER;
        Self {
            id,
            recorder: Recorder::new(Arc::clone(clock), stream, options, limits.pooled_events),
            clock: Arc::clone(clock),
            spans: PendingSpans::default(),
            open: 0,
            ids: SpanId::block(1 << 10),
            counts: Counts::default(),
            marker_cost: MarkerCost::default(),
            calibrating_from: None,
            next_read: 0,
            wakes_listeners: true,
            garbage: Vec::new(),
        }
    }

    /// Begins `span`.
    ///
    /// # Errors
    /// Why it has no marker. That is counted, unless the stream is capturing.
    #[inline(always)]
    pub(super) fn begin(
        &mut self,
        span: &mut NewSpan<'_>,
        shared: &Shared,
    ) -> Result<Timed, ErrorKind> {
        let marked = self.mark_start(span, shared);
        let (slot, submit) = marked.inspect_err(|&cause| self.count_refused(span.series, cause))?;
        span.series.chosen.increment();
        self.counts.begun += 1;
        self.open += 1;

        let (id, parent) = (self.ids.take(), span.parent);
        let parent_here = parent
            .and_then(Parent::certain)
            .filter(|it| it.lane == self.id);
        self.spans.insert(
            span.series,
            Begun {
                id,
                submit,
                shared_start: span.follows.is_some(),
                is_timestamp: span.is_timestamp,
                weight: span.weight,
                thread: HostThread::current(),
                parent: parent.and_then(|it| it.open.timed?.record_id()),
                parent_slot: parent_here.map(|parent| parent.slot),
                parent_path: path_of(parent),
                sampled_out_before: span.series.sampled_out.get(),
            },
        );
        let inherits = parent_here.filter(|&parent| self.spans.has_extras(parent));
        if span.extras.is_some() || inherits.is_some() || span.series.deadline.is_some() {
            self.add_extras(slot, span, inherits, shared);
        }

        let timed = Timed {
            id,
            lane: self.id,
            slot,
        };
        if span.is_timestamp {
            self.close(
                Ending {
                    span: timed,
                    loses_parent: false,
                },
                shared,
            );
        } else if let Some(ending) = span.follows.take() {
            self.close(ending, shared);
        }
        Ok(timed)
    }

    #[cold]
    fn count_refused(&mut self, series: &Series, cause: ErrorKind) {
        if cause != ErrorKind::Capturing {
            series.count_refused();
            self.counts.begun += 1;
            self.counts.count_loss(cause);
        }
    }

    /// Does what few spans need as they begin, among which is to inherit from a `parent`.
    #[cold]
    fn add_extras(
        &mut self,
        slot: Slot,
        span: &mut NewSpan<'_>,
        parent: Option<Timed>,
        shared: &Shared,
    ) {
        if let Some(extras) = &mut span.extras {
            mem::swap(self.spans.extras(slot), extras);
        }
        if let Some(values) = parent.and_then(|it| self.spans.values_for_child(it)) {
            self.spans.extras(slot).values = values;
        }
        if span.series.deadline.is_some() {
            shared.suspects.note_begun(&self.spans.draft(slot));
        }
    }

    /// Records the start marker of `span`, and returns its slot and submit time.
    #[inline(always)]
    fn mark_start(
        &mut self,
        span: &NewSpan<'_>,
        shared: &Shared,
    ) -> Result<(Slot, Timestamp), ErrorKind> {
        let limit = shared.limits.pending_spans.min(Slot::MAX as usize);
        if self.spans.len() >= limit {
            self.read_back(shared, READ_BATCH, false);
            if self.spans.len() >= limit {
                return Err(ErrorKind::LimitReached);
            }
        }
        let slot = self.spans.next_slot();
        let boundary = match &span.follows {
            _ if span.is_timestamp => Boundary::Timestamp(slot),
            Some(ending) => Boundary::Shared {
                ends: ending.span.slot,
                starts: slot,
            },
            None => Boundary::Start(slot),
        };

        let submit = if shared.sampler.is_budgeted() {
            self.mark_on_budget(boundary, span.series, shared)
        } else {
            self.mark(
                Role {
                    starts: true,
                    in_span: self.open > 0,
                },
                boundary,
                shared,
            )
        };
        Ok((slot, submit?))
    }

    /// Records a start marker, and charges the budget for what markers cost on this stream.
    #[cold]
    fn mark_on_budget(
        &mut self,
        boundary: Boundary,
        series: &Series,
        shared: &Shared,
    ) -> Result<Timestamp, ErrorKind> {
        let mut role = Role {
            starts: false,
            in_span: self.open > 0,
        };
        if self.marker_cost.wants_calibration() {
            self.mark(role, Boundary::Calibration, shared)?;
            role.in_span = true;
        }
        role.starts = true;
        let submit = self.mark(role, boundary, shared)?;
        let cost = self.marker_cost.note_record(self.now() - submit);
        shared.sampler.charge(series, cost);
        Ok(submit)
    }

    /// Ends a span with a marker, or else gives it up because of `obstacle`.
    pub(super) fn end(&mut self, ending: Ending, obstacle: Option<ErrorKind>, shared: &Shared) {
        let boundary = Boundary::End(ending.span.slot);
        if let Some(cause) = obstacle.or_else(|| self.mark(Role::END, boundary, shared).err()) {
            // The slot stays taken until its start marker has been read back.
            self.recorder.mark_missing(cause, boundary);
            self.wake_listeners(shared);
        }
        self.close(ending, shared);
    }

    /// Notes that a span's end marker has been recorded.
    #[inline(always)]
    fn close(&mut self, ending: Ending, shared: &Shared) {
        // Read after the marker was recorded: a thread that was preempted on its way into the
        // driver would otherwise seem to have had a marker waiting behind work all that time.
        let now = self.now();
        let span = self.spans.at(ending.span.slot);
        span.host_end = Some(now);
        span.begun.parent.take_if(|_| ending.loses_parent);
        self.open -= 1;
        self.keep_up(shared);
    }

    fn now(&self) -> Timestamp {
        self.clock.domain().host().now()
    }

    fn mark(
        &mut self,
        role: Role,
        boundary: Boundary,
        shared: &Shared,
    ) -> Result<Timestamp, ErrorKind> {
        if shared.is_paused() {
            return Err(ErrorKind::NotTimed);
        }
        self.wake_listeners(shared);
        let marked = self.recorder.mark(role, boundary);
        marked.map_err(|error| shared.note_error(error))
    }

    fn wake_listeners(&mut self, shared: &Shared) {
        if mem::take(&mut self.wakes_listeners) {
            shared.listeners.wake();
        }
    }

    pub(super) fn set_value(
        &mut self,
        slot: Slot,
        key: &'static str,
        value: Value,
        shared: &Shared,
    ) {
        self.spans.extras(slot).values.set(key, value);
        if self.spans.at(slot).series.deadline.is_some() {
            shared.suspects.note_values(&self.spans.draft(slot));
        }
    }

    /// Hands the markers recorded so far to the device, and returns the id of the next.
    pub(super) fn flush(&mut self, shared: &Shared) -> MarkerId {
        if !shared.is_paused()
            && let Err(error) = self.recorder.stream().flush()
        {
            shared.note_error(error);
        }
        self.recorder.next_id()
    }

    /// How many markers have not been read back.
    pub(super) fn unread(&self) -> usize {
        self.recorder.unread()
    }

    /// Whether every span that ended before `marker` has been delivered.
    pub(super) fn has_delivered(&self, marker: MarkerId) -> bool {
        self.recorder.oldest_id() >= marker && !self.spans.has_finished()
    }

    /// Whether there is nothing to read back or deliver.
    pub(super) fn is_idle(&self) -> bool {
        self.has_delivered(self.recorder.next_id())
    }

    pub(super) fn counts(&self) -> Counts {
        Counts {
            pending: self.spans.len() as u64,
            ..self.counts
        }
    }

    /// The counts, if no span is pending.
    pub(super) fn final_counts(&self) -> Option<Counts> {
        Some(self.counts()).filter(|counts| counts.pending == 0)
    }
}
