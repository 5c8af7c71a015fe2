//! The one setting that has slow spans written as traces.

use std::env;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use gputick_core::profiler::{FlightRecorder, Trigger};
use gputick_core::{Error, ErrorKind, Result};

use super::TraceFolder;

/// The environment variable that [`RecorderSetting::from_env`] reads.
pub const RECORDER_VARIABLE: &str = "GPUTICK_RECORDER";

const OPERATION: &str = "set a flight recorder";
/// A quarter of this has room for as many culprits as an incident can have.
const LEAST_DISK: u64 = 1 << 20;

/// A [`FlightRecorder`] that writes each incident as a trace, spelt as text.
///
/// The text is a list, with commas, of triggers such as `step>5ms` and of any of these:
///
/// | Item | Sets | Default |
/// |---|---|---|
/// | `folder=PATH` | where traces go | `gputick-incidents` |
/// | `window=DURATION` | how far a trace reaches back | `5s` |
/// | `every=DURATION` | the least time between two traces | `10s` |
/// | `disk=SIZE` | the most space that the folder's traces take | `1GiB` |
///
/// ```
/// # use gputick_core::Profiler;
/// use gputick_export::perfetto::RecorderSetting;
///
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// let setting = RecorderSetting::from_env()?.unwrap_or("step>5ms,folder=slow".parse()?);
/// let profiler = Profiler::builder(&context).flight_recorder(setting.recorder()?).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecorderSetting {
    /// The spans that are culprits.
    pub triggers: Vec<Trigger>,
    /// Where traces go.
    pub folder: PathBuf,
    /// How far a trace reaches back, if not as [by default](FlightRecorder::window).
    pub window: Option<Duration>,
    /// The least time between two traces, if not as [by default](FlightRecorder::at_most_every).
    pub at_most_every: Option<Duration>,
    /// The most space that the folder's traces take.
    pub max_bytes: u64,
}

impl RecorderSetting {
    /// The setting in [`RECORDER_VARIABLE`], unless that is unset or empty.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument), which names the variable and its bad part.
    pub fn from_env() -> Result<Option<Self>> {
        let setting = match env::var(RECORDER_VARIABLE) {
            Ok(text) if !text.trim().is_empty() => parse(&text).map(Some),
            Ok(_) | Err(env::VarError::NotPresent) => Ok(None),
            Err(error) => Err(error.to_string()),
        };
        setting.map_err(|why| invalid(format!("in {RECORDER_VARIABLE}, {why}")))
    }

    /// Makes the folder, and the recorder to give to a profiler's builder.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) if the folder cannot be made, or written in.
    pub fn recorder(&self) -> Result<FlightRecorder> {
        let folder = TraceFolder::create(&self.folder, self.max_bytes)
            .map_err(|cause| invalid(cause.to_string()).with_source(cause))?;
        let mut recorder = FlightRecorder::new(move |it| Ok(folder.write(it).map(drop)?));
        if let Some(window) = self.window {
            recorder = recorder.window(window);
        }
        if let Some(spacing) = self.at_most_every {
            recorder = recorder.at_most_every(spacing);
        }
        Ok((self.triggers.iter().cloned()).fold(recorder, FlightRecorder::on))
    }

    /// Takes in one item of the list. The error says what is wrong with it.
    fn add(&mut self, item: &str) -> Result<(), String> {
        let duration = |text| humantime::parse_duration(text).map_err(|error| error.to_string());
        let (key, value) = item.split_once('=').unwrap_or_default();
        match (key.trim(), value.trim()) {
            ("folder", "") => return Err("it names no folder".into()),
            ("folder", path) => self.folder = path.into(),
            ("window", text) => self.window = Some(duration(text)?),
            ("every", text) => self.at_most_every = Some(duration(text)?),
            ("disk", text) => match parse_size::parse_size(text) {
                Ok(bytes @ LEAST_DISK..) => self.max_bytes = bytes,
                _ => return Err("give a size of at least 1MiB".into()),
            },
            _ => self.triggers.push(item.parse().map_err(
                |_| "give a trigger such as step>5ms, or one of folder=, window=, every= and disk=",
            )?),
        }
        Ok(())
    }
}

impl FromStr for RecorderSetting {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).map_err(invalid)
    }
}

fn parse(text: &str) -> Result<RecorderSetting, String> {
    let mut setting = RecorderSetting {
        triggers: Vec::new(),
        folder: "gputick-incidents".into(),
        window: None,
        at_most_every: None,
        max_bytes: 1 << 30,
    };
    for item in text.split(',').map(str::trim).filter(|it| !it.is_empty()) {
        (setting.add(item)).map_err(|why| format!("{item:?} is wrong: {why}"))?;
    }
    if setting.triggers.is_empty() {
        return Err(format!("{text:?} has no trigger, such as step>5ms"));
    }
    Ok(setting)
}

fn invalid(detail: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, OPERATION).with_detail(detail)
}
