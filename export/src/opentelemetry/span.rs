//! Turns a record or a command into an OpenTelemetry span.

use std::time::SystemTime;

use gputick_core::Timestamp;
use opentelemetry::trace::{
    SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId,
};
use opentelemetry::{Context, InstrumentationScope};
use opentelemetry_sdk::trace::{SamplingDecision, ShouldSample, SpanData, SpanEvents, SpanLinks};
use rand::Rng;

use super::attributes;
use crate::{Entry, Export};

/// A span that waits to be sent. It holds the record, which is a fifth the size of the SDK's span.
pub(super) struct QueuedSpan {
    work: Box<dyn AnyWork>,
    context: SpanContext,
    parent: SpanId,
    parent_is_remote: bool,
    /// The wall clock's reading at [`Timestamp::ZERO`].
    origin: SystemTime,
}

/// [`Export`], without its type.
trait AnyWork: Send {
    fn entry(&self) -> Entry<'_>;
}

impl<T: Export> AnyWork for T {
    fn entry(&self) -> Entry<'_> {
        Export::entry(self)
    }
}

impl QueuedSpan {
    /// A span for `work`, if `sampler` chooses it.
    pub(super) fn sample(
        work: &impl Export,
        sampler: &dyn ShouldSample,
        ids: &mut impl Rng,
        origin: SystemTime,
    ) -> Option<Self> {
        let parent = work.attachment::<SpanContext>().filter(|it| it.is_valid());
        let trace = parent.map_or_else(
            || TraceId::from(ids.random_range(1..=u128::MAX)),
            SpanContext::trace_id,
        );
        let request = parent.map(|parent| Context::new().with_remote_span_context(parent.clone()));
        let (label, kind) = (Export::entry(work).label, &SpanKind::Internal);
        let choice = sampler.should_sample(request.as_ref(), trace, label, kind, &[], &[]);
        (choice.decision == SamplingDecision::RecordAndSample).then(|| {
            let id = SpanId::from(ids.random_range(1..=u64::MAX));
            Self {
                work: Box::new(work.clone()),
                context: SpanContext::new(
                    trace,
                    id,
                    TraceFlags::SAMPLED,
                    false,
                    choice.trace_state,
                ),
                parent: parent.map_or(SpanId::INVALID, SpanContext::span_id),
                parent_is_remote: parent.is_some_and(SpanContext::is_remote),
                origin,
            }
        })
    }

    pub(super) fn finish(self, scope: &InstrumentationScope, max_attributes: usize) -> SpanData {
        let work = self.work.entry();
        let mut attributes = attributes::of_span(&work);
        let excess = attributes.len().saturating_sub(max_attributes);
        attributes.truncate(max_attributes);
        SpanData {
            span_context: self.context,
            parent_span_id: self.parent,
            parent_span_is_remote: self.parent_is_remote,
            span_kind: SpanKind::Internal,
            name: work.label.to_owned().into(),
            start_time: self.origin + (work.timing.start - Timestamp::ZERO),
            end_time: self.origin + (work.timing.end - Timestamp::ZERO),
            attributes,
            dropped_attributes_count: excess as u32,
            events: SpanEvents::default(),
            links: SpanLinks::default(),
            status: Status::Unset,
            instrumentation_scope: scope.clone(),
        }
    }
}
