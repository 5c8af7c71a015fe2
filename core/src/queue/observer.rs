//! A hook round submissions and waits.

use std::sync::Arc;

use super::engine::Engine;
use super::info::unique_numbers;
use super::{Event, QueueInfo};
use crate::backend::{Error, Result};

/// Is told when a queue's submissions and waits begin and end.
///
/// Both calls come on the thread that submits or waits, and pairs nest. No lock is held, unless
/// that thread is within a command's closure. An end follows every beginning, even if a closure
/// panics.
///
/// The queue owns its observers, and an [`Event`] keeps its queue alive. So an observer that clones
/// events must let them go, or the queue is never freed.
pub trait Observer: Send + Sync + 'static {
    /// `activity` is about to begin.
    fn begin(&self, activity: &Activity<'_>);

    /// `activity` is over.
    fn end(&self, activity: &Activity<'_>);
}

impl<O: Observer + ?Sized> Observer for Arc<O> {
    fn begin(&self, activity: &Activity<'_>) {
        (**self).begin(activity);
    }

    fn end(&self, activity: &Activity<'_>) {
        (**self).end(activity);
    }
}

/// What a thread is doing with a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ActivityKind {
    /// Submitting a command of any kind.
    Submit,
    /// Waiting for one of the queue's events, or for its times.
    WaitEvent,
    /// Waiting for the whole queue.
    WaitQueue,
}

/// One submission or wait, as an [`Observer`] sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Activity<'a> {
    /// The same at its beginning and its end, and unique in the process.
    pub instance: u64,
    /// What is being done.
    pub kind: ActivityKind,
    /// The name of the command, or of the queue that is waited for.
    pub name: &'a str,
    /// The queue.
    pub queue: &'a QueueInfo,
    /// The event that is waited for or, at the end of a submission, the one that it made.
    pub event: Option<&'a Event>,
    /// At the end, the error that the call returns.
    pub error: Option<&'a Error>,
}

/// Ends an activity when it is dropped.
struct Observed<'a> {
    observers: &'a [Box<dyn Observer>],
    activity: Activity<'a>,
}

impl Drop for Observed<'_> {
    fn drop(&mut self) {
        for observer in self.observers.iter().rev() {
            observer.end(&self.activity);
        }
    }
}

impl Engine {
    /// Runs `action` between the observers' two calls. `made` finds a new event in its result.
    #[inline]
    pub(super) fn observe<T>(
        &self,
        kind: ActivityKind,
        name: &str,
        event: Option<&Event>,
        made: fn(&T) -> Option<&Event>,
        action: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let observed = (!self.observers.is_empty()).then(|| {
            let observers = &*self.observers;
            let activity = Activity {
                instance: unique_numbers(1),
                kind,
                name,
                queue: &self.info,
                event,
                error: None,
            };
            for observer in observers {
                observer.begin(&activity);
            }
            Observed {
                observers,
                activity,
            }
        });
        let result = action();
        if let Some(mut observed) = observed {
            observed.activity.event = event.or(result.as_ref().ok().and_then(made));
            observed.activity.error = result.as_ref().err();
        }
        result
    }
}
