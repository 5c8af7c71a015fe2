use std::any::Any;
use std::fmt;

use enum_dispatch::enum_dispatch;

use super::{erase, native};
use crate::backend::EventState;
use crate::{Elapsed, Result, TimingEvent};

/// An event of whichever backend was chosen at run time. The backend's own streams take it too.
pub struct AnyEvent(EventChoice);

impl AnyEvent {
    /// Wraps an event of any backend, another crate's too.
    pub fn new(event: impl TimingEvent) -> Self {
        erase!(event, CudaEvent, HipEvent, MockEvent, |event| OtherEvent(
            Box::new(event)
        ))
    }

    /// The backend's own event.
    ///
    /// # Errors
    /// [`WrongBackend`](crate::ErrorKind::WrongBackend) if it is not a `T`.
    #[inline]
    pub fn native<T: TimingEvent>(&self) -> Result<&T> {
        native(self.0.native())
    }
}

// The two calls that every span makes are dispatched statically; the others need not be.
impl TimingEvent for AnyEvent {
    #[inline]
    fn state(&self) -> &EventState {
        self.0.erased().state()
    }

    #[inline]
    fn as_any(&self) -> &dyn Any {
        self.0.native()
    }

    #[inline]
    fn query(&self) -> Result<bool> {
        self.0.erased().query()
    }

    #[inline]
    fn wait(&self) -> Result<()> {
        self.0.erased().wait()
    }

    #[inline]
    fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        self.0.elapsed_directly(earlier)
    }
}

impl fmt::Debug for AnyEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AnyEvent({})", self.state().domain().device())
    }
}

#[enum_dispatch(EventBridge)]
enum EventChoice {
    #[cfg(feature = "gputick-cuda")]
    Cuda(crate::cuda::CudaEvent),
    #[cfg(feature = "gputick-hip")]
    Hip(crate::hip::HipEvent),
    #[cfg(feature = "mock")]
    Mock(crate::mock::MockEvent),
    Other(OtherEvent),
}

#[enum_dispatch]
trait EventBridge: Send + Sync {
    fn native(&self) -> &dyn Any;
    fn erased(&self) -> &dyn TimingEvent;
    fn elapsed_directly(&self, earlier: &dyn TimingEvent) -> Result<Elapsed>;
}

impl<T: TimingEvent> EventBridge for T {
    #[inline]
    fn native(&self) -> &dyn Any {
        self.as_any()
    }

    #[inline]
    fn erased(&self) -> &dyn TimingEvent {
        self
    }

    #[inline]
    fn elapsed_directly(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        self.elapsed_since(earlier)
    }
}

struct OtherEvent(Box<dyn EventBridge>);

impl EventBridge for OtherEvent {
    fn native(&self) -> &dyn Any {
        self.0.native()
    }

    fn erased(&self) -> &dyn TimingEvent {
        self.0.erased()
    }

    fn elapsed_directly(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        self.0.elapsed_directly(earlier)
    }
}
