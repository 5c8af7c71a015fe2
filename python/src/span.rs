//! A span, as a context manager and a decorator.

use gputick::profiler::SpanToken;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::convert::{Values, invalid, values_from};
use crate::interpreter::{UnderGil, call_helper};
use crate::nesting::{Nesting, Position};
use crate::profiler::Profiler;
use crate::track::Track;

/// Which stream a span times.
pub(crate) enum Target {
    Track(Py<Track>),
    /// PyTorch's, as it is when the span is entered.
    CurrentStream(Py<Profiler>),
}

/// Times the GPU work that is enqueued inside a `with` block, or in each call of a function that it
/// decorates. An exception abandons the span, and passes on.
#[pyclass(frozen, module = "gputick")]
pub(crate) struct Span {
    target: Target,
    label: Py<PyString>,
    values: Values,
    open: UnderGil<Option<Open>>,
}

struct Open {
    track: Py<Track>,
    position: Position,
}

impl Open {
    fn nesting(&self) -> &Nesting {
        &self.track.get().nesting
    }
}

impl Span {
    pub(crate) fn new(
        target: Target,
        label: Py<PyString>,
        values: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        Ok(Self {
            target,
            label,
            values: values_from(values)?,
            open: UnderGil::new(None),
        })
    }

    fn begin(&self, py: Python<'_>) -> PyResult<Option<Open>> {
        let track = match &self.target {
            Target::Track(track) => Some(track.clone_ref(py)),
            Target::CurrentStream(profiler) if profiler.get().is_off() => None,
            Target::CurrentStream(profiler) => profiler.get().current_track(py)?,
        };
        let Some(track) = track.filter(|track| !track.get().inner.is_off()) else {
            return Ok(None);
        };
        let label = self.label.to_str(py)?;
        let position = track.get().nesting.enter(py, |parent| {
            let span = track.get().inner.start_under(parent, label);
            for (key, value) in &self.values {
                span.set(key, value.clone());
            }
            span
        })?;
        Ok(Some(Open { track, position }))
    }

    fn leave(&self, py: Python<'_>) -> Option<SpanToken> {
        let Open { track, position } = self.open.borrow(py).take()?;
        track.get().nesting.exit(py, position)
    }
}

#[pymethods]
impl Span {
    fn __enter__(slf: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        let (py, span) = (slf.py(), slf.get());
        // Beginning can let another thread in, so only afterwards is it known to be the first.
        let mut open = span.begin(py)?;
        if span.open.borrow(py).is_none() {
            *span.open.borrow(py) = open.take();
            return Ok(slf);
        }
        if let Some(Open { track, position }) = open {
            track.get().nesting.exit(py, position);
        }
        let detail = "it is already open; make a span for each `with`";
        Err(invalid("enter a span", detail.into()))
    }

    #[pyo3(signature = (kind, _error, _traceback, /))]
    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        _error: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) {
        match self.leave(kind.py()) {
            Some(span) if kind.is_none() => span.end(),
            Some(span) => span.abandon(),
            None => {}
        }
    }

    /// Notes more values on the open span.
    #[pyo3(signature = (**values))]
    fn set(&self, py: Python<'_>, values: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
        let values = values_from(values)?;
        if let Some(open) = &*self.open.borrow(py) {
            open.nesting().with(py, &open.position, |span| {
                for (key, value) in values {
                    span.set(key, value);
                }
            });
        }
        Ok(())
    }

    /// Ends the open span and begins its sibling on the same marker, which halves the cost.
    #[pyo3(signature = (label, /, **values))]
    fn next(
        &self,
        py: Python<'_>,
        label: &str,
        values: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        if let Some(open) = &*self.open.borrow(py) {
            open.nesting().next(py, &open.position, label);
        }
        self.set(py, values)
    }

    /// Gives the open span up. It is counted, and no time is reported.
    fn abandon(&self, py: Python<'_>) {
        if let Some(span) = self.leave(py) {
            span.abandon();
        }
    }

    /// The id that its record will have, while it is open and timed.
    #[getter]
    fn id(&self, py: Python<'_>) -> Option<u64> {
        let open = self.open.borrow(py);
        let open = open.as_ref()?;
        Some(
            open.nesting()
                .with(py, &open.position, SpanToken::id)??
                .get(),
        )
    }

    #[pyo3(signature = (function, /))]
    fn __call__<'py>(
        slf: &Bound<'py, Self>,
        function: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let arguments = (function, slf.getattr("__copy__")?);
        call_helper(slf.py(), "gputick._decorate", "decorate", arguments)
    }

    fn __copy__(&self, py: Python<'_>) -> Self {
        Self {
            target: match &self.target {
                Target::Track(track) => Target::Track(track.clone_ref(py)),
                Target::CurrentStream(profiler) => Target::CurrentStream(profiler.clone_ref(py)),
            },
            label: self.label.clone_ref(py),
            values: self.values.clone(),
            open: UnderGil::new(None),
        }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if self.open.get_mut().is_some() {
            Python::try_attach(|py| self.abandon(py));
        }
    }
}
