//! A backend over the mock's driver, with one mistake of choice in it.

use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gputick::backend::{ClockDomain, EventState};
use gputick::mock::{Config, MockContext, MockEvent, MockStream, Simulator};
use gputick::{Context, Device, DeviceInfo, Elapsed, EventOptions, Result, Stream, TimingEvent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    None,
    /// Every device has the first one's clock domain, and so its base event.
    OneBaseForAllDevices,
    /// Events, the base among them, are made on the first device.
    EventsOnCurrentDevice,
    /// So are streams, which leaves only a stream of the program's to show it.
    AllOnCurrentDevice,
    /// Streams, the base's among them, wait for the NULL stream.
    BlockingStreams,
    /// An event keeps the time of its first record.
    StaleForEver,
    /// An event shows its last time until its new record completes.
    StaleWhilePending,
    /// A reversed pair reads as zero.
    ClampsNegatives,
    /// A stream does not wait for events.
    IgnoresWaits,
    /// Dropping an event waits for it.
    WaitsOnDrop,
    /// Creating an event selects its device, and leaves it selected.
    LeavesDeviceSelected,
    /// Synchronizing a stream panics.
    Panics,
}

thread_local! {
    pub(crate) static CURRENT_DEVICE: Cell<usize> = const { Cell::new(0) };
}

/// A device, and its one context.
#[derive(Clone)]
pub(crate) struct Broken {
    flaw: Flaw,
    own: MockContext,
    first: MockContext,
}

impl Broken {
    pub(crate) fn devices(flaw: Flaw) -> [Self; 2] {
        let simulator = Simulator::new(Config::hip());
        [0, 1].map(|ordinal| Self {
            flaw,
            own: simulator.context(ordinal).unwrap(),
            first: simulator.context(0).unwrap(),
        })
    }

    pub(crate) fn null_stream(&self) -> BrokenStream {
        BrokenStream(self.clone(), self.own.null_stream())
    }

    /// The context that a call goes to, if `flaws` send it to the wrong one.
    fn target(&self, flaws: &[Flaw]) -> &MockContext {
        if flaws.contains(&self.flaw) {
            &self.first
        } else {
            &self.own
        }
    }
}

impl Device for Broken {
    type Context = Self;

    fn info(&self) -> &DeviceInfo {
        self.own.domain().device()
    }

    fn context(&self) -> Result<Self> {
        Ok(self.clone())
    }
}

impl Context for Broken {
    type Stream = BrokenStream;
    type Event = BrokenEvent;

    fn domain(&self) -> &Arc<ClockDomain> {
        self.target(&[Flaw::OneBaseForAllDevices]).domain()
    }

    fn create_stream(&self) -> Result<BrokenStream> {
        let stream = match self.flaw {
            Flaw::BlockingStreams => self.own.create_blocking_stream(),
            _ => self.target(&[Flaw::AllOnCurrentDevice]).create_stream(),
        };
        Ok(BrokenStream(self.clone(), stream?))
    }

    fn create_event(&self, options: EventOptions) -> Result<BrokenEvent> {
        if self.flaw == Flaw::LeavesDeviceSelected {
            CURRENT_DEVICE.set(self.info().ordinal as usize);
        }
        Ok(BrokenEvent {
            context: self.clone(),
            state: EventState::new(self.domain(), options),
            recordings: Mutex::default(),
        })
    }
}

#[derive(Clone)]
pub(crate) struct BrokenStream(Broken, MockStream);

impl Stream for BrokenStream {
    fn domain(&self) -> &Arc<ClockDomain> {
        self.0.domain()
    }

    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        let event = event.downcast::<BrokenEvent>()?;
        event.state.record(self.domain(), || {
            let misplaced = [Flaw::EventsOnCurrentDevice, Flaw::AllOnCurrentDevice];
            let context = event.context.target(&misplaced);
            let recording = context.create_event(event.state.options())?;
            self.1.record(&recording)?;
            event.recordings.lock().unwrap().push(Arc::new(recording));
            Ok(())
        })
    }

    fn wait_event(&self, event: &dyn TimingEvent) -> Result<()> {
        let recording = event.downcast::<BrokenEvent>()?.latest()?;
        match self.0.flaw {
            Flaw::IgnoresWaits => Ok(()),
            _ => self.1.wait_event(&*recording),
        }
    }

    fn synchronize(&self) -> Result<()> {
        assert!(self.0.flaw != Flaw::Panics, "not written yet");
        self.1.synchronize()
    }

    fn spin(&self, duration: Duration) -> Result<()> {
        self.1.spin(duration)
    }
}

pub(crate) struct BrokenEvent {
    context: Broken,
    state: EventState,
    recordings: Mutex<Vec<Arc<MockEvent>>>,
}

impl BrokenEvent {
    fn latest(&self) -> Result<Arc<MockEvent>> {
        self.state.check_recorded("use an event")?;
        Ok(self.recordings.lock().unwrap().last().unwrap().clone())
    }

    /// The recording whose time is read.
    fn shown(&self) -> Result<Arc<MockEvent>> {
        let latest = self.latest()?;
        Ok(
            match (self.context.flaw, &self.recordings.lock().unwrap()[..]) {
                (Flaw::StaleForEver, [first, ..]) => first.clone(),
                (Flaw::StaleWhilePending, [.., previous, _]) if !latest.query()? => {
                    previous.clone()
                }
                _ => latest,
            },
        )
    }
}

impl TimingEvent for BrokenEvent {
    fn state(&self) -> &EventState {
        &self.state
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn query(&self) -> Result<bool> {
        self.latest()?.query()
    }

    fn wait(&self) -> Result<()> {
        self.latest()?.wait()
    }

    fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        let earlier = earlier.downcast::<Self>()?;
        self.state.check_pair(&earlier.state)?;
        let elapsed = self.shown()?.elapsed_since(&*earlier.shown()?)?;
        match self.context.flaw {
            Flaw::ClampsNegatives if elapsed.as_nanos() < 0 => Elapsed::from_nanos(0),
            _ => Ok(elapsed),
        }
    }
}

impl Drop for BrokenEvent {
    fn drop(&mut self) {
        if self.context.flaw == Flaw::WaitsOnDrop {
            self.wait().ok();
        }
    }
}
