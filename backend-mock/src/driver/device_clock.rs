//! A device's clock, as a function of the host's.
//!
//! It reads `host time + offset + gain`, cut down to a whole tick. The gain is the integral
//! of the drift, which is linear within each segment. Old segments are kept, since an event may be
//! read long after it was stamped.

use std::sync::Arc;
use std::time::Duration;

use gputick_core::Timestamp;

use super::host_slew::HostSlew;
use crate::Config;

const PPM: f64 = 1e-6;
/// How often AMD's runtime measures its device's clock against the host's, in nanoseconds.
const ANCHOR_PERIOD: u64 = 62_500_000;

#[derive(Clone, Copy, Debug)]
struct Segment {
    from: Timestamp,
    offset: i64,
    /// Nanoseconds gained on the host by `from`.
    gain: f64,
    /// Nanoseconds gained per nanosecond.
    drift: f64,
    /// The change of `drift` per nanosecond.
    ramp: f64,
}

impl Segment {
    /// The same curve, described from a later time.
    fn at(self, time: Timestamp) -> Self {
        let age = time.as_nanos().saturating_sub(self.from.as_nanos()) as f64;
        Self {
            from: time,
            gain: self.gain + (self.drift + self.ramp * age / 2.0) * age,
            drift: self.drift + self.ramp * age,
            ..self
        }
    }
}

/// Segments in order of time. It is never empty.
#[derive(Clone, Debug)]
struct Curve(Vec<Segment>);

impl Curve {
    fn nanos(&self, time: Timestamp) -> i128 {
        let Segment { offset, gain, .. } = self.at(time);
        i128::from(time.as_nanos()) + i128::from(offset) + i128::from(gain as i64)
    }

    fn ramp(&mut self, from: Timestamp, drift: f64, duration: Duration) {
        let mut segment = self.at(from);
        self.0.truncate(self.count_until(from));
        if !duration.is_zero() {
            segment.ramp = (drift - segment.drift) / duration.as_nanos() as f64;
            self.0.push(segment);
        }
        self.0.push(Segment {
            drift,
            ramp: 0.0,
            ..segment.at(from + duration)
        });
    }

    fn jump(&mut self, from: Timestamp, nanos: i64) {
        let index = self.count_until(from);
        self.0.insert(index, self.at(from));
        for segment in &mut self.0[index..] {
            segment.offset = segment.offset.saturating_add(nanos);
        }
    }

    fn at(&self, time: Timestamp) -> Segment {
        self.0[self.count_until(time).saturating_sub(1)].at(time)
    }

    fn count_until(&self, time: Timestamp) -> usize {
        self.0.partition_point(|it| it.from <= time)
    }
}

#[derive(Debug)]
pub(crate) struct DeviceClock {
    tick: i128,
    jitter: i64,
    host: Arc<HostSlew>,
    /// The device's own counter, against the unslewed host clock.
    counter: Curve,
    /// Event times against the slewed host clock, if they follow that and not the counter.
    slewed_events: Option<Curve>,
}

impl DeviceClock {
    pub(super) fn new(config: &Config, host: Arc<HostSlew>, start: Timestamp, offset: i64) -> Self {
        let counter = Curve(vec![Segment {
            from: start,
            offset,
            gain: 0.0,
            drift: checked_drift(config.drift_ppm),
            ramp: 0.0,
        }]);
        Self {
            tick: config.tick.as_nanos() as i128,
            jitter: config.jitter.as_nanos() as i64,
            host,
            slewed_events: config.follows_slew.then(|| counter.clone()),
            counter,
        }
    }

    /// The time that the driver gives an event that ran at `time`, in ticks.
    pub(super) fn ticks(&self, time: Timestamp) -> i128 {
        let nanos = match &self.slewed_events {
            Some(events) => events.nanos(time),
            None => self.counter.nanos(self.host.unslewed(time)),
        };
        let mut anchor = fastrand::Rng::with_seed(time.as_nanos() / ANCHOR_PERIOD);
        (nanos + i128::from(anchor.i64(-self.jitter..=self.jitter))).div_euclid(self.tick)
    }

    /// What a kernel reads from the device's own counter at `time`, in nanoseconds.
    pub(crate) fn counter_nanos(&self, time: Timestamp) -> u64 {
        let nanos = self.counter.nanos(self.host.unslewed(time));
        (nanos - nanos.rem_euclid(self.tick)) as u64
    }

    /// The counter's speed at `time`, where the unslewed host's is 1.
    pub(super) fn rate(&self, time: Timestamp) -> f64 {
        1.0 + self.counter.at(self.host.unslewed(time)).drift
    }

    pub(crate) fn ramp(&mut self, now: Timestamp, ppm: f64, duration: Duration) {
        self.change(now, |curve, from| {
            curve.ramp(from, checked_drift(ppm), duration);
        });
    }

    pub(crate) fn jump(&mut self, now: Timestamp, nanos: i64) {
        self.change(now, |curve, from| curve.jump(from, nanos));
    }

    fn change(&mut self, now: Timestamp, change: impl Fn(&mut Curve, Timestamp)) {
        change(&mut self.counter, just_after(self.host.unslewed(now)));
        if let Some(events) = &mut self.slewed_events {
            change(events, just_after(now));
        }
    }
}

/// When a change takes effect. An event that was stamped at this very moment must keep its reading.
fn just_after(now: Timestamp) -> Timestamp {
    now + Duration::from_nanos(1)
}

fn checked_drift(ppm: f64) -> f64 {
    assert!(ppm.abs() < 1e6, "the drift must be within a million ppm");
    ppm * PPM
}
