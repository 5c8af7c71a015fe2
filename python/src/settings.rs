//! What a profiler is built with.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use gputick::AnyContext;
use gputick::export::perfetto::{RecorderSetting, TraceFolder};
use gputick::profiler::{self, Trigger};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{Seconds, exception, invalid};
use crate::interpreter::{call_back, check_function};
use crate::results::Record;

/// The most space that a flight recorder's traces take.
const DISK: u64 = 1 << 30;

pub(crate) struct Settings {
    pub(crate) sampling: gputick::Sampling,
    pub(crate) always_time: Vec<String>,
    pub(crate) seed: Option<u64>,
    pub(crate) keep_recent: Duration,
    pub(crate) stamp_graphs: bool,
    pub(crate) flight_recorder: Option<Py<FlightRecorder>>,
    /// The operator's recorder, which takes the place of the program's.
    pub(crate) recorder_setting: Option<RecorderSetting>,
}

impl Settings {
    /// Lets the environment override these. A bad value shows now, and not at the first span.
    pub(crate) fn read_environment(&mut self) -> gputick::Result<()> {
        self.sampling = gputick::Sampling::from_env()?.unwrap_or(self.sampling);
        self.recorder_setting = RecorderSetting::from_env()?;
        Ok(())
    }

    pub(crate) fn build(&self, context: &AnyContext) -> gputick::Result<gputick::Profiler> {
        let mut builder = gputick::Profiler::builder(context)
            .ignore_environment()
            .sampling(self.sampling)
            .stamp_graphs(self.stamp_graphs)
            .keep_recent(self.keep_recent);
        for label in &self.always_time {
            builder = builder.always_time(label);
        }
        if let Some(seed) = self.seed {
            builder = builder.seed(seed);
        }
        if let Some(setting) = &self.recorder_setting {
            builder = builder.flight_recorder(setting.recorder()?);
        } else if let Some(recorder) = &self.flight_recorder {
            builder = builder.flight_recorder(recorder.get().build());
        }
        builder.build()
    }
}

/// One label, or any collection of them.
pub(crate) struct Labels(pub(crate) Vec<String>);

impl FromPyObject<'_, '_> for Labels {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(label) = object.extract() {
            return Ok(Self(vec![label]));
        }
        let labels = object.try_iter()?.map(|label| label?.extract());
        labels.collect::<PyResult<_>>().map(Self)
    }
}

/// A sampling setting: text, or an object whose `str` is such text.
pub(crate) struct Sampling(pub(crate) gputick::Sampling);

impl FromPyObject<'_, '_> for Sampling {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        object.str()?.to_str()?.parse().map(Self).map_err(exception)
    }
}

/// Keeps the last seconds, and reports them when a span takes too long or stays unfinished.
///
/// `limits` gives labels their longest time in seconds. `to` is a folder, which keeps the latest
/// GiB of Perfetto traces, or a function, which gets an `Incident` on a thread of gputick's. A report
/// reaches back `window` seconds, 5 by default, and comes `at_most_every` 10 seconds by default.
#[pyclass(frozen, module = "gputick")]
pub(crate) struct FlightRecorder {
    triggers: Vec<Trigger>,
    to: Destination,
    window: Option<Seconds>,
    at_most_every: Option<Seconds>,
}

enum Destination {
    Folder(TraceFolder),
    Function(Arc<Py<PyAny>>),
}

#[pymethods]
impl FlightRecorder {
    #[new]
    #[pyo3(signature = (limits, to, *, window = None, at_most_every = None))]
    fn new(
        limits: &Bound<'_, PyDict>,
        to: Bound<'_, PyAny>,
        window: Option<Seconds>,
        at_most_every: Option<Seconds>,
    ) -> PyResult<Self> {
        if limits.is_empty() {
            return Err(invalid("make a flight recorder", "it has no limits".into()));
        }
        let triggers = limits.iter().map(|(label, limit)| {
            Ok(Trigger::new(
                label.extract()?,
                limit.extract::<Seconds>()?.0,
            ))
        });
        Ok(Self {
            triggers: triggers.collect::<PyResult<_>>()?,
            to: if to.is_callable() {
                check_function(&to)?;
                Destination::Function(Arc::new(to.unbind()))
            } else {
                Destination::Folder(TraceFolder::create(to.extract::<PathBuf>()?, DISK)?)
            },
            window,
            at_most_every,
        })
    }
}

impl FlightRecorder {
    fn build(&self) -> profiler::FlightRecorder {
        let mut recorder = match &self.to {
            Destination::Folder(folder) => {
                let folder = folder.clone();
                profiler::FlightRecorder::new(move |incident| {
                    Ok(folder.write(incident).map(drop)?)
                })
            }
            Destination::Function(function) => {
                let function = Arc::clone(function);
                profiler::FlightRecorder::new(move |incident| report(&function, incident))
            }
        };
        for trigger in &self.triggers {
            recorder = recorder.on(trigger.clone());
        }
        if let Some(Seconds(window)) = self.window {
            recorder = recorder.window(window);
        }
        if let Some(Seconds(spacing)) = self.at_most_every {
            recorder = recorder.at_most_every(spacing);
        }
        recorder
    }
}

fn report(
    function: &Py<PyAny>,
    incident: &profiler::Incident,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let incident = Incident {
        culprits: incident.culprits.clone(),
        unfinished: incident.unfinished.clone(),
        records: incident.batches().flatten().cloned().collect(),
    };
    Ok(call_back(function, incident)?)
}

/// Spans that took too long, and those around them.
#[pyclass(frozen, module = "gputick")]
pub(crate) struct Incident {
    culprits: Vec<gputick::Record>,
    unfinished: Vec<gputick::Record>,
    records: Vec<gputick::Record>,
}

#[pymethods]
impl Incident {
    /// The spans that finished, and took too long.
    #[getter]
    fn culprits(&self) -> Vec<Record> {
        Record::all(&self.culprits)
    }

    /// The spans that have been unfinished for too long. Each ends when the report was made.
    #[getter]
    fn unfinished(&self) -> Vec<Record> {
        Record::all(&self.unfinished)
    }

    /// Every span of the last seconds, with the culprits and the unfinished ones.
    #[getter]
    fn records(&self) -> Vec<Record> {
        Record::all(&self.records)
    }
}
