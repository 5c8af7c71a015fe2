use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::{Limits, Profiler, Sampling};
use crate::backend::Result;
use crate::clock::Clock;

pub(super) type Hook = Box<dyn Fn() -> Option<Box<dyn Any + Send + Sync>> + Send + Sync>;

/// A [`Profiler`]'s settings, from [`Profiler::builder`].
#[must_use]
pub struct ProfilerBuilder {
    pub(super) clock: Result<Arc<Clock>>,
    pub(super) limits: Limits,
    pub(super) sampling: Sampling,
    pub(super) keep_recent: Duration,
    pub(super) hooks: Vec<Hook>,
    pub(super) seed: u64,
}

impl ProfilerBuilder {
    /// Sets the bounds on memory.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Sets which spans are timed at first. The default is all.
    pub fn sampling(mut self, sampling: Sampling) -> Self {
        self.sampling = sampling;
        self
    }

    /// Seeds the sampling. The default is fixed, so a run on one thread repeats.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Keeps the spans of the last `window` for [`Profiler::recent`]. By default none are kept.
    pub fn keep_recent(mut self, window: Duration) -> Self {
        self.keep_recent = window;
        self
    }

    /// Calls `hook` on the submitting thread as each timed span begins, and keeps what it returns
    /// for [`Record::attachment`](super::Record::attachment). That ties a span to, say, a request,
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
    /// When the context's [`Clock`] could not start, or the sampling setting is out of range.
    pub fn build(self) -> Result<Profiler> {
        Profiler::from_builder(self)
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
