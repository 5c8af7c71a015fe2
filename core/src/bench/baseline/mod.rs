//! Saved results, and the check of a later run against them.

mod check;
mod file;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::check::{BaselineCheck, Change, CheckedResult};
use super::{Measurement, Mode, Warning};
use crate::backend::DeviceInfo;

/// Results to check a later run against. A result is known by its name and its [`Mode`].
///
/// ```
/// use std::time::Duration;
/// use gputick_core::bench::{Baseline, Candidate};
/// use gputick_core::{Bench, Stream};
/// use gputick_mock::MockStream;
///
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// let mut bench = Bench::new(&context)?;
/// let [before, after] = [100, 110].map(|micros| {
///     let work = |stream: &MockStream| stream.spin(Duration::from_micros(micros));
///     bench.measure(&mut Candidate::new("gemm", work))
/// });
///
/// let check = Baseline::new(bench.device(), [&before?])?.check(bench.device(), [&after?])?;
/// println!("{check}");
/// assert!(!check.passed());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Baseline {
    device: BaselineDevice,
    results: Vec<SavedResult>,
    tolerance: f64,
    min_tolerance: Duration,
    allows_other_device: bool,
}

/// Where a [`Baseline`] was measured. This is part of the file's format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct BaselineDevice {
    backend: String,
    name: String,
    architecture: Option<String>,
    driver: Option<String>,
    simulated: bool,
}

/// One candidate's time. This is part of the file's format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct SavedResult {
    name: String,
    mode: Mode,
    #[serde(deserialize_with = "file::nanos")]
    net_ns: u64,
    #[serde(deserialize_with = "file::nanos")]
    uncertainty_ns: u64,
}

/// Why a baseline could not be made, saved, loaded or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BaselineError {
    /// The file could not be read.
    #[error("cannot read the baseline {path:?}")]
    Read {
        /// The file.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
    /// The file could not be written. Whatever was there before still is.
    #[error("cannot write the baseline {path:?}")]
    Write {
        /// The file.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
    /// The file is not a baseline that this release can read.
    #[error("cannot use the baseline {path:?}: {why}")]
    Format {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        why: String,
    },
    /// There are no results.
    #[error("there are no results")]
    Empty,
    /// Two results have this name, and the same mode.
    #[error("two results are named {0:?}; give each a name of its own")]
    Duplicate(String),
    /// The result of this name was [disturbed](Warning::Disturbed), and would hide regressions.
    #[error("{0:?} was timed while the device was shared; time it again when the device is idle")]
    Disturbed(String),
    /// The baseline is from another kind of device, and that was not
    /// [allowed](Baseline::allow_other_device).
    #[error("the baseline is from {saved:?}, and this device is {current:?}")]
    OtherDevice {
        /// The baseline's device.
        saved: String,
        /// This run's device.
        current: String,
    },
}

impl Baseline {
    /// A baseline of `measurements`, which were taken on `device`.
    ///
    /// # Errors
    /// [`Empty`](BaselineError::Empty), [`Duplicate`](BaselineError::Duplicate) or
    /// [`Disturbed`](BaselineError::Disturbed).
    pub fn new<'a>(
        device: &DeviceInfo,
        measurements: impl IntoIterator<Item = &'a Measurement>,
    ) -> Result<Self, BaselineError> {
        let results = measurements.into_iter().map(|measurement| {
            if measurement.warnings.contains(&Warning::Disturbed) {
                return Err(BaselineError::Disturbed(measurement.name.clone()));
            }
            Ok(SavedResult::of(measurement))
        });
        Self::of(
            BaselineDevice::of(device),
            results.collect::<Result<_, _>>()?,
        )
    }

    fn of(device: BaselineDevice, results: Vec<SavedResult>) -> Result<Self, BaselineError> {
        if results.is_empty() {
            return Err(BaselineError::Empty);
        }
        refuse_duplicates(&results)?;
        Ok(Self {
            device,
            results,
            tolerance: 0.03,
            min_tolerance: Duration::from_nanos(300),
            allows_other_device: false,
        })
    }

    /// Reads a file that [`save`](Self::save) wrote, also after an editor or Windows saved it again.
    ///
    /// # Errors
    /// [`Read`](BaselineError::Read) or [`Format`](BaselineError::Format).
    pub fn load(path: impl AsRef<Path>) -> Result<Self, BaselineError> {
        file::load(path.as_ref())
    }

    /// Writes the device and the results as JSON. A file that is there is replaced in one step.
    ///
    /// # Errors
    /// [`Write`](BaselineError::Write).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), BaselineError> {
        let path = path.as_ref();
        file::save(self, path).map_err(|source| BaselineError::Write {
            path: path.into(),
            source,
        })
    }

    /// Sets the share of the saved time by which a time may differ and count as the same. The
    /// default is 0.03, since runs differ by more than their intervals. This is not saved.
    ///
    /// # Panics
    /// If `share` is negative or not a number.
    #[must_use]
    pub fn tolerance(mut self, share: f64) -> Self {
        assert!(share >= 0.0, "the tolerance must not be negative");
        self.tolerance = share;
        self
    }

    /// Sets the difference that counts as the same however short the time. The default is 300 ns.
    /// This is not saved.
    #[must_use]
    pub fn min_tolerance(mut self, difference: Duration) -> Self {
        self.min_tolerance = difference;
        self
    }

    /// Sets whether times from another kind of device may be checked. This is not saved.
    #[must_use]
    pub fn allow_other_device(mut self, allow: bool) -> Self {
        self.allows_other_device = allow;
        self
    }

    /// Tells whether [`check`](Self::check) would take times from `device`, before any are measured.
    /// Another card of the same model will do, and so will another driver.
    ///
    /// # Errors
    /// [`OtherDevice`](BaselineError::OtherDevice).
    pub fn check_device(&self, device: &DeviceInfo) -> Result<(), BaselineError> {
        let (saved, current) = (self.device.model(), BaselineDevice::of(device).model());
        if saved != current && !self.allows_other_device {
            return Err(BaselineError::OtherDevice { saved, current });
        }
        Ok(())
    }
}

fn refuse_duplicates(results: &[SavedResult]) -> Result<(), BaselineError> {
    let mut seen = HashSet::new();
    match results.iter().find(|result| !seen.insert(result.key())) {
        Some(result) => Err(BaselineError::Duplicate(result.name.clone())),
        None => Ok(()),
    }
}

impl BaselineDevice {
    fn of(device: &DeviceInfo) -> Self {
        Self {
            backend: device.backend.into(),
            name: device.name.clone(),
            architecture: device.device_version.clone(),
            driver: device.driver_version.clone(),
            simulated: device.simulated,
        }
    }

    /// All but the driver.
    fn model(&self) -> String {
        let architecture = self.architecture.as_deref().unwrap_or("unknown");
        let simulated = if self.simulated { ", simulated" } else { "" };
        format!(
            "{} ({}, architecture {architecture}{simulated})",
            self.name, self.backend
        )
    }
}

impl SavedResult {
    fn of(measurement: &Measurement) -> Self {
        Self {
            name: measurement.name.clone(),
            mode: measurement.mode,
            net_ns: measurement.net.as_nanos() as u64,
            uncertainty_ns: measurement.uncertainty().as_nanos() as u64,
        }
    }

    fn key(&self) -> (&str, Mode) {
        (&self.name, self.mode)
    }
}
