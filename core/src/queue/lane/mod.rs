//! What is pending on one stream of a queue, oldest first.
//!
//! A lane is only ever locked briefly: nothing here enqueues, or runs the program's code.

mod markers;

use std::collections::VecDeque;
use std::sync::Arc;

pub(super) use self::markers::{Marker, Markers, Pool, Start};
use self::markers::{MarkerReader, POOL_LIMIT};
use super::errors::AsyncErrors;
use super::info::EventKind;
use super::node::{Node, Outcome};
use crate::backend::{ErrorKind, EventOptions, Result, Stream};
use crate::clock::Clock;
use crate::recorder::Placement;

enum Entry<Q> {
    /// What follows is placed no earlier than this dependency, and so not before it is.
    Wait(Arc<Node<Q>>),
    Command(Arc<Node<Q>>, Markers),
}

/// How far a [`read`](Lane::read) came.
pub(super) enum Progress<Q> {
    Reached,
    Pending,
    /// This dependency must be read first.
    Needs(Arc<Node<Q>>),
}

/// What reading found that concerns other lanes too.
pub(super) enum Trouble<Q> {
    /// This command has failed.
    Failed(Arc<Node<Q>>),
    /// The stream waits for this after work that has failed, so it may never get there.
    Suspect(Arc<Node<Q>>),
}

pub(super) struct Lane<Q> {
    pub(super) stream: Arc<dyn Stream>,
    /// Entries before this index have been handed to the device, on a backend that batches.
    pub(super) flushed_before: u64,
    entries: VecDeque<Entry<Q>>,
    /// The index of the oldest entry.
    oldest: u64,
    /// No command from this index on is timed.
    timed_before: u64,
    /// Waits before this index have been reported as suspect.
    suspected_before: u64,
    reader: MarkerReader,
    last_finished: Option<Arc<Node<Q>>>,
    /// Nodes to use again once nobody else holds them.
    finished: VecDeque<Arc<Node<Q>>>,
}

impl<Q> Lane<Q> {
    pub(super) fn new(clock: Arc<Clock>, stream: Arc<dyn Stream>) -> Self {
        Self {
            stream,
            flushed_before: 0,
            entries: VecDeque::new(),
            oldest: 0,
            timed_before: 0,
            suspected_before: 0,
            reader: MarkerReader::new(clock),
            last_finished: None,
            finished: VecDeque::new(),
        }
    }

    pub(super) fn next_index(&self) -> u64 {
        self.oldest + self.entries.len() as u64
    }

    pub(super) fn pending(&self) -> usize {
        self.entries.len()
    }

    /// The end marker of the command at `index`, until that has been read.
    pub(super) fn end_marker(&self, index: u64) -> Option<&Marker> {
        match self.entries.get(index.checked_sub(self.oldest)? as usize)? {
            Entry::Command(_, markers) => Some(&markers.last),
            Entry::Wait(_) => None,
        }
    }

    /// Whether the stream is known not to have finished its newest command.
    pub(super) fn is_busy(&self) -> bool {
        match self.entries.back() {
            Some(Entry::Command(_, Markers { start, last, .. })) => match start {
                Start::Untimed(_) => last.query() == Ok(false),
                _ => {
                    (last.elapsed_since(&**last)).is_err_and(|it| it.kind() == ErrorKind::NotReady)
                }
            },
            _ => false,
        }
    }

    /// The command that was added last, unless a wait was added after it.
    pub(super) fn newest(&self) -> Option<&Arc<Node<Q>>> {
        match self.entries.back() {
            Some(Entry::Command(node, _)) => Some(node),
            Some(Entry::Wait(_)) => None,
            None => self.last_finished.as_ref(),
        }
    }

    /// The start of the command at `index`, if that is the one running.
    pub(super) fn start_of(&self, index: u64) -> Option<Result<Placement>> {
        let started = self.reader.started.clone().filter(|_| index == self.oldest);
        Some(started?.map_err(|error| *error))
    }

    /// Moves the idle events that were made with `options` into `empty`.
    pub(super) fn take_events(&mut self, options: EventOptions, empty: &mut Vec<Marker>) {
        if let Some(pool) = &mut self.reader.pool {
            std::mem::swap(pool.of(options), empty);
        }
    }

    /// A finished node that nobody else is likely to hold.
    pub(super) fn take_node(&mut self) -> Option<Arc<Node<Q>>> {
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

    pub(super) fn push_wait(&mut self, dependency: Arc<Node<Q>>) {
        self.entries.push_back(Entry::Wait(dependency));
    }

    pub(super) fn push_command(&mut self, node: Arc<Node<Q>>, markers: Markers) {
        if !matches!(markers.start, Start::Untimed(_)) {
            let index = self.next_index();
            self.reader.events.note_recorded(&self.reader.clock, index);
            self.timed_before = index + 1;
        }
        self.entries.push_back(Entry::Command(node, markers));
    }

    /// Has the next read ask the driver whether the device is lost.
    pub(super) fn suspect(&mut self) {
        self.reader.is_suspect = true;
    }

    /// Settles the commands that have finished, up to and including the one at `target`.
    pub(super) fn read(
        &mut self,
        target: u64,
        errors: &AsyncErrors,
        troubles: &mut VecDeque<Trouble<Q>>,
    ) -> Progress<Q> {
        if self.oldest < self.timed_before {
            let next = self.next_index();
            self.reader.events.begin(&self.reader.clock, next);
        }
        // On a lost device everything fails, so that is read to the end.
        while self.oldest <= target || self.reader.is_suspect {
            match self.entries.front_mut() {
                None => break,
                Some(Entry::Wait(dependency)) => {
                    if dependency.outcome().is_none() {
                        return Progress::Needs(Arc::clone(dependency));
                    }
                    self.reader.follow(dependency.reached());
                    if dependency.has_failed() {
                        self.suspect_later_waits(troubles);
                    }
                }
                Some(Entry::Command(node, markers)) => {
                    let submit = (node.info.kind != EventKind::Tag).then_some(node.submit);
                    let Some(outcome) = self.reader.read(self.oldest, markers, submit) else {
                        let is_reached = self.oldest > target;
                        return if is_reached {
                            Progress::Reached
                        } else {
                            Progress::Pending
                        };
                    };
                    let outcome = node.failed_dependency().map_or(outcome, Outcome::failed);
                    node.settle(outcome, Some(errors));
                    if node.has_failed() {
                        troubles.push_back(Trouble::Failed(Arc::clone(node)));
                    }
                }
            }
            self.pop_oldest();
        }
        Progress::Reached
    }

    fn suspect_later_waits(&mut self, troubles: &mut VecDeque<Trouble<Q>>) {
        let known = self.suspected_before.saturating_sub(self.oldest) as usize;
        troubles.extend(
            self.entries
                .range(known.min(self.entries.len())..)
                .filter_map(|entry| match entry {
                    Entry::Wait(node) => Some(Trouble::Suspect(Arc::clone(node))),
                    Entry::Command(..) => None,
                }),
        );
        self.suspected_before = self.next_index();
    }

    fn pop_oldest(&mut self) {
        self.oldest += 1;
        if let Some(Entry::Command(node, markers)) = self.entries.pop_front() {
            self.reader.pass(markers);
            let spare = self.last_finished.replace(node);
            if self.finished.len() == POOL_LIMIT {
                self.finished.pop_front();
            }
            self.finished
                .extend(spare.filter(|_| self.reader.pool.is_some()));
        }
    }

    /// Lets go of what is kept for later commands, as there will be none, and of the newest
    /// commands as far as nobody else holds them. Returns what those waited for.
    pub(super) fn close(&mut self) -> Vec<Arc<Node<Q>>> {
        (self.reader.pool, self.finished) = (None, VecDeque::new());
        let mut awaited = Vec::new();
        while let Some(newest) = self.entries.back() {
            match newest {
                Entry::Command(node, _) if Arc::strong_count(node) > 1 => break,
                Entry::Command(..) => {}
                Entry::Wait(dependency) => awaited.push(Arc::clone(dependency)),
            }
            self.entries.pop_back();
        }
        awaited
    }

    /// Whether it is closed, and has nothing left to read.
    pub(super) fn is_finished(&self) -> bool {
        self.reader.pool.is_none() && self.entries.is_empty()
    }
}

/// No handle to these nodes is left, but other queues' markers may wait to be placed after them.
impl<Q> Drop for Lane<Q> {
    fn drop(&mut self) {
        for entry in self.entries.drain(..) {
            if let Entry::Command(node, _) = entry {
                node.settle(
                    Outcome::Untimed(ErrorKind::Abandoned, self.reader.floor),
                    None,
                );
            }
        }
    }
}
