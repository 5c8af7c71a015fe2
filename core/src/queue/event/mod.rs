//! The handle to a submitted command.

mod follow_ups;
mod times;
mod wait;

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::info::{EventInfo, EventKind, QueueInfo, Status};
use super::node::{Origin, Outcome};
use super::state::{Description, Link, Node};
use crate::backend::{ClockDomain, Context, DeviceInfo, Error, ErrorKind, Result, TimingEvent};

/// A handle to a command, to wait for, to depend on, and to ask for times.
///
/// Clones are cheap, compare equal, and may outlive their queue. Dropping one never waits. The
/// default event is complete, and belongs to no queue or context.
///
/// ```
/// # use std::time::Duration;
/// # use gputick_core::Queue;
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// let queue = Queue::builder(&context).profiling(true).build()?;
/// let event = queue.command("gemm").submit(|stream| stream.launch(Duration::from_millis(2)))?;
/// assert_eq!(event.try_timing()?, None);
///
/// event.wait()?;
/// assert!(event.timing()?.duration() >= Duration::from_millis(2));
/// # Ok::<(), gputick_core::Error>(())
/// ```
#[derive(Default)]
pub struct Event(Option<Link>);

impl Event {
    /// A further handle to a node.
    pub(super) fn another(link: Link) -> Self {
        link.node.handles.fetch_add(1, Ordering::Relaxed);
        Self(Some(link))
    }

    /// The handle that a new node is made with.
    pub(super) fn first(link: Link) -> Self {
        Self(Some(link))
    }

    pub(super) fn link(&self) -> Option<&Link> {
        self.0.as_ref()
    }

    /// As [`link`](Self::link), for a caller that will take locks or call the driver.
    fn live_link(&self, operation: &'static str) -> Result<Option<&Link>> {
        self.link()
            .map(|link| link.node.domain.check_process(operation).map(|()| link))
            .transpose()
    }

    /// Adopts a backend's own event, which must not be recorded again. The result has no times.
    ///
    /// # Errors
    /// [`WrongContext`](ErrorKind::WrongContext) if it is not an event of `context`, or
    /// [`NeverRecorded`](ErrorKind::NeverRecorded).
    pub fn from_native<C: Context>(context: &C, native: C::Event) -> Result<Self> {
        const OPERATION: &str = "adopt a native event";
        let domain = context.domain();
        check_context(domain, native.state().domain(), OPERATION)?;
        native.state().check_recorded(OPERATION)?;
        let description = Description {
            name: "native event",
            kind: EventKind::Native,
            after: &[],
        };
        let origin = Origin::Native(Arc::new(native));
        let node = Node::new(
            domain,
            Weak::new(),
            &description,
            domain.host().now(),
            origin,
        );
        Ok(Self::first(Link { node, queue: None }))
    }

    /// The backend's event that completes with this one, or `None` if this is known to be complete
    /// and has given that up. Use `downcast` to reach its handle, and do not record it.
    ///
    /// # Errors
    /// [`WrongContext`](ErrorKind::WrongContext) if this is not an event of `context`,
    /// [`NotReady`](ErrorKind::NotReady) while it waits on the host, or the event's own failure.
    pub fn native(&self, context: &impl Context) -> Result<Option<Arc<dyn TimingEvent>>> {
        const OPERATION: &str = "get a native event";
        let Some(link) = self.live_link(OPERATION)? else {
            return Ok(None);
        };
        check_context(context.domain(), &link.node.domain, OPERATION)?;
        if link.node.is_on_host() {
            return Err(Error::new(ErrorKind::NotReady, OPERATION));
        }
        link.node.outcome().map_or(Ok(()), Outcome::result)?;
        link.end_marker()
    }

    /// How far the command has come. This never waits.
    pub fn status(&self) -> Status {
        let link = match self.live_link("read an event's status") {
            Ok(Some(link)) => link,
            Ok(None) => return Status::Complete,
            Err(_) => return Status::Failed,
        };
        let running = link.poll().is_none() && link.running_since().is_some();
        // Another thread may have read the end back meanwhile.
        match link.node.outcome() {
            Some(Outcome::Failed(_) | Outcome::Captured(_)) => Status::Failed,
            Some(_) => Status::Complete,
            None if running => Status::Running,
            None => Status::Submitted,
        }
    }

    /// The dependencies that have not finished.
    pub fn wait_list(&self) -> Vec<Self> {
        let Ok(Some(link)) = self.live_link("read a wait list") else {
            return Vec::new();
        };
        let nodes = link.node.relations().wait_list.clone();
        let links = nodes.into_iter().filter_map(Link::upgrade);
        let unfinished = links.filter(|link| link.poll().is_none());
        unfinished.map(Self::another).collect()
    }

    /// How many handles to this event there are. The default event counts none.
    pub fn handle_count(&self) -> usize {
        let node = self.link().map(|link| &link.node);
        node.map_or(0, |node| node.handles.load(Ordering::Relaxed))
    }

    /// Its id, name and dependencies. The default event has none.
    pub fn info(&self) -> Option<&EventInfo> {
        Some(&self.link()?.node.info)
    }

    /// The queue that it was submitted to.
    pub fn queue(&self) -> Option<&QueueInfo> {
        Some(&self.link()?.queue.as_ref()?.info)
    }

    /// Which of its queue's streams it went to, counted from zero. Work on the host has none.
    pub fn stream_index(&self) -> Option<usize> {
        let link = self.live_link("find an event's stream").ok()??;
        Some(link.node.position()?.lane)
    }

    /// The device of its context, with the backend's name and the driver's and device's versions.
    pub fn device(&self) -> Option<&DeviceInfo> {
        Some(self.link()?.node.domain.device())
    }

    /// Gives up this handle. The last one lets go of the other queues that the node keeps alive,
    /// which may in turn keep this one's, and moves its follow-ups to `orphans`.
    fn release(&mut self, orphans: &mut Vec<Self>) {
        let Some(Link { node, queue }) = self.0.take() else {
            return;
        };
        if node.handles.fetch_sub(1, Ordering::AcqRel) > 1 || node.domain.is_inherited() {
            return;
        }
        if let Some(mut relations) = node.relations_if_any() {
            // Dropping a queue takes locks.
            let queues = std::mem::take(&mut relations.other_queues);
            drop((relations, queues));
            orphans.extend(follow_ups::take_all(&node));
        }
        drop(node);
        if let Some(queue) = queue.filter(|queue| queue.is_closed.load(Ordering::SeqCst)) {
            // Its finished events must not keep work that nobody will ask about.
            queue.close();
        }
    }
}

pub(super) fn check_context(
    expected: &Arc<ClockDomain>,
    found: &Arc<ClockDomain>,
    operation: &'static str,
) -> Result<()> {
    if Arc::ptr_eq(expected, found) {
        Ok(())
    } else {
        Err(Error::new(ErrorKind::WrongContext, operation))
    }
}

impl Clone for Event {
    fn clone(&self) -> Self {
        self.0.clone().map_or(Self(None), Self::another)
    }
}

/// A loop, so that a long chain of follow-ups takes no stack.
impl Drop for Event {
    fn drop(&mut self) {
        let mut orphans = Vec::new();
        self.release(&mut orphans);
        while let Some(mut orphan) = orphans.pop() {
            orphan.release(&mut orphans);
        }
    }
}

impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        self.info().map(|info| info.id) == other.info().map(|info| info.id)
    }
}

impl Eq for Event {}

impl std::hash::Hash for Event {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.info().map(|info| info.id).hash(state);
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.info()).finish()
    }
}
