use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Mode, Warning};

/// One candidate's time. All times are those of one launch.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Measurement {
    /// The candidate's name.
    pub name: String,
    /// The state in which each sample found the device.
    pub mode: Mode,
    /// How much longer the work takes than an empty launch of the same round, as a smoothed median:
    /// the mean of the middle half. It is `raw − floor`, or zero.
    pub net: Duration,
    /// The median time between the markers round the work.
    pub raw: Duration,
    /// What was taken off: the time between the markers round an empty launch, in the same mode.
    pub floor: Duration,
    /// Holds the true median of `net` at the stated confidence. It covers noise within this run,
    /// and not what differs between runs, such as the device's temperature. Where the samples
    /// [mix speeds](Warning::MixedSpeeds), it covers both.
    pub interval: RangeInclusive<Duration>,
    /// The confidence of `interval`, such as 0.95.
    pub confidence: f64,
    /// Every sample, with the floor still in it, in the order taken.
    pub raw_samples: Vec<Duration>,
    /// How many launches each sample is the mean of.
    pub launches_per_sample: u32,
    /// Why sampling stopped.
    pub stop: Stop,
    /// The host's time for the whole measurement or comparison, with its warm-up.
    pub elapsed: Duration,
    /// Reasons to doubt the figures.
    pub warnings: Vec<Warning>,
    /// The bytes that the candidate said a launch moves.
    pub bytes: Option<u64>,
    /// The operations that the candidate said a launch does.
    pub operations: Option<u64>,
    /// Whether the figures come from a simulation.
    pub simulated: bool,
}

impl Measurement {
    /// The net time of each sample, in the order taken.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = Duration> {
        (self.raw_samples.iter()).map(|raw| raw.saturating_sub(self.floor))
    }

    /// The net time of the sample that has `share` of the others below it: 0 gives the fastest, and
    /// 1 the slowest.
    pub fn quantile(&self, share: f64) -> Duration {
        let mut samples: Vec<_> = self.samples().collect();
        samples.sort_unstable();
        let rank = share.clamp(0.0, 1.0) * samples.len().saturating_sub(1) as f64;
        (samples.get(rank.round() as usize).copied()).unwrap_or_default()
    }

    /// The mean net time of the samples. Unlike [`net`](Self::net), one outlier moves it.
    pub fn mean(&self) -> Duration {
        self.samples().sum::<Duration>() / self.raw_samples.len().max(1) as u32
    }

    /// The distance from the net time to the farther end of its interval.
    pub fn uncertainty(&self) -> Duration {
        let (low, high) = (self.interval.start(), self.interval.end());
        low.abs_diff(self.net).max(high.abs_diff(self.net))
    }

    /// Bytes over the net time, unless that is zero.
    pub fn bytes_per_second(&self) -> Option<f64> {
        self.rate(self.bytes?)
    }

    /// Operations over the net time, unless that is zero.
    pub fn operations_per_second(&self) -> Option<f64> {
        self.rate(self.operations?)
    }

    fn rate(&self, count: u64) -> Option<f64> {
        (!self.net.is_zero()).then(|| count as f64 / self.net.as_secs_f64())
    }

    /// An `f32`, so that a product such as 57.99999999999999 prints as 58.
    pub(super) fn percent_confidence(&self) -> f32 {
        (self.confidence * 100.0) as f32
    }

    /// The rates that are known, as text.
    pub(super) fn rates(&self) -> impl Iterator<Item = String> {
        let rates = [
            (self.bytes_per_second(), "GB/s"),
            (self.operations_per_second(), "GFLOP/s"),
        ];
        (rates.into_iter()).filter_map(|(rate, unit)| Some(format!("{:.1} {unit}", rate? / 1e9)))
    }
}

/// Writes a report of several lines. Control characters in the name are escaped.
impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [net, raw, floor] = [self.net, self.raw, self.floor].map(micros);
        if !self.name.is_empty() {
            write!(f, "{}: ", self.name.escape_debug())?;
        }
        write!(f, "{net} µs net, {}", self.mode)?;
        self.rates().try_for_each(|rate| write!(f, ", {rate}"))?;
        if self.simulated {
            write!(f, " (simulated)")?;
        }
        let [low, high] = [*self.interval.start(), *self.interval.end()].map(micros);
        let percent = self.percent_confidence();
        write!(f, "\n  interval   {low} to {high} µs, at {percent}%")?;
        write!(
            f,
            "\n  raw        {raw} µs, less {floor} µs for an empty launch"
        )?;
        let [min, p5, p50, p95, max] =
            [0.0, 0.05, 0.5, 0.95, 1.0].map(|at| micros(self.quantile(at)));
        write!(
            f,
            "\n  quantiles  min {min}, 5% {p5}, 50% {p50}, 95% {p95}, max {max} µs"
        )?;
        write!(f, "\n  samples    {}", self.raw_samples.len())?;
        if self.launches_per_sample > 1 {
            write!(f, " of {} launches", self.launches_per_sample)?;
        }
        write!(
            f,
            " in {:.1} ms; {}",
            self.elapsed.as_secs_f64() * 1e3,
            self.stop
        )?;
        (self.warnings.iter()).try_for_each(|warning| write!(f, "\n  warning    {warning}"))
    }
}

pub(super) fn micros(time: Duration) -> String {
    format!("{:.3}", time.as_secs_f64() * 1e6)
}

/// The nearest duration; zero for a negative number.
pub(super) fn nanos(count: f64) -> Duration {
    Duration::from_nanos(count.round() as u64)
}

/// Why sampling stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "snake_case")
)]
pub enum Stop {
    /// Every interval was as tight as [asked](super::Bench::precision).
    Precise,
    /// The [time limit](super::Bench::time_limit) ran out first.
    TimeLimit,
    /// There were as many samples as [asked](super::Bench::sample), or a million.
    SampleLimit,
    /// The interval was tight, but a [`Warning`] says that the time mixes speeds, shifted or was
    /// disturbed.
    Unsteady,
    /// It had clearly lost the [race](super::Bench::race), so its time may be less precise.
    /// Work of over 0.5 ms may also have found the caches as another candidate left them.
    Lost,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Precise => "stopped when precise",
            Self::TimeLimit => "stopped at the time limit",
            Self::SampleLimit => "stopped at the sample limit",
            Self::Unsteady => "stopped, but the time is not steady",
            Self::Lost => "stopped when it had clearly lost",
        })
    }
}
