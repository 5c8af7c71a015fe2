//! A source of markers that give the device's own counter, as stamps in a graph do.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;

use super::Clock;
use super::fit::Calibration;
use super::placement::{Placement, Role};
use super::placer::{Known, Placer, Reading};
use super::probe::{Markers, Probe, Prober};
use super::slew::Timeline;
use super::timebase::Timebase;
use crate::backend::{Elapsed, Error, ErrorKind, Result, Timestamp};

/// How many calibrations are kept, which is ten seconds' worth or so.
const HISTORY: usize = 256;

/// Reads a device's counter through an idle stream.
pub(crate) trait TickSource: Send {
    /// Enqueues one read of the counter, and hands it to the device.
    fn request(&mut self) -> Result<()>;

    /// What the latest request read, in nanoseconds, once it has run. On a simulator this must let
    /// some time pass, since it is called in a loop until a deadline.
    fn poll(&mut self) -> Result<Option<u64>>;
}

/// Places values of a device's counter on the host's clock.
pub(crate) struct TickClock {
    timebase: Timebase,
    prober: Prober<Requests>,
    /// Values of the counter, in order, with what is known of each.
    calibrations: Mutex<VecDeque<(u64, Calibration)>>,
}

impl TickClock {
    /// A clock for a counter that steps by `tick`. This probes a few times.
    pub(crate) fn new(clock: &Clock, tick: Duration, source: Box<dyn TickSource>) -> Self {
        let timebase = Timebase {
            timeline: Timeline::Unslewed,
            tick: tick.as_nanos() as i64,
            jitter: 0,
            ..clock.timebase.clone()
        };
        let requests = Requests {
            source,
            answer: 0,
            newest: None,
        };
        let clock = Self {
            prober: Prober::start(timebase.clone(), requests),
            timebase,
            calibrations: Mutex::new(VecDeque::with_capacity(HISTORY)),
        };
        clock.prober.inspect(|probe| clock.publish(probe));
        clock
    }

    /// Probes if that is due. Nothing else here calls the driver, and without this the bounds stay
    /// true but grow.
    pub(crate) fn renew_if_stale(&self) {
        let now = self.timebase.slew.host().now();
        self.timebase.slew.sample_if_due(now);
        self.prober.renew_if_stale(now, |probe| self.publish(probe));
    }

    fn publish(&self, probe: &Probe<Requests>) {
        let Some((nanos, calibration)) = probe.markers.newest else {
            return;
        };
        let mut calibrations = self.calibrations.lock();
        // A counter that was reset has passed these values again.
        calibrations.retain(|(earlier, _)| *earlier < nanos);
        if calibrations.len() == HISTORY {
            calibrations.pop_front();
        }
        calibrations.push_back((nanos, calibration));
    }

    /// Fills `placements` with one for each of `nanos`, which may come in any order. Their
    /// differences are exact. None is before `not_before` or `after`.
    ///
    /// # Errors
    /// `InvalidReading` for values that contradict the host's clock.
    pub(crate) fn place(
        &self,
        nanos: &[u64],
        not_before: Timestamp,
        after: Option<Placement>,
        placements: &mut Vec<Placement>,
    ) -> Result<()> {
        let mut order: smallvec::SmallVec<[usize; 256]> = (0..nanos.len()).collect();
        order.sort_unstable_by_key(|&index| nanos[index]);
        placements.clear();
        placements.resize(nanos.len(), Placement::default());

        let nearest = order.first().and_then(|&first| self.nearest(nanos[first]));
        let (mut placer, mut previous) = (Placer::default(), None);
        for index in order {
            let since =
                |earlier: u64| Elapsed::from_nanos(nanos[index].wrapping_sub(earlier) as i64);
            let reading = Reading {
                since_calibration: match &nearest {
                    Some((at, calibration)) => Some((calibration, since(*at)?)),
                    None => None,
                },
                since_previous: previous.map(since).transpose()?,
            };
            let known = Known {
                enqueued: not_before,
                role: previous.map_or(Role::START, |_| Role::END),
                after,
            };
            let placement = placer.place(&self.timebase, reading, known);
            placements[index] = placement.ok_or_else(|| self.contradicted())?;
            previous = Some(nanos[index]);
        }
        Ok(())
    }

    /// Of the calibrations on either side of `nanos`, the one that places it more tightly.
    fn nearest(&self, nanos: u64) -> Option<(u64, Calibration)> {
        let calibrations = self.calibrations.lock();
        let next = calibrations.partition_point(|(at, _)| *at <= nanos);
        let neighbours = calibrations.range(next.saturating_sub(1)..).take(2);
        neighbours
            .min_by_key(|(at, calibration)| calibration.width_after(nanos.wrapping_sub(*at) as i64))
            .copied()
    }

    fn contradicted(&self) -> Error {
        if let Some((_, newest)) = self.calibrations.lock().back() {
            self.prober.hurry(newest);
        }
        Error::new(ErrorKind::InvalidReading, "place a stamp")
    }
}

/// A source, as a probe uses it.
struct Requests {
    source: Box<dyn TickSource>,
    /// What the latest request read.
    answer: u64,
    newest: Option<(u64, Calibration)>,
}

impl Markers for Requests {
    fn send(&mut self, timebase: &Timebase) -> Result<i64> {
        let opened = timebase.now();
        self.source.request().map(|()| opened)
    }

    fn poll(&mut self) -> Result<Option<Elapsed>> {
        let Some(answer) = self.source.poll()? else {
            return Ok(None);
        };
        self.answer = answer;
        let previous = self.newest.map_or(answer, |(nanos, _)| nanos);
        Elapsed::from_nanos(answer.wrapping_sub(previous) as i64).map(Some)
    }

    fn accept(&mut self, calibration: Calibration) {
        self.newest = Some((self.answer, calibration));
    }
}
