use std::fmt;
use std::time::Duration;

use super::error::refusal;
use super::rounds::{Goal, MAX_SAMPLES};
use super::{Bench, Progress};
use crate::backend::Result;

/// The state in which each sample finds the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
// Saved baselines hold these names.
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "kebab-case")
)]
pub enum Mode {
    /// One launch, with the caches as the launch before left them.
    #[default]
    Warm,
    /// One launch, after an untimed flush of the L2 cache.
    Cold,
    /// Up to 8 launches with nothing between them. Times are those of one launch.
    BackToBack,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Warm => "warm",
            Self::Cold => "cold",
            Self::BackToBack => "back-to-back",
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) mode: Mode,
    relative_precision: f64,
    absolute_precision: Duration,
    pub(super) confidence: f64,
    pub(super) warm_up: Duration,
    pub(super) time_limit: Duration,
    pub(super) gate_limit: Duration,
    pub(super) launch_limit: Duration,
    pub(super) race: bool,
    fixed_samples: Option<usize>,
    pub(super) seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::Warm,
            relative_precision: 0.01,
            absolute_precision: Duration::from_nanos(50),
            confidence: 0.95,
            warm_up: Duration::from_millis(2),
            time_limit: Duration::from_secs(2),
            gate_limit: Duration::from_millis(100),
            launch_limit: Duration::from_secs(30),
            race: true,
            fixed_samples: None,
            seed: 0,
        }
    }
}

impl Settings {
    pub(super) fn check(&self) -> Result<()> {
        let gate_limits = Duration::from_millis(1)..=Duration::from_secs(10);
        Err(refusal(
            if !(0.0..=1.0).contains(&self.relative_precision) {
                "the relative precision must be from 0 to 1"
            } else if !(0.5..1.0).contains(&self.confidence) {
                "the confidence must be at least 0.5 and below 1"
            } else if !gate_limits.contains(&self.gate_limit) {
                "the gate's limit must be from 1 ms to 10 s"
            } else if !(1..=MAX_SAMPLES).contains(&self.fixed_samples.unwrap_or(1)) {
                "the fixed number of samples must be from 1 to a million"
            } else {
                return Ok(());
            },
        ))
    }

    pub(super) fn goal(&self) -> Goal {
        self.fixed_samples.map_or(Goal::Precision, Goal::Fixed)
    }

    /// How far, in nanoseconds, an interval may reach from a time of `nanos` and count as tight.
    pub(super) fn tolerance(&self, nanos: f64) -> f64 {
        (nanos * self.relative_precision).max(self.absolute_precision.as_nanos() as f64)
    }
}

/// Settings. One that is out of range is an error of the next measurement.
impl<S> Bench<S> {
    /// Sets the state in which each sample finds the device. The default is [`Mode::Warm`].
    #[must_use]
    pub fn mode(mut self, mode: Mode) -> Self {
        self.settings.mode = mode;
        self
    }

    /// Stops once the interval lies within the share `relative` of the net time, or within
    /// `absolute` of it. The default is 0.01 or 50 ns.
    #[must_use]
    pub fn precision(mut self, relative: f64, absolute: Duration) -> Self {
        self.settings.relative_precision = relative;
        self.settings.absolute_precision = absolute;
        self
    }

    /// Sets the confidence of intervals and verdicts, from 0.5 to below 1. The default is 0.95.
    #[must_use]
    pub fn confidence(mut self, confidence: f64) -> Self {
        self.settings.confidence = confidence;
        self
    }

    /// Sets how long the work runs untimed at first. Candidates share this time, and each gets one
    /// launch at least. The default is 2 ms; a device that is slow to raise its clocks needs more.
    #[must_use]
    pub fn warm_up(mut self, duration: Duration) -> Self {
        self.settings.warm_up = duration;
        self
    }

    /// Begins no further round once sampling has taken this long for each candidate that is still
    /// being sampled. The default is 2 s.
    #[must_use]
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.settings.time_limit = limit;
        self
    }

    /// Sets how long a gate may hold the stream, from 1 ms to 10 s. The default is 100 ms.
    #[must_use]
    pub fn gate_limit(mut self, limit: Duration) -> Self {
        self.settings.gate_limit = limit;
        self
    }

    /// Gives up when any launch has not finished after this long. That launch is left running. The
    /// default is 30 s.
    #[must_use]
    pub fn launch_limit(mut self, limit: Duration) -> Self {
        self.settings.launch_limit = limit;
        self
    }

    /// Sets whether [`compare`](Self::compare) stops sampling a candidate that has clearly lost,
    /// which it does by default. Without the race, every candidate gets the full precision.
    #[must_use]
    pub fn race(mut self, race: bool) -> Self {
        self.settings.race = race;
        self
    }

    /// Fixes the number and order of launches, for work that several processes must launch in
    /// step, such as a collective. Each candidate gets `count` turns of one sample.
    ///
    /// The launches then depend only on this count, the mode, the [`seed`](Self::seed) and the
    /// number of candidates. The precision, the warm-up, the time limit and the race do not apply.
    #[must_use]
    pub fn fixed_samples(mut self, count: usize) -> Self {
        self.settings.fixed_samples = Some(count);
        self
    }

    /// Seeds the order of turns. The default is fixed, so a simulated run repeats.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Calls `report` after each round, while no gate is closed.
    #[must_use]
    pub fn on_progress(mut self, report: impl FnMut(Progress) + Send + 'static) -> Self {
        self.on_progress = Box::new(report);
        self
    }

    /// Ends a measurement with [`Interrupted`](crate::ErrorKind::Interrupted) once `is_interrupted`
    /// returns true. It is asked before each batch and every 10 ms of a long wait, while no gate is
    /// closed. Launches that were already enqueued still run.
    #[must_use]
    pub fn interrupt_when(mut self, is_interrupted: impl FnMut() -> bool + Send + 'static) -> Self {
        self.is_interrupted = Box::new(is_interrupted);
        self
    }
}
