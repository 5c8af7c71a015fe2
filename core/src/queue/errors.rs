//! Failures that no call could return, kept until the program asks for them.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;

use super::node::{Node, Outcome};
use crate::backend::{Error, ErrorKind, Result};

/// How many undelivered errors a queue keeps. It counts the rest.
const KEPT: usize = 1 << 16;

/// A command's failure that came after its submission had returned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{command:?}: {error}")]
#[non_exhaustive]
pub struct AsyncError {
    /// The command's name.
    pub command: String,
    /// What went wrong.
    pub error: Error,
}

pub(super) type ErrorHandler = Box<dyn Fn(AsyncError) + Send + Sync>;

pub(super) struct AsyncErrors {
    handler: Option<ErrorHandler>,
    /// No other lock is taken under this one.
    undelivered: Mutex<Undelivered>,
}

#[derive(Default)]
struct Undelivered {
    kept: VecDeque<AsyncError>,
    overflow: u64,
}

impl AsyncErrors {
    pub(super) fn new(handler: Option<ErrorHandler>) -> Self {
        Self {
            handler,
            undelivered: Mutex::default(),
        }
    }

    /// Fails `node`, unless it has settled. Whoever sees the failure will find the error here.
    #[cold]
    pub(super) fn fail(&self, node: &Node, error: Error) {
        node.settle(|| {
            let mut undelivered = self.undelivered.lock();
            if undelivered.kept.len() < KEPT {
                undelivered.kept.push_back(AsyncError {
                    command: node.info.name.clone(),
                    error: error.clone(),
                });
            } else {
                undelivered.overflow += 1;
            }
            Outcome::failed(error)
        });
    }

    /// Hands each error to the handler. Without one, returns the oldest.
    pub(super) fn deliver(&self) -> Result<()> {
        while let Some(failure) = self.take_oldest() {
            match &self.handler {
                Some(handler) => handler(failure),
                None => return Err(failure.error),
            }
        }
        Ok(())
    }

    fn take_oldest(&self) -> Option<AsyncError> {
        let mut undelivered = self.undelivered.lock();
        undelivered.kept.pop_front().or_else(|| {
            let overflow = std::mem::take(&mut undelivered.overflow);
            (overflow > 0).then(|| AsyncError {
                command: String::new(),
                error: Error::new(ErrorKind::LimitReached, "keep every error")
                    .with_detail(format!("{overflow} more commands failed")),
            })
        })
    }
}

/// Runs the program's `work` where a panic has no caller to go to.
pub(super) fn catch_panic(
    operation: &'static str,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let literal = payload.downcast_ref::<&str>().copied();
        let message = literal.or_else(|| payload.downcast_ref().map(String::as_str));
        let detail = format!("it panicked with {:?}", message.unwrap_or_default());
        Err(Error::new(ErrorKind::WorkFailed, operation).with_detail(detail))
    })
}
