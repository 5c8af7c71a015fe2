//! When GPU work was submitted, started and ended: in integer nanoseconds, on the host's monotonic
//! clock, with a stated error bound.
//!
//! ```
//! # #[cfg(feature = "mock")] {
//! use std::time::Duration;
//! use gputick::{Context, Device, Profiler, Stream};
//!
//! let context = gputick::device("mock")?.context()?; // On a GPU, `gputick::default_device()`.
//! let stream = context.create_stream()?;
//! let profiler = Profiler::new(&context)?;
//! let track = profiler.track("decode", &stream)?;
//!
//! let span = track.span("attention");
//! stream.spin(Duration::from_micros(250))?; // The program's own launches go here.
//! span.end();
//!
//! let records = profiler.wait(Duration::from_secs(1))?;
//! assert_eq!(records[0].label(), "attention");
//! assert!(records[0].timing.duration() >= Duration::from_micros(250));
//! # }
//! # Ok::<(), gputick::Error>(())
//! ```
//!
//! Cargo features choose the backends that are built in, and [`default_device`] or [`device`]
//! chooses among them at run time. Everything is generic over [`Context`], so a backend's own types
//! work wherever the `Any*` ones do.
//!
//! | Feature | Adds | Needs |
//! |---|---|---|
//! | `mock` (default) | `gputick::mock`, a simulated GPU | nothing |
//! | `cuda-dynamic` | `gputick::cuda`, for NVIDIA | nothing: with no driver it has no device |
//! | `hip-dynamic` | `gputick::hip`, for AMD | nothing: with no ROCm it has no device |
//! | `cudarc` | `cuda-dynamic`, and attaching to cudarc's types | a program that depends on cudarc |
//! | `cuda` | `gputick::cuda` on cust, and attaching to cust's types | `libcuda` to link and to start |
//! | `hip` | `gputick::hip` on hip-runtime-sys | ROCm's HIP runtime to link and to start |
//! | `perfetto` | `gputick::export::perfetto`, trace files | nothing |
//! | `tracing` | `gputick::export::tracing`, events in the submitting span | nothing |
//! | `metrics` | `gputick::export::metrics`, histograms and loss counters | nothing |
//! | `opentelemetry` | `gputick::export::opentelemetry`, spans over OTLP | nothing |
//! | `baseline` | `gputick::bench::Baseline`, saved times to check a later run against | nothing |
//! | `criterion` | `gputick::criterion`, GPU time in `cargo bench` | nothing |
//! | `conformance` | `gputick::conformance`, which checks a backend or a machine | nothing |
//! | `serde` | `Serialize` for results | nothing |

mod any;
mod attach;
pub mod compute;
#[cfg(feature = "criterion")]
pub mod criterion;
mod select;

pub use any::{AnyContext, AnyDevice, AnyEvent, AnyStream};
pub use attach::{Owner, attach_stream};
pub use gputick_core::*;
#[cfg(feature = "gputick-cuda")]
pub use gputick_cuda as cuda;
#[cfg(any(
    feature = "metrics",
    feature = "opentelemetry",
    feature = "perfetto",
    feature = "tracing"
))]
pub use gputick_export as export;
#[cfg(feature = "gputick-hip")]
pub use gputick_hip as hip;
#[cfg(feature = "mock")]
pub use gputick_mock as mock;
pub use select::{BACKEND_VARIABLE, Backends, default_device, device, devices};

#[cfg(all(doctest, feature = "mock"))]
#[doc = include_str!("../docs/testing-on-the-mock.md")]
struct TestingOnTheMock;

#[cfg(all(doctest, feature = "mock"))]
#[doc = include_str!("../docs/queues.md")]
struct QueuesGuide;

#[cfg(all(doctest, feature = "mock"))]
#[doc = include_str!("../docs/benchmarking.md")]
struct BenchmarkingGuide;

#[cfg(all(doctest, feature = "mock"))]
#[doc = include_str!("../docs/profiling.md")]
struct ProfilingGuide;

#[cfg(all(doctest, feature = "mock"))]
#[doc = include_str!("../docs/graphs.md")]
struct GraphsGuide;

#[cfg(all(doctest, feature = "mock"))]
#[doc = include_str!("../README.md")]
struct Readme;
