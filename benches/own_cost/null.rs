//! A backend that does nothing, so that what is left to measure is gputick.
//!
//! Its events complete at once, stamped with the thread's latest reading of the real host clock.

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gputick::backend::{ClockDomain, EventState, HostClock, Quirks, SystemClock};
use gputick::{Context, DeviceInfo, Elapsed, EventOptions, Result, Stream, Timestamp, TimingEvent};

thread_local!(static LATEST: Cell<Timestamp> = const { Cell::new(Timestamp::ZERO) });

struct RememberingClock;

fn remember(time: Timestamp) -> Timestamp {
    LATEST.set(LATEST.get().max(time));
    time
}

impl HostClock for RememberingClock {
    fn now(&self) -> Timestamp {
        remember(SystemClock.now())
    }

    fn recent(&self) -> Timestamp {
        remember(SystemClock.recent())
    }

    fn sleep(&self, duration: Duration) {
        SystemClock.sleep(duration);
    }
}

/// Both the context and its streams.
#[derive(Clone)]
pub(crate) struct Null(Arc<ClockDomain>);

impl Null {
    pub(crate) fn new() -> Self {
        let info = DeviceInfo {
            backend: "null",
            simulated: true,
            ..DeviceInfo::default()
        };
        // The tick stands in for a real bracket's width, which sets how often the clock probes.
        let quirks = Quirks::new(Duration::from_micros(6));
        Self(ClockDomain::new(info, quirks, Arc::new(RememberingClock)))
    }
}

impl Context for Null {
    type Stream = Self;
    type Event = NullEvent;

    fn domain(&self) -> &Arc<ClockDomain> {
        &self.0
    }

    fn create_stream(&self) -> Result<Self> {
        Ok(self.clone())
    }

    fn create_event(&self, options: EventOptions) -> Result<NullEvent> {
        Ok(NullEvent {
            state: EventState::new(&self.0, options),
            nanos: AtomicU64::new(0),
        })
    }
}

impl Stream for Null {
    fn domain(&self) -> &Arc<ClockDomain> {
        &self.0
    }

    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        let event = event.downcast::<NullEvent>()?;
        event.state.record(&self.0, || {
            event
                .nanos
                .store(LATEST.get().as_nanos(), Ordering::Relaxed);
            Ok(())
        })
    }

    fn wait_event(&self, _: &dyn TimingEvent) -> Result<()> {
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct NullEvent {
    state: EventState,
    nanos: AtomicU64,
}

impl TimingEvent for NullEvent {
    fn state(&self) -> &EventState {
        &self.state
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn query(&self) -> Result<bool> {
        Ok(true)
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        let [end, start] =
            [self, earlier.downcast()?].map(|event| event.nanos.load(Ordering::Relaxed) as i64);
        Elapsed::from_nanos(end - start)
    }
}
