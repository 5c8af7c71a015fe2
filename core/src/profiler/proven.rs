//! A lower bound on the time for which a stream had work. There is no device in here.
//!
//! A marker on an idle stream completes at once. One that completes later was waiting behind work,
//! so it proves that the stream had some, from when it could have completed until it did. The bound
//! is the length of the union of those stretches. Markers complete in order, so a running sum of
//! the parts that are new gives the union, and a span's share is the difference of two sums.

use crate::backend::Timestamp;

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
