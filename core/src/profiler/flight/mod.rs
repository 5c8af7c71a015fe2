//! The flight recorder: when a span takes too long, it reports the seconds that led up to that.

mod incident;
mod reporter;
mod trigger;

use std::fmt;
use std::time::Duration;

pub use self::incident::{Incident, IncidentCounts};
pub(super) use self::reporter::{Culprits, Suspects};
pub use self::trigger::Trigger;
use super::Profiler;
use crate::backend::{Error, ErrorKind, Result, SystemClock};
use crate::recorder::poll_until;

type Handled = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// Calls a function when a span takes too long, or stays unfinished, with the last seconds of spans.
///
/// ```
/// # use std::time::Duration;
/// # use gputick_core::profiler::{FlightRecorder, Trigger};
/// # use gputick_core::{Context, Profiler, Stream};
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// # let stream = context.create_stream()?;
/// let recorder = FlightRecorder::new(|incident| {
///     for step in &incident.culprits {
///         println!("{:?}, with work for {:?}", step.timing.duration(), step.proven_work);
///     }
///     Ok(())
/// });
/// let recorder = recorder.on(Trigger::new("step", Duration::from_millis(5)));
/// let profiler = Profiler::builder(&context).flight_recorder(recorder).build()?;
/// let track = profiler.track("decode", &stream)?;
///
/// let step = track.span("step");
/// stream.spin(Duration::from_millis(8))?;
/// step.end();
///
/// stream.synchronize()?;
/// profiler.wait_for_incidents(Duration::from_secs(60))?;
/// assert_eq!(profiler.incident_counts().reported, 1);
/// # gputick_core::Result::<()>::Ok(())
/// ```
///
/// The function runs on a thread of the recorder's own, which ends with the profiler. Spans go on
/// meanwhile, and statistics and sinks get the culprit as they get any other span.
#[must_use]
pub struct FlightRecorder {
    handler: Box<dyn FnMut(&Incident) -> Handled + Send + Sync>,
    pub(super) triggers: Vec<Trigger>,
    pub(super) window: Duration,
    spacing: Duration,
}

impl FlightRecorder {
    /// A recorder that reports to `handler`. An error or a panic of that is
    /// [counted](Profiler::incident_counts), and becomes the profiler's [last](Profiler::last_error).
    pub fn new(handler: impl FnMut(&Incident) -> Handled + Send + 'static) -> Self {
        // The lock is never contended. It only lets a builder be shared between threads.
        let mut handler = parking_lot::Mutex::new(handler);
        Self {
            handler: Box::new(move |incident| handler.get_mut()(incident)),
            triggers: Vec::new(),
            window: Duration::from_secs(5),
            spacing: Duration::from_secs(10),
        }
    }

    /// Adds a trigger. Spans of its label are [always timed](super::ProfilerBuilder::always_time).
    pub fn on(mut self, trigger: Trigger) -> Self {
        self.triggers.push(trigger);
        self
    }

    /// Sets how far an incident reaches back from its first culprit. The default is 5 s, or the
    /// profiler's [`keep_recent`](super::ProfilerBuilder::keep_recent) if that is longer.
    pub fn window(mut self, window: Duration) -> Self {
        self.window = window;
        self
    }

    /// Sets the least time between two incidents. Culprits that come sooner are not lost: they wait
    /// for the next. The default is 10 s.
    pub fn at_most_every(mut self, spacing: Duration) -> Self {
        self.spacing = spacing;
        self
    }
}

impl fmt::Debug for FlightRecorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlightRecorder")
            .field("triggers", &self.triggers)
            .field("window", &self.window)
            .field("at_most_every", &self.spacing)
            .finish_non_exhaustive()
    }
}

impl Profiler {
    /// How many incidents the [`FlightRecorder`] has handled.
    pub fn incident_counts(&self) -> IncidentCounts {
        let ledger = self.shared.lock(&self.shared.ledger);
        ledger.map(|it| it.culprits.counts).unwrap_or_default()
    }

    /// **Blocks** until the [`FlightRecorder`] has reported the culprits that there are by now, however
    /// recent its last incident. Call it before the program ends.
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut), if the recorder's function takes that long.
    pub fn wait_for_incidents(&self, timeout: Duration) -> Result<()> {
        const OPERATION: &str = "wait for incidents";
        self.shared.domain.check_process(OPERATION)?;
        let Some(request) = self.shared.ledger.lock().culprits.request_report() else {
            return Ok(());
        };
        self.shared.listeners.wake();
        let is_done = || self.shared.ledger.lock().culprits.has_answered(request);
        poll_until(&SystemClock, timeout, || is_done().then_some(()))
            .ok_or(Error::new(ErrorKind::TimedOut, OPERATION))
    }
}
