//! Each exporter, as read by the ecosystem's own code.

#![cfg(all(
    feature = "metrics",
    feature = "opentelemetry",
    feature = "perfetto",
    feature = "tracing"
))]

mod causes;
mod commands;
mod fork;
mod metrics;
mod otlp;
mod perfetto;
mod prometheus;
mod replays;
mod rig;
mod tracing;
