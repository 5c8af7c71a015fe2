//! The mock, with streams that remember every marker, and can be made to block.

use std::sync::{Arc, Mutex};

use gputick::backend::ClockDomain;
use gputick::mock::{MockContext, MockEvent, MockStream, Work};
use gputick::{Context, EventOptions, Result, Stream, Timestamp, TimingEvent};

#[derive(Clone)]
pub(crate) struct SpyContext(pub(crate) MockContext);

#[derive(Clone)]
pub(crate) struct SpyStream {
    pub(crate) mock: MockStream,
    markers: Arc<Mutex<Vec<Work>>>,
    pub(crate) recorded: Arc<Mutex<Vec<EventOptions>>>,
    stall: Arc<Mutex<Option<Stall>>>,
}

type Stall = Box<dyn FnOnce() + Send>;

/// The point between two of a stream's markers.
pub(crate) struct Gap(SpyStream, usize);

impl SpyStream {
    /// Runs `stall` within the next record or wait, as a driver blocks on a full stream.
    pub(crate) fn stall_next(&self, stall: impl FnOnce() + Send + 'static) {
        *self.stall.lock().unwrap() = Some(Box::new(stall));
    }

    fn enter_driver(&self) {
        let stall = self.stall.lock().unwrap().take();
        if let Some(stall) = stall {
            stall();
        }
    }

    pub(crate) fn here(&self) -> Gap {
        Gap(self.clone(), self.markers.lock().unwrap().len())
    }
}

impl Gap {
    /// When the markers on either side were stamped.
    pub(crate) fn true_ends(&self) -> [Timestamp; 2] {
        let markers = self.0.markers.lock().unwrap();
        [self.1 - 1, self.1].map(|index| markers[index].end())
    }
}

impl Context for SpyContext {
    type Stream = SpyStream;
    type Event = MockEvent;

    fn domain(&self) -> &Arc<ClockDomain> {
        self.0.domain()
    }

    fn create_stream(&self) -> Result<SpyStream> {
        Ok(SpyStream {
            mock: self.0.create_stream()?,
            markers: Arc::default(),
            recorded: Arc::default(),
            stall: Arc::default(),
        })
    }

    fn create_event(&self, options: EventOptions) -> Result<MockEvent> {
        self.0.create_event(options)
    }
}

impl Stream for SpyStream {
    fn domain(&self) -> &Arc<ClockDomain> {
        self.mock.domain()
    }

    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        self.enter_driver();
        self.mock.record(event)?;
        self.recorded.lock().unwrap().push(event.state().options());
        self.markers.lock().unwrap().extend(self.mock.last_marker());
        Ok(())
    }

    fn wait_event(&self, event: &dyn TimingEvent) -> Result<()> {
        self.enter_driver();
        self.mock.wait_event(event)
    }

    fn synchronize(&self) -> Result<()> {
        self.mock.synchronize()
    }

    fn flush(&self) -> Result<()> {
        self.mock.flush()
    }
}
