//! GPU times as `tracing` events, inside the span that submitted the work.
//!
//! A `tracing` span's times are those at which the host enters and leaves it, so finished GPU work
//! becomes an event, with its times as fields. Everything has the target `gputick`.
//!
//! ```
//! # use std::time::Duration;
//! # use gputick_core::{Context, Profiler};
//! use gputick_export::tracing::{current_span, emit};
//!
//! # let context = gputick_mock::Simulator::default().context(0)?;
//! # let stream = context.create_stream()?;
//! let profiler = Profiler::builder(&context).attach(current_span).build()?;
//! let track = profiler.track("decode", &stream)?;
//!
//! tracing::info_span!("request", id = 17).in_scope(|| {
//!     let _span = track.span("attention");
//!     stream.launch(Duration::from_micros(80))
//! })?;
//!
//! emit(&profiler.wait(Duration::from_secs(1))?); // request{id=17}: GPU work finished …
//! # Ok::<(), gputick_core::Error>(())
//! ```

use std::cell::RefCell;
use std::fmt;

use gputick_core::profiler::Value;
use gputick_core::queue::{Activity, ActivityKind, Observer};
use tracing::span::EnteredSpan;
use tracing::{Id, Span, dispatcher, field};

use crate::{Entry, Export};

const TARGET: &str = "gputick";

/// The hook that puts GPU work inside the `tracing` span that is current when it is submitted.
///
/// That span stays open until the work's record is dropped.
pub fn current_span() -> Option<Span> {
    Some(Span::current()).filter(|span| !span.is_disabled())
}

/// Emits an `INFO` event for each record or command.
///
/// Work that is [inside a span](current_span) goes to that span's subscriber, from any thread.
/// Other work has no parent, and goes to the calling thread's subscriber.
pub fn emit(batch: &[impl Export]) {
    for work in batch {
        let entry = work.entry();
        let in_span = work.attachment::<Span>().and_then(|span| {
            span.with_subscriber(|(id, subscriber)| {
                dispatcher::with_default(subscriber, || emit_one(&entry, Some(id)));
            })
        });
        if in_span.is_none() {
            emit_one(&entry, None);
        }
    }
}

fn emit_one(work: &Entry<'_>, parent: Option<&Id>) {
    let timing = work.timing;
    tracing::info!(
        target: TARGET,
        parent: parent.cloned(),
        label = work.label,
        track = work.track,
        device = %work.device,
        simulated = work.device.simulated,
        duration_ns = timing.duration().as_nanos() as u64,
        submit_ns = work.queue_delay().map(|_| timing.submit.as_nanos()),
        start_ns = timing.start.as_nanos(),
        end_ns = timing.end.as_nanos(),
        uncertainty_ns = timing.uncertainty.as_nanos() as u64,
        host_end_ns = work.progress.map(|it| it.host_end.as_nanos()),
        proven_work_ns = work.progress.map(|it| it.proven_work.as_nanos() as u64),
        id = work.id,
        parent_id = work.parent(),
        replay = work.replay.map(|it| it.number),
        may_be_late = work.replay.and_then(|it| it.may_be_late.then_some(true)),
        weight = (work.weight > 1.0).then_some(work.weight),
        from_enqueue = timing.from_enqueue.then_some(true),
        values = work.all_values().next().map(|_| field::debug(Values(work))),
        "GPU work finished"
    );
}

/// A queue's [`Observer`] that puts each blocking wait in an `INFO` span called `gpu_wait`.
///
/// Its fields are the `queue`, the `command` unless the wait is for the whole queue, and any `error`.
#[derive(Clone, Copy, Debug, Default)]
pub struct WaitSpans;

thread_local! {
    /// The waits that this thread is in, innermost last. While it exits, waits go unreported.
    static WAITS: RefCell<Vec<EnteredSpan>> = const { RefCell::new(Vec::new()) };
}

impl Observer for WaitSpans {
    fn begin(&self, activity: &Activity<'_>) {
        if is_wait(activity) {
            let span = tracing::info_span!(
                target: TARGET,
                "gpu_wait",
                queue = &*activity.queue.name,
                command = activity.event.map(|_| activity.name),
                device = %activity.queue.device,
                simulated = activity.queue.device.simulated,
                error = field::Empty,
            );
            let span = span.entered();
            let _ = WAITS.try_with(|waits| waits.borrow_mut().push(span));
        }
    }

    fn end(&self, activity: &Activity<'_>) {
        if is_wait(activity)
            && let Ok(Some(span)) = WAITS.try_with(|waits| waits.borrow_mut().pop())
            && let Some(error) = activity.error
        {
            span.record("error", error.to_string());
        }
    }
}

fn is_wait(activity: &Activity<'_>) -> bool {
    matches!(
        activity.kind,
        ActivityKind::WaitEvent | ActivityKind::WaitQueue
    )
}

/// A span's values as one field, since `tracing` needs the names of fields at compile time.
struct Values<'a>(&'a Entry<'a>);

impl fmt::Debug for Values<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        for (key, value) in self.0.all_values() {
            let value: &dyn fmt::Debug = match value {
                Value::Unsigned(number) => number,
                Value::Signed(number) => number,
                Value::Float(number) => number,
                Value::Bool(truth) => truth,
                Value::Text(text) => text,
            };
            map.entry(key, value);
        }
        map.finish()
    }
}
