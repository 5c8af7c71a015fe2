//! A backend that the facade has never heard of: its streams finish everything at once.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use gputick::backend::{ClockDomain, EventState, Quirks, SystemClock};
use gputick::{Context, Device, DeviceInfo, Elapsed, EventOptions, Result, Stream, TimingEvent};

/// The device, its context and its stream in one.
#[derive(Clone, Debug)]
pub(crate) struct Immediate(Arc<ClockDomain>);

impl Immediate {
    pub(crate) fn new() -> Self {
        let info = DeviceInfo {
            backend: "immediate",
            ..DeviceInfo::default()
        };
        let quirks = Quirks::new(Duration::from_nanos(1));
        Self(ClockDomain::new(info, quirks, Arc::new(SystemClock)))
    }
}

impl Device for Immediate {
    type Context = Self;

    fn info(&self) -> &DeviceInfo {
        self.0.device()
    }

    fn context(&self) -> Result<Self> {
        Ok(self.clone())
    }
}

impl Context for Immediate {
    type Stream = Self;
    type Event = Stamp;

    fn domain(&self) -> &Arc<ClockDomain> {
        &self.0
    }

    fn create_stream(&self) -> Result<Self> {
        Ok(self.clone())
    }

    fn create_event(&self, options: EventOptions) -> Result<Stamp> {
        Ok(Stamp(EventState::new(&self.0, options), AtomicI64::new(0)))
    }
}

impl Stream for Immediate {
    fn domain(&self) -> &Arc<ClockDomain> {
        &self.0
    }

    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        let Stamp(state, time) = event.downcast()?;
        state.record(&self.0, || {
            time.store(self.0.host().now().as_nanos() as i64, Ordering::Relaxed);
            Ok(())
        })
    }

    fn wait_event(&self, event: &dyn TimingEvent) -> Result<()> {
        event.downcast::<Stamp>()?.wait()
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn is_per_thread(&self) -> bool {
        true
    }
}

#[derive(Debug)]
pub(crate) struct Stamp(EventState, AtomicI64);

impl TimingEvent for Stamp {
    fn state(&self) -> &EventState {
        &self.0
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn query(&self) -> Result<bool> {
        self.wait().map(|()| true)
    }

    fn wait(&self) -> Result<()> {
        self.0.check_recorded("wait for an event")
    }

    fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        let earlier = earlier.downcast::<Self>()?;
        self.0.check_pair(&earlier.0)?;
        Elapsed::from_nanos(self.1.load(Ordering::Relaxed) - earlier.1.load(Ordering::Relaxed))
    }
}
