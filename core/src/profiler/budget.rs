//! Holds the profiler's overhead to a share of the time. There is no device in here.
//!
//! Weighted by their chances, the timed spans give the rate of all spans, and what timing them all
//! would cost. Both are averaged over the last tenth of a second or so. The chance is then the
//! share of that cost which the budget can pay for.

use std::time::Duration;

use super::sampling::MIN_CHANCE;
use crate::backend::Timestamp;

/// The time constant of the averages, in nanoseconds.
const MEMORY: f64 = 100e6;
/// The share of the budget that is planned for. The rest absorbs bursts and errors in the costs.
const PLANNED: f64 = 0.7;
/// The share of the budget that markers get even when counting the other spans uses it all.
const RESERVED: f64 = 0.15;
/// What it costs to count a span that is sampled out, in nanoseconds.
const COUNTING_COST: f64 = 20.0;
/// What a timed span costs beyond its markers, mostly to read it back, in nanoseconds.
const READING_COST: f64 = 500.0;
/// What it costs besides after [`COLD_AFTER`] with no other, when the driver's code for events has
/// left the caches. Some of that falls on later launches, where it cannot be measured.
const COLD_COST: f64 = 12_000.0;
const COLD_AFTER: f64 = 4e6;

pub(super) struct Budget {
    share: f64,
    updated: Option<Timestamp>,
    last_timed: Timestamp,
    /// Decayed sums, of time, of spans, and of the cost of timing them all.
    window: f64,
    spans: f64,
    full_cost: f64,
}

impl Budget {
    pub(super) fn new(share: f64) -> Self {
        Self {
            share,
            updated: None,
            last_timed: Timestamp::ZERO,
            // A little credit, so that the first span does not look like an endless burst.
            window: MEMORY / 10.0,
            spans: 0.0,
            full_cost: 0.0,
        }
    }

    /// Notes a timed span, and returns the chance for the next ones.
    pub(super) fn charge(&mut self, now: Timestamp, weight: f64, marker_cost: Duration) -> f64 {
        let updated = self.updated.get_or_insert(now);
        let kept = (-((now - *updated).as_nanos() as f64) / MEMORY).exp();
        *updated = now.max(*updated);

        let coldness = ((now - self.last_timed).as_nanos() as f64 / COLD_AFTER).min(1.0);
        if weight > 0.0 {
            self.last_timed = now;
        }
        let span_cost = 2.0 * marker_cost.as_nanos() as f64 + READING_COST + coldness * COLD_COST;
        self.window = self.window * kept + MEMORY * (1.0 - kept);
        self.spans = self.spans * kept + weight;
        self.full_cost = self.full_cost * kept + weight * span_cost;

        let allowed = self.share * self.window;
        let for_markers = (PLANNED * allowed - self.spans * COUNTING_COST).max(RESERVED * allowed);
        (for_markers / self.full_cost).clamp(MIN_CHANCE, 1.0)
    }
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
    pub(super) fn wants_gap(&mut self) -> bool {
        self.spans = self.spans.wrapping_add(1);
        self.spans <= 4 || self.spans.is_multiple_of(64)
    }

    pub(super) fn note_gap(&mut self, gap: Duration) {
        self.device.add(gap);
    }

    /// Notes how long the host took to record a marker, and returns a marker's cost.
    pub(super) fn note_record(&mut self, took: Duration) -> Duration {
        self.host.add(took);
        self.host.0.max(self.device.0).unwrap_or_default()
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
            _ => reading,
        });
    }
}
