//! Failures that no call could return, kept until the program asks for them.

use std::collections::VecDeque;
use std::error::Error as StdError;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;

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

/// An error that a closure may return: any standard error, a boxed one, or a message.
pub trait WorkError: Into<Box<dyn StdError + Send + Sync>> + 'static {}

impl<E: Into<Box<dyn StdError + Send + Sync>> + 'static> WorkError for E {}

pub(super) type ErrorHandler = Box<dyn Fn(AsyncError) + Send + Sync>;

#[derive(Default)]
pub(super) struct AsyncErrors {
    handler: Option<ErrorHandler>,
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

    pub(super) fn push(&self, command: &str, error: &Error) {
        let mut undelivered = self.undelivered.lock();
        if undelivered.kept.len() < KEPT {
            undelivered.kept.push_back(AsyncError {
                command: command.to_owned(),
                error: error.clone(),
            });
        } else {
            undelivered.overflow += 1;
        }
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

    /// Hands each error to the handler, if there is one, when the queue is no longer there to ask.
    pub(super) fn deliver_unasked(&self) {
        if let Some(handler) = &self.handler {
            while let Some(failure) = self.take_oldest() {
                // A panic in a destructor could abort. The panic hook has already reported it.
                drop(catch_unwind(AssertUnwindSafe(|| handler(failure))));
            }
        }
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

/// One of gputick's errors as it is, and any other as the source of a `WorkFailed`.
pub(super) fn from_work(operation: &'static str, error: impl WorkError) -> Error {
    match error.into().downcast::<Error>() {
        Ok(own) => *own,
        Err(other) => Error::new(ErrorKind::WorkFailed, operation)
            .with_detail(other.to_string())
            .with_source(other),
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
