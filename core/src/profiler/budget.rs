//! Holds the profiler's overhead to a share of the time. There is no device in here.
//!
//! Each label's rate, times what one of its spans costs, is its *demand*: the share of the time
//! that timing all of its spans would take. A plan first meets the demand of labels that are always
//! timed, then that of long spans, longest first. The rest of the budget is split evenly among the
//! other labels, and one that needs less than its part leaves the difference to the others. So rare
//! labels are timed whole, and a label's chance is the part of its demand that was met.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::labels::Series;
use super::sampling::{MIN_CHANCE, threshold_of};
use crate::backend::Timestamp;

/// The time constants of two averages of each rate, in nanoseconds. The higher average counts: the
/// quick one follows a rising load, and the slow one remembers bursts that come again.
const MEMORIES: [f64; 2] = [100e6, 1e9];
/// How long a plan lasts, unless there are so many labels that planning would cost too much.
const PLAN_LASTS: Duration = Duration::from_millis(10);
const PLAN_LASTS_PER_LABEL: Duration = Duration::from_micros(100);

/// The share of the budget that is planned for. The rest absorbs chance, and errors in the costs.
const PLANNED: f64 = 0.7;
/// The same for labels that are timed whole, where chance plays no part.
const PLANNED_FOR_LONG_SPANS: f64 = 0.9;
/// The share of the budget that sampled labels get, even if all of it is used otherwise.
const RESERVED: f64 = 0.15;

/// New labels are timed whole until spending is this many nanoseconds' worth of the budget ahead.
const HEAD_START: f64 = 200e6;
/// The same for those that begin a tree, which are likely to be long, and so give way last.
const HEAD_START_OF_ROOTS: f64 = 600e6;

/// What it costs to count a span that is sampled out, in nanoseconds.
const COUNTING_COST: f64 = 40.0;
/// What a timed span costs beyond its markers, mostly to read it back.
const READING_COST: Duration = Duration::from_nanos(800);
/// What a span is taken to cost until one of its label has been timed, in nanoseconds.
const USUAL_COST: f64 = 4_000.0;
/// What it costs besides after [`COLD_AFTER`] with no other, when the driver's code for events has
/// left the caches. Some of that falls on later launches, where it cannot be measured.
const COLD_COST: f64 = 12_000.0;
const COLD_AFTER: f64 = 4e6;
/// The most that a first reading of a marker's cost counts for, as no other shows if it was a stall.
const LONGEST_FIRST_READING: Duration = Duration::from_micros(8);
/// How long the root of a tree is taken to last until one has been read back, in nanoseconds.
const UNKNOWN_ROOT: u64 = 1_000_000_001;

pub(super) struct Budget {
    pub(super) share: f64,
    planned: Option<Timestamp>,
    /// Decayed sums of the time, for each of [`MEMORIES`].
    windows: [f64; 2],
    loads: Vec<Load>,
    is_throttled: bool,
    /// In nanoseconds: what the present plan may spend, and how far spending is ahead of the plans.
    credit: i64,
    debt: f64,
}

struct Load {
    series: Arc<Series>,
    counted: u64,
    /// Decayed sums of its spans, for each of [`MEMORIES`].
    spans: [f64; 2],
    /// Spans a nanosecond.
    rate: f64,
    duration: u64,
    /// Its cost, with rises averaged over the slow memory, so that a slow spell hardly shows.
    settled_cost: f64,
    /// The part of its demand that the plan does not meet yet.
    unmet: f64,
}

fn spans_so_far(series: &Series) -> u64 {
    (series.chosen.get() + series.sampled_out.get()).saturating_sub(series.in_twins.get())
}

impl Budget {
    pub(super) fn new() -> Self {
        Self {
            share: 0.0,
            planned: None,
            // A little time to begin with, so that the first span does not look like a flood.
            windows: [PLAN_LASTS.as_nanos() as f64; 2],
            loads: Vec::new(),
            is_throttled: false,
            credit: 0,
            debt: 0.0,
        }
    }

    pub(super) fn is_throttled(&self) -> bool {
        self.is_throttled
    }

    /// How many nanoseconds may be spent before a new plan is due.
    pub(super) fn credit(&self) -> i64 {
        self.credit
    }

    /// The chance of a label that no plan has seen. Each is rare, but there may be a flood of them.
    pub(super) fn chance_of_new_labels(&self, is_root: bool) -> f64 {
        let head_start = if is_root {
            HEAD_START_OF_ROOTS
        } else {
            HEAD_START
        };
        if self.debt > self.share * head_start {
            (RESERVED * self.share).max(MIN_CHANCE)
        } else {
            1.0
        }
    }

    /// Takes in those of the profiler's `series` that are new.
    pub(super) fn follow(&mut self, series: &[Arc<Series>]) {
        let is_first_plan = self.planned.is_none();
        let new = series[self.loads.len()..].iter().map(|series| Load {
            series: Arc::clone(series),
            counted: if is_first_plan {
                spans_so_far(series)
            } else {
                0
            },
            spans: [0.0; 2],
            rate: 0.0,
            duration: 0,
            settled_cost: USUAL_COST,
            unmet: 0.0,
        });
        self.loads.extend(new);
    }

    /// Sets each label's chance, and returns how long the plan should last. The last plan has
    /// `credit_left` nanoseconds of its [credit](Self::credit).
    pub(super) fn plan(&mut self, now: Timestamp, credit_left: i64) -> Duration {
        let elapsed = (now - self.planned.unwrap_or(now)).as_nanos() as f64;
        let spent = (self.credit - credit_left) as f64;
        self.debt = (self.debt + spent - PLANNED * self.share * elapsed).max(0.0);
        self.planned = self.planned.max(Some(now));
        self.measure(elapsed);
        let sum = |of: fn(&Load) -> f64| self.loads.iter().map(of).sum::<f64>();
        let rate = sum(|load| load.rate);
        let mean_cost = if rate > 0.0 {
            sum(|load| load.unmet) / rate
        } else {
            USUAL_COST
        };
        let reserve = less_cold_cost(RESERVED * self.share, mean_cost);
        let [for_long, for_all] = [PLANNED_FOR_LONG_SPANS, PLANNED]
            .map(|planned| less_cold_cost(planned * self.share - rate * COUNTING_COST, mean_cost));

        let spent = self.meet_long_spans(for_long);
        self.split_evenly((for_all - spent).max(reserve));
        let lasts = PLAN_LASTS.max(PLAN_LASTS_PER_LABEL * self.loads.len() as u32);
        self.credit = (self.share * lasts.as_nanos() as f64) as i64;
        lasts
    }

    fn measure(&mut self, elapsed: f64) {
        let both = |average: &dyn Fn(usize) -> f64| [average(0), average(1)];
        let kept = both(&|it| (-elapsed / MEMORIES[it]).exp());
        let added = both(&|it| MEMORIES[it] * (1.0 - kept[it]));
        // New spans are taken to have come evenly since the last plan, so they have decayed too.
        let kept_of_new = both(&|it| {
            if elapsed > 0.0 {
                added[it] / elapsed
            } else {
                1.0
            }
        });
        self.windows = both(&|it| self.windows[it] * kept[it] + added[it]);
        for load in &mut self.loads {
            let counted = spans_so_far(&load.series).max(load.counted);
            let new = (counted - load.counted) as f64;
            load.counted = counted;
            load.spans = both(&|it| load.spans[it] * kept[it] + new * kept_of_new[it]);
            let [quick, slow] = both(&|it| load.spans[it] / self.windows[it]);
            load.rate = quick.max(slow);
            load.duration = load.series.typical_duration.load(Relaxed);
            let cost = match load.series.cost.load(Relaxed) {
                0 => USUAL_COST,
                cost => cost as f64,
            };
            load.settled_cost = cost.min(cost + (load.settled_cost - cost) * kept[1]);
            load.unmet = load.rate * cost;
        }
    }

    /// Meets the demand of the labels that are always timed, and then, within `available`, of those
    /// whose spans are so long that timing one slows it by less than the budget. Returns the cost.
    ///
    /// They are chosen by their settled cost but charged the present one, so it is the sampled
    /// labels that pay for a slow spell on the host.
    fn meet_long_spans(&mut self, available: f64) -> f64 {
        let order = |load: &Load| Reverse((load.series.is_always_timed, load.duration));
        self.loads.sort_unstable_by_key(order);
        let (mut spent, mut settled) = (0.0, 0.0);
        for load in &mut self.loads {
            let is_long = load.duration as f64 * self.share >= load.settled_cost;
            let demand = load.rate * load.settled_cost;
            if load.series.is_always_timed || (is_long && settled + demand <= available) {
                settled += demand;
                spent += std::mem::take(&mut load.unmet);
            }
        }
        spent
    }

    fn split_evenly(&mut self, mut available: f64) {
        self.loads
            .sort_unstable_by(|a, b| a.unmet.total_cmp(&b.unmet));
        self.is_throttled = false;
        for (others, load) in self.loads.iter().rev().enumerate().rev() {
            let met = load.unmet.min(available / (others + 1) as f64);
            available -= met;
            let chance = if met < load.unmet {
                met / load.unmet
            } else {
                1.0
            };
            self.is_throttled |= chance < 1.0;
            let threshold = threshold_of(chance.max(MIN_CHANCE));
            load.series.threshold.store(threshold, Relaxed);
        }
    }
}

/// What is left of `share` for spans that cost `cost` each, once cold caches are paid for. Either
/// each span pays for those, or the spans are so close that they pay once in [`COLD_AFTER`].
fn less_cold_cost(share: f64, cost: f64) -> f64 {
    (share - COLD_COST / COLD_AFTER).max(share * cost / (cost + COLD_COST))
}

/// Notes that a span of `series` began a tree, and so is likely to be long.
pub(super) fn note_root(series: &Series) {
    if series.typical_duration.load(Relaxed) == 0 {
        series.typical_duration.store(UNKNOWN_ROOT, Relaxed);
    }
}

/// Notes how long a span of `series` lasted.
pub(super) fn note_duration(series: &Series, nanos: u64) {
    let typical = match series.typical_duration.load(Relaxed) {
        0 | UNKNOWN_ROOT => nanos,
        typical => typical - typical / 8 + nanos / 8,
    };
    series.typical_duration.store(typical.max(1), Relaxed);
}

/// What a marker costs on one stream: its time on the host or on the device, whichever is longer.
#[derive(Default)]
pub(super) struct MarkerCost {
    host: Smoothed,
    device: Smoothed,
    spans: u32,
}

impl MarkerCost {
    /// Whether this span should get an extra marker just before its start. The gap between the two
    /// is a marker's time on the device.
    pub(super) fn wants_calibration(&mut self) -> bool {
        self.spans = self.spans.wrapping_add(1);
        self.spans <= 4 || self.spans.is_multiple_of(64)
    }

    pub(super) fn note_gap(&mut self, gap: Duration) {
        self.device.add(gap);
    }

    /// Notes how long the host took to record a marker, and returns what timing a span costs.
    pub(super) fn note_record(&mut self, took: Duration) -> Duration {
        self.host.add(took);
        2 * self.host.0.max(self.device.0).unwrap_or_default() + READING_COST
    }
}

/// A running mean that falls fast and rises slowly, since a preempted thread or a full queue makes
/// a reading far too long, and nothing makes one too short.
#[derive(Default)]
struct Smoothed(Option<Duration>);

impl Smoothed {
    fn add(&mut self, reading: Duration) {
        self.0 = Some(match self.0 {
            Some(mean) if reading >= mean / 2 && !mean.is_zero() => {
                (mean * 7 + reading.min(mean * 2)) / 8
            }
            Some(mean) if reading < mean => reading,
            _ => reading.min(LONGEST_FIRST_READING),
        });
    }
}
