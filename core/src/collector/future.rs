use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use super::{Link, Process};
use crate::recorder::Completion;

/// A future of some device work's outcome, from [`Collector::when`](super::Collector::when).
#[must_use = "a future does nothing unless it is awaited"]
pub struct When<C>(Arc<Awaited<C>>);

struct Awaited<C> {
    work: C,
    waker: Mutex<Option<Waker>>,
    collector: Process,
}

/// A future as the collector's thread sees it.
pub(super) trait Waiter: Send + Sync {
    fn is_pending(&self) -> bool;

    fn take_waker(&self) -> Option<Waker>;
}

impl<C: Completion> When<C> {
    pub(super) fn new(work: C, collector: &Link) -> Self {
        let awaited = Arc::new(Awaited {
            work,
            waker: Mutex::new(None),
            collector: collector.process,
        });
        collector.send(|inbox| inbox.waiters.push(Arc::downgrade(&awaited) as _));
        Self(awaited)
    }
}

impl<C: Completion> Waiter for Awaited<C> {
    fn is_pending(&self) -> bool {
        self.work.try_complete().is_none()
    }

    fn take_waker(&self) -> Option<Waker> {
        self.waker.lock().take()
    }
}

impl<C: Completion> Future for When<C> {
    type Output = C::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<C::Output> {
        if self.0.collector.is_current() {
            // The waker goes in first. If the collector looked too early, the work has finished.
            let replaced = self.0.waker.lock().replace(context.waker().clone());
            drop(replaced);
        } else {
            context.waker().wake_by_ref();
        }
        self.0
            .work
            .try_complete()
            .map_or(Poll::Pending, Poll::Ready)
    }
}

impl<C> fmt::Debug for When<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("When").finish_non_exhaustive()
    }
}
