//! A hook round submissions and waits.

use std::sync::Arc;

use scopeguard::ScopeGuard;

use super::event::Event;
use super::info::{QueueInfo, unique_number};
use super::state::QueueState;
use crate::backend::{Error, Result};

/// Is told when a queue's submissions and waits begin and end.
///
/// Both calls come on the thread that submits or waits, and pairs nest. No lock is held, unless
/// that thread is within a command's closure. An end follows every beginning, even if a closure
/// panics.
///
/// The queue owns its observers, and an [`Event`] keeps them alive. So an observer that clones
/// events must let them go, or it is never freed.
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

/// What a queue's state stores for this module.
pub(super) type Observers = Vec<Box<dyn Observer>>;

/// Runs `action` between the two calls of `queue`'s observers. `made` finds a new event in its result.
pub(super) fn observe<T>(
    queue: &QueueState,
    kind: ActivityKind,
    name: &str,
    event: Option<&Event>,
    made: fn(&T) -> Option<&Event>,
    action: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let observers = queue.observers.as_ref();
    let Some(observers) = observers.and_then(|it| it.downcast_ref::<Observers>()) else {
        return action();
    };
    // An observer's locks are as dead in a forked child as ours.
    queue.domain.check_process("use a queue")?;
    let activity = Activity {
        instance: unique_number(),
        kind,
        name,
        queue: &queue.info,
        event,
        error: None,
    };
    for observer in observers {
        observer.begin(&activity);
    }
    let end = |activity: Activity<'_>| observers.iter().rev().for_each(|it| it.end(&activity));
    let on_panic = scopeguard::guard(activity, end);
    let result = action();
    end(Activity {
        event: event.or(result.as_ref().ok().and_then(made)),
        error: result.as_ref().err(),
        ..ScopeGuard::into_inner(on_panic)
    });
    result
}
