use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::lane::Outcome;
use super::registry::SharedLane;
use super::track::{Open, TrackState};
use super::{Shared, read_back};
use crate::backend::{Error, ErrorKind, Result};
use crate::recorder::{Completion, Timing, poll_until};

const OPERATION: &str = "time a span";

/// The way to one ended span's result, from [`Span::end_and_watch`](super::Span::end_and_watch).
///
/// Poll it, wait for it, or await it through a [`Collector`](crate::Collector). The span is
/// delivered by a collection all the same.
pub struct Watch {
    shared: Arc<Shared>,
    /// Or why the span was never timed.
    pending: Result<(SharedLane, Outcome), ErrorKind>,
}

impl Watch {
    pub(super) fn end(track: &TrackState, open: Option<Open>) -> Self {
        let timed = open.map_or(Err(ErrorKind::NotTimed), |open| open.timed);
        let pending = timed.and_then(|timed| {
            let lane = Arc::clone(track.lane_of(&timed).ok_or(ErrorKind::Forked)?);
            let outcome = Outcome::default();
            track.end(&timed, None, Some(Arc::clone(&outcome)));
            lane.lock().flush();
            Ok((lane, outcome))
        });
        Self {
            shared: Arc::clone(&track.shared),
            pending,
        }
    }

    /// **Blocks** until the span has finished, for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut), or the reason why the span has no time.
    pub fn wait(&self, timeout: Duration) -> Result<Timing> {
        poll_until(self.shared.host(), timeout, || self.try_complete())
            .unwrap_or(Err(Error::new(ErrorKind::TimedOut, OPERATION)))
    }
}

impl Completion for Watch {
    type Output = Result<Timing>;

    fn try_complete(&self) -> Option<Result<Timing>> {
        match &self.pending {
            _ if self.shared.is_inherited() => Some(Err(Error::new(ErrorKind::Forked, OPERATION))),
            Ok((lane, outcome)) => {
                if outcome.get().is_none() {
                    read_back(lane, usize::MAX, |_| {});
                }
                outcome.get().cloned()
            }
            Err(cause) => Some(Err(Error::new(*cause, OPERATION))),
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = self.pending.as_ref().map(|(_, outcome)| outcome);
        f.debug_tuple("Watch").field(&outcome).finish()
    }
}
