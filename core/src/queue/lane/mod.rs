//! One stream of a queue, and the books of its markers.

mod reading;

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

pub(super) use self::reading::Progress;
use super::node::Node;
use crate::backend::{Error, ErrorKind, EventOptions, Result, Stream, Timestamp, TimingEvent};
use crate::clock::Clock;
use crate::recorder::{MarkerId, Placement, Recorder, Role};

/// How many idle events, and how many finished nodes, a lane keeps for later commands.
const POOL_LIMIT: usize = 4096;

/// A stream whose type only the [`Queue`](super::Queue) knows.
pub(super) trait ErasedStream: Stream + Any {
    fn duplicate(&self) -> Box<dyn Stream>;
}

impl<S: Stream + Clone> ErasedStream for S {
    fn duplicate(&self) -> Box<dyn Stream> {
        Box::new(self.clone())
    }
}

pub(super) struct Lane {
    pub(super) stream: Box<dyn ErasedStream>,
    /// A thread holds one lane's books at a time, and never while the program's code runs.
    pub(super) books: Mutex<Books>,
}

/// Where a command's start time comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    /// The marker before its end marker, which is its own.
    Own,
    /// The marker before its end marker, which ends the command before.
    Shared,
    /// Its end marker, since it has no work.
    AtEnd,
    /// It has no times, for this reason.
    Untimed(ErrorKind),
}

struct End {
    node: Arc<Node>,
    start: Start,
    /// When the command was enqueued, which it cannot have started before.
    enqueued: Timestamp,
}

enum Entry {
    /// No marker: what follows is placed no earlier than this node, and so not before it is.
    Wait(Arc<Node>),
    Start,
    End(End),
}

pub(super) struct Books {
    recorder: Recorder<Entry>,
    clock: Arc<Clock>,
    /// Why the last marker that was read has no time.
    last_error: Option<Box<Error>>,
    /// The latest time reported for anything that the next marker follows.
    floor: Option<Placement>,
    /// The same for dependencies alone, until a marker has been placed after them.
    awaited: Option<Placement>,
    /// No marker from this one on is timed.
    timed_before: MarkerId,
    flushed_before: MarkerId,
    last_finished: Option<Arc<Node>>,
    /// Nodes to use again once nobody else holds them.
    finished: VecDeque<Arc<Node>>,
}

impl Lane {
    pub(super) fn new(clock: &Arc<Clock>, stream: Box<dyn ErasedStream>) -> Self {
        let options = EventOptions::TIMED;
        let books = Books {
            recorder: Recorder::new(Arc::clone(clock), stream.duplicate(), options, POOL_LIMIT),
            clock: Arc::clone(clock),
            last_error: None,
            floor: None,
            awaited: None,
            timed_before: 0,
            flushed_before: 0,
            last_finished: None,
            finished: VecDeque::new(),
        };
        Self {
            stream,
            books: Mutex::new(books),
        }
    }
}

impl Books {
    #[inline]
    pub(super) fn next_marker(&self) -> MarkerId {
        self.recorder.next_id()
    }

    pub(super) fn unread(&self) -> usize {
        self.recorder.unread()
    }

    /// Whether the stream has yet to reach its newest marker.
    #[inline]
    pub(super) fn is_busy(&self) -> bool {
        self.recorder.is_newest_pending()
    }

    /// The last command to have been given an end marker.
    pub(super) fn newest(&self) -> Option<Arc<Node>> {
        let newest = self.ends().next_back().map(|end| &end.node);
        newest.or(self.last_finished.as_ref()).cloned()
    }

    fn ends(&self) -> impl DoubleEndedIterator<Item = &End> {
        self.recorder.payloads().filter_map(|entry| match entry {
            Entry::End(end) => Some(end),
            Entry::Wait(_) | Entry::Start => None,
        })
    }

    /// A finished node that nobody else is likely to hold.
    #[inline]
    pub(super) fn spare_node(&mut self) -> Option<Arc<Node>> {
        // The oldest are the likeliest to be free. Those still in use go to the back.
        for _ in 0..2 {
            let node = self.finished.pop_front()?;
            if Arc::strong_count(&node) == 1 {
                return Some(node);
            }
            self.finished.push_back(node);
        }
        None
    }

    pub(super) fn note_wait(&mut self, node: &Arc<Node>) {
        self.recorder
            .mark_missing(ErrorKind::NeverRecorded, Entry::Wait(Arc::clone(node)));
    }

    /// Finds a command a start marker. A failure costs the command only its times.
    #[inline]
    pub(super) fn begin(&mut self, may_share: bool) -> Start {
        if may_share && self.is_busy() {
            return Start::Shared;
        }
        let role = Role {
            starts: true,
            in_span: false,
        };
        match self.mark(role, Entry::Start) {
            Ok(()) => Start::Own,
            Err(error) if error.kind() == ErrorKind::Capturing => {
                Start::Untimed(ErrorKind::Captured)
            }
            Err(error) => Start::Untimed(error.kind()),
        }
    }

    /// Records the marker that completes `node`, and returns whether that is timed.
    #[inline]
    pub(super) fn mark_end(
        &mut self,
        node: &Arc<Node>,
        mut start: Start,
        enqueued: Timestamp,
    ) -> Result<bool> {
        let entry = |start| {
            Entry::End(End {
                node: Arc::clone(node),
                start,
                enqueued,
            })
        };
        if !matches!(start, Start::Untimed(_)) {
            let role = Role {
                starts: start == Start::AtEnd,
                in_span: start != Start::AtEnd,
            };
            match self.mark(role, entry(start)) {
                Ok(()) => return Ok(true),
                // The work is enqueued, so its completion is worth a second try.
                Err(error) => start = Start::Untimed(error.kind()),
            }
        }
        self.recorder.mark_untimed(entry(start)).map(|()| false)
    }

    #[inline]
    fn mark(&mut self, role: Role, entry: Entry) -> Result<()> {
        self.recorder.mark(role, entry)?;
        self.timed_before = self.recorder.next_id();
        Ok(())
    }

    /// Makes `stream` wait for `marker`, unless that has been read back.
    pub(super) fn hold_up(&mut self, stream: &dyn Stream, marker: MarkerId) -> Result<()> {
        self.flush_through(marker)?;
        let event = self.recorder.event(marker);
        event.map_or(Ok(()), |event| stream.wait_event(event))
    }

    pub(super) fn lend(&mut self, marker: MarkerId) -> Result<Option<Arc<dyn TimingEvent>>> {
        self.flush_through(marker)?;
        Ok(self.recorder.lend(marker))
    }

    /// Sees that `marker` has been handed to the device.
    #[inline]
    pub(super) fn flush_through(&mut self, marker: MarkerId) -> Result<()> {
        if marker >= self.flushed_before {
            self.flush()?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn flush(&mut self) -> Result<()> {
        if self.clock.domain().quirks().batches {
            self.recorder.stream().flush()?;
            self.flushed_before = self.recorder.next_id();
        }
        Ok(())
    }
}
