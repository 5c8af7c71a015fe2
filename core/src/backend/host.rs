use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::Timestamp;

/// The timeline that all times are placed on. A simulator supplies a virtual one.
pub trait HostClock: Send + Sync + 'static {
    /// The present. It never decreases, on any thread.
    fn now(&self) -> Timestamp;

    /// **Blocks** for at least `duration`. Zero only yields to other threads.
    fn sleep(&self, duration: Duration);
}

/// The operating system's `CLOCK_MONOTONIC`, which every process on the machine shares.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl HostClock for SystemClock {
    #[inline]
    fn now(&self) -> Timestamp {
        let now = clock_gettime(ClockId::Monotonic);
        Timestamp::from_nanos(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
    }

    fn sleep(&self, duration: Duration) {
        if duration.is_zero() {
            std::thread::yield_now();
        } else {
            std::thread::sleep(duration);
        }
    }
}
