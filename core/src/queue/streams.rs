//! Chooses the stream that a command goes to, and orders it with the queue's other streams.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::backlog::Order;
use super::node::Outcome;
use super::state::{Link, Node, QueueState};
use super::writer::{Request, Work, Writer};
use crate::backend::{Error, ErrorKind, Result};
use crate::profiler::HostThread;

pub(super) type Links = SmallVec<[Link; 4]>;

/// Makes the writer of the lane with this index.
pub(super) type OpenWriter = Box<dyn Fn(usize) -> Result<Writer> + Send + Sync>;

#[derive(Default)]
struct Slot {
    /// `None` until a command first needs the stream.
    writer: Option<Writer>,
    /// What completes with the newest barrier or tag of an out-of-order queue.
    barrier: Option<Arc<Node>>,
    has_waited_for_barrier: bool,
}

pub(super) struct Streams {
    queue: Arc<QueueState>,
    /// A stream runs one command's markers and work together, so a submission locks its slot
    /// throughout. No poll needs that lock, and a wait gives up on it in time.
    slots: Box<[Mutex<Slot>]>,
    open: OpenWriter,
    /// The thread that a borrowed per-thread stream belongs to.
    thread: Option<HostThread>,
    /// Counts the commands that found every stream busy.
    rotation: AtomicUsize,
}

/// One submission's use of a stream. A barrier has all the others too.
pub(super) struct Claim<'a> {
    streams: &'a Streams,
    index: usize,
    own: MutexGuard<'a, Slot>,
    others: SmallVec<[MutexGuard<'a, Slot>; 4]>,
}

impl Streams {
    pub(super) fn new(
        queue: &Arc<QueueState>,
        open: OpenWriter,
        thread: Option<HostThread>,
    ) -> Self {
        Self {
            queue: Arc::clone(queue),
            slots: queue.lanes.iter().map(|_| Mutex::default()).collect(),
            open,
            thread,
            rotation: AtomicUsize::new(0),
        }
    }

    pub(super) fn open_all(&self) -> Result<()> {
        for (index, slot) in self.slots.iter().enumerate() {
            slot.lock().writer = Some((self.open)(index)?);
        }
        Ok(())
    }

    pub(super) fn check_thread(&self, operation: &'static str) -> Result<()> {
        match self.thread {
            Some(thread) if thread != HostThread::current() => {
                Err(Error::new(ErrorKind::WrongThread, operation))
            }
            _ => Ok(()),
        }
    }

    /// **Blocks** while other submissions have the streams that this one needs.
    pub(super) fn claim(&self, request: &Request<'_>) -> Claim<'_> {
        let (index, mut own) = self.choose(request.description.after);
        let mut others = SmallVec::new();
        if request.order != Order::Free && self.slots.len() > 1 {
            // Slots are always locked in ascending order.
            drop(own);
            others.extend(self.slots.iter().map(Mutex::lock));
            own = others.remove(index);
        }
        Claim {
            streams: self,
            index,
            own,
            others,
        }
    }

    /// A stream that ends in a dependency, else an idle or a new one, else each in rotation.
    fn choose(&self, after: &[&Link]) -> (usize, MutexGuard<'_, Slot>) {
        if let [only] = &*self.slots {
            return (0, only.lock());
        }
        let claim_if = |index: usize, suits: &dyn Fn(&Writer) -> bool| {
            let slot = self.slots[index].try_lock()?;
            slot.writer
                .as_ref()
                .is_none_or(suits)
                .then_some((index, slot))
        };
        let unfinished = after.iter().filter(|link| link.node.outcome().is_none());
        let count = self.slots.len();
        (unfinished.filter_map(|link| link.place()))
            .filter(|(queue, _)| std::ptr::eq(*queue, &raw const *self.queue))
            .find_map(|(_, end)| claim_if(end.lane, &|writer| writer.ends_at(end.index)))
            .or_else(|| (0..count).find_map(|index| claim_if(index, &Writer::is_idle)))
            .unwrap_or_else(|| {
                let first = self.rotation.fetch_add(1, Ordering::Relaxed) % count;
                let mut rotation = (first..count).chain(0..first);
                let unclaimed = rotation.find_map(|index| claim_if(index, &|_| true));
                unclaimed.unwrap_or_else(|| (first, self.slots[first].lock()))
            })
    }

    /// For each stream, a node that completes once all work now on it has. This **blocks** while a
    /// submission has a stream, for at most the `time_left`.
    pub(super) fn tails(
        &self,
        operation: &'static str,
        time_left: impl Fn() -> Duration,
    ) -> Result<Links> {
        self.check_thread(operation)?;
        let mut tails = Links::new();
        for slot in &self.slots {
            let slot = slot.try_lock_for(time_left());
            let mut slot = slot.ok_or_else(|| Error::new(ErrorKind::TimedOut, operation))?;
            tails.extend(slot.tail()?);
        }
        Ok(tails)
    }
}

impl Slot {
    fn tail(&mut self) -> Result<Option<Link>> {
        self.writer.as_mut().map_or(Ok(None), Writer::tail)
    }
}

impl Claim<'_> {
    fn writer(&mut self) -> Result<&mut Writer> {
        match &mut self.own.writer {
            Some(writer) => Ok(writer),
            unopened => Ok(unopened.insert((self.streams.open)(self.index)?)),
        }
    }

    fn barrier(&self) -> Option<Link> {
        let barrier = self.own.barrier.clone();
        barrier.map(|node| self.streams.queue.link(node))
    }

    /// What a host task follows by its place in the queue.
    pub(super) fn predecessors(&mut self, order: Order) -> Result<Links> {
        if order != Order::Total {
            return Ok(self.barrier().into_iter().collect());
        }
        self.streams.check_thread("submit a host task")?;
        let slots = self.others.iter_mut().chain([&mut self.own]);
        slots.filter_map(|slot| slot.tail().transpose()).collect()
    }

    /// Makes the stream wait for all that `request` follows.
    pub(super) fn add_waits(&mut self, request: &Request<'_>) -> Result<()> {
        self.streams.check_thread("submit a command")?;
        for link in request.description.after {
            self.writer()?.wait_for(link)?;
            link.node.error_for_dependents().map_or(Ok(()), Err)?;
        }
        if request.order == Order::Total {
            for other in 0..self.others.len() {
                if let Some(tail) = self.others[other].tail()? {
                    self.writer()?.wait_for(&tail)?;
                }
            }
        } else if !self.own.has_waited_for_barrier
            && let Some(barrier) = self.barrier()
        {
            self.writer()?.wait_for(&barrier)?;
        }
        self.own.has_waited_for_barrier = true;
        Ok(())
    }

    /// Enqueues a command whose waits are in place, and returns its node if it wants one.
    pub(super) fn enqueue(
        &mut self,
        request: &Request<'_>,
        work: Option<impl Work>,
    ) -> Result<Option<Arc<Node>>> {
        let node = self.writer()?.enqueue(request, work)?;
        if let Some(node) = &node
            && request.order != Order::Free
            && !matches!(node.outcome(), Some(Outcome::Captured(_)))
            && !self.streams.queue.info.in_order
        {
            // Nothing waits for a node that has failed, yet this one stands for earlier barriers too.
            let stand_in = node.may_fail_early().then(|| self.own.tail().ok()?);
            let barrier = stand_in
                .flatten()
                .map_or(Arc::clone(node), |link| link.node);
            for slot in &mut self.others {
                (slot.barrier, slot.has_waited_for_barrier) = (Some(Arc::clone(&barrier)), false);
            }
            self.own.barrier = Some(barrier);
        }
        Ok(node)
    }

    /// Gives the streams up. Returns true each time that a stream has had `period` more entries.
    pub(super) fn finish(mut self, period: u32) -> bool {
        let writer = self.own.writer.as_mut();
        let due = writer.filter(|writer| writer.unswept >= period);
        due.map(|writer| writer.unswept = 0).is_some()
    }
}

/// Nothing more can be submitted, so the queue frees what it can and reports its errors.
impl Drop for Streams {
    fn drop(&mut self) {
        let slots = std::mem::take(&mut self.slots);
        if self.queue.domain.is_inherited() {
            // A thread of the parent may have been in the middle of changing them.
            return std::mem::forget(slots);
        }
        drop(slots);
        self.queue.sweep();
        self.queue.close();
        self.queue.errors.deliver_unasked();
    }
}
