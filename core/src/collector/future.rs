use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use super::Link;
use crate::recorder::Completion;

/// A future of some device work's outcome, from [`Collector::when`](super::Collector::when).
#[must_use = "a future does nothing unless it is awaited"]
pub struct When<C>(Arc<Awaited<C>>);

struct Awaited<C> {
    work: C,
    waker: Mutex<Option<Waker>>,
}

/// A future as the collector's thread sees it.
pub(super) trait Waiter: Send + Sync {
    /// Wakes the future if its work has finished. Returns whether to ask again.
    fn keep_waiting(&self) -> bool;
}

impl<C: Completion> When<C> {
    pub(super) fn new(work: C, collector: &Link) -> Self {
        let awaited = Arc::new(Awaited {
            work,
            waker: Mutex::new(None),
        });
        collector.send(|inbox| inbox.waiters.push(Arc::downgrade(&awaited) as _));
        Self(awaited)
    }
}

impl<C: Completion> Waiter for Awaited<C> {
    fn keep_waiting(&self) -> bool {
        let finished = self.work.try_complete().is_some();
        if finished {
            let waker = self.waker.lock().take();
            waker.into_iter().for_each(Waker::wake);
        }
        !finished
    }
}

impl<C: Completion> Future for When<C> {
    type Output = C::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<C::Output> {
        // The waker goes in first. If the collector looked for it too early, the work has finished.
        *self.0.waker.lock() = Some(context.waker().clone());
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
