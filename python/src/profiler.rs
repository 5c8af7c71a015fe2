//! The profiler. `gputick.Profiler` adds to it what is written in Python.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gputick::backend::ProcessLocal;
use gputick::profiler::Counts;
use gputick::{AnyContext, ErrorKind};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};
use pythonize::pythonize;

use crate::convert::{Seconds, exception};
use crate::device::Stream;
use crate::interpreter::{SIGNAL_INTERVAL, call, call_helper, interruptibly};
use crate::nesting::Nesting;
use crate::results::{Record, Snapshot, UnfinishedSpan};
use crate::settings::{FlightRecorder, Labels, Sampling, Settings};
use crate::span::{Span, Target};
use crate::track::Track;

type Action = Box<dyn FnOnce(&gputick::Profiler) -> gputick::Result<()> + Send>;

/// The native part of `gputick.Profiler`.
#[pyclass(frozen, subclass, module = "gputick._native")]
pub(crate) struct Profiler {
    /// It is built with the first track, whose context it needs.
    built: OnceLock<gputick::Profiler>,
    /// What to build it with, and then to do. This lock is only taken without the GIL.
    plan: Mutex<(Settings, Vec<Action>)>,
    /// While it is, `span` needs neither PyTorch nor a GPU.
    is_off: AtomicBool,
    has_recorder: bool,
    nesting: Arc<Nesting>,
    /// A function whose result tells PyTorch's streams apart, and the track for each result.
    stream_key: PyOnceLock<ProcessLocal<Py<PyAny>>>,
    followed: Py<PyDict>,
}

impl Profiler {
    fn covering(&self, context: &AnyContext) -> gputick::Result<&gputick::Profiler> {
        if let Some(built) = self.built.get() {
            return built.add_context(context).map(|()| built);
        }
        let mut plan = self.plan.lock();
        let new = plan.0.build(context)?;
        let built = self.built.get_or_init(|| new);
        plan.1.drain(..).try_for_each(|action| action(built))?;
        built.add_context(context).map(|()| built)
    }

    /// Does `action` now, or else when the profiler is built. Call it without the GIL.
    pub(crate) fn when_built(
        &self,
        action: impl FnOnce(&gputick::Profiler) -> gputick::Result<()> + Send + 'static,
    ) -> PyResult<()> {
        let mut plan = self.plan.lock();
        let Some(built) = self.built.get() else {
            plan.1.push(Box::new(action));
            return Ok(());
        };
        drop(plan);
        action(built).map_err(exception)
    }

    /// Asks the profiler something without the GIL. One that is not built has nothing to say.
    fn ask<T: Default + Send>(
        &self,
        py: Python<'_>,
        ask: impl FnOnce(&gputick::Profiler) -> T + Send,
    ) -> T {
        py.detach(|| self.built.get().map(ask).unwrap_or_default())
    }

    fn new_track(&self, py: Python<'_>, name: &str, stream: &Stream) -> PyResult<Track> {
        let track = py.detach(|| self.covering(&stream.context)?.track(name, &stream.stream));
        Ok(Track {
            inner: track.map_err(exception)?,
            context: stream.context.clone(),
            nesting: Arc::clone(&self.nesting),
            profiler: None,
        })
    }

    pub(crate) fn is_off(&self) -> bool {
        self.is_off.load(Ordering::Relaxed)
    }

    /// The track of PyTorch's current stream, unless this is a forked child.
    pub(crate) fn current_track(&self, py: Python<'_>) -> PyResult<Option<Py<Track>>> {
        let helper = |name| call_helper(py, "gputick._streams", name, ());
        let key_of = || helper("torch_stream_key").map(|key| ProcessLocal::new(key.unbind()));
        let Ok(key_of) = self
            .stream_key
            .get_or_try_init(py, key_of)?
            .get("begin a span")
        else {
            return Ok(None);
        };
        let key = call(key_of.bind(py), ())?;
        if key.is_none() {
            return Ok(None);
        }
        let followed = self.followed.bind(py);
        if let Some(track) = followed.get_item(&key)? {
            return Ok(Some(track.cast_into()?.unbind()));
        }
        let (name, stream): (String, Py<Stream>) = helper("current_torch_stream")?.extract()?;
        let track = Py::new(py, self.new_track(py, &name, stream.get())?)?;
        followed.set_item(key, &track)?;
        Ok(Some(track))
    }
}

#[pymethods]
impl Profiler {
    #[new]
    #[pyo3(signature = (
        *, sampling = None, always_time = None, seed = None, keep_recent = None,
        stamp_graphs = false, flight_recorder = None, ignore_environment = false,
    ))]
    #[allow(clippy::too_many_arguments, reason = "they are keywords")]
    fn new(
        py: Python<'_>,
        sampling: Option<Sampling>,
        always_time: Option<Labels>,
        seed: Option<u64>,
        keep_recent: Option<Seconds>,
        stamp_graphs: bool,
        flight_recorder: Option<Py<FlightRecorder>>,
        ignore_environment: bool,
    ) -> PyResult<Self> {
        let mut settings = Settings {
            sampling: sampling.map(|it| it.0).unwrap_or_default(),
            always_time: always_time.map(|it| it.0).unwrap_or_default(),
            seed,
            keep_recent: keep_recent.map(|it| it.0).unwrap_or_default(),
            stamp_graphs,
            flight_recorder,
            recorder_setting: None,
        };
        if !ignore_environment {
            settings.read_environment().map_err(exception)?;
        }
        Ok(Self {
            is_off: AtomicBool::new(settings.sampling == gputick::Sampling::Off),
            has_recorder: settings.flight_recorder.is_some() || settings.recorder_setting.is_some(),
            built: OnceLock::new(),
            plan: Mutex::new((settings, Vec::new())),
            nesting: Arc::new(Nesting::new(py)?),
            stream_key: PyOnceLock::new(),
            followed: PyDict::new(py).unbind(),
        })
    }

    /// Starts to profile `stream`, and keeps it alive. Tracks of one name share their statistics.
    ///
    /// It may be gputick's, PyTorch's or CuPy's, have `__cuda_stream__`, or be a raw handle, which
    /// must stay valid. `device`, such as "hip:1", says where a handle is from.
    #[pyo3(signature = (name, stream, *, device = None))]
    fn track(
        slf: Bound<'_, Self>,
        name: &str,
        stream: Bound<'_, PyAny>,
        device: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Track> {
        let stream = Stream::resolve(&stream, device.as_ref())?;
        let track = slf.get().new_track(slf.py(), name, stream.get())?;
        Ok(Track {
            profiler: Some(slf.unbind()),
            ..track
        })
    }

    /// A span on PyTorch's current stream, for `with` or as a decorator. Keywords become its values.
    #[pyo3(signature = (label, /, **values))]
    fn span(
        slf: Py<Self>,
        label: Py<PyString>,
        values: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Span> {
        Span::new(Target::CurrentStream(slf), label, values)
    }

    /// Changes which spans are timed.
    fn set_sampling(&self, py: Python<'_>, sampling: Sampling) -> PyResult<()> {
        self.is_off
            .store(sampling.0 == gputick::Sampling::Off, Ordering::Relaxed);
        py.detach(|| self.when_built(move |built| built.set_sampling(sampling.0)))
    }

    /// The records of the spans that have finished since the last call. It never waits for the GPU.
    fn collect(&self, py: Python<'_>) -> Vec<Record> {
        self.ask(py, |it| it.collect().into_iter().map(Record).collect())
    }

    /// Blocks until every span that has ended is finished, then collects.
    ///
    /// After `timeout` seconds it raises `TimedOutError`, and a later call gets the records.
    #[pyo3(signature = (timeout = None))]
    fn wait(&self, py: Python<'_>, timeout: Option<Seconds>) -> PyResult<Vec<Record>> {
        let Some(built) = self.built.get() else {
            return Ok(Vec::new());
        };
        let mut left = timeout.map_or(Duration::MAX, |it| it.0);
        loop {
            let step = left.min(SIGNAL_INTERVAL);
            left -= step;
            let wait = || {
                built
                    .wait(step)
                    .map(|it| it.into_iter().map(Record).collect())
            };
            match py.detach(wait) {
                Err(error) if error.kind() == ErrorKind::TimedOut && !left.is_zero() => {
                    py.check_signals()?;
                }
                outcome => return outcome.map_err(exception),
            }
        }
    }

    /// The records of the last `keep_recent` seconds.
    fn recent(&self, py: Python<'_>) -> Vec<Record> {
        self.ask(py, |it| it.recent().into_iter().map(Record).collect())
    }

    /// Up to `limit` of the spans that the GPU has not finished, oldest first.
    ///
    /// On a GPU that hangs, the culprit is in the innermost one that has a `start_ns`.
    #[pyo3(signature = (limit = 100))]
    fn unfinished(&self, py: Python<'_>, limit: usize) -> Vec<UnfinishedSpan> {
        let spans = self.ask(py, |it| it.unfinished(limit).spans);
        spans.iter().map(UnfinishedSpan::from).collect()
    }

    /// How many spans were begun, and what became of them.
    fn counts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let counts: Counts = self.ask(py, gputick::Profiler::counts);
        Ok(pythonize(py, &counts)?)
    }

    /// The latest cause of a failed span or a failed dump.
    fn last_error(&self, py: Python<'_>) -> Option<PyErr> {
        self.ask(py, gputick::Profiler::last_error).map(exception)
    }

    #[pyo3(name = "_snapshot")]
    fn snapshot(&self, py: Python<'_>, since_last: bool) -> Snapshot {
        Snapshot(if since_last {
            self.ask(py, gputick::Profiler::snapshot_since_last)
        } else {
            self.ask(py, gputick::Profiler::snapshot)
        })
    }

    #[pyo3(name = "_wait_for_dumps")]
    fn wait_for_dumps(&self, py: Python<'_>, timeout: Seconds) -> PyResult<()> {
        match self.built.get().filter(|_| self.has_recorder).cloned() {
            Some(built) => interruptibly(py, move || {
                // Spans that stay unfinished are reported as such, so a timeout is no reason to stop.
                let _ = built.synchronize(timeout.0);
                let _ = built.wait_for_incidents(timeout.0);
            }),
            None => Ok(()),
        }
    }
}
