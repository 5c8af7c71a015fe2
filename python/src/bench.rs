//! Timing kernels. `gputick._bench` has the functions that programs call.

use std::sync::Arc;
use std::time::Duration;

use gputick::AnyStream;
use gputick::bench::{BenchError, Candidate, Mode};
use parking_lot::Mutex;
use pyo3::exceptions::{PyException, PyKeyError, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use pythonize::pythonize;

use crate::convert::{Seconds, exception, invalid, nanos};
use crate::device::Stream;
use crate::interpreter::{call, check_function};

/// A candidate's name, its function, its set-up, and the bytes and operations of one call.
#[derive(FromPyObject)]
struct Work(
    String,
    Py<PyAny>,
    Option<Py<PyAny>>,
    Option<u64>,
    Option<u64>,
);

impl Work {
    fn check(&self, py: Python<'_>) -> PyResult<()> {
        let mut functions = std::iter::once(&self.1).chain(&self.2);
        functions.try_for_each(|function| check_function(function.bind(py)))
    }
}

/// What ends a whole run: Ctrl-C, or an exception such as `SystemExit`.
#[derive(Clone, Default)]
struct Interruption(Arc<Mutex<Option<PyErr>>>);

impl Interruption {
    fn has_come(&self) -> bool {
        Python::attach(|py| {
            if let Err(signal) = py.check_signals() {
                *self.0.lock() = Some(signal);
            }
        });
        self.0.lock().is_some()
    }

    fn call(&self, function: &Py<PyAny>) -> PyResult<()> {
        Python::attach(|py| {
            call(function.bind(py), ()).map(drop).inspect_err(|error| {
                if !error.is_instance_of::<PyException>(py) {
                    *self.0.lock() = Some(error.clone_ref(py));
                }
            })
        })
    }

    fn candidate<'a>(&'a self, work: &'a Work) -> Candidate<'a, AnyStream, PyErr> {
        let Work(name, function, setup, bytes, operations) = work;
        let mut candidate = Candidate::new(name, move |_| self.call(function));
        if let Some(setup) = setup {
            candidate = candidate.setup(move |_| self.call(setup));
        }
        if let Some(bytes) = bytes {
            candidate = candidate.bytes(*bytes);
        }
        if let Some(operations) = operations {
            candidate = candidate.operations(*operations);
        }
        candidate
    }

    fn finish<T>(&self, py: Python<'_>, result: Result<T, BenchError<PyErr>>) -> PyResult<T> {
        let interruption = self.0.lock().take();
        interruption.map_or_else(|| result.map_err(|error| exception_of(py, &error)), Err)
    }
}

/// The function's own exception, or gputick's.
fn exception_of(py: Python<'_>, error: &BenchError<PyErr>) -> PyErr {
    match error {
        BenchError::Work(own) => own.clone_ref(py),
        BenchError::Timing(error) | BenchError::Fatal { error, .. } => exception(error.clone()),
        other => PyRuntimeError::new_err(other.to_string()),
    }
}

/// A stream, and the settings for timing kernels on it.
#[pyclass(module = "gputick._native")]
pub(crate) struct Bench {
    /// Python's objects must be `Sync`, and a bench is not.
    bench: Mutex<gputick::Bench<AnyStream>>,
    interruption: Interruption,
}

#[pymethods]
impl Bench {
    #[new]
    #[pyo3(signature = (
        *, stream = None, mode = "warm", precision = None, confidence = None, warm_up = None,
        time_limit = None, launch_limit = None, samples = None, race = true,
    ))]
    #[allow(clippy::too_many_arguments, reason = "they are keywords")]
    fn new(
        py: Python<'_>,
        stream: Option<Bound<'_, PyAny>>,
        mode: &str,
        precision: Option<f64>,
        confidence: Option<f64>,
        warm_up: Option<Seconds>,
        time_limit: Option<Seconds>,
        launch_limit: Option<Seconds>,
        samples: Option<usize>,
        race: bool,
    ) -> PyResult<Self> {
        let modes = [Mode::Warm, Mode::Cold, Mode::BackToBack];
        let Some(mode) = modes.into_iter().find(|known| known.to_string() == mode) else {
            let known = modes.map(|known| known.to_string());
            return Err(invalid(
                "run a benchmark",
                format!("the mode {mode:?} is not one of {known:?}"),
            ));
        };
        let stream = Stream::resolve(&stream.unwrap_or_else(|| py.None().into_bound(py)), None)?;
        let Stream { context, stream } = stream.get();
        let bench = py.detach(|| gputick::Bench::on(context, stream.clone()));

        let interruption = Interruption::default();
        let watched = interruption.clone();
        let mut bench = bench.map_err(exception)?.mode(mode).race(race);
        bench = bench.interrupt_when(move || watched.has_come());
        if let Some(precision) = precision {
            bench = bench.precision(precision, Duration::ZERO);
        }
        if let Some(confidence) = confidence {
            bench = bench.confidence(confidence);
        }
        if let Some(Seconds(warm_up)) = warm_up {
            bench = bench.warm_up(warm_up);
        }
        if let Some(Seconds(limit)) = time_limit {
            bench = bench.time_limit(limit);
        }
        if let Some(Seconds(limit)) = launch_limit {
            bench = bench.launch_limit(limit);
        }
        if let Some(samples) = samples {
            bench = bench.fixed_samples(samples);
        }
        Ok(Self {
            bench: Mutex::new(bench),
            interruption,
        })
    }

    fn measure(&mut self, py: Python<'_>, work: Work) -> PyResult<Measurement> {
        work.check(py)?;
        let (bench, interruption) = (self.bench.get_mut(), &self.interruption);
        let result = py.detach(|| bench.measure(&mut interruption.candidate(&work)));
        interruption.finish(py, result).map(Measurement)
    }

    fn compare(&mut self, py: Python<'_>, works: Vec<Work>) -> PyResult<Comparison> {
        works.iter().try_for_each(|work| work.check(py))?;
        let (bench, interruption) = (self.bench.get_mut(), &self.interruption);
        let result = py.detach(|| {
            let mut candidates: Vec<_> =
                works.iter().map(|it| interruption.candidate(it)).collect();
            bench.compare(&mut candidates)
        });
        Ok(Comparison {
            comparison: interruption.finish(py, result)?,
            names: works.into_iter().map(|work| work.0).collect(),
        })
    }
}

/// The time of one call of a function on the GPU. It prints as a report.
#[pyclass(frozen, module = "gputick")]
pub(crate) struct Measurement(gputick::bench::Measurement);

#[pymethods]
impl Measurement {
    /// The function's name.
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    /// The typical time, less what an empty launch takes.
    #[getter]
    fn net_ns(&self) -> u64 {
        nanos(self.0.net)
    }

    /// The confidence interval of `net_ns`.
    #[getter]
    fn interval_ns(&self) -> (u64, u64) {
        (
            nanos(*self.0.interval.start()),
            nanos(*self.0.interval.end()),
        )
    }

    /// The mean of the samples. Unlike `net_ns`, one outlier moves it.
    #[getter]
    fn mean_ns(&self) -> u64 {
        nanos(self.0.mean())
    }

    /// The net time of each sample, in the order taken.
    #[getter]
    fn samples_ns(&self) -> Vec<u64> {
        self.0.samples().map(nanos).collect()
    }

    /// Reasons to doubt the figures.
    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.0.warnings.iter().map(ToString::to_string).collect()
    }

    /// The net time that `share` of the samples lie below: 0 is the fastest, and 1 the slowest.
    fn quantile_ns(&self, share: f64) -> PyResult<u64> {
        if (0.0..=1.0).contains(&share) {
            Ok(nanos(self.0.quantile(share)))
        } else {
            Err(invalid(
                "find a quantile",
                format!("{share} is not from 0 to 1"),
            ))
        }
    }

    /// Every figure, as plain data.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0)?)
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// Several functions' times, from `compare`. It prints as a ranking.
#[pyclass(frozen, module = "gputick")]
pub(crate) struct Comparison {
    comparison: gputick::bench::Comparison<PyErr>,
    names: Vec<String>,
}

#[pymethods]
impl Comparison {
    /// The name of the candidate with the least time. Others may be indistinguishable from it.
    #[getter]
    fn fastest(&self) -> &str {
        &self.names[self.comparison.fastest()]
    }

    /// The time of each candidate that did not fail, by name.
    #[getter]
    fn measurements<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let measurements = self.comparison.measurements();
        measurements
            .map(|it| (&it.name, Measurement(it.clone())))
            .into_py_dict(py)
    }

    /// The exception of each candidate that failed, by name.
    #[getter]
    fn failures<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let failure =
            |(index, name)| Some((name, exception_of(py, self.comparison.failure(index)?)));
        self.names
            .iter()
            .enumerate()
            .filter_map(failure)
            .into_py_dict(py)
    }

    /// How `name` stands to `other`: "faster", "slower", "indistinguishable" or "failed".
    fn verdict<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        other: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        let index = |name: &str| {
            let index = self.names.iter().position(|known| known == name);
            index.ok_or_else(|| PyKeyError::new_err(name.to_owned()))
        };
        Ok(pythonize(
            py,
            &self.comparison.verdict(index(name)?, index(other)?),
        )?)
    }

    /// The ranking with every figure, as plain data.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.comparison)?)
    }

    fn __repr__(&self) -> String {
        self.comparison.to_string()
    }
}
