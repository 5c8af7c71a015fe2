//! Decides which spans are timed.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::budget::Budget;
use crate::backend::{Error, ErrorKind, Result, Timestamp};

/// Which spans a profiler times.
///
/// The choice is random, so that periodic work is not aliased, and is made once for each tree of
/// nested spans. A timed span's [weight](super::Record::weight) is one over its chance.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sampling {
    /// None, and none are counted. A guard costs one branch.
    Off,
    /// All.
    #[default]
    All,
    /// Each with this chance, which is above 0 and at most 1.
    Rate(f64),
    /// As many as fit in this share of the time, which is above 0 and at most 1: `0.01` slows the
    /// program by at most 1%. The profiler measures what a marker costs, and follows the load.
    Budget(f64),
}

/// The smallest chance that the 32-bit draw gives to within 0.1%.
pub(super) const MIN_CHANCE: f64 = 1e-6;

/// A profiler's sampling setting. The atomics are independent values, and order nothing.
#[derive(Default)]
pub(super) struct Sampler {
    /// The chance of being timed, as a share of `u32::MAX`. Zero is off.
    threshold: AtomicU32,
    budgeted: AtomicBool,
    budget: Mutex<Option<Budget>>,
}

impl Sampler {
    pub(super) fn set(&self, sampling: Sampling) -> Result<()> {
        let (chance, budget) = match sampling {
            Sampling::Off => (0.0, None),
            Sampling::All => (1.0, None),
            Sampling::Rate(rate) => (checked_share(rate)?, None),
            Sampling::Budget(share) => (1.0, Some(Budget::new(checked_share(share)?))),
        };
        let mut current = self.budget.lock();
        self.budgeted.store(budget.is_some(), Ordering::Relaxed);
        *current = budget;
        self.set_chance(chance);
        Ok(())
    }

    fn set_chance(&self, chance: f64) {
        let threshold = (chance * f64::from(u32::MAX)) as u32;
        self.threshold.store(threshold, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn is_off(&self) -> bool {
        self.threshold.load(Ordering::Relaxed) == 0
    }

    /// The weight of a new tree of spans, or zero if it is sampled out.
    ///
    /// Threads that race on `dice` may draw the same number, which biases nothing.
    #[inline]
    pub(super) fn draw(&self, dice: &AtomicU64) -> f32 {
        let threshold = self.threshold.load(Ordering::Relaxed);
        if threshold == u32::MAX {
            return 1.0;
        }
        let mut rng = fastrand::Rng::with_seed(dice.load(Ordering::Relaxed));
        let drawn = rng.u32(..);
        dice.store(rng.get_seed(), Ordering::Relaxed);
        if drawn < threshold {
            u32::MAX as f32 / threshold as f32
        } else {
            0.0
        }
    }

    #[inline]
    pub(super) fn is_budgeted(&self) -> bool {
        self.budgeted.load(Ordering::Relaxed)
    }

    /// Whether a budget is leaving spans out.
    pub(super) fn is_throttled(&self) -> bool {
        self.is_budgeted() && self.threshold.load(Ordering::Relaxed) < u32::MAX
    }

    /// Charges the budget for a timed span of `weight`, whose markers cost `marker_cost` each. A
    /// weight of zero only lets time pass.
    pub(super) fn charge(&self, now: Timestamp, weight: f32, marker_cost: Duration) {
        if let Some(budget) = &mut *self.budget.lock() {
            self.set_chance(budget.charge(now, f64::from(weight), marker_cost));
        }
    }
}

fn checked_share(share: f64) -> Result<f64> {
    if (MIN_CHANCE..=1.0).contains(&share) {
        Ok(share)
    } else {
        Err(Error::new(ErrorKind::InvalidArgument, "set sampling")
            .with_detail(format!("{share} is not between {MIN_CHANCE} and 1")))
    }
}
