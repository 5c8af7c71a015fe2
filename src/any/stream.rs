use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use enum_dispatch::enum_dispatch;

use super::{erase, native};
use crate::backend::graph::GraphStream;
use crate::backend::{ClockDomain, Gate};
use crate::{Result, Stream, TimingEvent};

/// A stream of whichever backend was chosen at run time.
#[derive(Clone)]
pub struct AnyStream(StreamChoice);

impl AnyStream {
    /// Wraps a stream of any backend, another crate's too.
    pub fn new(stream: impl Stream) -> Self {
        erase!(stream, CudaStream, HipStream, MockStream, |stream| {
            OtherStream(Arc::new(stream))
        })
    }

    /// The backend's own stream.
    ///
    /// # Errors
    /// [`WrongBackend`](crate::ErrorKind::WrongBackend) if it is not a `T`.
    #[inline]
    pub fn native<T: Stream>(&self) -> Result<&T> {
        native(self.0.native())
    }
}

// The two calls that every span makes are dispatched statically; the others need not be.
impl Stream for AnyStream {
    #[inline]
    fn domain(&self) -> &Arc<ClockDomain> {
        self.0.erased().domain()
    }

    #[inline]
    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        self.0.record_directly(event)
    }

    #[inline]
    fn wait_event(&self, event: &dyn TimingEvent) -> Result<()> {
        self.0.erased().wait_event(event)
    }

    #[inline]
    fn synchronize(&self) -> Result<()> {
        self.0.erased().synchronize()
    }

    #[inline]
    fn is_capturing(&self) -> Result<bool> {
        self.0.is_capturing_directly()
    }

    #[inline]
    fn is_per_thread(&self) -> bool {
        self.0.erased().is_per_thread()
    }

    #[inline]
    fn flush(&self) -> Result<()> {
        self.0.erased().flush()
    }

    #[inline]
    fn spin(&self, duration: Duration) -> Result<()> {
        self.0.erased().spin(duration)
    }

    #[inline]
    fn gate(&self, limit: Duration) -> Result<Box<dyn Gate>> {
        self.0.erased().gate(limit)
    }

    #[inline]
    fn flush_l2(&self) -> Result<()> {
        self.0.erased().flush_l2()
    }

    fn graphs(&self) -> Result<Box<dyn GraphStream>> {
        self.0.erased().graphs()
    }
}

impl fmt::Debug for AnyStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AnyStream({})", self.domain().device())
    }
}

#[enum_dispatch(StreamBridge)]
#[derive(Clone)]
enum StreamChoice {
    #[cfg(feature = "gputick-cuda")]
    Cuda(crate::cuda::CudaStream),
    #[cfg(feature = "gputick-hip")]
    Hip(crate::hip::HipStream),
    #[cfg(feature = "mock")]
    Mock(crate::mock::MockStream),
    Other(OtherStream),
}

#[enum_dispatch]
trait StreamBridge: Send + Sync {
    fn native(&self) -> &dyn Any;
    fn erased(&self) -> &dyn Stream;
    fn record_directly(&self, event: &dyn TimingEvent) -> Result<()>;
    fn is_capturing_directly(&self) -> Result<bool>;
}

impl<T: Stream> StreamBridge for T {
    #[inline]
    fn native(&self) -> &dyn Any {
        self
    }

    #[inline]
    fn erased(&self) -> &dyn Stream {
        self
    }

    #[inline]
    fn record_directly(&self, event: &dyn TimingEvent) -> Result<()> {
        self.record(event)
    }

    #[inline]
    fn is_capturing_directly(&self) -> Result<bool> {
        self.is_capturing()
    }
}

#[derive(Clone)]
struct OtherStream(Arc<dyn StreamBridge>);

impl StreamBridge for OtherStream {
    fn native(&self) -> &dyn Any {
        self.0.native()
    }

    fn erased(&self) -> &dyn Stream {
        self.0.erased()
    }

    fn record_directly(&self, event: &dyn TimingEvent) -> Result<()> {
        self.0.record_directly(event)
    }

    fn is_capturing_directly(&self) -> Result<bool> {
        self.0.is_capturing_directly()
    }
}
