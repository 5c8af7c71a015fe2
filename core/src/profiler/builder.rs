use std::any::Any;
use std::hash::BuildHasher;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use super::graph::Graphs;
use super::ledger::Ledger;
use super::registry::Registry;
use super::sampling::Sampler;
use super::shared::{InUse, Shared};
use super::{FlightRecorder, Limits, Profiler, Sampling};
use crate::backend::{ClockDomain, Error, ErrorKind, Result};
use crate::clock::Clock;

/// The environment variable with which an operator overrides a program's [`Sampling`].
pub const SAMPLING_VARIABLE: &str = "GPUTICK_SAMPLING";

pub(super) type Hook = Box<dyn Fn() -> Option<Box<dyn Any + Send + Sync>> + Send + Sync>;

/// A [`Profiler`]'s settings, from [`Profiler::builder`].
///
/// ```
/// # use std::time::Duration;
/// # use gputick_core::{Profiler, Sampling};
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// let profiler = Profiler::builder(&context)
///     .sampling(Sampling::Budget(0.01))
///     .always_time("step")
///     .keep_recent(Duration::from_secs(5))
///     .build()?;
/// # gputick_core::Result::<()>::Ok(())
/// ```
#[must_use]
pub struct ProfilerBuilder {
    clock: Result<Arc<Clock>>,
    limits: Limits,
    sampling: Sampling,
    reads_environment: bool,
    always_timed: Vec<String>,
    keep_recent: Duration,
    flight_recorder: Option<FlightRecorder>,
    hooks: Vec<Hook>,
    seed: Option<u64>,
    stamps_graphs: bool,
}

impl ProfilerBuilder {
    pub(super) fn new(clock: Result<Arc<Clock>>) -> Self {
        Self {
            clock,
            limits: Limits::default(),
            sampling: Sampling::default(),
            reads_environment: true,
            always_timed: Vec::new(),
            keep_recent: Duration::ZERO,
            flight_recorder: None,
            hooks: Vec::new(),
            seed: None,
            stamps_graphs: false,
        }
    }

    /// Sets the bounds on memory.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Sets which spans are timed at first, unless [`SAMPLING_VARIABLE`] is set. The default is all.
    pub fn sampling(mut self, sampling: Sampling) -> Self {
        self.sampling = sampling;
        self
    }

    /// Ignores [`SAMPLING_VARIABLE`], for a program that relies on its spans being timed.
    pub fn ignore_environment(mut self) -> Self {
        self.reads_environment = false;
        self
    }

    /// Times every span of `label` under any sampling but `Off`. A budget pays for these first.
    pub fn always_time(mut self, label: &str) -> Self {
        self.always_timed.push(label.to_owned());
        self
    }

    /// Seeds the sampling. By default each profiler has its own seed, and a run on the mock's
    /// virtual time still repeats.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Keeps the spans of the last `window` for [`Profiler::recent`]. By default none are kept.
    pub fn keep_recent(mut self, window: Duration) -> Self {
        self.keep_recent = window;
        self
    }

    /// Gives each span in a graph capture a stamp at either end, so that every replay gives a record
    /// of it. A stamp adds about a microsecond to a replay. By default a capture is left as it is.
    ///
    /// Building the profiler then **blocks** while it loads the stamp kernel.
    pub fn stamp_graphs(mut self, stamp: bool) -> Self {
        self.stamps_graphs = stamp;
        self
    }

    /// Reports spans that take too long, with the seconds before them. This starts a thread.
    pub fn flight_recorder(mut self, recorder: FlightRecorder) -> Self {
        self.flight_recorder = Some(recorder);
        self
    }

    /// Calls `hook` on the submitting thread as each timed span begins, and keeps what it returns
    /// for [`Record::attachment`](super::Record::attachment). That links a span to, say, a request,
    /// however late its result comes. It costs allocations. A call that panics attaches nothing.
    pub fn attach<T: Any + Send + Sync>(
        mut self,
        hook: impl Fn() -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.push(Box::new(move || {
            let attachment = catch_unwind(AssertUnwindSafe(&hook)).ok()??;
            Some(Box::new(attachment))
        }));
        self
    }

    /// Makes the profiler.
    ///
    /// # Errors
    /// When the context's [`Clock`] or the flight recorder's thread could not start, or
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) for a bad setting, here or in the environment.
    /// [`Unsupported`](ErrorKind::Unsupported) if graphs are to get stamps, and the backend has none.
    pub fn build(self) -> Result<Profiler> {
        let clock = self.clock?;
        let domain = Arc::clone(clock.domain());
        let sampler = Sampler::new(self.seed.unwrap_or_else(|| default_seed(&domain)));
        sampler.set(self.sampling)?;
        if self.reads_environment
            && let Some(sampling) = Sampling::from_env()?
        {
            sampler.set(sampling)?;
        }

        let recorder = self.flight_recorder;
        let triggers = recorder.as_ref().map(|it| it.triggers.clone());
        let mut registry = Registry::new(self.always_timed, triggers.unwrap_or_default());
        registry.add_clock(&clock);
        let window = recorder.as_ref().map_or(Duration::ZERO, |it| it.window);
        let ledger = Ledger::new(self.keep_recent.max(window), &self.limits);

        let graphs = Graphs::new(self.stamps_graphs);
        graphs.prepare(&clock)?;

        let shared = Shared::new(
            domain,
            self.limits,
            self.hooks,
            sampler,
            registry,
            ledger,
            graphs,
        );
        let shared = Arc::new(shared);
        let profiler = Profiler {
            _in_use: Arc::new(InUse(Arc::clone(&shared))),
            shared,
        };
        recorder.map_or(Ok(()), |recorder| recorder.start(&profiler))?;
        Ok(profiler)
    }
}

/// The serial number sets a process's profilers apart, and the time sets processes apart.
fn default_seed(domain: &ClockDomain) -> u64 {
    foldhash::quality::FixedState::default().hash_one((domain.next_serial(), domain.host().now()))
}

impl Sampling {
    /// The setting in [`SAMPLING_VARIABLE`], unless that is unset or empty.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument), which names the variable.
    pub fn from_env() -> Result<Option<Self>> {
        let setting = env::var_os(SAMPLING_VARIABLE).filter(|setting| !setting.is_empty());
        let parsed = setting.map(|setting| setting.to_string_lossy().parse());
        parsed.transpose().map_err(|error: Error| {
            let detail = error.detail().unwrap_or_default();
            Error::new(ErrorKind::InvalidArgument, "set sampling")
                .with_detail(format!("in {SAMPLING_VARIABLE}, {detail}"))
        })
    }
}

impl fmt::Debug for ProfilerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProfilerBuilder")
            .field("limits", &self.limits)
            .field("sampling", &self.sampling)
            .field("keep_recent", &self.keep_recent)
            .finish_non_exhaustive()
    }
}
