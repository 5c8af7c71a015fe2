use std::any::Any;

use super::any_handle;
use crate::backend::EventState;
use crate::{Elapsed, Result, TimingEvent};

any_handle! {
    /// An event of whichever backend was chosen at run time. The backend's own streams take it too.
    pub struct AnyEvent(EventChoice: EventBridge);
    wraps TimingEvent as dyn TimingEvent: CudaEvent, HipEvent, MockEvent;
    native = |event| event.as_any();
    device = |this| this.state().domain().device();
}

impl TimingEvent for AnyEvent {
    fn state(&self) -> &EventState {
        self.0.erased().state()
    }

    fn as_any(&self) -> &dyn Any {
        self.0.native()
    }

    fn query(&self) -> Result<bool> {
        self.0.erased().query()
    }

    fn wait(&self) -> Result<()> {
        self.0.erased().wait()
    }

    fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        self.0.erased().elapsed_since(earlier)
    }
}
