//! Reads markers back across lanes and queues, dependencies first.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::engine::Engine;
use super::lane::{Lane, Progress};
use super::node::{Link, Origin, Outcome, Position};
use crate::backend::{ErrorKind, Result};
use crate::recorder::{MarkerId, Placement};

/// A sweep hands a batch to the device once it has this many markers.
const LONGEST_BATCH: u64 = 1024;
/// Events are mostly asked in order, so this many more markers are read while the lock is held.
const READ_AHEAD: u64 = 32;

impl Engine {
    /// Reads back what has completed, up to `target`.
    ///
    /// A lane is stuck only at its oldest marker, and only on an older one. So no lane is on the
    /// stack twice, however long the chain of dependencies.
    fn read_back(&self, target: Position) {
        let mut stack = SmallVec::<[(Arc<Self>, Position); 4]>::new();
        loop {
            let top = stack.last().map(|(engine, end)| (&**engine, *end));
            let (engine, Position { lane, marker }) = top.unwrap_or((self, target));
            let progress = engine.lane(lane).books.lock().read(marker, &engine.errors);
            match progress {
                Progress::Reached if stack.pop().is_some() => {}
                Progress::Needs(node) => match node.engine.upgrade().zip(node.position()) {
                    Some(dependency) => stack.push(dependency),
                    // Its queue is being dropped, which settles it.
                    None => return,
                },
                Progress::Reached | Progress::Pending => return,
            }
        }
    }

    /// Reads back all that has completed.
    pub(super) fn sweep(&self) {
        let mut pending = 0;
        for (index, lane) in self.open_lanes().enumerate() {
            self.read_back(Position {
                lane: index,
                marker: MarkerId::MAX,
            });
            let mut books = lane.books.lock();
            pending += books.unread();
            if let Some(marker) = books.next_marker().checked_sub(LONGEST_BATCH) {
                // The next sweep tries again, and a wait reports the failure.
                let _ = books.flush_through(marker);
            }
        }
        self.full
            .store(pending >= self.pending_limit, Ordering::Relaxed);
    }
}

impl Link {
    /// The lane and the end marker of a command that is on a device.
    pub(super) fn place(&self) -> Option<(&Lane, MarkerId)> {
        let end = self.node.position()?;
        Some((self.engine.as_ref()?.lane(end.lane), end.marker))
    }

    /// The outcome, if there is one by now. This never waits.
    #[inline]
    pub(super) fn poll(&self) -> Option<&Outcome> {
        self.node.outcome().or_else(|| {
            self.look();
            self.node.outcome()
        })
    }

    fn look(&self) {
        if let Origin::Native(event) = &self.node.origin {
            match event.query() {
                Ok(false) => {}
                Ok(true) => (self.node).settle(|| Outcome::Untimed(ErrorKind::NoQueue, None)),
                Err(error) => self.node.settle(|| Outcome::failed(error)),
            }
        } else if let Some((engine, end)) = self.engine.as_ref().zip(self.node.position()) {
            if self.node.domain.quirks().batches {
                let flushed = engine.lane(end.lane).books.lock().flush_through(end.marker);
                flushed.unwrap_or_else(|error| engine.errors.fail(&self.node, error));
            }
            engine.read_back(Position {
                marker: end.marker + READ_AHEAD,
                ..end
            });
        }
    }

    /// The start of work that was running at the last [`poll`](Self::poll), and still is.
    pub(super) fn running_since(&self) -> Option<Result<Placement>> {
        match self.place() {
            Some((lane, marker)) => lane.books.lock().start_of(marker),
            None => self.node.ties.lock().started.map(Ok),
        }
    }
}
