//! How a time service has sped up and slowed down the host's clock.

use gputick_core::Timestamp;
use parking_lot::RwLock;

/// A change of the host clock's speed.
#[derive(Clone, Copy, Debug, Default)]
struct Step {
    from: Timestamp,
    /// Nanoseconds that slewing had added to the host's clock by `from`.
    gain: f64,
    /// How much faster than its natural speed the clock then runs.
    slew: f64,
}

impl Step {
    fn gain_at(self, time: Timestamp) -> f64 {
        self.gain + (time - self.from).as_nanos() as f64 * self.slew / (1.0 + self.slew)
    }
}

/// Every step, in order of time. Old ones are kept, since an event may be read long after it ran.
#[derive(Debug, Default)]
pub(crate) struct HostSlew(RwLock<Vec<Step>>);

impl HostSlew {
    pub(crate) fn set(&self, now: Timestamp, ppm: f64) {
        assert!(ppm.abs() <= 1e5, "Linux slews by at most 100,000 ppm");
        let step = Step {
            from: now,
            gain: self.step_at(now).gain_at(now),
            slew: ppm / 1e6,
        };
        self.0.write().push(step);
    }

    /// What the host's clock would show at `time`, had it never been slewed.
    pub(crate) fn unslewed(&self, time: Timestamp) -> Timestamp {
        let gain = self.step_at(time).gain_at(time).round() as i64;
        Timestamp::from_nanos(time.as_nanos().saturating_add_signed(-gain))
    }

    /// The speed of the host's clock at `time`, where its natural speed is 1.
    pub(super) fn speed(&self, time: Timestamp) -> f64 {
        1.0 + self.step_at(time).slew
    }

    fn step_at(&self, time: Timestamp) -> Step {
        let steps = self.0.read();
        let past = &steps[..steps.partition_point(|step| step.from <= time)];
        past.last().copied().unwrap_or_default()
    }
}
