use std::sync::Arc;

use gputick_core::backend::ClockDomain;
use gputick_core::{Context, EventOptions, Result};

use super::stamps::Stamps;
use super::stream::Handle;
use crate::driver::{self, ContextId, Driver};
use crate::{MockEvent, MockStream, Simulator};

/// A context on a simulated GPU.
#[derive(Clone, Debug)]
pub struct MockContext(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    simulator: Simulator,
    id: ContextId,
    domain: Arc<ClockDomain>,
}

impl MockContext {
    pub(super) fn new(simulator: Simulator, id: ContextId, domain: Arc<ClockDomain>) -> Self {
        Self(Arc::new(Inner {
            simulator,
            id,
            domain,
        }))
    }

    /// The machine that this context is in.
    pub fn simulator(&self) -> &Simulator {
        &self.0.simulator
    }

    /// The handle by which the [`Driver`] knows this context.
    pub fn raw(&self) -> ContextId {
        self.0.id
    }

    /// The NULL stream, which waits for all blocking streams, as they do for it.
    pub fn null_stream(&self) -> MockStream {
        MockStream::new(self, Handle::Null)
    }

    /// A handle that names a different blocking stream on each thread.
    pub fn per_thread_stream(&self) -> MockStream {
        MockStream::new(self, Handle::PerThread)
    }

    /// Creates a stream that is ordered with the NULL stream.
    ///
    /// # Errors
    /// When the driver refuses.
    pub fn create_blocking_stream(&self) -> Result<MockStream> {
        self.create_owned_stream(true)
    }

    /// **Blocks** until all work in the context has completed.
    ///
    /// # Errors
    /// When the work or the device failed, or a stream is capturing.
    pub fn synchronize(&self) -> Result<()> {
        self.call("synchronize a context", |driver| {
            driver.synchronize_context(self.raw())
        })
    }

    /// Destroys the context under every handle to it, as a program's device reset does.
    ///
    /// # Errors
    /// When it has been destroyed already.
    pub fn destroy(&self) -> Result<()> {
        self.call("destroy a context", |driver| {
            driver.destroy_context(self.raw())
        })
    }

    fn create_owned_stream(&self, blocking: bool) -> Result<MockStream> {
        let id = self.call("create a stream", |driver| {
            driver.create_stream(self.raw(), blocking)
        })?;
        Ok(MockStream::new(self, Handle::Owned(id)))
    }

    /// What this context's stamps use, which is made on first use.
    pub(super) fn stamps(&self) -> Result<Arc<Stamps>> {
        self.call("load the stamp kernels", |driver| {
            driver.resident(self.raw(), || Stamps::new(&self.simulator().driver))
        })
    }

    /// Calls the driver, unless this is a forked child.
    pub(super) fn call<T>(
        &self,
        operation: &'static str,
        call: impl FnOnce(&Driver) -> driver::Result<T>,
    ) -> Result<T> {
        self.0.domain.check_process(operation)?;
        call(self.simulator().driver()).map_err(|status| status.into_error(operation))
    }
}

impl Context for MockContext {
    type Stream = MockStream;
    type Event = MockEvent;

    fn domain(&self) -> &Arc<ClockDomain> {
        &self.0.domain
    }

    fn create_stream(&self) -> Result<MockStream> {
        self.create_owned_stream(false)
    }

    fn create_clock_stream(&self) -> Result<MockStream> {
        if self.simulator().config().dialect == crate::Dialect::Cuda {
            return self.create_stream();
        }
        let id = self.call("create a stream", |driver| {
            driver.create_priority_stream(self.raw())
        })?;
        Ok(MockStream::new(self, Handle::Owned(id)))
    }

    fn create_event(&self, options: EventOptions) -> Result<MockEvent> {
        let id = self.call("create an event", |driver| {
            // Early HIP takes only the default, which does all that the other options promise.
            let flags = if driver.is_early_hip() {
                EventOptions::default()
            } else {
                options
            };
            driver.create_event(self.raw(), flags)
        })?;
        Ok(MockEvent::new(self, id, options))
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if !self.domain.is_inherited() {
            let _ = self.simulator.driver().release_context(self.id);
        }
    }
}
