//! What every driver call goes through: counting, faults, cost, and the passing of time.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering;
use std::time::Duration;

use gputick_core::Timestamp;
use gputick_core::backend::HostClock;
use parking_lot::MutexGuard;

use super::scheduler::Prerequisites;
use super::state::{Home, State};
use super::{ContextId, Driver, EventId, Result, Status, StreamId};
use crate::fault::Effect;
use crate::{Call, Time, Work};

/// The least that a fruitless poll takes.
const POLL: Duration = Duration::from_nanos(50);
/// How often a wait in real time looks for a gate that was opened or a device that was lost.
const REAL_TIME_STEP: Duration = Duration::from_micros(200);

/// The object that a call is about.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Device(u32),
    Context(ContextId),
    Stream(StreamId),
    Event(EventId),
}

/// A hold on the driver's state. In real time, letting time pass gives the lock up meanwhile.
pub(crate) struct Access<'a> {
    pub(super) driver: &'a Driver,
    state: MutexGuard<'a, State>,
    pause_after: Duration,
}

impl Driver {
    /// Looks at the state without making a call.
    pub(crate) fn state(&self) -> Access<'_> {
        let mut access = Access {
            driver: self,
            state: self.state.lock(),
            pause_after: Duration::ZERO,
        };
        access.catch_up();
        access
    }

    /// Begins a call. On success the target and its context are alive and well.
    pub(super) fn enter(&self, call: Call, target: Target) -> Result<Access<'_>> {
        let mut access = self.state();
        access.counts.note(call);
        let (mut failure, mut pause, mut lose) = (None, Duration::ZERO, false);
        let Access {
            state, pause_after, ..
        } = &mut access;
        let before_the_call = |effect| !matches!(effect, Effect::Reading(_));
        state
            .faults
            .count(call, before_the_call, |effect| match effect {
                Effect::Fail(status) => failure = Some(status),
                Effect::PauseBefore(duration) => pause += duration,
                Effect::PauseAfter(duration) => *pause_after += duration,
                Effect::LoseContext => lose = true,
                Effect::Reading(_) => {}
            });
        access.pass(pause);
        access.charge(self.config.costs.of(call));

        let (device, context) = access.locate(target)?;
        access.gpu(device).counts.note(call);
        if let Some(context) = context {
            let now = access.now;
            if let Some(context) = access.contexts.get_mut(context).filter(|_| lose) {
                context.faults = vec![Work::instant(now)];
            }
            access.check_health(context)?;
        } else if lose {
            return Err(Status::ILLEGAL_ADDRESS);
        }
        failure.map_or(Ok(access), Err)
    }
}

impl Access<'_> {
    fn locate(&mut self, target: Target) -> Result<(u32, Option<ContextId>)> {
        let home = match target {
            Target::Device(device) if (device as usize) < self.gpus.len() => {
                return Ok((device, None));
            }
            Target::Device(_) => return Err(Status::INVALID_DEVICE),
            Target::Context(context) => self.context_home(context)?,
            Target::Stream(stream) => self.stream_home(stream)?,
            Target::Event(event) => self.event_home(event)?,
        };
        Ok((home.device, Some(home.context)))
    }

    pub(super) fn context_home(&self, context: ContextId) -> Result<Home> {
        let state = self.contexts.get(context);
        let device = state.ok_or(Status::CONTEXT_DESTROYED)?.device;
        Ok(Home { device, context })
    }

    pub(super) fn stream_home(&mut self, stream: StreamId) -> Result<Home> {
        let home = self.streams.get(stream).map(|stream| stream.home);
        home.ok_or_else(|| self.stale())
    }

    pub(super) fn event_home(&mut self, event: EventId) -> Result<Home> {
        let home = self.events.get(event).map(|event| event.home);
        home.ok_or_else(|| self.stale())
    }

    fn stale(&mut self) -> Status {
        self.stale_uses += 1;
        Status::INVALID_HANDLE
    }

    /// When the context faults, if it is known to.
    pub(super) fn fault_time(&self, context: ContextId) -> Result<Option<Timestamp>> {
        let context = self.contexts.get(context);
        let faults = &context.ok_or(Status::CONTEXT_DESTROYED)?.faults;
        Ok(faults.iter().filter_map(Work::known_end).min())
    }

    pub(super) fn check_health(&self, context: ContextId) -> Result<()> {
        match self.fault_time(context)? {
            Some(time) if time <= self.now => Err(Status::ILLEGAL_ADDRESS),
            _ => Ok(()),
        }
    }

    fn catch_up(&mut self) {
        let now = self.driver.now();
        self.now = now;
        self.scheduler.poll_gates(now);
        self.run_clock_kernels();
    }

    pub(crate) fn pass(&mut self, duration: Duration) {
        if !duration.is_zero() {
            self.pass_until(self.now + duration);
        }
    }

    pub(crate) fn pass_until(&mut self, time: Timestamp) {
        let (driver, duration) = (self.driver, time - self.now);
        if duration.is_zero() {
            return;
        }
        match driver.config.time {
            Time::Virtual { .. } => driver.virtual_now.store(time.as_nanos(), Ordering::Release),
            Time::Real => MutexGuard::unlocked(&mut self.state, || driver.sleep(duration)),
        }
        self.catch_up();
    }

    /// Spends host time inside a call. In real time, the simulator's own work stands for it.
    pub(super) fn charge(&mut self, cost: Duration) {
        if self.driver.config.time != Time::Real {
            self.pass(cost);
        }
    }

    /// Ends a poll that found its work unfinished.
    pub(super) fn not_ready(&mut self, call: Call) -> Status {
        self.charge(POLL.saturating_sub(self.driver.config.costs.of(call)));
        Status::NOT_READY
    }

    /// Blocks until `awaited` has finished, or `context` has failed.
    pub(super) fn block_on(
        &mut self,
        context: ContextId,
        mut awaited: Prerequisites,
    ) -> Result<()> {
        loop {
            self.check_health(context)?;
            match awaited.ready() {
                Some(ready) if ready <= self.now => return Ok(()),
                ready => self.block_step(context, ready)?,
            }
        }
    }

    /// Blocks until `goal`, or until something happens that the caller should look at.
    pub(super) fn block_step(&mut self, context: ContextId, goal: Option<Timestamp>) -> Result<()> {
        let step = (self.driver.config.time == Time::Real).then(|| self.now + REAL_TIME_STEP);
        let wakeups = [
            goal,
            step,
            self.scheduler.next_expiry(),
            self.fault_time(context)?,
        ];
        let next = wakeups.into_iter().flatten().min();
        self.pass_until(next.ok_or(Status::DEADLOCK)?);
        Ok(())
    }
}

impl Drop for Access<'_> {
    fn drop(&mut self) {
        self.pass(self.pause_after);
    }
}

impl Deref for Access<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Access<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}
