use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use gputick_core::backend::graph::GraphStream;
use gputick_core::backend::{ClockDomain, Gate};
use gputick_core::{Context, Error, ErrorKind, Result, Stream, TimingEvent};

use super::graph::MockGraphStream;
use crate::driver::{self, CaptureStatus, Driver, Latch, StreamId};
use crate::{Abilities, CaptureMode, Kernel, MockContext, MockEvent, Status, Work};

/// A stream on a simulated GPU. Clones are cheap and name the same stream.
#[derive(Clone, Debug)]
pub struct MockStream(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    context: MockContext,
    handle: Handle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handle {
    Owned(StreamId),
    Null,
    PerThread,
}

impl MockStream {
    pub(super) fn new(context: &MockContext, handle: Handle) -> Self {
        let context = context.clone();
        Self(Arc::new(Inner { context, handle }))
    }

    /// The context that this stream belongs to.
    pub fn context(&self) -> &MockContext {
        &self.0.context
    }

    /// The handle by which the [`Driver`] knows this stream, on the calling thread.
    ///
    /// # Errors
    /// For a default stream whose context was destroyed.
    pub fn raw(&self) -> Result<StreamId> {
        self.call("find a stream", |_, id| Ok(id))
    }

    /// Enqueues a [`Kernel`], or simply work of a given [`Duration`].
    ///
    /// # Errors
    /// When the driver refuses.
    pub fn launch(&self, kernel: impl Into<Kernel>) -> Result<Work> {
        self.launch_as("launch a kernel", kernel.into())
    }

    /// The truth about the latest event record on this stream, whoever made it.
    ///
    /// This is how a test learns the true time of a marker that the code under test keeps to itself.
    pub fn last_marker(&self) -> Option<Work> {
        let driver = self.context().simulator().driver();
        driver.last_marker(self.raw().ok()?)
    }

    /// Begins to capture this stream's commands into a graph, in place of running them.
    ///
    /// # Errors
    /// On the NULL stream, or if the stream is capturing already.
    pub fn begin_capture(&self, mode: CaptureMode) -> Result<()> {
        self.call("begin a capture", |driver, id| {
            driver.begin_capture(id, mode)
        })
    }

    fn launch_as(&self, operation: &'static str, kernel: Kernel) -> Result<Work> {
        self.call(operation, |driver, id| driver.launch(id, kernel))
    }

    fn require(&self, operation: &'static str, ability: fn(Abilities) -> bool) -> Result<()> {
        if ability(self.context().simulator().config().abilities) {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Unsupported, operation))
        }
    }

    pub(super) fn call<T>(
        &self,
        operation: &'static str,
        call: impl FnOnce(&Driver, StreamId) -> driver::Result<T>,
    ) -> Result<T> {
        let context = self.context();
        context.call(operation, |driver| {
            let id = match self.0.handle {
                Handle::Owned(id) => id,
                Handle::Null => driver.null_stream(context.raw())?,
                Handle::PerThread => driver.per_thread_stream(context.raw())?,
            };
            call(driver, id)
        })
    }
}

impl Stream for MockStream {
    fn domain(&self) -> &Arc<ClockDomain> {
        self.context().domain()
    }

    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        let event = event.downcast::<MockEvent>()?;
        event.state().record(self.domain(), || {
            self.call("record an event", |driver, id| {
                driver.record(id, event.raw())
            })
        })
    }

    fn wait_event(&self, event: &dyn TimingEvent) -> Result<()> {
        const OPERATION: &str = "make a stream wait";
        let event = event.downcast::<MockEvent>()?;
        if !event.context().simulator().is(self.context().simulator()) {
            return Err(Error::new(ErrorKind::WrongBackend, OPERATION));
        }
        event.state().check_recorded(OPERATION)?;
        self.call(OPERATION, |driver, id| driver.wait_event(id, event.raw()))
    }

    fn synchronize(&self) -> Result<()> {
        self.call("synchronize a stream", |driver, id| {
            driver.check_not_capturing(id)?;
            driver.synchronize_stream(id, CaptureMode::Relaxed)
        })
    }

    fn is_capturing(&self) -> Result<bool> {
        self.call("ask about a capture", |driver, id| {
            match driver.capture_status(id) {
                Err(Status::CAPTURE_IMPLICIT) => Ok(true),
                status => Ok(status? != CaptureStatus::None),
            }
        })
    }

    fn is_per_thread(&self) -> bool {
        self.0.handle == Handle::PerThread
    }

    fn flush(&self) -> Result<()> {
        self.call("flush a stream", Driver::flush)
    }

    fn spin(&self, duration: Duration) -> Result<()> {
        const OPERATION: &str = "spin";
        self.require(OPERATION, |can| can.spin)?;
        self.launch_as(OPERATION, Kernel::Spin(duration)).map(drop)
    }

    fn gate(&self, limit: Duration) -> Result<Box<dyn Gate>> {
        const OPERATION: &str = "gate a stream";
        self.require(OPERATION, |can| can.gate)?;
        let flags = Arc::new(Flags::default());
        self.call(OPERATION, |driver, id| {
            driver.gate(id, limit, flags.clone())
        })?;
        let context = self.context().clone();
        Ok(Box::new(MockGate { context, flags }))
    }

    fn flush_l2(&self) -> Result<()> {
        const OPERATION: &str = "flush the L2 cache";
        self.require(OPERATION, |can| can.flush_l2)?;
        self.launch_as(OPERATION, Kernel::FlushL2).map(drop)
    }

    fn graphs(&self) -> Result<Box<dyn GraphStream>> {
        self.require("time work in graphs", |can| can.graphs)?;
        Ok(Box::new(MockGraphStream(self.clone())))
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let Handle::Owned(id) = self.handle {
            let _ = self
                .context
                .call("destroy a stream", |driver| driver.destroy_stream(id));
        }
    }
}

#[derive(Default)]
struct Flags {
    open: AtomicBool,
    timed_out: AtomicBool,
}

impl Latch for Flags {
    fn is_open(&self) -> bool {
        self.open.load(Ordering::Acquire)
    }

    fn time_out(&self) {
        self.timed_out.store(true, Ordering::Release);
    }
}

struct MockGate {
    context: MockContext,
    flags: Arc<Flags>,
}

impl MockGate {
    fn poll(&self) {
        if !self.context.domain().is_inherited() {
            self.context.simulator().driver().poll_gates();
        }
    }
}

impl Gate for MockGate {
    fn open(&self) {
        // In real time the limit may have run out since the driver last looked.
        self.poll();
        self.flags.open.store(true, Ordering::Release);
        self.poll();
    }

    fn timed_out(&self) -> bool {
        self.poll();
        self.flags.timed_out.load(Ordering::Acquire)
    }
}

impl Drop for MockGate {
    fn drop(&mut self) {
        self.open();
    }
}
