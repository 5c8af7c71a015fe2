//! The simulated driver: raw handles and status codes, with a real driver's traps left in.
//!
//! The mock backend is a thin layer over this, as a real backend is over its vendor's library. Use
//! it to test code that sits below gputick's traits, or to build a deliberately faulty backend.
//!
//! Any call can fail with an injected [`Fault`](crate::Fault), with
//! [`INVALID_HANDLE`](Status::INVALID_HANDLE) for a destroyed stream or event, or with the status
//! of a context that has faulted or been destroyed.

#![expect(
    clippy::missing_errors_doc,
    reason = "the errors that all calls share are described once, above"
)]

mod access;
mod capture;
mod clock_kernel;
mod context;
mod device_clock;
mod event;
mod gpu;
mod graph;
mod host_slew;
mod scheduler;
mod state;
mod status;
mod stream;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gputick_core::Timestamp;
use gputick_core::backend::{HostClock, SystemClock};
use parking_lot::Mutex;

pub use capture::{CaptureMode, CaptureStatus};
pub use clock_kernel::ClockKernel;
pub use event::Reading;
pub use graph::{Action, Executable, Graph, GraphNode};
pub use scheduler::Latch;
pub use status::Status;

use crate::{Config, Time};
use host_slew::HostSlew;
use state::State;

/// The outcome of a driver call.
pub type Result<T> = std::result::Result<T, Status>;

slotmap::new_key_type! {
    /// A raw context handle. Handles are never reused.
    pub struct ContextId;
    /// A raw stream handle.
    pub struct StreamId;
    /// A raw event handle.
    pub struct EventId;
}

/// The driver of one [`Simulator`](crate::Simulator). It is also that machine's host clock.
pub struct Driver {
    config: Config,
    /// Written under the lock, and kept outside it so that reading the clock takes none.
    virtual_now: AtomicU64,
    pub(crate) slew: Arc<HostSlew>,
    state: Mutex<State>,
}

impl Driver {
    pub(crate) fn new(config: Config) -> Self {
        config.assert_valid();
        let start = match config.time {
            Time::Virtual { uptime } => Timestamp::ZERO + uptime,
            Time::Real => SystemClock.now(),
        };
        let slew = Arc::default();
        Self {
            virtual_now: AtomicU64::new(start.as_nanos()),
            state: Mutex::new(State::new(&config, &slew, start)),
            slew,
            config,
        }
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }
}

impl HostClock for Driver {
    fn now(&self) -> Timestamp {
        match self.config.time {
            Time::Virtual { .. } => Timestamp::from_nanos(self.virtual_now.load(Ordering::Acquire)),
            Time::Real => SystemClock.now(),
        }
    }

    fn unslewed(&self) -> Timestamp {
        self.slew.unslewed(self.now())
    }

    fn sleep(&self, duration: Duration) {
        /// What a yield takes, so that a loop of them reaches its deadline.
        const YIELD: Duration = Duration::from_nanos(250);
        match self.config.time {
            Time::Virtual { .. } => {
                self.state().pass(duration.max(YIELD));
                std::thread::yield_now();
            }
            Time::Real => SystemClock.sleep(duration),
        }
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver")
            .field("dialect", &self.config.dialect)
            .field("now", &self.now())
            .finish_non_exhaustive()
    }
}
