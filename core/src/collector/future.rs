//! Futures of device work, and the thread that wakes them.

use std::pin::Pin;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use parking_lot::Mutex;

use super::gate::Gate;
use super::{SHORTEST_NAP, survive};
use crate::backend::Process;
use crate::recorder::Completion;

/// A future of some device work's outcome, from [`Collector::when`](super::Collector::when).
#[must_use = "a future does nothing unless it is awaited"]
pub struct When<C>(Arc<Awaited<C>>);

struct Awaited<C> {
    work: C,
    waker: Mutex<Option<Waker>>,
    /// The process in which a thread will wake it, if there is one.
    woken_in: Option<Process>,
}

/// A future as the collector's thread sees it.
trait Waiter: Send + Sync {
    fn is_pending(&self) -> bool;

    fn take_waker(&self) -> Option<Waker>;
}

impl<C: Completion> When<C> {
    pub(super) fn new(work: C, futures: Option<&Futures>) -> Self {
        let awaited = Arc::new(Awaited {
            work,
            waker: Mutex::new(None),
            woken_in: futures.map(|_| Process::current()),
        });
        if let Some(Futures(thread)) = futures {
            // The thread outlives every sender.
            let _ = thread.send(Arc::downgrade(&awaited) as _);
        }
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
        if self
            .0
            .woken_in
            .as_ref()
            .is_some_and(|it| !it.is_inherited())
        {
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

/// The way to the thread. Once this is dropped, the thread ends with its last future.
pub(super) struct Futures(Sender<Weak<dyn Waiter>>);

impl Futures {
    /// Starts a thread that looks at pending futures at least every `interval`.
    pub(super) fn spawn(interval: Duration, gate: &Arc<Gate>) -> io::Result<Self> {
        let ((sender, new), gate) = (mpsc::channel(), Arc::clone(gate));
        let builder = thread::Builder::new().name("gputick-futures".into());
        builder.spawn(move || run(&new, interval, &gate))?;
        Ok(Self(sender))
    }
}

fn run(new: &Receiver<Weak<dyn Waiter>>, interval: Duration, gate: &Gate) {
    let (mut waiters, mut newest) = (Vec::new(), Instant::now());
    loop {
        // As with a blocking wait, the overshoot is a small share of the time waited.
        let nap = (newest.elapsed() / 16).clamp(SHORTEST_NAP, interval);
        match new.recv_timeout(if waiters.is_empty() {
            Duration::MAX
        } else {
            nap
        }) {
            Ok(waiter) => {
                waiters.push(waiter);
                waiters.extend(new.try_iter());
                newest = Instant::now();
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) if waiters.is_empty() => return,
            Err(RecvTimeoutError::Disconnected) => thread::sleep(nap),
        }
        wake_finished(&mut waiters, gate);
    }
}

fn wake_finished(waiters: &mut Vec<Weak<dyn Waiter>>, gate: &Gate) {
    let mut wakers = Vec::new();
    let pass = gate.enter();
    waiters.retain(|waiter| {
        waiter.upgrade().is_some_and(|waiter| {
            // Work that panics here does so again when its future is polled.
            let is_pending = survive(|| waiter.is_pending()).unwrap_or(false);
            if !is_pending {
                wakers.extend(waiter.take_waker());
            }
            is_pending
        })
    });
    drop(pass);
    for waker in wakers {
        survive(|| waker.wake());
    }
}
