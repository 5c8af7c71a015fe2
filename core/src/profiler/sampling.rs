//! Decides which spans are timed.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;

use super::budget::{self, Budget};
use super::labels::Series;
use super::{Parent, Shared};
use crate::backend::{Error, ErrorKind, Result};

/// Which spans a profiler times.
///
/// The choice is random, so that periodic work is not aliased. A timed span's
/// [weight](super::Record::weight) is one over its chance. The setting also parses from text:
///
/// ```
/// # use gputick_core::Sampling;
/// assert_eq!("off".parse(), Ok(Sampling::Off));
/// assert_eq!("all".parse(), Ok(Sampling::All));
/// assert_eq!("rate:0.05".parse(), Ok(Sampling::Rate(0.05)));
/// assert_eq!("budget:1%".parse(), Ok(Sampling::Budget(0.01)));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sampling {
    /// None, and none are counted. A guard costs one branch.
    Off,
    /// All.
    #[default]
    All,
    /// Each tree of nested spans with this chance, which is above 0 and at most 1.
    Rate(f64),
    /// As many as fit in this share of the time, which is above 0 and at most 1: `0.01` slows the
    /// program by at most 1%. Long spans come first, and the rest is split evenly among the labels.
    Budget(f64),
}

impl FromStr for Sampling {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let misspelt = || {
            invalid(format!(
                "{text:?} is not off, all, rate:SHARE or budget:SHARE, where a share is like 0.05 or 5%"
            ))
        };
        let share = |share: &str| {
            let (number, parts) = share
                .strip_suffix('%')
                .map_or((share, 1.0), |it| (it, 100.0));
            checked_share(number.trim().parse::<f64>().map_err(|_| misspelt())? / parts)
        };
        let lowercase = text.trim().to_ascii_lowercase();
        match lowercase.split_once(':') {
            None if lowercase == "off" => Ok(Self::Off),
            None if lowercase == "all" => Ok(Self::All),
            Some(("rate", rate)) => share(rate).map(Self::Rate),
            Some(("budget", budget)) => share(budget).map(Self::Budget),
            _ => Err(misspelt()),
        }
    }
}

/// Writes the text that parses back to the same setting.
impl fmt::Display for Sampling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::All => f.write_str("all"),
            Self::Rate(rate) => write!(f, "rate:{rate}"),
            Self::Budget(share) => write!(f, "budget:{share}"),
        }
    }
}

/// The smallest chance that the 32-bit draw gives to within 0.1%.
pub(super) const MIN_CHANCE: f64 = 1e-6;
/// One in this many of a label's sampled-out trees looks whether the budget is due a new plan.
const LOOK_EVERY: u64 = 16;

/// Once this many spans have begun in a tree, later ones begin trees of their own. Otherwise one
/// span round a whole run would have all of the run timed, or none.
const LARGEST_TREE: u32 = 1 << 12;

/// A chance as a share of `u32::MAX`, to compare with a draw.
pub(super) fn threshold_of(chance: f64) -> u32 {
    (chance * f64::from(u32::MAX)) as u32
}

/// The one random number of a tree of spans. A span is timed if that is below its threshold, which
/// is never above its parent's, so a timed span has a timed parent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Draw {
    number: u32,
    highest_threshold: u32,
    /// What the tree's [size counter](Sampler::tree_size) read as the tree began.
    size_at_root: u32,
}

/// A track's random numbers. Threads that race on it may draw the same one, which biases nothing.
pub(super) struct Dice(AtomicU64);

impl Dice {
    fn roll(&self) -> u32 {
        let mut rng = fastrand::Rng::with_seed(self.0.load(Relaxed));
        let number = rng.u32(..u32::MAX);
        self.0.store(rng.get_seed(), Relaxed);
        number
    }
}

/// A profiler's sampling setting. The atomics are independent values, and order nothing.
pub(super) struct Sampler {
    /// The threshold of a new tree. Zero is off.
    threshold: AtomicU32,
    seeds: Mutex<fastrand::Rng>,
    tree_sizes: [AtomicU32; 256],
    is_budgeted: AtomicBool,
    budget: Mutex<Budget>,
    threshold_of_new_children: AtomicU32,
    threshold_of_new_roots: AtomicU32,
    /// The budget is planned anew at this time, or once this many nanoseconds have been spent.
    next_plan: AtomicU64,
    credit: AtomicI64,
}

impl Sampler {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            threshold: AtomicU32::new(0),
            seeds: Mutex::new(fastrand::Rng::with_seed(seed)),
            tree_sizes: [const { AtomicU32::new(0) }; 256],
            is_budgeted: AtomicBool::new(false),
            budget: Mutex::new(Budget::new()),
            threshold_of_new_children: AtomicU32::new(u32::MAX),
            threshold_of_new_roots: AtomicU32::new(u32::MAX),
            next_plan: AtomicU64::new(0),
            credit: AtomicI64::new(0),
        }
    }

    pub(super) fn new_dice(&self) -> Dice {
        Dice(self.seeds.lock().u64(..).into())
    }

    pub(super) fn set(&self, sampling: Sampling) -> Result<()> {
        let (chance, share) = match sampling {
            Sampling::Off => (0.0, None),
            Sampling::All => (1.0, None),
            Sampling::Rate(rate) => (checked_share(rate)?, None),
            Sampling::Budget(share) => (1.0, Some(checked_share(share)?)),
        };
        // What a budget knows of the load is kept, or setting it again would time every span.
        let mut budget = self.budget.lock();
        if let Some(share) = share
            && std::mem::replace(&mut budget.share, share).to_bits() != share.to_bits()
        {
            self.next_plan.store(0, Relaxed);
        }
        self.is_budgeted.store(share.is_some(), Relaxed);
        self.threshold.store(threshold_of(chance), Relaxed);
        Ok(())
    }

    #[inline]
    pub(super) fn is_off(&self) -> bool {
        self.threshold.load(Relaxed) == 0
    }

    pub(super) fn is_budgeted(&self) -> bool {
        self.is_budgeted.load(Relaxed)
    }

    /// Whether a budget is leaving spans out.
    pub(super) fn is_throttled(&self) -> bool {
        self.is_budgeted() && self.budget.lock().is_throttled()
    }

    /// The threshold that a budget gives `series`.
    fn planned_threshold(&self, series: &Series, is_root: bool) -> u32 {
        match series.threshold.load(Relaxed) {
            0 if is_root => self.threshold_of_new_roots.load(Relaxed),
            0 => self.threshold_of_new_children.load(Relaxed),
            threshold => threshold,
        }
    }

    /// Whether a budget times so few spans of `series` that the rest cannot afford a driver call.
    pub(super) fn is_scarce(&self, series: &Series) -> bool {
        self.is_budgeted() && self.planned_threshold(series, false) < u32::MAX / 64
    }

    /// The draw of a new tree.
    pub(super) fn new_draw(&self, dice: &Dice) -> Draw {
        let number = dice.roll();
        Draw {
            number,
            highest_threshold: self.threshold.load(Relaxed),
            size_at_root: self.tree_size(number).load(Relaxed),
        }
    }

    /// The counter of the spans in the tree that drew `number`. A parent can be copied to any thread,
    /// so it cannot hold one. The count is rough: trees share counters, and threads race on them.
    fn tree_size(&self, number: u32) -> &AtomicU32 {
        &self.tree_sizes[number as usize % self.tree_sizes.len()]
    }

    /// Counts a new child of `parent`, and returns the draw that it shares, if any.
    pub(super) fn tree_of(&self, parent: Option<&Parent>) -> Option<Draw> {
        let draw = parent.filter(|parent| !parent.is_doubtful)?.open.draw;
        // While all spans are timed, threads need not meet at the counters.
        if self.threshold.load(Relaxed) == u32::MAX
            && !self.is_budgeted()
            && draw.highest_threshold == u32::MAX
        {
            return Some(draw);
        }
        let counter = self.tree_size(draw.number);
        let count = counter.load(Relaxed).wrapping_add(1);
        counter.store(count, Relaxed);
        (count.wrapping_sub(draw.size_at_root) <= LARGEST_TREE).then_some(draw)
    }

    /// [Decides](Self::decide) on a span, and [counts](Self::count) it.
    pub(super) fn choose(
        &self,
        shared: &Shared,
        series: &Series,
        tree: Option<Draw>,
        dice: &Dice,
    ) -> (Draw, Option<f32>) {
        let (draw, weight) = self.decide(series, tree, dice);
        self.count(shared, series, tree.is_none(), weight.is_some());
        (draw, weight)
    }

    /// Decides on a span of `series` in `tree`, or in a new one. Returns the draw for its children,
    /// and its weight if it is to be timed.
    pub(super) fn decide(
        &self,
        series: &Series,
        tree: Option<Draw>,
        dice: &Dice,
    ) -> (Draw, Option<f32>) {
        let mut draw = tree.unwrap_or_else(|| self.new_draw(dice));
        let mut threshold = draw.highest_threshold;
        if self.is_budgeted() {
            threshold = threshold.min(self.planned_threshold(series, tree.is_none()));
            draw.highest_threshold = if series.is_always_timed {
                u32::MAX
            } else {
                threshold
            };
        }
        if series.is_always_timed {
            threshold = u32::MAX;
        }
        let weight = (draw.number < threshold).then(|| u32::MAX as f32 / threshold as f32);
        (draw, weight)
    }

    /// Counts a span if it was sampled out, and lets a budget follow the load.
    pub(super) fn count(&self, shared: &Shared, series: &Series, is_root: bool, is_timed: bool) {
        if !is_timed {
            series.sampled_out.increment();
        }
        // Chances that changed within a tree because it was timed would bias its weights.
        if is_root
            && self.is_budgeted()
            && (is_timed || series.sampled_out.get().is_multiple_of(LOOK_EVERY))
        {
            budget::note_root(series);
            self.replan_if_due(shared);
        }
    }

    /// Charges the budget for a timed span of `series`.
    pub(super) fn charge(&self, series: &Series, cost: Duration) {
        let nanos = cost.as_nanos() as u64;
        series.cost.store(nanos, Relaxed);
        self.credit.fetch_sub(nanos as i64, Relaxed);
    }

    /// Gives each label a new chance under a budget, if enough has been spent or time has passed.
    pub(super) fn replan_if_due(&self, shared: &Shared) {
        if !self.is_budgeted() || shared.is_inherited() {
            return;
        }
        let now = shared.host().now();
        if (now.as_nanos() >= self.next_plan.load(Relaxed) || self.credit.load(Relaxed) < 0)
            && let Some(mut budget) = self.budget.try_lock()
        {
            budget.follow(&shared.registry.lock().series);
            let lasts = budget.plan(now, self.credit.load(Relaxed));
            self.next_plan.store((now + lasts).as_nanos(), Relaxed);
            self.credit.store(budget.credit(), Relaxed);
            let of_new = |is_root| threshold_of(budget.chance_of_new_labels(is_root));
            self.threshold_of_new_children.store(of_new(false), Relaxed);
            self.threshold_of_new_roots.store(of_new(true), Relaxed);
        }
    }
}

fn checked_share(share: f64) -> Result<f64> {
    if (MIN_CHANCE..=1.0).contains(&share) {
        Ok(share)
    } else {
        Err(invalid(format!(
            "{share} is not between {MIN_CHANCE} and 1"
        )))
    }
}

fn invalid(detail: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, "set sampling").with_detail(detail)
}
