//! `gputick._native`: converts between Python's objects and gputick's, and holds no policy.
//!
//! The doc comments of its classes and functions are their Python docstrings, and
//! `gputick/_native.pyi` has their types. What only glues gputick to other Python packages is in
//! `gputick/*.py`.

#![allow(
    clippy::needless_pass_by_value,
    reason = "PyO3 hands arguments over by value"
)]
#![allow(clippy::doc_markdown, reason = "these are docstrings")]

mod bench;
mod convert;
mod device;
mod frames;
mod graph;
mod interpreter;
mod nesting;
mod profiler;
mod results;
mod settings;
mod sinks;
mod span;
mod track;

use pyo3::prelude::*;

// `UnderGil` relies on this.
#[pymodule(gil_used = true)]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        bench::{Bench, Comparison, Measurement},
        device::{Context, Device, Stream, attach_stream, device, devices},
        graph::Twin,
        interpreter::end_callbacks,
        profiler::Profiler,
        results::{Record, Snapshot, UnfinishedSpan},
        settings::{FlightRecorder, Incident},
        sinks::{Collector, TraceWriter},
        span::Span,
        track::Track,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `gputick` command, and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| gputick_cli::run(arguments))
    }
}
