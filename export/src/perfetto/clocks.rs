//! Tells Perfetto how the trace's clock relates to the machine's others.

use std::time::{Duration, UNIX_EPOCH};

use gputick_core::Timestamp;

use super::proto::{self, Clock, ClockSnapshot};

/// What each clock read when the monotonic one read zero.
///
/// Perfetto refuses a snapshot that is older than one that it has seen. All of ours are of the same
/// moment, so traces can be joined in any order.
pub(super) fn snapshot() -> ClockSnapshot {
    let wall = Timestamp::ZERO.to_system_time().duration_since(UNIX_EPOCH);
    let readings = [
        (proto::CLOCK_MONOTONIC, Duration::ZERO),
        (proto::CLOCK_REALTIME, wall.unwrap_or_default()),
        #[cfg(target_os = "linux")]
        (proto::CLOCK_BOOTTIME, time_suspended()),
    ];
    let clocks = readings.map(|(clock_id, reading)| Clock {
        clock_id,
        timestamp: reading.as_nanos() as u64,
    });
    ClockSnapshot {
        clocks: clocks.into(),
        primary_trace_clock: proto::CLOCK_MONOTONIC,
    }
}

/// How far the boot clock is ahead of the monotonic one. A pause between the two reads makes it
/// seem less, so the largest of a few tries is the best.
#[cfg(target_os = "linux")]
fn time_suspended() -> Duration {
    use rustix::time::{ClockId, clock_gettime};

    let lead = |_| {
        let lead = clock_gettime(ClockId::Boottime) - clock_gettime(ClockId::Monotonic);
        Duration::try_from(lead).unwrap_or_default()
    };
    (0..3).map(lead).max().unwrap_or_default()
}
