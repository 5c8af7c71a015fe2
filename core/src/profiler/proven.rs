//! A lower bound on the time for which a stream had work. There is no device in here.
//!
//! A marker on an idle stream completes at once. One that completes later was waiting behind work,
//! so it proves that the stream had some, from when it could have completed until it did. The bound
//! is the length of the union of those stretches. Markers complete in order, so a running sum of
//! the parts that are new gives the union, and a span's share is the difference of two sums.

use crate::backend::Timestamp;
use crate::clock::Clock;

/// How many nanoseconds a marker can take to complete on an idle stream of `clock`'s device.
pub(super) fn idle_latency(clock: &Clock) -> u64 {
    if clock.domain().quirks().batches {
        // It may wait on the host for a flush, however long that takes, and so proves nothing.
        return u64::MAX;
    }
    clock.idle_latency().unwrap_or_default().as_nanos() as u64
}

/// `nanos` of the host's clock, out of `on_host`, as a part of the same time `on_device`. The two
/// differ while the host's clock is slewed.
pub(super) fn in_device_time(nanos: u64, on_host: u64, on_device: u64) -> u64 {
    if on_host == on_device || on_host == 0 {
        return nanos;
    }
    (nanos as f64 * (on_device as f64 / on_host as f64)).round() as u64
}

/// The sum so far, and the newest stretch in it, in nanoseconds.
#[derive(Default)]
pub(super) struct ProvenWork {
    before_newest: u64,
    from: u64,
    to: u64,
}

impl ProvenWork {
    /// Adds a stretch, which ends no earlier than the others.
    pub(super) fn add(&mut self, from: Timestamp, to: Timestamp) {
        self.before_newest += self.to.saturating_sub(self.from);
        (self.from, self.to) = (from.as_nanos().max(self.to), to.as_nanos());
    }

    /// The sum up to `time`, which is not before the end of the last stretch but one.
    pub(super) fn until(&self, time: Timestamp) -> u64 {
        self.before_newest + time.as_nanos().min(self.to).saturating_sub(self.from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlaps_count_once_and_a_marker_that_did_not_wait_proves_nothing() {
        let (at, mut work) = (Timestamp::from_nanos, ProvenWork::default());
        for (from, to, sum) in [(10, 30, 20), (15, 40, 30), (65, 60, 30), (70, 100, 60)] {
            work.add(at(from), at(to));
            assert_eq!(work.until(at(to)), sum);
        }
        let sums = [62, 80].map(|time| work.until(at(time)));
        assert_eq!(sums, [30, 40]);
    }
}
