//! Checks that a backend keeps the traits' contracts, and that a machine's timers can be trusted.
//!
//! One line tests a backend:
//!
//! ```
//! # use gputick_core::conformance::Suite;
//! # let devices = gputick_mock::Simulator::default().devices();
//! Suite::new(&devices).run().assert_passed();
//! ```
//!
//! A check that needs what the backend lacks, such as [`spin`](crate::Stream::spin) or a second
//! device, is skipped. A check fails only on what no delay of the host's can explain, so a busy
//! machine gives warnings at worst. All waiting is on the backend's own
//! [host clock](crate::backend::HostClock), which may be virtual.

/// Fails the check, with a sentence, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($sentence:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::conformance::check::Verdict::fail(format!($($sentence)+)));
        }
    };
}

mod abilities;
mod check;
mod contexts;
mod events;
mod graphs;
#[cfg(feature = "queue")]
mod queues;
mod report;
mod rig;
mod spans;
mod streams;
mod timers;

use std::fmt;

use self::check::Check;
pub use self::report::{Finding, Report, Status};
use self::rig::{Hooks, Rig};
use crate::backend::{Context, Device, Result};

/// Every check, from the lowest layer up, so that the first failure is the likeliest cause.
fn checks<C: Context>() -> impl Iterator<Item = Check<C>> {
    [
        events::checks(),
        streams::checks(),
        abilities::checks(),
        timers::checks(),
        spans::checks(),
        graphs::checks(),
        contexts::checks(),
        #[cfg(feature = "queue")]
        queues::checks(),
    ]
    .into_iter()
    .flatten()
}

/// The checks, set up for one backend's devices.
///
/// The `with_` methods reach what the traits do not. Each lets more checks run.
#[must_use = "a suite does nothing until it is run"]
pub struct Suite<'a, D: Device> {
    devices: &'a [D],
    second_context: Option<Box<OpenContext<'a, D>>>,
    hooks: Hooks<'a, D::Context>,
}

type OpenContext<'a, D> = dyn Fn(&D) -> Result<<D as Device>::Context> + 'a;

impl<'a, D: Device> Suite<'a, D> {
    /// A suite that uses every one of `devices`, which belong to one backend.
    pub fn new(devices: &'a [D]) -> Self {
        Self {
            devices,
            second_context: None,
            hooks: Hooks::default(),
        }
    }

    /// Says how to get a context's default stream: the NULL stream, which orders others.
    pub fn with_default_stream(
        mut self,
        stream: impl Fn(&D::Context) -> Result<<D::Context as Context>::Stream> + Sync + 'a,
    ) -> Self {
        self.hooks.default_stream = Some(Box::new(stream));
        self
    }

    /// Says how to make a context on a device, other than the one that it shares.
    pub fn with_second_context(mut self, open: impl Fn(&D) -> Result<D::Context> + 'a) -> Self {
        self.second_context = Some(Box::new(open));
        self
    }

    /// Says how to read the calling thread's current device or context, as any number that tells
    /// one from another. A check that leaves it changed then fails.
    pub fn with_thread_state(mut self, read: impl Fn() -> usize + Sync + 'a) -> Self {
        self.hooks.thread_state = Some(Box::new(read));
        self
    }

    /// **Blocks** to run every check, for about a second on each device.
    pub fn run(&self) -> Report {
        self.run_checks(checks())
    }

    /// **Blocks** to run the checks that judge the machine more than the backend, as
    /// `gputick doctor` does.
    pub fn diagnose(&self) -> Report {
        self.run_checks(checks().filter(Check::is_diagnostic))
    }

    fn run_checks(&self, checks: impl Iterator<Item = Check<D::Context>>) -> Report {
        let second_context = self.second_context.as_deref();
        let findings = match rig::open(self.devices, second_context, &self.hooks) {
            Ok(units) => {
                let rigs: Vec<_> = (units.iter())
                    .map(|unit| Rig::new(unit, &units, &self.hooks))
                    .collect();
                checks.map(|check| check.run(&rigs)).collect()
            }
            Err(verdict) => vec![verdict.into_finding("open")],
        };
        Report { findings }
    }
}

impl<D: Device> fmt::Debug for Suite<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let devices: Vec<_> = self.devices.iter().map(Device::info).collect();
        f.debug_struct("Suite")
            .field("devices", &devices)
            .finish_non_exhaustive()
    }
}
