//! The list of methods, and the targets of each.

use gputick::cuda::CudaStream;
use gputick::{AnyContext, AnyStream};

use crate::Method;
use crate::libraries::{Cudarc, Cust, EventPairs, Pairs};
use crate::ours::{Commands, Spans, Style, Submit};
use crate::peers::{Baseline, Floor, FreshPair, Markers, Untimed};

pub(crate) const BASELINE: &str = "Unified Runtime's calls (baseline)";
pub(crate) const FRESH_PAIR: &str = "a pair of fresh events";
const TWO_MARKERS: &str = "floor: two bare markers";
const ONE_MARKER: &str = "floor: one bare marker";
const CHECKED_MARKER: &str = "floor: one bare marker, and a check";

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
    host: Some(0.46),
    threaded: Some(0.75),
    device: None,
    pair: Some(0.8),
    floor: Some(TWO_MARKERS),
};

const SHARED: Targets = Targets {
    nanos: None,
    host: Some(0.26),
    threaded: Some(0.45),
    device: Some(0.62),
    pair: Some(0.45),
    floor: Some(ONE_MARKER),
};

const QUEUE: Targets = Targets {
    host: Some(0.50),
    ..SEPARATE
};
const SHARED_QUEUE: Targets = Targets {
    host: Some(0.30),
    threaded: Some(0.75),
    floor: Some(CHECKED_MARKER),
    ..SHARED
};

type Make = dyn Fn(&CudaStream) -> Box<dyn Method>;

pub(crate) struct Entry {
    pub(crate) name: &'static str,
    pub(crate) targets: Targets,
    pub(crate) make: Box<Make>,
}

fn entry<M: Method + 'static>(
    name: &'static str,
    targets: Targets,
    make: impl Fn(&CudaStream) -> M + 'static,
) -> Entry {
    Entry {
        name,
        targets,
        make: Box::new(move |stream| Box::new(make(stream))),
    }
}

fn any_context(stream: &CudaStream) -> AnyContext {
    AnyContext::new(stream.context().clone())
}

/// Every method. The first times nothing.
pub(crate) fn all() -> Vec<Entry> {
    let spans = |style| move |on: &CudaStream| Spans::new(on.context(), on, style);
    let any_spans = |style| {
        move |on: &CudaStream| Spans::new(&any_context(on), &AnyStream::new(on.clone()), style)
    };
    let queue = |share, submit| move |on: &CudaStream| Commands::new(on.context(), share, submit);
    let any_queue = |on: &CudaStream| Commands::new(&any_context(on), false, Submit::Profiled);
    let cust = |pairs| move |on: &CudaStream| EventPairs::<Cust>::new(on, pairs);
    let cudarc = |pairs| move |on: &CudaStream| EventPairs::<Cudarc>::new(on, pairs);
    let none = Targets::default();
    let tags = Targets {
        floor: Some(ONE_MARKER),
        ..none
    };
    let no_event = Targets {
        nanos: Some(100.0),
        ..none
    };
    vec![
        entry("untimed", none, |on| Untimed(on.clone())),
        entry(BASELINE, none, Baseline::new),
        entry(FRESH_PAIR, none, |on| FreshPair(on.clone(), Vec::new())),
        entry("cust's events, fresh", none, cust(Pairs::Fresh)),
        entry("cust's events, reused", none, cust(Pairs::Reused)),
        entry("cudarc's events, fresh", none, cudarc(Pairs::Fresh)),
        entry("cudarc's events, reused", none, cudarc(Pairs::Reused)),
        entry(TWO_MARKERS, none, |on| Floor::new(on, Markers::Two)),
        entry(ONE_MARKER, none, |on| Floor::new(on, Markers::One)),
        entry(CHECKED_MARKER, none, |on| {
            Floor::new(on, Markers::OneChecked)
        }),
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
        entry("spans, sampled out", none, spans(Style::SampledOut)),
        entry("queue", QUEUE, queue(false, Submit::Profiled)),
        entry("queue, Any*", QUEUE, any_queue),
        entry(
            "queue, shared boundaries",
            SHARED_QUEUE,
            queue(true, Submit::Profiled),
        ),
        entry(
            "queue, a tag after each",
            tags,
            queue(false, Submit::Tagged),
        ),
        entry("queue, no event", no_event, queue(false, Submit::Discarded)),
    ]
}
