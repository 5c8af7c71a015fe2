//! The backend traits of gputick, and all of its timing policy and maths.
//!
//! Programs depend on `gputick`, which re-exports this crate. A backend depends on this crate alone.

#![forbid(unsafe_code)]

pub mod backend;
pub mod bench;
mod clock;
mod collector;
#[cfg(feature = "conformance")]
pub mod conformance;
mod demangle;
pub mod profiler;
#[cfg(feature = "queue")]
pub mod queue;
mod recorder;

pub use backend::{
    Context, Device, DeviceInfo, Elapsed, Error, ErrorKind, EventOptions, Result, Stream,
    Timestamp, TimingEvent,
};
pub use bench::Bench;
pub use clock::{Clock, ClockReading};
pub use collector::{Collector, When};
pub use demangle::demangle;
pub use profiler::{Profiler, Record, Sampling, Span, SpanToken, Track};
#[cfg(feature = "queue")]
pub use queue::{Event, Queue};
pub use recorder::{Completion, Timing};
