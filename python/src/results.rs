//! Records and statistics.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::pythonize;

use crate::convert::{nanos, values_to_dict};

/// A finished span. Its times are on the clock of `time.monotonic_ns`.
#[pyclass(frozen, module = "gputick")]
pub(crate) struct Record(pub(crate) gputick::Record);

impl Record {
    pub(crate) fn all(records: &[gputick::Record]) -> Vec<Self> {
        records.iter().cloned().map(Self).collect()
    }
}

#[pymethods]
impl Record {
    /// The label that it was begun with.
    #[getter]
    fn label(&self) -> &str {
        self.0.label()
    }

    /// The name of the track that it ran on.
    #[getter]
    fn track(&self) -> &str {
        &self.0.track().name
    }

    /// The device that it ran on, such as "cuda:0".
    #[getter]
    fn device(&self) -> String {
        self.0.device().to_string()
    }

    /// Whether its times are simulated.
    #[getter]
    fn simulated(&self) -> bool {
        self.0.device().simulated
    }

    /// Its id.
    #[getter]
    fn id(&self) -> u64 {
        self.0.id.get()
    }

    /// The id of the span that it was nested in.
    #[getter]
    fn parent(&self) -> Option<u64> {
        Some(self.0.parent?.get())
    }

    /// How many spans it stands for: one over the chance with which it was sampled.
    #[getter]
    fn weight(&self) -> f64 {
        self.0.weight.into()
    }

    /// The values that were set on it.
    #[getter]
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        values_to_dict(py, self.0.values())
    }

    /// The values of the spans that it was nested in.
    #[getter]
    fn inherited_values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        values_to_dict(py, self.0.inherited_values())
    }

    /// Which replay of a graph it is from, if any.
    #[getter]
    fn replay(&self) -> Option<u64> {
        Some(self.0.replay?.number)
    }

    /// The stream's time from its start to its end, idle time included.
    #[getter]
    fn duration_ns(&self) -> u64 {
        nanos(self.0.timing.duration())
    }

    /// When the host began it.
    #[getter]
    fn submit_ns(&self) -> u64 {
        self.0.timing.submit.as_nanos()
    }

    /// When the host ended it.
    #[getter]
    fn host_end_ns(&self) -> u64 {
        self.0.host_end.as_nanos()
    }

    /// When the stream reached it.
    #[getter]
    fn start_ns(&self) -> u64 {
        self.0.timing.start.as_nanos()
    }

    /// When the stream had finished it.
    #[getter]
    fn end_ns(&self) -> u64 {
        self.0.timing.end.as_nanos()
    }

    /// The true start and end each lie within this of the reported ones.
    #[getter]
    fn uncertainty_ns(&self) -> u64 {
        nanos(self.0.timing.uncertainty)
    }

    /// How long it waited for its turn on the stream.
    #[getter]
    fn queue_delay_ns(&self) -> u64 {
        nanos(self.0.timing.queue_delay())
    }

    /// For how much of it the stream is proven to have had work. In the rest the host may have
    /// been late.
    #[getter]
    fn proven_work_ns(&self) -> u64 {
        nanos(self.0.proven_work)
    }

    fn __repr__(&self) -> String {
        let (label, track, duration) = (self.label(), self.track(), self.0.timing.duration());
        format!("<gputick.Record {label:?} on {track:?}: {duration:.2?}>")
    }
}

/// A span that the GPU has not finished.
#[pyclass(frozen, get_all, module = "gputick")]
#[derive(Debug)]
pub(crate) struct UnfinishedSpan {
    /// The label that it was begun with.
    label: String,
    /// The name of its track.
    track: String,
    /// When the host began it.
    submit_ns: u64,
    /// When the stream reached it, if it has.
    start_ns: Option<u64>,
    /// Whether the host has ended it. If not, it may be the host that is stuck.
    ended: bool,
}

impl From<&gputick::profiler::UnfinishedSpan> for UnfinishedSpan {
    fn from(span: &gputick::profiler::UnfinishedSpan) -> Self {
        Self {
            label: span.label().into(),
            track: span.track().name.to_string(),
            submit_ns: span.submit.as_nanos(),
            start_ns: span.start.map(gputick::Timestamp::as_nanos),
            ended: span.ended,
        }
    }
}

#[pymethods]
impl UnfinishedSpan {
    fn __repr__(&self) -> String {
        format!("{self:?}")
    }
}

/// What `gputick.Snapshot` is made from.
#[pyclass(frozen, module = "gputick._native")]
pub(crate) struct Snapshot(pub(crate) gputick::profiler::Snapshot);

#[pymethods]
impl Snapshot {
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0)?)
    }

    fn tree(&self) -> String {
        self.0.tree().to_string()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}
