//! A stream that is being profiled.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use pyo3::{PyTraverseError, PyVisit};

use crate::nesting::Nesting;
use crate::profiler::Profiler;
use crate::span::{Span, Target};

/// A stream that is being profiled, from `Profiler.track`. Any thread may use it.
#[pyclass(frozen, module = "gputick")]
pub(crate) struct Track {
    pub(crate) inner: gputick::Track,
    pub(crate) context: gputick::AnyContext,
    pub(crate) nesting: Arc<Nesting>,
    /// Keeps the profiler's sinks going. The tracks that a profiler holds itself have none.
    pub(crate) profiler: Option<Py<Profiler>>,
}

#[pymethods]
impl Track {
    /// A span on this track, for `with` or as a decorator. Keywords become its values.
    #[pyo3(signature = (label, /, **values))]
    fn span(
        slf: Py<Self>,
        label: Py<PyString>,
        values: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Span> {
        Span::new(Target::Track(slf), label, values)
    }

    /// The name that it was given.
    #[getter]
    fn name(&self) -> &str {
        &self.inner.info().name
    }

    /// The device of its stream, such as "cuda:0".
    #[getter]
    fn device(&self) -> String {
        self.inner.info().device.to_string()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.profiler)
    }

    fn __repr__(&self) -> String {
        format!("<gputick.Track {:?} on {}>", self.name(), self.device())
    }
}
