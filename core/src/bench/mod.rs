//! One kernel's own time, and which of several kernels is fastest.
//!
//! Two markers round a launch also time the host's launch call and the device's dispatch. So a
//! [`Bench`] holds its stream at a gate until a whole batch of samples is enqueued, which leaves a
//! constant excess: the *floor*. It measures that on empty launches, and reports the time with and
//! without it.
//!
//! A *round* is one batch of empty launches and one batch of each candidate, in random order.
//! Samples of one batch are not independent, so intervals and verdicts rest on the batches' medians.

mod candidate;
mod comparison;
mod measurement;
mod rounds;
mod sampler;
mod series;
mod settings;
mod stats;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::candidate::{BenchError, Candidate};
pub use self::comparison::{Comparison, Difference, Verdict};
pub use self::measurement::{Measurement, Stop, Warning};
pub use self::rounds::Progress;
use self::rounds::{Goal, Rounds};
use self::sampler::Sampler;
pub use self::settings::Mode;
use self::settings::{Settings, refusal};
use crate::backend::{Context, Error, ErrorKind, Result, Stream};
use crate::clock::Clock;

/// Times kernels on one stream. Every measurement **blocks** until it is done.
///
/// The work is called many times, and must only enqueue on the stream that it is given. If it waits
/// for the device, the gate opens by itself after [`gate_limit`](Self::gate_limit), and the result
/// has a [`Warning`]. If it fails or panics, the gate opens at once.
pub struct Bench<S> {
    clock: Arc<Clock>,
    stream: S,
    settings: Settings,
    order: fastrand::Rng,
    on_progress: Box<dyn FnMut(Progress) + Send>,
}

impl<S: Stream + Clone> Bench<S> {
    /// A bench on a new stream of `context`. This **blocks** while the backend loads its kernels.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) if the backend cannot [spin](Stream::spin), or a
    /// driver error.
    pub fn new(context: &impl Context<Stream = S>) -> Result<Self> {
        Self::on(context, context.create_stream()?)
    }

    /// A bench on a stream that the program already has, and leaves alone during a measurement.
    ///
    /// # Errors
    /// As for [`new`](Self::new), or [`WrongContext`](ErrorKind::WrongContext) or
    /// [`Capturing`](ErrorKind::Capturing).
    pub fn on(context: &impl Context<Stream = S>, stream: S) -> Result<Self> {
        if !Arc::ptr_eq(context.domain(), stream.domain()) {
            return Err(Error::new(ErrorKind::WrongContext, settings::OPERATION));
        }
        sampler::refuse_capture(&stream)?;
        stream.spin(Duration::ZERO)?;
        Ok(Self {
            clock: Clock::of(context)?,
            stream,
            settings: Settings::default(),
            order: fastrand::Rng::with_seed(0),
            on_progress: Box::new(|_| ()),
        })
    }

    /// The stream that the work is given.
    pub fn stream(&self) -> &S {
        &self.stream
    }

    /// Times `work`.
    ///
    /// # Errors
    /// The work's own, [`InvalidArgument`](ErrorKind::InvalidArgument) for a setting out of range,
    /// [`Unsupported`](ErrorKind::Unsupported) if the backend lacks a gate or the mode's flush,
    /// [`TimedOut`](ErrorKind::TimedOut) past the [`launch_limit`](Self::launch_limit), or a driver
    /// error such as the kernel's fault.
    pub fn run<E>(
        &mut self,
        work: impl FnMut(&S) -> Result<(), E>,
    ) -> Result<Measurement, BenchError<E>> {
        self.measure(&mut Candidate::new("", work))
    }

    /// Times work that has a name, a set-up or a throughput.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn measure<E>(
        &mut self,
        candidate: &mut Candidate<'_, S, E>,
    ) -> Result<Measurement, BenchError<E>> {
        self.measure_to(Goal::Precision, candidate)
    }

    /// Takes at least `samples` samples, up to a million, whatever their spread and however long
    /// that takes. This is for a harness that has its own rule for stopping.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn sample<E>(
        &mut self,
        candidate: &mut Candidate<'_, S, E>,
        samples: usize,
    ) -> Result<Measurement, BenchError<E>> {
        self.measure_to(Goal::Samples(samples), candidate)
    }

    /// Times the candidates in turns, so that a change in the device's speed meets all alike.
    ///
    /// # Errors
    /// As for [`run`](Self::run), or [`InvalidArgument`](ErrorKind::InvalidArgument) for none.
    pub fn compare<E>(
        &mut self,
        candidates: &mut [Candidate<'_, S, E>],
    ) -> Result<Comparison, BenchError<E>> {
        if candidates.is_empty() {
            return Err(refusal("there are no candidates").into());
        }
        self.take_rounds(Goal::Precision, candidates)
    }

    fn measure_to<E>(
        &mut self,
        goal: Goal,
        candidate: &mut Candidate<'_, S, E>,
    ) -> Result<Measurement, BenchError<E>> {
        let comparison = self.take_rounds(goal, std::slice::from_mut(candidate))?;
        Ok(comparison.into_measurements().remove(0))
    }

    fn take_rounds<E>(
        &mut self,
        goal: Goal,
        candidates: &mut [Candidate<'_, S, E>],
    ) -> Result<Comparison, BenchError<E>> {
        self.settings.check()?;
        sampler::refuse_capture(&self.stream)?;
        let sampler = Sampler::new(&self.clock, &self.stream, self.settings);
        Rounds::warm_up(sampler, candidates)?.take(goal, &mut self.order, &mut self.on_progress)
    }
}

impl<S> fmt::Debug for Bench<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bench")
            .field("clock", &self.clock)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
