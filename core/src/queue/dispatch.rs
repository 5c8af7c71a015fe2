//! Puts a command on a stream: its waits, its markers and its work.

use std::sync::Arc;

use smallvec::SmallVec;

use super::EventKind;
use super::backlog::Order;
use super::engine::{Engine, Front, Request, SUBMIT, Tip, Work};
use super::lane::{Books, Lane, Start};
use super::node::{Birth, Link, Node, Origin, Outcome, Position};
use crate::backend::{Error, ErrorKind, Result, Timestamp};
use crate::profiler::HostThread;

pub(super) type Links = SmallVec<[Link; 4]>;

impl Engine {
    /// Enqueues a command that has nothing left on the host to wait for, and returns its node if it
    /// wants one. A command that was `held` has its node already.
    ///
    /// The front is in order before `work` runs, so nothing needs undoing if that fails or panics.
    #[inline]
    pub(super) fn dispatch(
        self: &Arc<Self>,
        front: &mut Front,
        request: &Request<'_>,
        held: Option<&Arc<Node>>,
        work: Option<impl Work>,
    ) -> Result<Option<Arc<Node>>> {
        self.check_thread()?;
        let index = self.choose_lane(front, request.after)?;
        let lane = self.lane(index);
        let timed = request.wants_event && (self.info.profiling || request.kind == EventKind::Tag);
        let follows_nothing = request.after.is_empty()
            && front.last_task.is_none()
            && (self.info.in_order
                || request.order != Order::Total && !front.tips[index].behind_fence);
        let now = if timed {
            self.clock.fresh_now()
        } else if follows_nothing {
            Timestamp::ZERO
        } else {
            self.now()
        };

        front.tips[index].unmarked = true;
        let boundary = front.boundary.take();
        let waited = !follows_nothing && self.add_waits(front, index, request, now)?;
        front.unswept += u32::from(request.wants_event || waited);
        if !request.wants_event {
            work.map_or(Ok(()), |work| work(&*lane.stream))?;
            return Ok(None);
        }

        let undisturbed = !waited && boundary == Some(index);
        let start = match work {
            _ if !timed => Start::Untimed(ErrorKind::ProfilingOff),
            None => Start::AtEnd,
            Some(_) => lane.books.lock().begin(undisturbed),
        };
        work.map_or(Ok(()), |work| work(&*lane.stream))?;

        let mut books = lane.books.lock();
        let position = Position {
            lane: index,
            marker: books.next_marker(),
        };
        let node = held.cloned().unwrap_or_else(|| {
            let birth = request.birth(front, now, Origin::Device(position));
            self.reused_node(&mut books, birth)
        });
        let marked = books.mark_end(&node, start, now);
        if held.is_some() && marked.is_ok() {
            // Before a reader can settle it, which would release its dependents under this lock.
            node.leave_host(position);
        }
        drop(books);

        match marked {
            Ok(timed) => {
                front.tips[index].unmarked = self.borrowed;
                front.boundary = (timed && self.shares_boundaries).then_some(index);
                if !self.info.in_order && request.order != Order::Free {
                    self.raise_fence(front, &node, index);
                }
            }
            Err(error) => self.lose_end(&node, error),
        }
        Ok(Some(node))
    }

    #[inline]
    fn check_thread(&self) -> Result<()> {
        match self.thread {
            Some(thread) if thread != HostThread::current() => {
                Err(Error::new(ErrorKind::WrongThread, SUBMIT))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn reused_node(self: &Arc<Self>, books: &mut Books, birth: Birth<'_>) -> Arc<Node> {
        if let Some(mut node) = books.spare_node()
            && let Some(spare) = Arc::get_mut(&mut node)
        {
            spare.reuse(birth);
            return node;
        }
        self.new_node(birth)
    }

    /// Settles a command whose work is enqueued, and which could not be given an end marker.
    #[cold]
    fn lose_end(&self, node: &Node, error: Error) {
        if error.kind() == ErrorKind::Capturing {
            node.settle(|| Outcome::failed(Error::new(ErrorKind::Captured, "use an event")));
        } else {
            self.errors.fail(node, error);
        }
    }

    #[inline]
    fn choose_lane(&self, front: &mut Front, after: &[&Link]) -> Result<usize> {
        if self.lanes.len() > 1 {
            front.cursor = self.best_lane(front, after);
        }
        if front.cursor == front.tips.len() {
            self.open_lane(front)?;
        }
        Ok(front.cursor)
    }

    /// A lane that ends in a dependency, else an idle one, else a new one, else each in turn.
    fn best_lane(&self, front: &Front, after: &[&Link]) -> usize {
        let books = |index: usize| self.lane(index).books.lock();
        let is_marked = |index: &usize| !front.tips[*index].unmarked;
        let open = front.tips.len();
        let own = after
            .iter()
            .filter(|link| self.owns(&link.node) && link.node.outcome().is_none());
        own.filter_map(|link| link.node.position())
            .filter(|end| end.marker + 1 == books(end.lane).next_marker())
            .map(|end| end.lane)
            .find(is_marked)
            .or_else(|| {
                let in_turn = (1..=open).map(|step| (front.cursor + step) % open);
                in_turn
                    .filter(is_marked)
                    .find(|&index| !books(index).is_busy())
            })
            .unwrap_or(if open < self.lanes.len() {
                open
            } else {
                (front.cursor + 1) % open
            })
    }

    #[cold]
    pub(super) fn open_lane(&self, front: &mut Front) -> Result<()> {
        let stream = (self.create_stream)()?;
        self.lanes[front.tips.len()].get_or_init(|| Lane::new(&self.clock, stream));
        front.tips.push(Tip {
            unmarked: self.borrowed,
            behind_fence: true,
        });
        Ok(())
    }

    fn owns(&self, node: &Node) -> bool {
        std::ptr::eq(node.engine.as_ptr(), self)
    }

    /// Makes a lane wait for all that `request` follows. Returns whether that took anything.
    fn add_waits(
        self: &Arc<Self>,
        front: &mut Front,
        index: usize,
        request: &Request<'_>,
        now: Timestamp,
    ) -> Result<bool> {
        let mut waited = false;
        for link in request.after {
            self.check_capture(index, &link.node)?;
            waited |= self.add_wait(index, link, now)?;
            link.node.blame().map_or(Ok(()), Err)?;
        }
        for link in &self.predecessors(front, request.order, Some(index))? {
            waited |= self.add_wait(index, link, now)?;
        }
        front.tips[index].behind_fence = false;
        if request.order == Order::Total {
            front.last_task = None;
        }
        Ok(waited)
    }

    /// Only later commands of the same capture can follow a captured one.
    fn check_capture(&self, index: usize, dependency: &Node) -> Result<()> {
        match dependency.capture_error() {
            Some(error)
                if !(self.owns(dependency) && self.lane(index).stream.is_capturing()?) =>
            {
                Err(error.clone())
            }
            _ => Ok(()),
        }
    }

    /// What a command on `lane`, or on the host, follows by its place in the queue.
    pub(super) fn predecessors(
        self: &Arc<Self>,
        front: &mut Front,
        order: Order,
        lane: Option<usize>,
    ) -> Result<Links> {
        let (mut links, node) = match order {
            Order::Total => (self.tails(front, lane)?, front.last_task.as_ref()),
            Order::Free | Order::Fence => {
                let behind = lane.is_none_or(|index| front.tips[index].behind_fence);
                (Links::new(), front.fence.as_ref().filter(|_| behind))
            }
        };
        links.extend(node.map(|node| self.link(Arc::clone(node))));
        Ok(links)
    }

    /// For each lane but `except`, a node that completes once all work now on it has.
    pub(super) fn tails(
        self: &Arc<Self>,
        front: &mut Front,
        except: Option<usize>,
    ) -> Result<Links> {
        let mut tails = Links::new();
        for index in (0..front.tips.len()).filter(|&index| Some(index) != except) {
            let mut newest = self.lane(index).books.lock().newest();
            if front.tips[index].unmarked || newest.as_deref().is_some_and(Node::may_fail_early) {
                newest = Some(self.mark_tail(front, index)?);
            }
            tails.extend(newest.map(|node| self.link(node)));
        }
        Ok(tails)
    }

    fn mark_tail(self: &Arc<Self>, front: &mut Front, lane: usize) -> Result<Arc<Node>> {
        self.check_thread()?;
        let request = Request {
            name: "the work on a stream",
            kind: EventKind::Barrier,
            order: Order::Free,
            after: &[],
            wants_event: true,
        };
        let mut books = self.lane(lane).books.lock();
        let marker = books.next_marker();
        let origin = Origin::Device(Position { lane, marker });
        let node = self.reused_node(&mut books, request.birth(front, Timestamp::ZERO, origin));
        let start = Start::Untimed(ErrorKind::ProfilingOff);
        books.mark_end(&node, start, Timestamp::ZERO)?;
        (front.tips[lane].unmarked, front.boundary) = (self.borrowed, None);
        Ok(node)
    }

    /// Makes the other lanes follow `node`, which has just gone on `lane`.
    fn raise_fence(self: &Arc<Self>, front: &mut Front, node: &Arc<Node>, lane: usize) {
        // Nothing waits for a node that has failed, yet this one stands for earlier fences too.
        let stand_in = node.may_fail_early().then(|| self.mark_tail(front, lane));
        front.fence = stand_in.and_then(Result::ok).or(Some(Arc::clone(node)));
        for (index, tip) in front.tips.iter_mut().enumerate() {
            tip.behind_fence = index != lane;
        }
    }

    /// Puts what goes next on a lane after `link`, in fact and in its reported times.
    fn add_wait(&self, index: usize, link: &Link, now: Timestamp) -> Result<bool> {
        let (lane, node) = (self.lane(index), &link.node);
        if node.outcome().is_none() {
            if self.owns(node) && node.position().is_some_and(|end| end.lane == index) {
                return Ok(false);
            }
            match wait_on_device(lane, link) {
                Ok(()) if matches!(node.origin, Origin::Native(_)) => return Ok(true),
                Ok(()) => {
                    lane.books.lock().note_wait(node);
                    return Ok(true);
                }
                Err(error) if link.poll().is_none() => return Err(error),
                Err(_) => {}
            }
        }
        let ahead = node.end_after(now, self.clock.domain().host()).is_some();
        if ahead {
            lane.books.lock().note_wait(node);
        }
        Ok(ahead)
    }
}

fn wait_on_device(lane: &Lane, link: &Link) -> Result<()> {
    if lane.stream.is_capturing()? {
        // A wait for work outside the capture would break it.
        return Err(Error::new(ErrorKind::Capturing, "wait for a dependency"));
    }
    if let Origin::Native(event) = &link.node.origin {
        return lane.stream.wait_event(&**event);
    }
    link.place().map_or(Ok(()), |(home, marker)| {
        home.books.lock().hold_up(&*lane.stream, marker)
    })
}
