use std::any::Any;

use gputick_core::backend::EventState;
use gputick_core::{Context, Elapsed, EventOptions, Result, Timestamp, TimingEvent};

use crate::driver::{EventId, Reading};
use crate::{CaptureMode, MockContext, Status};

/// An event on a simulated GPU.
#[derive(Debug)]
pub struct MockEvent {
    context: MockContext,
    id: EventId,
    state: EventState,
}

impl MockEvent {
    pub(super) fn new(context: &MockContext, id: EventId, options: EventOptions) -> Self {
        Self {
            context: context.clone(),
            id,
            state: EventState::new(context.domain(), options),
        }
    }

    /// The context that this event was made in.
    pub fn context(&self) -> &MockContext {
        &self.context
    }

    /// The handle by which the [`Driver`](crate::driver::Driver) knows this event.
    pub fn raw(&self) -> EventId {
        self.id
    }

    /// When the latest recording is truly stamped, if [that is known](crate::Work::interval).
    pub fn true_time(&self) -> Option<Timestamp> {
        let driver = self.context.simulator().driver();
        driver.recording(self.id)?.known_end()
    }
}

impl TimingEvent for MockEvent {
    fn state(&self) -> &EventState {
        &self.state
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn query(&self) -> Result<bool> {
        const OPERATION: &str = "query an event";
        self.state.check_recorded(OPERATION)?;
        self.context.call(OPERATION, |driver| {
            driver.check_not_captured(self.id)?;
            // An early HIP query never notices completion by itself.
            let outcome = if driver.is_early_hip() {
                driver.elapsed(self.id, self.id).map(drop)
            } else {
                driver.query_event(self.id, CaptureMode::Relaxed)
            };
            match outcome {
                Err(Status::NOT_READY) => Ok(false),
                outcome => outcome.map(|()| true),
            }
        })
    }

    fn wait(&self) -> Result<()> {
        const OPERATION: &str = "wait for an event";
        self.state.check_recorded(OPERATION)?;
        self.context.call(OPERATION, |driver| {
            driver.check_not_captured(self.id)?;
            driver.synchronize_event(self.id, CaptureMode::Relaxed)
        })
    }

    fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        let earlier = earlier.downcast::<Self>()?;
        self.state.check_pair(&earlier.state)?;
        match self.context.call("read elapsed time", |driver| {
            driver.elapsed(earlier.id, self.id)
        })? {
            Reading::Nanos(nanos) => Elapsed::from_nanos(nanos),
            Reading::Millis(millis) => Elapsed::from_millis(millis),
        }
    }
}

impl Drop for MockEvent {
    fn drop(&mut self) {
        let _ = self
            .context
            .call("destroy an event", |driver| driver.destroy_event(self.id));
    }
}
