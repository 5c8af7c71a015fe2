//! One kernel's own time, which of several kernels is fastest, and whether any has become slower.
//!
//! Two markers round a launch also time the host's launch call and the device's dispatch. So a
//! [`Bench`] holds its stream at a gate until a whole batch of samples is enqueued, which leaves a
//! constant excess: the *floor*. It measures that on empty launches, and reports the time with and
//! without it.
//!
//! A *round* is one batch of empty launches and one batch of each candidate, in random order.
//! Samples of one batch are not independent, so intervals and verdicts rest on the batches' medians.

#[cfg(feature = "baseline")]
mod baseline;
mod candidate;
mod comparison;
mod entry;
mod error;
#[cfg(feature = "serde")]
mod json;
mod measurement;
mod race;
mod ranking;
mod readings;
mod rounds;
mod sampler;
mod settings;
mod stats;
mod steadiness;
mod warning;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "baseline")]
pub use self::baseline::{Baseline, BaselineCheck, BaselineError, Change, CheckedResult};
pub use self::candidate::Candidate;
pub use self::comparison::{Comparison, Difference, Verdict};
pub use self::error::BenchError;
use self::error::{OPERATION, refusal};
pub use self::measurement::{Measurement, Stop};
pub use self::ranking::Standing;
pub use self::rounds::Progress;
use self::rounds::{Goal, Rounds};
use self::sampler::Sampler;
pub use self::settings::Mode;
use self::settings::Settings;
pub use self::warning::Warning;
use crate::backend::{
    Context, DeviceInfo, Error, ErrorKind, EventOptions, Result, Stream, TimingEvent,
};

/// Times kernels on one stream. Every measurement **blocks** until it is done.
///
/// ```
/// use std::time::Duration;
/// use gputick_core::{Bench, Stream};
///
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// let result = Bench::new(&context)?.run(|stream| stream.spin(Duration::from_micros(10)))?;
/// assert!(result.net.abs_diff(Duration::from_micros(10)) < Duration::from_nanos(50));
/// # Ok::<(), gputick_core::Error>(())
/// ```
///
/// The work is called many times, and must only enqueue on the stream that it is given. If it waits
/// for the device, the gate opens by itself after [`gate_limit`](Self::gate_limit), and the result
/// has a [`Warning`]. If it fails or panics, the gate opens at once.
pub struct Bench<S> {
    stream: S,
    markers: Vec<Box<dyn TimingEvent>>,
    settings: Settings,
    on_progress: Box<dyn FnMut(Progress) + Send>,
    is_interrupted: Box<dyn FnMut() -> bool + Send>,
}

impl<S: Stream> Bench<S> {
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
            return Err(Error::new(ErrorKind::WrongContext, OPERATION));
        }
        refuse_capture(&stream)?;
        stream.spin(Duration::ZERO)?;
        let markers = (0..sampler::MARKERS)
            .map(|_| Ok(Box::new(context.create_event(EventOptions::MARKER)?) as _))
            .collect::<Result<_>>()?;
        Ok(Self {
            stream,
            markers,
            settings: Settings::default(),
            on_progress: Box::new(|_| ()),
            is_interrupted: Box::new(|| false),
        })
    }

    /// The stream that the work is given.
    pub fn stream(&self) -> &S {
        &self.stream
    }

    /// The device that the work runs on.
    pub fn device(&self) -> &DeviceInfo {
        self.stream.domain().device()
    }

    /// Times `work`.
    ///
    /// # Errors
    /// The work's own, unchanged. Otherwise [`BenchError::Timing`], with
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) for a setting out of range or work that
    /// enqueues nothing on its stream, [`Unsupported`](ErrorKind::Unsupported) if the backend lacks
    /// a gate or the mode's flush, [`TimedOut`](ErrorKind::TimedOut) past the
    /// [`launch_limit`](Self::launch_limit), [`Interrupted`](ErrorKind::Interrupted), or a driver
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
        self.measure_to(self.settings.goal(), candidate)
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
    /// One that has clearly lost gets no more turns, unless the [`race`](Self::race) is off. One
    /// that fails is a [`failure`](Comparison::failure) of the result, and the rest are ranked.
    ///
    /// # Errors
    /// As for [`run`](Self::run), with the first candidate's error if all fail;
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) if there is none; or [`BenchError::Fatal`]
    /// if one of several faults or hangs the device.
    pub fn compare<E>(
        &mut self,
        candidates: &mut [Candidate<'_, S, E>],
    ) -> Result<Comparison<E>, BenchError<E>> {
        if candidates.is_empty() {
            return Err(refusal("there are no candidates").into());
        }
        self.take_rounds(self.settings.goal(), candidates)
    }

    fn measure_to<E>(
        &mut self,
        goal: Goal,
        candidate: &mut Candidate<'_, S, E>,
    ) -> Result<Measurement, BenchError<E>> {
        let comparison = self.take_rounds(goal, std::slice::from_mut(candidate))?;
        Ok(comparison.into_fastest())
    }

    fn take_rounds<E>(
        &mut self,
        goal: Goal,
        candidates: &mut [Candidate<'_, S, E>],
    ) -> Result<Comparison<E>, BenchError<E>> {
        self.settings.check()?;
        refuse_capture(&self.stream)?;
        let sampler = Sampler {
            stream: &self.stream,
            markers: &self.markers,
            settings: self.settings,
            is_interrupted: &mut *self.is_interrupted,
        };
        Rounds::warm_up(sampler, goal, candidates)?.take(&mut *self.on_progress)
    }
}

fn refuse_capture(stream: &impl Stream) -> Result<()> {
    if stream.is_capturing()? {
        return Err(Error::new(ErrorKind::Capturing, OPERATION));
    }
    Ok(())
}

impl<S> fmt::Debug for Bench<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bench")
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
