//! Waiting for events and their follow-ups.

use std::sync::Arc;
use std::time::Duration;

use super::Event;
use crate::backend::{Error, ErrorKind, Result};
use crate::queue::held::would_deadlock;
use crate::queue::node::Outcome;
use crate::queue::observer::{ActivityKind, observe};
use crate::queue::state::Node;
use crate::recorder::{Completion, poll_until};

const WAIT: &str = "wait for an event";

impl Event {
    /// **Blocks** until the command and its [follow-ups](Self::add_follow_up) have finished.
    ///
    /// # Errors
    /// The first failure among them, or [`Captured`](ErrorKind::Captured).
    /// [`Nested`](ErrorKind::Nested) if a command's closure would wait for the host, or a host task
    /// for itself or for anything that is held until it ends.
    pub fn wait(&self) -> Result<()> {
        self.wait_timeout(Duration::MAX)
    }

    /// As [`wait`](Self::wait), for at most `timeout`.
    ///
    /// # Errors
    /// Those of `wait`, or [`TimedOut`](ErrorKind::TimedOut).
    pub fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        self.observe_wait(|| {
            let mut search = Search::default();
            block(timeout, || search.advance(self))?
        })
    }

    /// **Blocks** until all of `events` have finished, even if some fail.
    ///
    /// # Errors
    /// The first that [`wait`](Self::wait) gave.
    pub fn wait_all<'a>(events: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        events.into_iter().map(Self::wait).fold(Ok(()), Result::and)
    }

    /// As [`wait`](Self::wait), and then [reports](crate::Queue::report_errors) its queue's errors.
    ///
    /// # Errors
    /// That of the report, or else of the wait.
    pub fn wait_and_report(&self) -> Result<()> {
        let waited = self.wait();
        let queue = self.live_link(WAIT)?.and_then(|link| link.queue.as_ref());
        queue
            .map_or(Ok(()), |queue| queue.report_errors())
            .and(waited)
    }

    /// Runs `wait` under the observers of this event's queue.
    pub(super) fn observe_wait<T>(&self, wait: impl FnOnce() -> Result<T>) -> Result<T> {
        match self
            .link()
            .and_then(|link| Some((link.queue.as_ref()?, &link.node.info.name)))
        {
            Some((queue, name)) => observe(
                queue,
                ActivityKind::WaitEvent,
                name,
                Some(self),
                |_| None,
                wait,
            ),
            None => wait(),
        }
    }
}

/// The outcome is what [`Event::wait`] would give.
impl Completion for Event {
    type Output = Result<()>;

    fn try_complete(&self) -> Option<Result<()>> {
        Search::default().advance(self).ok()
    }
}

/// **Blocks** until `poll` gives a value. Until then it names the event that it waits for.
pub(super) fn block<T>(
    timeout: Duration,
    mut poll: impl FnMut() -> Result<T, Arc<Node>>,
) -> Result<T> {
    let first = match poll() {
        Ok(value) => return Ok(value),
        Err(unfinished) => unfinished,
    };
    let mut checked = None;
    let poll = || match poll() {
        Ok(value) => Some(Ok(value)),
        Err(node) if checked.replace(node.info.id) == Some(node.info.id) => None,
        Err(node) => would_deadlock([node]).then(|| Err(Error::new(ErrorKind::Nested, WAIT))),
    };
    let outcome = poll_until(first.domain.host(), timeout, poll);
    outcome.unwrap_or_else(|| Err(Error::new(ErrorKind::TimedOut, WAIT)))
}

/// Goes through an event and its follow-ups, depth first, as far as they have finished.
#[derive(Default)]
struct Search {
    /// The follow-ups from the event down, each with its own result.
    path: Vec<(Event, Result<()>)>,
}

impl Search {
    /// The first failure among them all, or else one that has not finished. Finished follow-ups are
    /// let go, so no later search looks at them again.
    fn advance(&mut self, root: &Event) -> Result<Result<()>, Arc<Node>> {
        let own = own_result(root)?;
        loop {
            let deepest = self.path.last().map_or(root, |(event, _)| event);
            if let Some(follow_up) = deepest.first_follow_up() {
                let result = own_result(&follow_up)?;
                self.path.push((follow_up, result));
            } else if let Some((finished, result)) = self.path.pop() {
                let parent = self.path.last().map_or(root, |(event, _)| event);
                parent.finish_follow_up(&finished, result.and(finished.follow_up_result()));
            } else {
                return Ok(own.and(root.follow_up_result()));
            }
        }
    }
}

/// The result of `event` alone, or its node while that has not finished.
fn own_result(event: &Event) -> Result<Result<()>, Arc<Node>> {
    match event.live_link(WAIT) {
        Ok(Some(link)) => link
            .poll()
            .map(Outcome::result)
            .ok_or_else(|| Arc::clone(&link.node)),
        other => Ok(other.map(drop)),
    }
}
