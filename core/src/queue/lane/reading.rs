//! Reads one lane's markers back, and settles the commands that they end.

use std::sync::Arc;

use super::{Books, End, Entry, POOL_LIMIT, Start};
use crate::backend::{Elapsed, Error, ErrorKind, Result};
use crate::queue::EventKind;
use crate::queue::errors::AsyncErrors;
use crate::queue::node::{Node, Outcome};
use crate::recorder::{MarkerId, Placement, Reading, Timing};

/// How far a [`read`](Books::read) came.
pub(in crate::queue) enum Progress {
    Reached,
    Pending,
    /// This node of another lane must be read first.
    Needs(Arc<Node>),
}

impl Books {
    /// Reads markers back, up to and including `target`.
    pub(in crate::queue) fn read(&mut self, target: MarkerId, errors: &AsyncErrors) -> Progress {
        if self.recorder.oldest_id() < self.timed_before {
            self.recorder.begin_reading();
        }
        while self.recorder.oldest_id() <= target {
            if let Some(Entry::Wait(node)) = self.recorder.payloads().next()
                && node.outcome().is_none()
            {
                return Progress::Needs(Arc::clone(node));
            }
            let start = self.start_of_oldest();
            match self.recorder.confirm_next(self.awaited) {
                None => return Progress::Pending,
                Some((Entry::Wait(node), _)) => self.pass_wait(&node, errors),
                Some((Entry::Start, reading)) => self.pass_marker(reading),
                Some((Entry::End(end), reading)) => {
                    self.settle(&end, start, &reading, errors);
                    self.pass_marker(reading);
                    self.keep_for_reuse(end.node);
                }
            }
        }
        Progress::Reached
    }

    /// The start of the command that `marker` ends, if that command is the one running.
    pub(in crate::queue) fn start_of(&mut self, marker: MarkerId) -> Option<Result<Placement>> {
        if marker != self.recorder.oldest_id() {
            return None;
        }
        let start = self.start_of_oldest()?;
        Some(start.ok_or_else(|| self.why_no_start()))
    }

    /// `None` unless the oldest marker ends a command with a start marker, which may have no time.
    #[inline]
    #[expect(clippy::option_option, reason = "it is far smaller than a `Result`")]
    fn start_of_oldest(&mut self) -> Option<Option<Placement>> {
        let oldest = self.recorder.payloads().next()?;
        match *oldest {
            Entry::End(End {
                start: Start::Own | Start::Shared,
                enqueued,
                ..
            }) => {
                let start = self.recorder.start_from_last(enqueued);
                Some(start.filter(|_| self.last_error.is_none()))
            }
            _ => None,
        }
    }

    fn why_no_start(&self) -> Error {
        (self.last_error.as_deref().cloned()).unwrap_or_else(Elapsed::invalid)
    }

    fn pass_wait(&mut self, dependency: &Node, errors: &AsyncErrors) {
        self.awaited = Placement::later(self.awaited, dependency.reached());
        self.floor = Placement::later(self.floor, self.awaited);
        if dependency.failure().is_some() {
            // The stream may wait for ever on a dead device, so its markers cannot be relied on.
            for End { node, .. } in self.ends() {
                if let Some(error) = node.failed_dependency() {
                    errors.fail(node, error);
                }
            }
        }
    }

    #[inline]
    fn pass_marker(&mut self, reading: Reading) {
        match reading {
            Reading::Placed(placement) => {
                (self.floor, self.awaited, self.last_error) = (Some(placement), None, None);
            }
            Reading::Reached => {}
            Reading::Unplaced(error) | Reading::Failed(error) => self.last_error = Some(error),
        }
    }

    /// Gives a command its outcome, before its end marker is [passed](Self::pass_marker).
    #[inline]
    #[expect(clippy::option_option, reason = "see `start_of_oldest`")]
    fn settle(
        &self,
        end: &End,
        start: Option<Option<Placement>>,
        reading: &Reading,
        errors: &AsyncErrors,
    ) {
        let node = &*end.node;
        if let Some(error) = node.failed_dependency() {
            return errors.fail(node, error);
        }
        let outcome = match (reading, end.start) {
            (Reading::Failed(error), _) => return errors.fail(node, Error::clone(error)),
            (_, Start::Untimed(cause)) => Outcome::Untimed(cause, self.floor),
            (Reading::Reached, _) => Outcome::Untimed(ErrorKind::TimingOff, self.floor),
            (Reading::Unplaced(error), _) => Outcome::Unread(error.clone(), self.floor),
            (&Reading::Placed(last), _) => match start.unwrap_or(Some(last)) {
                Some(first) => {
                    let is_tag = node.info.kind == EventKind::Tag;
                    let submit = if is_tag { last.time } else { node.submit };
                    Outcome::Timed(Timing::new(submit, first, last, end.start == Start::Shared))
                }
                None => Outcome::Unread(Box::new(self.why_no_start()), Some(last)),
            },
        };
        node.settle(|| outcome);
    }

    #[inline]
    fn keep_for_reuse(&mut self, node: Arc<Node>) {
        if let Some(node) = self.last_finished.replace(node) {
            if self.finished.len() == POOL_LIMIT {
                self.finished.pop_front();
            }
            self.finished.push_back(node);
        }
    }
}

/// No handle to these nodes is left, but other queues' markers may wait to be placed after them.
impl Drop for Books {
    fn drop(&mut self) {
        for entry in self.recorder.abandon() {
            if let Entry::End(End { node, .. }) = entry {
                node.settle(|| Outcome::Untimed(ErrorKind::Abandoned, self.floor));
            }
        }
    }
}
