//! Brackets base events with host clock reads, and decides when the next one is due.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::estimate::Estimate;
use super::fit::{Fit, NARROW, Tie};
use super::{Base, Clock};
use crate::backend::{Elapsed, ErrorKind, EventOptions, Result, Stream, Timestamp};

/// The longest that one probe polls for, over all of its rounds.
const POLL_LIMIT: Duration = Duration::from_micros(50);
/// The first rounds often wake an idle device, and are the widest.
const MAX_ROUNDS: usize = 6;
pub(super) const MIN_PERIOD: Duration = Duration::from_millis(2);
const MAX_PERIOD: Duration = Duration::from_millis(100);
/// A base is stale once its bounds have widened by this many nanoseconds, or by a sixth.
const STALE_GROWTH: i64 = 1_000;

/// A base event that is recorded but has not been seen complete.
struct Round {
    base: Arc<Base>,
    opened: Timestamp,
}

pub(super) struct Probe {
    stream: Box<dyn Stream>,
    fit: Fit,
    newest: Option<Arc<Base>>,
    /// Earlier bases, to be recorded again once no pending marker needs them.
    retired: VecDeque<Arc<Base>>,
    unfinished: Option<Round>,
    narrowest: i64,
    /// The period after a probe that got no narrow bracket. It doubles while that lasts.
    back_off: Duration,
}

impl Probe {
    pub(super) fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream,
            fit: Fit::new(),
            newest: None,
            retired: VecDeque::with_capacity(64),
            unfinished: None,
            narrowest: NARROW,
            back_off: MIN_PERIOD,
        }
    }

    pub(super) fn newest(&self) -> Option<&Arc<Base>> {
        self.newest.as_ref()
    }

    /// Probes once, and returns how long to leave it before the next.
    pub(super) fn run(&mut self, clock: &Clock) -> Duration {
        // A failed probe costs only exactness, which the bounds report.
        let succeeded = self.run_rounds(clock).unwrap_or(false);
        if let Some(base) = self.newest.as_ref().filter(|_| succeeded) {
            self.back_off = MIN_PERIOD;
            return fresh_for(&base.tie);
        }
        let period = self.back_off;
        self.back_off = (period * 2).min(MAX_PERIOD);
        period
    }

    /// Whether any round got a narrow bracket.
    fn run_rounds(&mut self, clock: &Clock) -> Result<bool> {
        let host = clock.domain.host();
        let deadline = host.now() + POLL_LIMIT;
        if let Some(stuck) = self.unfinished.take()
            && self.finish(stuck, clock, Timestamp::ZERO)?.is_none()
        {
            return Ok(false);
        }

        let mut succeeded = false;
        for _ in 0..MAX_ROUNDS {
            let base = self.spare_base(clock)?;
            let opened = host.now();
            self.stream.record(&*base.event)?;
            self.stream.flush()?;
            let Some(bracket) = self.finish(Round { base, opened }, clock, deadline)? else {
                break;
            };
            let width = bracket.width();
            succeeded |= width <= NARROW;
            let as_good_as_ever = width.abs_diff(self.narrowest) <= self.narrowest as u64 / 8;
            self.narrowest = self.narrowest.min(width);
            if as_good_as_ever || bracket.latest + 2 * self.narrowest > deadline.as_nanos() as i64 {
                break;
            }
        }
        Ok(succeeded)
    }

    /// Polls `round` at least once and until `deadline`. It then joins the fit, or stays unfinished.
    fn finish(
        &mut self,
        mut round: Round,
        clock: &Clock,
        deadline: Timestamp,
    ) -> Result<Option<Estimate>> {
        let (elapsed, closed) = loop {
            let previous = self.newest.as_ref().unwrap_or(&round.base);
            let reading = round.base.event.elapsed_since(&*previous.event);
            let now = clock.domain.host().now();
            match reading {
                Err(error) if error.kind() == ErrorKind::NotReady => {
                    if now >= deadline {
                        self.unfinished = Some(round);
                        return Ok(None);
                    }
                }
                reading => break (reading?, now),
            }
        };

        let bracket = Estimate::bracket(round.opened, closed, clock.tick);
        let base = Arc::get_mut(&mut round.base).ok_or(Elapsed::invalid())?;
        base.tie = self.fit.add(bracket, elapsed);
        self.retired.extend(self.newest.replace(round.base));
        Ok(Some(bracket))
    }

    /// A base that nobody else holds.
    fn spare_base(&mut self, clock: &Clock) -> Result<Arc<Base>> {
        // The oldest are the likeliest to be free. Those still in use go to the back.
        for _ in 0..self.retired.len().min(4) {
            match self.retired.pop_front() {
                Some(base) if Arc::strong_count(&base) == 1 => return Ok(base),
                in_use => self.retired.extend(in_use),
            }
        }
        Ok(Arc::new(Base {
            event: clock.create_event(EventOptions::MARKER)?,
            tie: Tie::UNTIED,
        }))
    }
}

fn fresh_for(tie: &Tie) -> Duration {
    let growth = STALE_GROWTH.max(tie.time.width() / 6);
    Duration::from_nanos((growth as f64 * 1e6 / tie.drift.width().as_ppm()) as u64)
        .clamp(MIN_PERIOD, MAX_PERIOD)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::Drift;

    #[test]
    fn a_base_is_fresh_until_its_bounds_have_grown_by_a_microsecond_or_a_sixth() {
        let micros = |width, drift_width| {
            let mut tie = Tie::UNTIED;
            tie.time.latest = width;
            tie.drift = Drift::from_ppm([0.0, 0.0, drift_width]);
            (fresh_for(&tie).as_secs_f64() * 1e6).round() as u64
        };
        assert_eq!(
            [micros(3_000, 25.0), micros(12_000, 25.0)],
            [40_000, 80_000]
        );
        assert_eq!([micros(3_000, 1e3), micros(3_000, 0.0)], [2_000, 100_000]);
    }
}
