//! The time of one marker, and how the next follows from it. There is no device in here.
//!
//! A marker has *bounds*, which hold its true time, and a reported *time*, which is chosen. Inside
//! a span, the time is the previous marker's plus the device's reading of the *hop* between the
//! two. They then err together, and their difference is exact. So that an endless run of such
//! markers cannot drift off, each hop may lean a few parts per million toward the clock's guess.

use super::timing::{Placement, Source};
use crate::backend::Timestamp;
use crate::clock::{Drift, Estimate, Rate};

/// How far a hop may lean toward the clock's guess, as a share of its length.
const LEAN: Rate = Rate::from_ppm(10.0);
/// The same, while the reported times are more than [`ASTRAY`] nanoseconds outside their bounds.
const CATCH_UP: Rate = Rate::from_ppm(500.0);
const ASTRAY: i64 = 1_000;
/// Leaning is worked out in this many parts of a nanosecond.
const PARTS: i64 = 1 << 16;

/// The most hops and nanoseconds in a [`Stride`], and the most by which drift may err over it.
const STRIDE_HOPS: u32 = 32;
const STRIDE_NANOS: i64 = 4_000_000;
const STRIDE_DRIFT: i64 = 64;
/// The most by which a stride errs. A hop that short is rounded once by the driver, and once here.
const STRIDE_ERROR: i64 = STRIDE_DRIFT + 2 * STRIDE_HOPS as i64;

#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub(super) time: i64,
    pub(super) bounds: Estimate,
    /// Bounds on the drift at the marker.
    pub(super) drift: Drift,
    source: Source,
    /// The [`PARTS`] by which `time` was rounded.
    carry: i64,
    stride: Stride,
}

/// A run of short hops whose errors have been allowed for in advance, so that each only shifts the
/// time and its bounds. Most markers are placed this way.
#[derive(Clone, Copy)]
struct Stride {
    hops_left: u32,
    nanos_left: i64,
    rate: Rate,
}

impl Placed {
    /// A marker at the best guess of `bounds`.
    pub(super) fn new(bounds: Estimate, drift: Drift, source: Source) -> Self {
        Self {
            time: bounds.best,
            bounds,
            drift,
            source,
            carry: 0,
            stride: Stride {
                hops_left: 0,
                nanos_left: 0,
                rate: Rate::ZERO,
            },
        }
    }

    #[inline]
    pub(super) fn placement(&self, tick: i64) -> Placement {
        Placement {
            time: Timestamp::from_nanos(self.time as u64),
            uncertainty: (self.bounds.error_of(self.time) + tick) as u64,
            source: self.source,
        }
    }

    fn freedom_at(&self, time: i64) -> Rate {
        let near = self.bounds.earliest - ASTRAY..=self.bounds.latest + ASTRAY;
        if near.contains(&time) { LEAN } else { CATCH_UP }
    }

    /// Sets the time `hop` nanoseconds after `last`'s, leaning toward the best guess.
    pub(super) fn follow(&mut self, last: &Self, hop: i64) {
        let plain = last.time + hop;
        let hop = hop.saturating_mul(PARTS);
        let freedom = self.freedom_at(plain).of(hop);
        let drifted = self.drift.best.of(hop) + last.carry;
        let wanted = (self.bounds.best - plain).saturating_mul(PARTS);
        let correction = wanted.clamp(drifted - freedom, drifted + freedom);
        self.time = plain + correction / PARTS;
        self.carry = correction % PARTS;
    }

    /// Begins a stride from this marker.
    pub(super) fn begin_stride(&mut self) {
        let rate = match self.bounds.best - self.time {
            behind if behind > STRIDE_DRIFT => self.drift.best + self.freedom_at(self.time),
            behind if behind < -STRIDE_DRIFT => self.drift.best - self.freedom_at(self.time),
            _ => self.drift.best,
        };
        self.drift = self.drift.at_distance(STRIDE_NANOS);
        let error = (rate - self.drift.lowest).max(self.drift.highest - rate);
        let nanos = STRIDE_DRIFT as f64 * 1e6 / error.as_ppm();
        self.stride = Stride {
            hops_left: STRIDE_HOPS,
            nanos_left: STRIDE_NANOS.min(nanos as i64),
            rate,
        };
        self.bounds.earliest -= STRIDE_ERROR;
        self.bounds.latest += STRIDE_ERROR;
    }

    /// Whether the stride may reach a marker that was enqueued at `enqueued`.
    #[inline]
    pub(super) fn may_reach(&self, enqueued: i64) -> bool {
        self.stride.hops_left > 0 && enqueued <= self.time + self.stride.nanos_left
    }

    /// Moves on to the marker `hop` nanoseconds later, if that is within the stride and `allowed`
    /// accepts its bounds. Returns whether it did.
    #[inline]
    pub(super) fn stride(
        &mut self,
        hop: i64,
        in_span: bool,
        allowed: impl FnOnce(i64, i64) -> bool,
    ) -> bool {
        if hop > self.stride.nanos_left {
            return false;
        }
        let correction = self.stride.rate.of(hop * PARTS) + self.carry;
        let step = hop + correction / PARTS;
        if !allowed(self.bounds.earliest + step, self.bounds.latest + step) {
            return false;
        }
        self.stride.hops_left -= 1;
        self.stride.nanos_left -= hop;
        // A span starts on a whole nanosecond, so that equal spans get equal durations.
        self.carry = if in_span { correction % PARTS } else { 0 };
        self.time += step;
        self.bounds.earliest += step;
        self.bounds.best += step;
        self.bounds.latest += step;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_000_000_000;
    const MS: i64 = 1_000_000;

    /// A marker at [`START`], `behind` the best guess of bounds of ±3 µs, with a drift of 100 ppm.
    fn marker(behind: i64, drift_error: f64) -> Placed {
        let best = START + behind;
        let bounds = Estimate::new(best - 3_000, best, best + 3_000);
        let drift = Drift::from_ppm([100.0 - drift_error, 100.0, 100.0 + 2.0 * drift_error]);
        let mut marker = Placed::new(bounds, drift, Source::Clock);
        marker.time = START;
        marker
    }

    fn striding(behind: i64, drift_error: f64) -> Placed {
        let mut marker = marker(behind, drift_error);
        marker.begin_stride();
        marker
    }

    fn stride(marker: &mut Placed, hop: i64) -> bool {
        marker.stride(hop, true, |_, _| true)
    }

    #[test]
    fn the_uncertainty_reaches_a_tick_past_the_further_bound() {
        let placement = marker(500, 1.0).placement(32);
        assert_eq!(placement.time.as_nanos() as i64, START);
        assert_eq!(placement.uncertainty, 3_532);
    }

    #[test]
    fn a_hop_leans_a_little_toward_the_guess_and_more_when_astray() {
        // The guess's lead on the plain reading, and the correction to a hop of a millisecond.
        for (behind, correction) in [
            (105, 105),
            (4_000, 110),
            (-4_000, 90),
            (4_001, 600),
            (-4_001, -400),
        ] {
            let mut last = marker(0, 1.0);
            last.time -= MS;
            let mut next = marker(behind, 1.0);
            next.follow(&last, MS);
            assert_eq!(next.time - START, correction, "{behind}");
        }
    }

    #[test]
    fn fractions_of_a_nanosecond_carry_from_hop_to_hop() {
        let mut last = marker(0, 1.0);
        for hops in 1..=10 {
            let mut next = marker(hops * 5_000 + 2_000, 1.0);
            next.follow(&last, 5_000);
            last = next;
        }
        // Each hop gains 0.55 ns.
        assert_eq!(last.time - START, 50_005);
    }

    #[test]
    fn a_stride_carries_fractions_only_inside_a_span() {
        for (in_span, gained) in [(true, 7), (false, 0)] {
            let mut marker = striding(0, 1.0);
            for _ in 0..10 {
                assert!(marker.stride(7_500, in_span, |_, _| true));
            }
            assert_eq!(marker.time - START, 75_000 + gained);
        }
    }

    #[test]
    fn a_stride_leans_only_if_the_guess_is_beyond_its_own_error() {
        for (behind, correction) in [
            (64, 10),
            (-64, 10),
            (65, 11),
            (-65, 9),
            (4_001, 60),
            (-4_001, -40),
        ] {
            let mut marker = striding(behind, 1.0);
            assert!(stride(&mut marker, 100_001));
            assert_eq!(marker.time - START, 100_001 + correction, "{behind}");
        }
    }

    #[test]
    fn a_stride_allows_for_its_error_once_and_then_shifts_the_bounds() {
        let mut marker = striding(0, 1.0);
        let best = START + MS + 100;
        let expected = Estimate::new(best - 3_128, best, best + 3_128);
        assert!(!marker.stride(MS, true, |_, _| false));
        assert!(marker.stride(MS, true, |earliest, latest| {
            (earliest, latest) == (expected.earliest, expected.latest)
        }));
        assert_eq!((marker.time, marker.bounds), (best, expected));
    }

    #[test]
    fn a_stride_ends_before_the_drift_can_err_by_more_than_was_allowed_for() {
        // The rate's greatest error includes the lean, and 0.04 ppm of change.
        for (behind, drift_error, reach) in [
            (0, 1.0, STRIDE_NANOS),
            (0, 20.0, 1_598_401),
            (4_001, 20.0, 123_067),
        ] {
            let mut marker = striding(behind, drift_error);
            assert!(marker.may_reach(START + reach) && !marker.may_reach(START + reach + 1));
            assert!(stride(&mut marker, 1_000));
            assert!(!stride(&mut marker, reach - 999));
            assert!(stride(&mut marker, reach - 1_000));
        }
    }

    #[test]
    fn a_stride_ends_before_the_rounding_can_err_by_more_than_was_allowed_for() {
        assert!(!marker(0, 1.0).may_reach(START));
        let mut marker = striding(0, 1.0);
        let hops = (0..100).take_while(|_| marker.may_reach(START) && stride(&mut marker, 10));
        assert_eq!(hops.count(), 32);
    }
}
