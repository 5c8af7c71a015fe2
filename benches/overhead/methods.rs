//! The list of methods, and the targets of each.

use gputick::cuda::CudaStream;
use gputick::queue::QueueBuilder;
use gputick::{AnyContext, AnyStream, Queue};

use crate::Method;
use crate::ours::{Commands, Spans, Style, Submit};
use crate::peers::{Baseline, Floor, FreshPair, Untimed};

pub(crate) const BASELINE: &str = "Unified Runtime's calls (baseline)";
pub(crate) const FRESH_PAIR: &str = "a pair of fresh events";
const TWO_MARKERS: &str = "floor: two bare markers";
const ONE_MARKER: &str = "floor: one bare marker";

/// The most that a method should add to a command.
#[derive(Clone, Copy, Default)]
pub(crate) struct Targets {
    /// Host nanoseconds.
    pub(crate) nanos: Option<f64>,
    /// Shares of the baseline's host cost, on one thread and on several.
    pub(crate) host: Option<f64>,
    pub(crate) threaded: Option<f64>,
    /// A share of the baseline's device cost.
    pub(crate) device: Option<f64>,
    /// A share of [`FRESH_PAIR`]'s host cost.
    pub(crate) pair: Option<f64>,
    /// The method that makes the same markers with nothing else.
    pub(crate) floor: Option<&'static str>,
}

const SEPARATE: Targets = Targets {
    nanos: None,
    host: Some(0.48),
    threaded: Some(0.75),
    device: None,
    pair: Some(0.8),
    floor: Some(TWO_MARKERS),
};

const SHARED: Targets = Targets {
    nanos: None,
    host: Some(0.28),
    threaded: Some(0.45),
    device: Some(0.62),
    pair: Some(0.45),
    floor: Some(ONE_MARKER),
};

const IN_ORDER: Targets = Targets {
    host: Some(0.30),
    threaded: Some(0.75),
    ..SHARED
};

pub(crate) struct Entry {
    pub(crate) name: &'static str,
    pub(crate) targets: Targets,
    pub(crate) method: Box<dyn Method>,
}

fn entry(name: &'static str, targets: Targets, method: impl Method + 'static) -> Entry {
    Entry {
        name,
        targets,
        method: Box::new(method),
    }
}

/// Every method, on `stream`. The first times nothing.
pub(crate) fn all(stream: &CudaStream) -> Vec<Entry> {
    let (context, none) = (stream.context(), Targets::default());
    let (any_context, any_stream) = (
        AnyContext::new(context.clone()),
        AnyStream::new(stream.clone()),
    );
    let spans = |style| Spans::new(context, stream, style);
    let any_spans = |style| Spans::new(&any_context, &any_stream, style);
    let queue = |profiling| Queue::builder(context).profiling(profiling);
    let any_queue = Queue::builder(&any_context)
        .profiling(true)
        .build()
        .unwrap();
    let commands =
        |builder: QueueBuilder<_>, submit| Commands::new(builder.build().unwrap(), submit);
    let (tags, no_event) = (
        Targets {
            floor: Some(ONE_MARKER),
            ..none
        },
        Targets {
            nanos: Some(100.0),
            ..none
        },
    );
    vec![
        entry("untimed", none, Untimed(stream.clone())),
        entry(BASELINE, none, Baseline::new(stream)),
        entry(FRESH_PAIR, none, FreshPair(stream.clone(), Vec::new())),
        entry(TWO_MARKERS, none, Floor::new(stream, false)),
        entry(ONE_MARKER, none, Floor::new(stream, true)),
        entry("spans, separate", SEPARATE, spans(Style::Separate)),
        entry(
            "spans, separate, Any*",
            SEPARATE,
            any_spans(Style::Separate),
        ),
        entry("spans, shared boundaries", SHARED, spans(Style::Shared)),
        entry(
            "spans, shared boundaries, Any*",
            SHARED,
            any_spans(Style::Shared),
        ),
        entry(
            "tokens, shared boundaries",
            SHARED,
            spans(Style::SharedTokens),
        ),
        entry(
            "queue, in order",
            IN_ORDER,
            commands(queue(true), Submit::Profiled),
        ),
        entry(
            "queue, in order, Any*",
            IN_ORDER,
            Commands::new(any_queue, Submit::Profiled),
        ),
        entry(
            "queue, sharing off",
            SEPARATE,
            commands(queue(true).share_boundaries(false), Submit::Profiled),
        ),
        entry(
            "queue, a tag after each",
            tags,
            commands(queue(false), Submit::Tagged),
        ),
        entry(
            "queue, no event",
            no_event,
            commands(queue(true), Submit::Discarded),
        ),
    ]
}
