use std::fmt;
use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use super::{Error, ErrorKind, HostClock, Result, SystemClock};

/// A time on the host's monotonic clock, in whole nanoseconds.
///
/// Times from all devices and backends compare. Arithmetic saturates. The conversions to
/// [`Instant`] and [`SystemTime`] have no meaning for a simulator's virtual time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Timestamp(u64);

impl Timestamp {
    /// The clock's origin.
    pub const ZERO: Self = Self(0);
    /// A time that never comes.
    pub const MAX: Self = Self(u64::MAX);

    /// The time `nanos` after the clock's origin.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the clock's origin.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The same time as an [`Instant`]. Differences are kept exactly.
    pub fn to_instant(self) -> Instant {
        static ORIGIN: LazyLock<(Timestamp, Instant)> = LazyLock::new(|| read_beside(Instant::now));
        self.translate(*ORIGIN)
    }

    /// The same time on the wall clock, as that is set now.
    ///
    /// The wall clock can be stepped, so convert one end of an interval and add its duration.
    pub fn to_system_time(self) -> SystemTime {
        self.translate(read_beside(SystemTime::now))
    }

    fn translate<T>(self, (ours, theirs): (Self, T)) -> T
    where
        T: Add<Duration, Output = T> + Sub<Duration, Output = T>,
    {
        theirs + (self - ours) - (ours - self)
    }
}

/// Reads another clock and ours at the same moment: the tighter of two tries, in case the thread
/// was preempted in one.
fn read_beside<T>(other: fn() -> T) -> (Timestamp, T) {
    let [first, second] = [(); 2].map(|()| {
        let before = SystemClock.now();
        let reading = other();
        (SystemClock.now() - before, before, reading)
    });
    let (width, before, reading) = std::cmp::min_by_key(first, second, |attempt| attempt.0);
    (before + width / 2, reading)
}

fn saturating_nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(saturating_nanos(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(saturating_nanos(duration)))
    }
}

impl Sub for Timestamp {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// A signed difference on a device's clock, with the rounding error of the driver's format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Elapsed {
    nanos: i64,
    rounding: u64,
}

impl Elapsed {
    /// About 36 years. Anything longer is garbage, and the limit keeps sums from overflowing.
    const LIMIT: i64 = 1 << 60;

    /// A difference that the driver gives exactly.
    ///
    /// # Errors
    /// [`InvalidReading`](ErrorKind::InvalidReading) beyond ±36 years.
    pub fn from_nanos(nanos: i64) -> Result<Self> {
        if (-Self::LIMIT..=Self::LIMIT).contains(&nanos) {
            Ok(Self { nanos, rounding: 0 })
        } else {
            Err(Self::invalid())
        }
    }

    /// A difference in `f32` milliseconds, whose steps grow with it: 61 ns at 1 s, 250 µs at 1 h.
    ///
    /// # Errors
    /// [`InvalidReading`](ErrorKind::InvalidReading) for NaN, or beyond ±36 years.
    #[inline]
    pub fn from_millis(millis: f32) -> Result<Self> {
        if millis.is_nan() {
            return Err(Self::invalid());
        }
        let exact = f64::from(millis) * 1e6;
        // `f64::round` is a library call on baseline x86-64.
        let whole = Self::from_nanos((exact + 0.5f64.copysign(exact)) as i64)?;
        // Two units in the last place, since a driver may round more than once.
        let rounding = (whole.nanos.unsigned_abs() >> 22) + 1;
        Ok(Self { rounding, ..whole })
    }

    /// The difference, to the nearest nanosecond.
    pub const fn as_nanos(self) -> i64 {
        self.nanos
    }

    /// The most, in nanoseconds, by which the driver's format can have changed the difference.
    pub const fn rounding_nanos(self) -> u64 {
        self.rounding
    }

    /// The difference between two events that are known to be in order.
    ///
    /// # Errors
    /// [`InvalidReading`](ErrorKind::InvalidReading) if it is negative.
    pub fn to_duration(self) -> Result<Duration> {
        u64::try_from(self.as_nanos())
            .map(Duration::from_nanos)
            .map_err(|_| Self::invalid())
    }

    pub(crate) const fn invalid() -> Error {
        Error::new(ErrorKind::InvalidReading, "read elapsed time")
    }
}

impl fmt::Debug for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ns ± {}", self.as_nanos(), self.rounding_nanos())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_readings_convert_exactly_and_long_ones_within_their_rounding() {
        for nanos in [0, 1, 1_499, -1_499, 8_000_001] {
            let reading = Elapsed::from_millis((nanos as f64 / 1e6) as f32).unwrap();
            assert_eq!(reading.as_nanos(), nanos);
        }
        for nanos in [1_000_000_033_i64, 3_600_000_111_111, 86_400_003_333_333] {
            let reading = Elapsed::from_millis((nanos as f64 / 1e6) as f32).unwrap();
            assert!(reading.as_nanos().abs_diff(nanos) <= reading.rounding_nanos());
        }
    }

    #[test]
    fn impossible_readings_are_invalid() {
        for millis in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX] {
            assert_eq!(Elapsed::from_millis(millis), Err(Elapsed::invalid()));
        }
        let negative = Elapsed::from_millis(-0.5).unwrap();
        assert_eq!(negative.to_duration(), Err(Elapsed::invalid()));
    }

    #[test]
    fn timestamps_convert_to_the_standard_clocks() {
        let slack = Duration::from_millis(1);
        let before = (Instant::now(), SystemTime::now());
        let now = SystemClock.now();
        let after = (Instant::now(), SystemTime::now());
        assert!(before.0 <= now.to_instant() + slack && now.to_instant() <= after.0 + slack);
        assert!((before.1 - slack..after.1 + slack).contains(&now.to_system_time()));

        let step = Duration::from_nanos(1_499);
        assert_eq!((now + step).to_instant() - now.to_instant(), step);
        assert_eq!(now.to_instant() - (now - slack).to_instant(), slack);
    }
}
