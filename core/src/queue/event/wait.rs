//! Waiting for events and their follow-ups.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Event;
use crate::backend::{Error, ErrorKind, Result};
use crate::queue::{ActivityKind, scope};
use crate::recorder::{Completion, poll_until};

const WAIT: &str = "wait for an event";

impl Event {
    /// **Blocks** until the command and its [follow-ups](Self::add_follow_up) have finished.
    ///
    /// # Errors
    /// The first failure among them, or [`Captured`](ErrorKind::Captured).
    /// [`Nested`](ErrorKind::Nested) if a command's closure would wait for the host, or a host task
    /// for itself or for what follows it on an in-order queue.
    pub fn wait(&self) -> Result<()> {
        self.wait_timeout(Duration::MAX)
    }

    /// As [`wait`](Self::wait), for at most `timeout`.
    ///
    /// # Errors
    /// Those of `wait`, or [`TimedOut`](ErrorKind::TimedOut).
    pub fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        self.block(timeout, Self::follow_ups, || {
            self.try_complete().transpose()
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
        let engine = self.live_link(WAIT)?.and_then(|link| link.engine.as_ref());
        let reported = engine.map_or(Ok(()), |engine| engine.report_errors());
        reported.and(waited)
    }

    /// Makes waits for this event cover `follow_up` too, such as a task that prints a kernel's
    /// output. This event's status, times and dependents do not change.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) if this is the default event, or would
    /// become its own follow-up.
    pub fn add_follow_up(&self, follow_up: &Self) -> Result<()> {
        const OPERATION: &str = "add a follow-up event";
        let refuse = |why| Err(Error::new(ErrorKind::InvalidArgument, OPERATION).with_detail(why));
        let Some(link) = self.live_link(OPERATION)? else {
            return refuse("the default event cannot have one");
        };
        if follow_up == self || follow_up.follow_ups().contains(self) {
            return refuse("the event would follow itself");
        }
        link.node.has_companions.store(true, Ordering::Relaxed);
        link.node.ties.lock().follow_ups.push(follow_up.clone());
        Ok(())
    }

    /// Its follow-ups, and theirs, each once.
    fn follow_ups(&self) -> Vec<Self> {
        let direct = |event: &Self| match event.live_link(WAIT) {
            Ok(Some(link)) if link.node.has_companions.load(Ordering::Relaxed) => {
                link.node.ties.lock().follow_ups.clone()
            }
            _ => Vec::new(),
        };
        let (mut all, mut unvisited) = (Vec::new(), direct(self));
        let mut seen = HashSet::with_hasher(foldhash::fast::FixedState::default());
        while let Some(event) = unvisited.pop() {
            if seen.insert(event.info().map(|info| info.id)) {
                unvisited.extend(direct(&event));
                all.push(event);
            }
        }
        all
    }

    /// The outcome of this event alone, if it has one.
    fn own_outcome(&self) -> Option<Result<()>> {
        let link = match self.live_link(WAIT) {
            Ok(Some(link)) => link,
            other => return Some(other.map(drop)),
        };
        link.poll()?;
        Some(link.node.failure().cloned().map_or(Ok(()), Err))
    }

    /// Whether it waits on the host, for the queue that this thread has locked or the task it runs.
    fn would_deadlock(&self) -> bool {
        let Some(link) = self.link().filter(|link| link.node.is_on_host()) else {
            return false;
        };
        let is_behind = |task: scope::Task| {
            let in_order = self.queue().filter(|queue| queue.in_order);
            link.node.info.id == task.event || in_order.is_some_and(|it| it.id == task.queue)
        };
        scope::holds_queue() || scope::task().is_some_and(is_behind)
    }

    /// **Blocks** until `poll` gives a value or an error, under the queue's observer. `others`
    /// gives the events besides this one that it waits for.
    pub(super) fn block<T>(
        &self,
        timeout: Duration,
        others: fn(&Self) -> Vec<Self>,
        poll: impl Fn() -> Result<Option<T>>,
    ) -> Result<T> {
        let timed_out = || Error::new(ErrorKind::TimedOut, WAIT);
        let Some(link) = self.live_link(WAIT)? else {
            return poll()?.ok_or_else(timed_out);
        };
        let wait = || {
            if let Some(value) = poll()? {
                return Ok(value);
            }
            if self.would_deadlock() || others(self).iter().any(Self::would_deadlock) {
                return Err(Error::new(ErrorKind::Nested, WAIT));
            }
            let host = link.node.domain.host();
            poll_until(host, timeout, || poll().transpose()).ok_or_else(timed_out)?
        };
        match &link.engine {
            Some(engine) => {
                let name = &link.node.info.name;
                engine.observe(ActivityKind::WaitEvent, name, Some(self), |_| None, wait)
            }
            None => wait(),
        }
    }
}

/// The outcome is what [`Event::wait`] would give.
impl Completion for Event {
    type Output = Result<()>;

    fn try_complete(&self) -> Option<Result<()>> {
        let own = self.own_outcome()?;
        let follow_ups = self.follow_ups();
        let mut outcomes = follow_ups.iter().map(Self::own_outcome);
        outcomes.try_fold(own, |first, next| Some(first.and(next?)))
    }
}
