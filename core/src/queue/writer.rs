//! Puts commands on one stream of a queue: their waits, their markers and their work.
//!
//! Only a submission uses a writer. It calls the driver and the program's closure with no lane
//! locked, so however long those take, events can still be read.

use std::any::Any;
use std::sync::Arc;

use parking_lot::MappedMutexGuard;

use super::backlog::Order;
use super::info::EventKind;
use super::lane::{Marker, Markers, Pool, Start};
use super::node::{Origin, Outcome, Position};
use super::state::{Description, Lane, Link, Node, QueueState};
use crate::backend::{Error, ErrorKind, EventOptions, Result, Stream, Timestamp};
use crate::clock::Clock;

const RECORD: &str = "record a marker";

/// A stream whose type only the [`Queue`](super::Queue) knows.
pub(super) trait ErasedStream: Stream + Any {}

impl<S: Stream> ErasedStream for S {}

/// Enqueues a command's work.
pub(super) trait Work: FnOnce(&dyn ErasedStream) -> Result<()> {}

impl<F: FnOnce(&dyn ErasedStream) -> Result<()>> Work for F {}

/// A command, apart from its work.
pub(super) struct Request<'a> {
    pub(super) description: Description<'a>,
    pub(super) order: Order,
    pub(super) wants_event: bool,
    /// The node that it got when it was held.
    pub(super) held: Option<&'a Arc<Node>>,
}

/// What was last put on a stream.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    /// Nothing, or an end marker with no time.
    UntimedEnd,
    TimedEnd,
    /// Work or a wait, with no end marker after it.
    Unmarked,
}

/// How a queue may use a stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// The program may enqueue on it too.
    Borrowed,
    Owned,
    /// Nothing else runs on the device, so one command's end marker can be the next one's start.
    Exclusive,
}

pub(super) struct Writer {
    queue: Arc<QueueState>,
    clock: Arc<Clock>,
    index: usize,
    stream: Arc<dyn ErasedStream>,
    access: Access,
    last: Last,
    pool: Pool,
    /// How many entries the lane has been given since the queue was last swept for it.
    pub(super) unswept: u32,
}

impl Writer {
    /// Opens the lane at `index` on `stream`.
    pub(super) fn open(
        queue: &Arc<QueueState>,
        clock: &Arc<Clock>,
        index: usize,
        stream: Arc<dyn ErasedStream>,
        access: Access,
    ) -> Self {
        *queue.lanes[index].lock() = Some(Lane::new(Arc::clone(clock), Arc::clone(&stream) as _));
        Self {
            queue: Arc::clone(queue),
            clock: Arc::clone(clock),
            index,
            stream,
            access,
            last: Last::UntimedEnd,
            pool: Pool::default(),
            unswept: 0,
        }
    }

    fn lane(&self) -> MappedMutexGuard<'_, Lane> {
        let lane = self.queue.lane(self.index);
        lane.expect("a lane stays open for as long as it has a writer")
    }

    pub(super) fn is_idle(&self) -> bool {
        self.last != Last::Unmarked && !self.lane().is_busy()
    }

    pub(super) fn ends_at(&self, index: u64) -> bool {
        self.last != Last::Unmarked && self.lane().next_index() == index + 1
    }

    /// Whether the queue, or for all that it knows the program, has work behind its last marker.
    fn may_have_unmarked_work(&self) -> bool {
        self.last == Last::Unmarked || self.access == Access::Borrowed
    }

    /// A node that completes once all work now on the stream has.
    pub(super) fn tail(&mut self) -> Result<Option<Link>> {
        let mut newest = self.lane().newest().cloned();
        if self.may_have_unmarked_work() || newest.as_deref().is_some_and(Node::may_fail_early) {
            let request = Request {
                description: Description {
                    name: "the work on a stream",
                    kind: EventKind::Barrier,
                    after: &[],
                },
                order: Order::Free,
                wants_event: true,
                held: None,
            };
            let start = Start::Untimed(ErrorKind::ProfilingOff);
            let markers = self.record_end(start, None, Timestamp::ZERO)?;
            newest = Some(self.push(&request, markers));
        }
        Ok(newest.map(|node| self.queue.link(node)))
    }

    /// Puts what goes next on the stream after `link`, in fact and in its reported times.
    pub(super) fn wait_for(&mut self, link: &Link) -> Result<()> {
        let is_here = std::ptr::eq(link.node.queue.as_ptr(), &raw const *self.queue)
            && link.node.position().is_some_and(|it| it.lane == self.index);
        match link.node.outcome() {
            None if is_here => return Ok(()),
            None => match self.wait_on_device(link) {
                Ok(()) => {}
                Err(error) if link.poll_suspect().is_none() => return Err(error),
                Err(_) => return self.wait_for(link),
            },
            Some(Outcome::Captured(marker)) => return self.join_capture(link, marker, is_here),
            Some(_) if link.node.ends_in_future(self.queue.domain.host()) => {}
            Some(_) => return Ok(()),
        }
        self.lane().push_wait(Arc::clone(&link.node));
        self.last = Last::Unmarked;
        self.unswept += 1;
        Ok(())
    }

    fn wait_on_device(&self, link: &Link) -> Result<()> {
        // A wait for work outside the capture would break it.
        self.check_not_capturing("wait for a dependency")?;
        let marker = link.end_marker()?;
        marker.map_or(Ok(()), |marker| self.stream.wait_event(&*marker))
    }

    /// A captured command can be followed only while its capture lasts.
    fn join_capture(
        &mut self,
        link: &Link,
        marker: &Result<Marker, Box<Error>>,
        is_here: bool,
    ) -> Result<()> {
        let lane = link.place().and_then(|(queue, at)| queue.lane(at.lane));
        let origin = lane.map(|lane| Arc::clone(&lane.stream));
        if !origin.map_or(Ok(false), |stream| stream.is_capturing())? {
            return Err(Error::new(ErrorKind::Captured, "wait for a dependency"));
        }
        if !is_here {
            self.stream
                .wait_event(&*marker.clone().map_err(|error| *error)?)?;
            self.last = Last::Unmarked;
        }
        Ok(())
    }

    /// Enqueues a command whose waits are in place, and returns its node if it wants one.
    pub(super) fn enqueue(
        &mut self,
        request: &Request<'_>,
        work: Option<impl Work>,
    ) -> Result<Option<Arc<Node>>> {
        // This comes first, so that nothing needs undoing if the work fails or panics.
        let last = std::mem::replace(&mut self.last, Last::Unmarked);
        if !request.wants_event {
            work.map_or(Ok(()), |work| work(&*self.stream))?;
            return Ok(None);
        }

        let is_timed = self.queue.info.profiling || request.description.kind == EventKind::Tag;
        let now = if is_timed {
            self.clock.fresh_now()
        } else {
            Timestamp::ZERO
        };
        let (start, first) = match work {
            _ if !is_timed => (Start::Untimed(ErrorKind::ProfilingOff), None),
            None => (Start::AtEnd, None),
            Some(_) => self.record_start(last),
        };
        work.map_or(Ok(()), |work| work(&*self.stream))?;

        Ok(Some(match self.record_end(start, first, now) {
            Ok(markers) => self.push(request, markers),
            Err(error) => self.settle_unmarked(request, now, error),
        }))
    }

    /// Finds a command a start marker. A failure costs the command only its times.
    fn record_start(&mut self, last: Last) -> (Start, Option<Marker>) {
        if self.access == Access::Exclusive && last == Last::TimedEnd && self.lane().is_busy() {
            return (Start::Shared, None);
        }
        // Nothing waits for a start marker, so it need not flush the device's caches.
        let capturing = self.check_not_capturing(RECORD);
        match capturing.and_then(|()| self.record(EventOptions::MARKER)) {
            Ok(marker) => (Start::Own, Some(marker)),
            Err(error) if error.kind() == ErrorKind::Capturing => {
                (Start::Untimed(ErrorKind::Captured), None)
            }
            Err(error) => (Start::Untimed(error.kind()), None),
        }
    }

    fn record_end(
        &mut self,
        start: Start,
        first: Option<Marker>,
        enqueued: Timestamp,
    ) -> Result<Markers> {
        self.check_not_capturing(RECORD)?;
        let (start, last) = match start {
            Start::Untimed(_) => (start, self.record(EventOptions::UNTIMED)?),
            _ => match self.record(EventOptions::TIMED) {
                Ok(marker) => (start, marker),
                // The work is enqueued, so its completion is worth a second try.
                Err(error) => (
                    Start::Untimed(error.kind()),
                    self.record(EventOptions::UNTIMED)?,
                ),
            },
        };
        Ok(Markers {
            start,
            first,
            last,
            enqueued,
        })
    }

    fn check_not_capturing(&self, operation: &'static str) -> Result<()> {
        if self.stream.is_capturing()? {
            return Err(Error::new(ErrorKind::Capturing, operation));
        }
        Ok(())
    }

    fn record(&mut self, options: EventOptions) -> Result<Marker> {
        let idle = self.pool.of(options);
        if idle.is_empty()
            && let Some(mut lane) = self.queue.lane(self.index)
        {
            lane.take_events(options, idle);
        }
        let marker = match idle.pop() {
            Some(marker) => marker,
            None => self.clock.create_event(options)?.into(),
        };
        self.stream.record(&*marker)?;
        Ok(marker)
    }

    /// Hands a command to the lane, from where any thread may read it back.
    fn push(&mut self, request: &Request<'_>, markers: Markers) -> Arc<Node> {
        self.last = match markers.start {
            Start::Untimed(_) => Last::UntimedEnd,
            _ => Last::TimedEnd,
        };
        self.unswept += 1;
        let mut lane = self.lane();
        let node = self.node_for(request, markers.enqueued, &mut lane);
        for Link {
            node: dependency, ..
        } in request.description.after
        {
            if dependency.outcome().is_none() {
                let dependents = &mut dependency.relations().enqueued_dependents;
                dependents.push(Arc::downgrade(&node));
            }
        }
        lane.push_command(Arc::clone(&node), markers);
        node
    }

    /// Settles a command whose work is enqueued, and which could not be given an end marker.
    fn settle_unmarked(
        &mut self,
        request: &Request<'_>,
        now: Timestamp,
        error: Error,
    ) -> Arc<Node> {
        let outcome = match error.kind() {
            // In a capture this adds nothing to the graph. It names a point to fork from.
            ErrorKind::Capturing => {
                Outcome::Captured(self.record(EventOptions::UNTIMED).map_err(Box::new))
            }
            _ => Outcome::failed(error),
        };
        // Settled first, so that no other thread takes a held command for one that is pending.
        if let Some(node) = request.held {
            node.settle(outcome, Some(&self.queue.errors));
            return self.node_for(request, now, &mut self.lane());
        }
        let node = self.node_for(request, now, &mut self.lane());
        node.settle(outcome, Some(&self.queue.errors));
        node
    }

    /// The node of a command that goes next on `lane`.
    fn node_for(&self, request: &Request<'_>, now: Timestamp, lane: &mut Lane) -> Arc<Node> {
        let at = Position {
            lane: self.index,
            index: lane.next_index(),
        };
        if let Some(node) = request.held {
            if let Origin::Host { position, .. } = &node.origin {
                position.get_or_init(|| at);
            }
            return Arc::clone(node);
        }
        if let Some(mut node) = lane.take_node()
            && let Some(spare) = Arc::get_mut(&mut node)
        {
            spare.reuse(&request.description, now, Origin::Device(at));
            return node;
        }
        let (domain, queue) = (&self.queue.domain, Arc::downgrade(&self.queue));
        Node::new(domain, queue, &request.description, now, Origin::Device(at))
    }
}
