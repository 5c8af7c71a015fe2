use std::time::Duration;

use crate::{Call, Status};

/// Something that goes wrong in a driver call, and when.
///
/// A fault strikes once, at the next call, unless it is told otherwise. Calls are counted from when
/// it is [injected](crate::Simulator::inject).
///
/// ```
/// use gputick_mock::{Call, Fault, Simulator};
///
/// let simulator = Simulator::default();
/// simulator.inject(Fault::error().on(Call::Record).nth(3));
/// simulator.inject(Fault::reading(f32::NAN).every(10));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use = "a fault does nothing until it is injected"]
pub struct Fault {
    effect: Effect,
    call: Option<Call>,
    /// Matching calls until the next strike, that call included.
    countdown: u64,
    period: u64,
    strikes_left: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
    Fail(Status),
    Reading(f32),
    PauseBefore(Duration),
    PauseAfter(Duration),
    LoseContext,
}

impl Fault {
    fn new(effect: Effect) -> Self {
        Self {
            effect,
            call: None,
            countdown: 1,
            period: 1,
            strikes_left: 1,
        }
    }

    /// The call fails with [`Status::UNKNOWN`].
    pub fn error() -> Self {
        Self::status(Status::UNKNOWN)
    }

    /// The call fails with `status` and has no effect, except that what it destroys is still freed.
    pub fn status(status: Status) -> Self {
        Self::new(Effect::Fail(status))
    }

    /// An elapsed call succeeds with `millis`, which may be negative, infinite or NaN.
    ///
    /// Only elapsed calls that would have succeeded are counted.
    pub fn reading(millis: f32) -> Self {
        Self::new(Effect::Reading(millis))
    }

    /// The host thread is descheduled just before the call takes effect.
    pub fn pause(duration: Duration) -> Self {
        Self::new(Effect::PauseBefore(duration))
    }

    /// The host thread is descheduled just after the call takes effect.
    pub fn pause_after(duration: Duration) -> Self {
        Self::new(Effect::PauseAfter(duration))
    }

    /// The call's context faults, so that this call and all later ones in it fail.
    pub fn device_lost() -> Self {
        Self::new(Effect::LoseContext)
    }

    /// Counts and strikes only calls of one kind.
    pub fn on(mut self, call: Call) -> Self {
        self.call = Some(call);
        self
    }

    /// Strikes first at the `n`th call, where the next is the first.
    ///
    /// # Panics
    /// If `n` is 0.
    pub fn nth(mut self, n: u64) -> Self {
        assert!(n > 0, "calls are counted from 1");
        self.countdown = n;
        self
    }

    /// Strikes at every `n`th call, without end.
    ///
    /// # Panics
    /// If `n` is 0.
    pub fn every(self, n: u64) -> Self {
        Self {
            period: n,
            ..self.nth(n).forever()
        }
    }

    /// Strikes `count` times in all.
    pub fn times(mut self, count: u64) -> Self {
        self.strikes_left = count;
        self
    }

    /// Keeps striking until the faults are [cleared](crate::Simulator::clear_faults).
    pub fn forever(self) -> Self {
        self.times(u64::MAX)
    }

    fn count_call(&mut self) -> bool {
        self.countdown -= 1;
        let strikes = self.countdown == 0;
        if strikes {
            self.countdown = self.period;
            self.strikes_left -= 1;
        }
        strikes
    }
}

/// The faults that have yet to strike.
#[derive(Debug, Default)]
pub(crate) struct Faults {
    armed: Vec<Fault>,
    pub(crate) struck: u64,
}

impl Faults {
    pub(crate) fn arm(&mut self, fault: Fault) {
        self.armed.push(fault);
    }

    pub(crate) fn clear(&mut self) {
        self.armed.clear();
    }

    /// Counts a call against the faults whose effect `applies`, and gives `strike` those that are due.
    pub(crate) fn count(
        &mut self,
        call: Call,
        applies: impl Fn(Effect) -> bool,
        mut strike: impl FnMut(Effect),
    ) {
        self.armed.retain(|fault| fault.strikes_left > 0);
        for fault in &mut self.armed {
            let aimed = fault.call.is_none_or(|aim| aim == call) && applies(fault.effect);
            if aimed && fault.count_call() {
                self.struck += 1;
                strike(fault.effect);
            }
        }
    }
}
