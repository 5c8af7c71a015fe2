//! Sends gputick's timings to where people already look.
//!
//! | Feature and module | Destination |
//! |---|---|
//! | `perfetto` | a trace file for <https://ui.perfetto.dev>, or one for each slow step |
//! | `tracing` | events inside the `tracing` span that submitted the work |
//! | `metrics` | histograms and loss counters, for Prometheus and the like |
//! | `opentelemetry` | spans over OTLP, as children of the request's span |
//!
//! Each exporter takes a slice of a profiler's records, or of the commands from a [`CommandLog`].
//! Programs reach this crate as `gputick::export`, through the features of the same names.

#![forbid(unsafe_code)]

mod commands;
mod entry;
#[cfg(feature = "metrics")]
pub mod metrics;
#[cfg(feature = "opentelemetry")]
pub mod opentelemetry;
#[cfg(feature = "perfetto")]
pub mod perfetto;
#[cfg(any(feature = "opentelemetry", feature = "perfetto"))]
mod process;
#[cfg(feature = "tracing")]
pub mod tracing;

pub use commands::{CommandLog, CommandRecord};
pub use entry::{Entry, Export, Kind, Progress};
