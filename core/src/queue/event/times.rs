//! An event's times. Each has a form that blocks, and a `try_` form that gives `None` instead.

use std::sync::Arc;
use std::time::Duration;

use super::Event;
use super::wait::block;
use crate::backend::{ErrorKind, Result, Timestamp};
use crate::queue::info::EventKind;
use crate::queue::node::{Outcome, no_times};
use crate::queue::state::Link;
use crate::recorder::Timing;

impl Event {
    /// **Blocks** until the command has ended, and gives all of its times.
    ///
    /// # Errors
    /// At once, [`ProfilingOff`](ErrorKind::ProfilingOff), [`NoQueue`](ErrorKind::NoQueue) or
    /// [`Captured`](ErrorKind::Captured). Later, the event's failure, or whatever kept a complete
    /// command from being timed, such as an [`InvalidReading`](ErrorKind::InvalidReading).
    pub fn timing(&self) -> Result<Timing> {
        self.block_for(Self::try_timing)
    }

    /// All of the command's times, if it has ended.
    ///
    /// # Errors
    /// As for [`timing`](Self::timing).
    pub fn try_timing(&self) -> Result<Option<Timing>> {
        self.timed_link()?.poll().map(Outcome::timing).transpose()
    }

    /// When the command was submitted. This **blocks** only for a tag, which has one time.
    ///
    /// # Errors
    /// As for [`timing`](Self::timing).
    pub fn submit_time(&self) -> Result<Timestamp> {
        self.block_for(Self::try_submit_time)
    }

    /// When the command was submitted. Only an unfinished tag gives `None`.
    ///
    /// # Errors
    /// As for [`timing`](Self::timing).
    pub fn try_submit_time(&self) -> Result<Option<Timestamp>> {
        let node = &self.timed_link()?.node;
        match node.info.kind {
            EventKind::Tag => self.try_end_time(),
            _ => Ok(Some(node.submit)),
        }
    }

    /// **Blocks** until the command has started, and says when it did.
    ///
    /// # Errors
    /// As for [`timing`](Self::timing).
    pub fn start_time(&self) -> Result<Timestamp> {
        self.block_for(Self::try_start_time)
    }

    /// When the command started, if it has.
    ///
    /// # Errors
    /// As for [`timing`](Self::timing).
    pub fn try_start_time(&self) -> Result<Option<Timestamp>> {
        let link = self.timed_link()?;
        if link.poll().is_none()
            && let Some(start) = link.running_since()
        {
            return start.map(Some);
        }
        let timing = link.node.outcome().map(Outcome::timing).transpose()?;
        Ok(timing.map(|timing| timing.start))
    }

    /// **Blocks** until the command has ended, and says when it did.
    ///
    /// # Errors
    /// As for [`timing`](Self::timing).
    pub fn end_time(&self) -> Result<Timestamp> {
        Ok(self.timing()?.end)
    }

    /// When the command ended, if it has.
    ///
    /// # Errors
    /// As for [`timing`](Self::timing).
    pub fn try_end_time(&self) -> Result<Option<Timestamp>> {
        Ok(self.try_timing()?.map(|timing| timing.end))
    }

    /// A time that is already known is not a wait, and the observer does not hear of it.
    fn block_for<T>(&self, read: impl Fn(&Self) -> Result<Option<T>>) -> Result<T> {
        if let Some(value) = read(self)? {
            return Ok(value);
        }
        let node = &self.timed_link()?.node;
        let poll = || read(self).transpose().ok_or_else(|| Arc::clone(node));
        self.observe_wait(|| block(Duration::MAX, poll)?)
    }

    fn timed_link(&self) -> Result<&Link> {
        let link = self.live_link("read an event's times")?;
        let link = link.ok_or_else(|| no_times(ErrorKind::NoQueue))?;
        if let Some(captured @ Outcome::Captured(_)) = link.node.outcome() {
            captured.result()?;
        }
        match (link.node.info.kind, &link.queue) {
            (EventKind::Tag | EventKind::HostEvent, _) => Ok(link),
            (_, Some(queue)) if queue.info.profiling => Ok(link),
            (_, Some(_)) => Err(no_times(ErrorKind::ProfilingOff)),
            (_, None) => Err(no_times(ErrorKind::NoQueue)),
        }
    }
}
