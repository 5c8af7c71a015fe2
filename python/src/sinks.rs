//! Where records go: the program's functions, and traces.

use std::fs::File;
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use gputick::backend::ProcessLocal;
use gputick::export::perfetto;
use gputick::{Error, ErrorKind};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::convert::{Seconds, exception, invalid};
use crate::interpreter::{call_back, check_function, interruptibly};
use crate::profiler::Profiler;
use crate::results::Record;

/// A thread that gives one profiler's records to one function.
#[pyclass(frozen, module = "gputick._native")]
pub(crate) struct Collector(Arc<Mutex<Stage>>);

enum Stage {
    /// The thread starts with the profiler's first track, which may be in a forked child.
    Waiting,
    Running(gputick::Collector),
    Stopped,
}

#[pymethods]
impl Collector {
    #[new]
    fn new(
        py: Python<'_>,
        profiler: &Profiler,
        sink: Py<PyAny>,
        interval: Seconds,
    ) -> PyResult<Self> {
        check_function(sink.bind(py))?;
        let sink = move |records: &[gputick::Record]| {
            if !records.is_empty() {
                let _printed = call_back(&sink, Record::all(records));
            }
        };
        let stage = Arc::new(Mutex::new(Stage::Waiting));
        let collector = Self(Arc::clone(&stage));
        let start = move |profiler: &gputick::Profiler| {
            let mut stage = stage.lock();
            if matches!(*stage, Stage::Waiting) {
                let collector = gputick::Collector::spawn(interval.0).map_err(|cause| {
                    Error::new(ErrorKind::LimitReached, "start a sink's thread")
                        .with_detail(cause.to_string())
                })?;
                collector.collect_from(profiler, sink);
                *stage = Stage::Running(collector);
            }
            Ok(())
        };
        py.detach(|| profiler.when_built(start)).map(|()| collector)
    }

    /// Delivers what has ended and stops. Returns how many spans were left.
    fn stop(&self, py: Python<'_>, timeout: Seconds) -> PyResult<u64> {
        match py.detach(|| mem::replace(&mut *self.0.lock(), Stage::Stopped)) {
            Stage::Running(collector) => {
                interruptibly(py, move || collector.stop_within(timeout.0))
            }
            Stage::Waiting | Stage::Stopped => Ok(0),
        }
    }
}

/// Writes records to a file for https://ui.perfetto.dev, in place of any that is there.
///
/// The trace is whole after each `write`, so `profiler.add_sink(trace.write)` needs nothing more.
#[pyclass(frozen, module = "gputick")]
pub(crate) struct TraceWriter(ProcessLocal<Mutex<Option<perfetto::TraceWriter<File>>>>);

const WRITE: &str = "write a trace";

#[pymethods]
impl TraceWriter {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let trace = py.detach(|| perfetto::TraceWriter::create(path))?;
        Ok(Self(ProcessLocal::new(Mutex::new(Some(trace)))))
    }

    /// Adds records, in any order. A failure is an `OSError` that names the file.
    fn write(&self, py: Python<'_>, records: &Bound<'_, PyAny>) -> PyResult<()> {
        let records = records.try_iter()?;
        let records = records.map(|record| Ok(record?.cast::<Record>()?.get().0.clone()));
        let records = records.collect::<PyResult<Vec<_>>>()?;
        let trace = self.0.get(WRITE).map_err(exception)?;
        let written = py.detach(|| trace.lock().as_mut().map(|trace| trace.write(&records)));
        Ok(written.ok_or_else(|| invalid(WRITE, "it is closed".into()))??)
    }

    /// Closes the file.
    fn close(&self, py: Python<'_>) {
        if let Ok(trace) = self.0.get(WRITE) {
            py.detach(|| drop(trace.lock().take()));
        }
    }

    fn __enter__(slf: Py<Self>) -> Py<Self> {
        slf
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyAny>) {
        self.close(py);
    }
}
