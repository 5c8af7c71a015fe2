use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::Timestamp;

/// The timeline that all times are placed on. A simulator supplies a virtual one.
pub trait HostClock: Send + Sync + 'static {
    /// The present. It never decreases, on any thread.
    fn now(&self) -> Timestamp;

    /// A time at most a few milliseconds before the present, where that is cheaper to read.
    fn recent(&self) -> Timestamp {
        self.now()
    }

    /// The present on a clock that runs at the hardware's own speed, while NTP may speed
    /// [`now`](Self::now) up or slow it down by as much as a tenth. Its origin may differ.
    fn unslewed(&self) -> Timestamp {
        self.now()
    }

    /// **Blocks** for at least `duration`. Zero only yields to other threads.
    fn sleep(&self, duration: Duration);
}

/// The operating system's `CLOCK_MONOTONIC`, which every process on the machine shares. Its unslewed
/// clock is `CLOCK_MONOTONIC_RAW`.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl HostClock for SystemClock {
    fn now(&self) -> Timestamp {
        read(ClockId::Monotonic)
    }

    #[cfg(target_os = "linux")]
    fn recent(&self) -> Timestamp {
        read(ClockId::MonotonicCoarse)
    }

    #[cfg(target_os = "linux")]
    fn unslewed(&self) -> Timestamp {
        read(ClockId::MonotonicRaw)
    }

    fn sleep(&self, duration: Duration) {
        if duration.is_zero() {
            std::thread::yield_now();
        } else {
            std::thread::sleep(duration);
        }
    }
}

fn read(clock: ClockId) -> Timestamp {
    let time = clock_gettime(clock);
    Timestamp::from_nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
