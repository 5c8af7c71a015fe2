use std::sync::Arc;

use super::any_handle;
use crate::backend::ClockDomain;
use crate::{AnyEvent, AnyStream, Context, EventOptions, Result};

any_handle! {
    /// A context of whichever backend was chosen at run time. It shares the wrapped context's clock.
    #[derive(Clone)]
    pub struct AnyContext(ContextChoice: ContextBridge);
    wraps Context as dyn ErasedContext: CudaContext, HipContext, MockContext;
    native = |context| context;
    device = |this| this.domain().device();
}

impl Context for AnyContext {
    type Stream = AnyStream;
    type Event = AnyEvent;

    fn domain(&self) -> &Arc<ClockDomain> {
        self.0.erased().any_domain()
    }

    fn create_stream(&self) -> Result<AnyStream> {
        self.0.erased().any_stream()
    }

    fn create_clock_stream(&self) -> Result<AnyStream> {
        self.0.erased().any_clock_stream()
    }

    fn create_event(&self, options: EventOptions) -> Result<AnyEvent> {
        self.0.erased().any_event(options)
    }
}

/// [`Context`] without its associated types.
trait ErasedContext {
    fn any_domain(&self) -> &Arc<ClockDomain>;
    fn any_stream(&self) -> Result<AnyStream>;
    fn any_clock_stream(&self) -> Result<AnyStream>;
    fn any_event(&self, options: EventOptions) -> Result<AnyEvent>;
}

impl<T: Context> ErasedContext for T {
    fn any_domain(&self) -> &Arc<ClockDomain> {
        self.domain()
    }

    fn any_stream(&self) -> Result<AnyStream> {
        self.create_stream().map(AnyStream::new)
    }

    fn any_clock_stream(&self) -> Result<AnyStream> {
        self.create_clock_stream().map(AnyStream::new)
    }

    fn any_event(&self, options: EventOptions) -> Result<AnyEvent> {
        self.create_event(options).map(AnyEvent::new)
    }
}
