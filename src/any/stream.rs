use std::sync::Arc;
use std::time::Duration;

use super::any_handle;
use crate::backend::graph::GraphStream;
use crate::backend::{ClockDomain, Gate};
use crate::{Result, Stream, TimingEvent};

any_handle! {
    /// A stream of whichever backend was chosen at run time.
    #[derive(Clone)]
    pub struct AnyStream(StreamChoice: StreamBridge);
    wraps Stream as dyn Stream: CudaStream, HipStream, MockStream;
    native = |stream| stream;
    device = |this| this.domain().device();
}

impl Stream for AnyStream {
    fn domain(&self) -> &Arc<ClockDomain> {
        self.0.erased().domain()
    }

    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        self.0.erased().record(event)
    }

    fn wait_event(&self, event: &dyn TimingEvent) -> Result<()> {
        self.0.erased().wait_event(event)
    }

    fn synchronize(&self) -> Result<()> {
        self.0.erased().synchronize()
    }

    fn is_capturing(&self) -> Result<bool> {
        self.0.erased().is_capturing()
    }

    fn is_per_thread(&self) -> bool {
        self.0.erased().is_per_thread()
    }

    fn flush(&self) -> Result<()> {
        self.0.erased().flush()
    }

    fn spin(&self, duration: Duration) -> Result<()> {
        self.0.erased().spin(duration)
    }

    fn gate(&self, limit: Duration) -> Result<Box<dyn Gate>> {
        self.0.erased().gate(limit)
    }

    fn flush_l2(&self) -> Result<()> {
        self.0.erased().flush_l2()
    }

    fn graphs(&self) -> Result<Box<dyn GraphStream>> {
        self.0.erased().graphs()
    }
}
