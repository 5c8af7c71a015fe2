//! Brackets markers with reads of the host's clock, and decides when the next probe is due.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::fit::{Calibration, Fit, NARROW};
use super::timebase::Timebase;
use crate::backend::{Elapsed, Result, Timestamp};

/// A new stream's first markers are slow, so a new clock probes a few times running.
const FIRST_PROBES: usize = 4;
/// The most nanoseconds that one probe waits for the device, over all of its rounds. Time that the
/// host loses does not count: after a sleep, the first driver call alone can take this long.
const POLL_LIMIT: i64 = 50_000;
/// The first rounds often wake an idle device, and are the widest.
const MAX_ROUNDS: usize = 6;
const MIN_PERIOD: Duration = Duration::from_millis(2);
const MAX_PERIOD: Duration = Duration::from_millis(100);
/// A calibration is stale once its bounds have widened by this many nanoseconds, or by a sixth.
const STALE_GROWTH: i64 = 1_000;

/// The markers that a probe sends, one at a time, through an idle stream.
pub(super) trait Markers {
    /// Enqueues a marker, and gives the time on `timebase` from just before.
    fn send(&mut self, timebase: &Timebase) -> Result<i64>;

    /// Once that marker has run, its device time since the last one that was accepted.
    fn poll(&mut self) -> Result<Option<Elapsed>>;

    /// Keeps what is now known of that marker.
    fn accept(&mut self, calibration: Calibration);
}

/// Keeps one of a device's timers calibrated. Whoever finds the calibration stale runs the probe.
pub(super) struct Prober<M> {
    probe: Mutex<Probe<M>>,
    /// When the next probe is due, in nanoseconds on the host's clock.
    due: AtomicU64,
}

impl<M: Markers> Prober<M> {
    pub(super) fn start(timebase: Timebase, markers: M) -> Self {
        let mut probe = Probe {
            timebase,
            markers,
            fit: Fit::default(),
            unanswered: None,
            narrowest: NARROW,
            back_off: MIN_PERIOD,
            latency: None,
        };
        let due = (0..FIRST_PROBES).fold(Timestamp::ZERO, |_, _| probe.run());
        Self {
            probe: Mutex::new(probe),
            due: AtomicU64::new(due.as_nanos()),
        }
    }

    /// Shows the probe to `look`, and waits for it if another thread is probing.
    pub(super) fn inspect(&self, look: impl FnOnce(&Probe<M>)) {
        look(&self.probe.lock());
    }

    /// Probes if that is due at `now` and no other thread is at it, and then lets `publish` pass
    /// the result on to readers, who thus never wait for the polling. Returns whether it probed.
    pub(super) fn renew_if_stale(&self, now: Timestamp, publish: impl FnOnce(&Probe<M>)) -> bool {
        let is_due = || now.as_nanos() >= self.due.load(Ordering::Relaxed);
        let probe = is_due().then(|| self.probe.try_lock()).flatten();
        let Some(mut probe) = probe.filter(|_| is_due()) else {
            return false;
        };
        self.due.store(probe.run().as_nanos(), Ordering::Relaxed);
        publish(&probe);
        true
    }

    /// Brings the next probe forward, since a reading has contradicted the newest calibration.
    pub(super) fn hurry(&self, calibration: &Calibration) {
        let due = calibration.taken + MIN_PERIOD;
        self.due.fetch_min(due.as_nanos(), Ordering::Relaxed);
    }
}

pub(super) struct Probe<M> {
    timebase: Timebase,
    pub(super) markers: M,
    fit: Fit,
    /// When a marker was sent that has not been seen complete.
    unanswered: Option<i64>,
    narrowest: i64,
    /// The period after a probe that got no narrow bracket. It doubles while that lasts.
    back_off: Duration,
    /// Nanoseconds from sending a marker to where it is placed: the most of late, if none was held up.
    pub(super) latency: Option<i64>,
}

impl<M: Markers> Probe<M> {
    /// Probes once, and says when the next probe is due.
    fn run(&mut self) -> Timestamp {
        // A failed probe costs only exactness, which the bounds report.
        let succeeded = self.run_rounds().unwrap_or(false);
        let period = if let Some(calibration) = self.fit.newest().filter(|_| succeeded) {
            self.back_off = MIN_PERIOD;
            fresh_for(calibration)
        } else {
            let doubled = (self.back_off * 2).min(MAX_PERIOD);
            std::mem::replace(&mut self.back_off, doubled)
        };
        self.timebase.slew.host().now() + period
    }

    /// Whether any round got a narrow bracket.
    fn run_rounds(&mut self) -> Result<bool> {
        if let Some(opened) = self.unanswered.take()
            && self.finish(opened, &mut 0)?.is_none()
        {
            return Ok(false);
        }

        let (mut succeeded, mut patience) = (false, POLL_LIMIT);
        for _ in 0..MAX_ROUNDS {
            let opened = self.markers.send(&self.timebase)?;
            let Some(width) = self.finish(opened, &mut patience)? else {
                break;
            };
            succeeded |= width <= NARROW;
            let as_good_as_ever = width.abs_diff(self.narrowest) <= self.narrowest as u64 / 8;
            self.narrowest = self.narrowest.min(width);
            if as_good_as_ever || patience < self.narrowest {
                break;
            }
        }
        Ok(succeeded)
    }

    /// Polls a marker at least once, and for up to `patience`, which that uses up. It then joins the
    /// fit and gives its bracket's width, or stays unanswered.
    fn finish(&mut self, opened: i64, patience: &mut i64) -> Result<Option<i64>> {
        let deadline = self.timebase.now() + *patience;
        let (elapsed, closed) = loop {
            let (answer, now) = (self.markers.poll()?, self.timebase.now());
            if let Some(elapsed) = answer {
                break (elapsed, now);
            }
            *patience = deadline - now;
            if *patience <= 0 {
                self.unanswered = Some(opened);
                return Ok(None);
            }
        };
        let bracket = self.timebase.bracket(opened, closed);
        let taken = self.timebase.slew.host().now();
        let calibration = self.fit.add(bracket, elapsed, taken);
        self.markers.accept(calibration);
        if bracket.width() <= NARROW.min(self.narrowest * 3 / 2) {
            let faded = self.latency.map_or(0, |latency| latency - latency / 32);
            self.latency = Some(faded.max(calibration.time.best - opened));
        }
        Ok(Some(bracket.width()))
    }
}

fn fresh_for(calibration: &Calibration) -> Duration {
    let growth = STALE_GROWTH.max(calibration.time.width() / 6);
    Duration::from_nanos((growth as f64 / calibration.drift.width()) as u64)
        .clamp(MIN_PERIOD, MAX_PERIOD)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::bounds::Bounds;
    use crate::clock::drift::Drift;

    #[test]
    fn a_calibration_is_fresh_until_its_bounds_have_grown_by_a_microsecond_or_a_sixth() {
        let micros = |width, drift_width| {
            let mut calibration = Calibration::first(Bounds::new(0, 0, width), Timestamp::ZERO);
            calibration.drift = Drift::from_ppm([0.0, 0.0, drift_width]);
            (fresh_for(&calibration).as_secs_f64() * 1e6).round() as u64
        };
        assert_eq!(
            [micros(3_000, 25.0), micros(12_000, 25.0)],
            [40_000, 80_000]
        );
        assert_eq!([micros(3_000, 1e3), micros(3_000, 0.0)], [2_000, 100_000]);
    }
}
