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

use std::fmt;

use gputick_core::profiler::Value;
use tracing::{Id, Span, dispatcher, field};

use crate::{Activity, Export};

const TARGET: &str = "gputick";

/// The hook that ties GPU work to the `tracing` span that is current when it is submitted.
///
/// That span stays open until the work's record is dropped.
pub fn current_span() -> Option<Span> {
    Some(Span::current()).filter(|span| !span.is_disabled())
}

/// Emits an `INFO` event for each record or command.
///
/// Work that was [tied](current_span) to a span goes to that span's subscriber, from any thread.
/// Other work has no parent, and goes to the calling thread's subscriber.
pub fn emit(batch: &[impl Export]) {
    for work in batch {
        let activity = work.activity();
        let in_span = work.attachment::<Span>().and_then(|span| {
            span.with_subscriber(|(id, subscriber)| {
                dispatcher::with_default(subscriber, || emit_one(&activity, Some(id)));
            })
        });
        if in_span.is_none() {
            emit_one(&activity, None);
        }
    }
}

fn emit_one(work: &Activity<'_>, parent: Option<&Id>) {
    let timing = work.timing;
    tracing::info!(
        target: TARGET,
        parent: parent.cloned(),
        label = work.label,
        track = work.track,
        device = %work.device,
        simulated = work.device.simulated,
        duration_ns = timing.duration().as_nanos() as u64,
        submit_ns = timing.submit.as_nanos(),
        start_ns = timing.start.as_nanos(),
        end_ns = timing.end.as_nanos(),
        uncertainty_ns = timing.uncertainty.as_nanos() as u64,
        id = work.id,
        parent_id = work.parent(),
        weight = (work.weight > 1.0).then_some(work.weight),
        from_enqueue = timing.from_enqueue.then_some(true),
        values = (!work.values.is_empty()).then_some(field::debug(Values(work.values))),
        "GPU work finished"
    );
}

/// A span's values as one field, since `tracing` needs the names of fields at compile time.
struct Values<'a>(&'a [(&'static str, Value)]);

impl fmt::Debug for Values<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        for (key, value) in self.0 {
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
