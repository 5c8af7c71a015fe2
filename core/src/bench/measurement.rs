use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::Mode;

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
    /// and not what differs between runs, such as the device's temperature.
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
    /// The net time of the sample that has `share` of the others below it: 0 gives the fastest, and
    /// 1 the slowest.
    pub fn quantile(&self, share: f64) -> Duration {
        let mut samples = self.raw_samples.clone();
        samples.sort_unstable();
        let rank = share.clamp(0.0, 1.0) * samples.len().saturating_sub(1) as f64;
        let sample = samples.get(rank.round() as usize);
        sample.map_or(Duration::ZERO, |raw| raw.saturating_sub(self.floor))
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
}

/// Writes a report of several lines. Control characters in the name are escaped.
impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [net, raw, floor] = [self.net, self.raw, self.floor].map(micros);
        if !self.name.is_empty() {
            write!(f, "{}: ", self.name.escape_debug())?;
        }
        write!(f, "{net} µs net, {}", self.mode)?;
        if let Some(rate) = self.bytes_per_second() {
            write!(f, ", {:.1} GB/s", rate / 1e9)?;
        }
        if let Some(rate) = self.operations_per_second() {
            write!(f, ", {:.1} GFLOP/s", rate / 1e9)?;
        }
        if self.simulated {
            write!(f, " (simulated)")?;
        }
        let [low, high] = [*self.interval.start(), *self.interval.end()].map(micros);
        // Through `f32`, so that a product such as 57.99999999999999 prints as 58.
        let percent = (self.confidence * 100.0) as f32;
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

fn micros(time: Duration) -> String {
    format!("{:.3}", time.as_secs_f64() * 1e6)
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
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Precise => "stopped when precise",
            Self::TimeLimit => "stopped at the time limit",
            Self::SampleLimit => "stopped at the sample limit",
        })
    }
}

/// A reason to doubt a [`Measurement`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Warning {
    /// The net time is under a quarter of the floor, so a small error in that is large in this.
    NearFloor,
    /// This many gates opened by their limit. Their rounds were thrown away.
    GateTimedOut(u64),
    /// Gates kept timing out, so all samples were taken without one, and include the host's delays.
    Ungated,
    /// The last rounds took this many times as long as the first.
    SpeedShifted(f64),
    /// There were too few rounds for the stated confidence. The interval is their whole range.
    FewRounds,
    /// The driver gave this many impossible times. They were left out.
    InvalidReadings(u64),
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NearFloor => f.write_str(
                "the time is near the floor; give the kernel more work, or use the raw time",
            ),
            Self::GateTimedOut(count) => write!(
                f,
                "the gate timed out ({count}×); do not wait for the device in the work, or raise \
                 the gate's limit"
            ),
            Self::Ungated => {
                f.write_str("the samples were taken with no gate, and include the host's delays")
            }
            Self::SpeedShifted(ratio) => write!(
                f,
                "the time shifted by {:+.1}% during the run; warm up for longer, or lock the \
                 device's clocks",
                (ratio - 1.0) * 100.0
            ),
            Self::FewRounds => {
                f.write_str("too few rounds for the stated confidence; raise the time limit")
            }
            Self::InvalidReadings(count) => write!(
                f,
                "impossible times were left out ({count}×); run `gputick doctor`"
            ),
        }
    }
}
