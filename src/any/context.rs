use std::any::Any;
use std::fmt;
use std::sync::Arc;

use enum_dispatch::enum_dispatch;

use super::{erase, native};
use crate::backend::ClockDomain;
use crate::{AnyEvent, AnyStream, Context, EventOptions, Result};

/// A context of whichever backend was chosen at run time. It shares the wrapped context's clock.
#[derive(Clone)]
pub struct AnyContext(ContextChoice);

impl AnyContext {
    /// Wraps a context of any backend, another crate's too.
    pub fn new(context: impl Context) -> Self {
        erase!(context, CudaContext, HipContext, MockContext, |context| {
            OtherContext(Arc::new(context))
        })
    }

    /// The backend's own context.
    ///
    /// # Errors
    /// [`WrongBackend`](crate::ErrorKind::WrongBackend) if it is not a `T`.
    #[inline]
    pub fn native<T: Context>(&self) -> Result<&T> {
        native(self.0.native())
    }
}

impl Context for AnyContext {
    type Stream = AnyStream;
    type Event = AnyEvent;

    #[inline]
    fn domain(&self) -> &Arc<ClockDomain> {
        self.0.clock_domain()
    }

    fn create_stream(&self) -> Result<AnyStream> {
        self.0.new_stream()
    }

    fn create_event(&self, options: EventOptions) -> Result<AnyEvent> {
        self.0.new_event(options)
    }
}

impl fmt::Debug for AnyContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AnyContext({})", self.domain().device())
    }
}

#[enum_dispatch(ContextBridge)]
#[derive(Clone)]
enum ContextChoice {
    #[cfg(feature = "gputick-cuda")]
    Cuda(crate::cuda::CudaContext),
    #[cfg(feature = "gputick-hip")]
    Hip(crate::hip::HipContext),
    #[cfg(feature = "mock")]
    Mock(crate::mock::MockContext),
    Other(OtherContext),
}

#[enum_dispatch]
trait ContextBridge: Send + Sync {
    fn native(&self) -> &dyn Any;
    fn clock_domain(&self) -> &Arc<ClockDomain>;
    fn new_stream(&self) -> Result<AnyStream>;
    fn new_event(&self, options: EventOptions) -> Result<AnyEvent>;
}

impl<T: Context> ContextBridge for T {
    #[inline]
    fn native(&self) -> &dyn Any {
        self
    }

    #[inline]
    fn clock_domain(&self) -> &Arc<ClockDomain> {
        self.domain()
    }

    #[inline]
    fn new_stream(&self) -> Result<AnyStream> {
        self.create_stream().map(AnyStream::new)
    }

    #[inline]
    fn new_event(&self, options: EventOptions) -> Result<AnyEvent> {
        self.create_event(options).map(AnyEvent::new)
    }
}

#[derive(Clone)]
struct OtherContext(Arc<dyn ContextBridge>);

impl ContextBridge for OtherContext {
    fn native(&self) -> &dyn Any {
        self.0.native()
    }

    fn clock_domain(&self) -> &Arc<ClockDomain> {
        self.0.clock_domain()
    }

    fn new_stream(&self) -> Result<AnyStream> {
        self.0.new_stream()
    }

    fn new_event(&self, options: EventOptions) -> Result<AnyEvent> {
        self.0.new_event(options)
    }
}
