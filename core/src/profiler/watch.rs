use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use super::lane_lock::SharedLane;
use super::open::Open;
use super::pending::Outcome;
use super::track::TrackState;
use crate::backend::{Error, ErrorKind, Result};
use crate::recorder::{Completion, Timing, poll_until};

const OPERATION: &str = "time a span";

/// The way to one ended span's result, from [`Span::end_and_watch`](super::Span::end_and_watch).
///
/// Poll it, wait for it, or await it through a [`Collector`](crate::Collector). The span is
/// delivered by a collection all the same.
pub struct Watch {
    shared: Arc<Shared>,
    /// `None` if the span got no markers.
    pending: Option<(SharedLane, Outcome)>,
}

impl Watch {
    pub(super) fn end(track: &TrackState, open: Option<Open>) -> Self {
        let pending = open.and_then(|open| {
            let (lane, outcome) = track.with_lane(open, |lane, _| {
                (Arc::clone(lane), lane.lock().watch(open.slot()))
            })?;
            track.end(open, None);
            lane.lock().flush();
            Some((lane, outcome))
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
            Some((lane, outcome)) => {
                if outcome.get().is_none() {
                    lane.catch_up();
                }
                outcome.get().cloned()
            }
            None => Some(Err(Error::new(ErrorKind::NotTimed, OPERATION))),
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = self.pending.as_ref().map(|(_, outcome)| outcome);
        f.debug_tuple("Watch").field(&outcome).finish()
    }
}
