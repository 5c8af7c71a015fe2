use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Shared;
use super::lane::Ending;
use super::lane_lock::{Reader, SharedLane};
use super::pending::Outcome;
use super::track::TrackState;
use crate::backend::{ClockDomain, Error, ErrorKind, Result};
use crate::recorder::{Completion, Timing, poll_until};

const OPERATION: &str = "time a span";

/// The way to one ended span's result, from [`Span::end_and_watch`](super::Span::end_and_watch).
///
/// ```
/// # use std::time::Duration;
/// # use gputick_core::{Context, Profiler, Stream};
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// # let stream = context.create_stream()?;
/// # let track = Profiler::new(&context)?.track("decode", &stream)?;
/// let span = track.span("step");
/// stream.spin(Duration::from_millis(2))?;
/// let timing = span.end_and_watch().wait(Duration::from_secs(1))?;
/// assert!(timing.duration() >= Duration::from_millis(2));
/// # gputick_core::Result::<()>::Ok(())
/// ```
///
/// Poll it, wait for it, or await it through a [`Collector`](crate::Collector). The span's record
/// goes everywhere else all the same.
pub struct Watch {
    domain: Arc<ClockDomain>,
    outcome: Outcome,
    /// What must be read back for the outcome to come. It is let go once that has.
    source: Mutex<Option<(Arc<Shared>, SharedLane)>>,
}

impl Watch {
    pub(super) fn end(track: &TrackState, ending: Option<Ending>) -> Self {
        let (shared, outcome) = (&track.profiler.shared, Outcome::default());
        let source = ending.and_then(|ending| {
            if ending.span.is_in_capture() {
                track.end(ending);
                outcome.get_or_init(|| Err(Error::new(ErrorKind::Capturing, OPERATION)));
                return None;
            }
            let (lane, _) = track.route.lane_of(shared, ending.span.lane)?;
            track.with_lane(ending.span, |lane, obstacle| {
                lane.spans.extras(ending.span.slot).outcome = Some(Arc::clone(&outcome));
                lane.end(ending, obstacle, shared);
                lane.flush(shared);
            });
            Some((Arc::clone(shared), lane.into_owned()))
        });
        if source.is_none() {
            outcome.get_or_init(|| Err(Error::new(ErrorKind::NotTimed, OPERATION)));
        }
        Self {
            domain: Arc::clone(&shared.domain),
            outcome,
            source: Mutex::new(source),
        }
    }

    /// **Blocks** until the span has finished, for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut), or the reason why the span has no time.
    pub fn wait(&self, timeout: Duration) -> Result<Timing> {
        poll_until(self.domain.host(), timeout, || self.try_complete())
            .unwrap_or(Err(Error::new(ErrorKind::TimedOut, OPERATION)))
    }
}

impl Completion for Watch {
    type Output = Result<Timing>;

    fn try_complete(&self) -> Option<Result<Timing>> {
        if let Err(forked) = self.domain.check_process(OPERATION) {
            return Some(Err(forked));
        }
        if self.outcome.get().is_none() {
            let source = self.source.lock().clone();
            if let Some((shared, lane)) = source {
                lane.read_back(&shared, usize::MAX, Reader::POLLING);
            }
        }
        let outcome = self.outcome.get()?;
        let source = self.source.lock().take();
        drop(source);
        Some(outcome.clone())
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.outcome.get()).finish()
    }
}
