//! What is said of the process, and of each span.

use std::sync::Arc;
use std::time::Duration;

use gputick_core::profiler::Value;
use opentelemetry::{Array, KeyValue};
use opentelemetry_sdk::Resource;

use crate::Entry;
use crate::process::executable_name;

/// The host and the process, under whatever the `OTEL_*` settings say.
pub(super) fn resource() -> Resource {
    let host = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    let standard = Resource::builder().build();
    let standard = standard
        .iter()
        .map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
    Resource::builder_empty()
        .with_attribute(KeyValue::new("host.name", host))
        .with_attribute(KeyValue::new("process.pid", i64::from(std::process::id())))
        .with_attributes(
            executable_name().map(|name| KeyValue::new("process.executable.name", name)),
        )
        .with_attributes(standard)
        .build()
}

/// Ours come first, so that they are the last to go under a limit on their number.
pub(super) fn of_span(work: &Entry<'_>) -> Vec<KeyValue> {
    let (device, timing) = (work.device, work.timing);
    let nanos = |duration: Duration| duration.as_nanos() as i64;
    let mut all = Vec::with_capacity(14 + work.values.len());
    all.extend([
        KeyValue::new("gputick.simulated", device.simulated),
        KeyValue::new("gputick.device", device.to_string()),
        KeyValue::new("gputick.device.name", device.name.clone()),
        KeyValue::new("gputick.track", work.track.to_owned()),
        KeyValue::new("gputick.uncertainty_ns", nanos(timing.uncertainty)),
        KeyValue::new("gputick.id", work.id as i64),
        KeyValue::new("thread.id", i64::from(work.thread.id())),
    ]);
    if let Some(delay) = work.queue_delay() {
        all.push(KeyValue::new("gputick.queue_delay_ns", nanos(delay)));
    }
    if let Some(name) = work.thread.name() {
        all.push(KeyValue::new("thread.name", name.to_owned()));
    }
    if let Some(address) = &device.pci_address {
        all.push(KeyValue::new("gputick.device.pci_address", address.clone()));
    }
    if let Some(parent) = work.parent() {
        all.push(KeyValue::new("gputick.parent_id", parent as i64));
    }
    if !work.dependencies().is_empty() {
        let ids = work
            .dependencies()
            .iter()
            .map(|id| id.get() as i64)
            .collect();
        let ids = opentelemetry::Value::Array(Array::I64(ids));
        all.push(KeyValue::new("gputick.dependency_ids", ids));
    }
    if let Some(progress) = work.progress {
        all.extend([
            KeyValue::new("gputick.host_duration_ns", nanos(progress.host_duration)),
            KeyValue::new("gputick.proven_work_ns", nanos(progress.proven_work)),
        ]);
    }
    if let Some(replay) = work.replay {
        all.push(KeyValue::new("gputick.replay", replay.number as i64));
        all.extend(
            replay
                .may_be_late
                .then(|| KeyValue::new("gputick.may_be_late", true)),
        );
    }
    if let Some(duration) = work.distinct_duration() {
        all.push(KeyValue::new("gputick.duration_ns", nanos(duration)));
    }
    if work.weight > 1.0 {
        all.push(KeyValue::new("gputick.weight", f64::from(work.weight)));
    }
    if timing.from_enqueue {
        all.push(KeyValue::new("gputick.from_enqueue", true));
    }
    all.extend(
        work.all_values()
            .map(|(key, value)| KeyValue::new(*key, convert(value))),
    );
    all
}

fn convert(value: &Value) -> opentelemetry::Value {
    match value {
        // OTLP has no unsigned integers.
        Value::Unsigned(number) => {
            i64::try_from(*number).map_or_else(|_| number.to_string().into(), Into::into)
        }
        Value::Signed(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Bool(truth) => (*truth).into(),
        Value::Text(text) => Arc::clone(text).into(),
    }
}
