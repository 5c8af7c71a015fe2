//! A thread that reads results back, for programs that would rather not do it themselves.

mod future;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use self::future::Waiter;
pub use self::future::When;
use crate::profiler::{Doorbell, Profiler, Record};
use crate::recorder::Completion;

/// The thread never polls more often than this.
const SHORTEST_NAP: Duration = Duration::from_micros(20);

type Sink = Box<dyn FnMut(&[Record]) + Send>;

/// A thread that collects from profilers, and completes futures. It sleeps while nothing is pending.
///
/// This is the only thread that gputick ever starts. Dropping the collector tells the thread to
/// collect once more and end, and does not wait for that; [`stop`](Self::stop) does. Futures that
/// are still pending keep it going until they complete or are dropped.
pub struct Collector {
    link: Link,
    thread: Option<JoinHandle<()>>,
}

/// The way to the collector's thread.
#[derive(Clone)]
struct Link {
    inbox: Arc<Mutex<Inbox>>,
    /// The thread holds it alone while it may call a driver, and pauses share it.
    working: Arc<RwLock<()>>,
    doorbell: Doorbell,
    process: Process,
}

/// The process that the thread runs in. A collector may be older than every backend, so it cannot
/// rely on them to notice a fork.
#[derive(Clone, Copy)]
struct Process(u32);

impl Process {
    fn is_current(self) -> bool {
        self.0 == std::process::id()
    }
}

#[derive(Default)]
struct Inbox {
    profilers: Vec<(Profiler, Sink)>,
    waiters: Vec<Weak<dyn Waiter>>,
    stopping: bool,
}

impl Link {
    /// A forked child has no thread to send to, and must leave the inherited lock alone.
    fn send(&self, change: impl FnOnce(&mut Inbox)) {
        if self.is_alive() {
            change(&mut self.inbox.lock());
            self.doorbell.ring();
        }
    }

    fn is_alive(&self) -> bool {
        self.process.is_current()
    }
}

impl Collector {
    /// Starts the thread, which collects every `interval` while spans are pending.
    ///
    /// # Errors
    /// When the operating system cannot start a thread.
    pub fn spawn(interval: Duration) -> std::io::Result<Self> {
        let (inbox, working) = (Arc::default(), Arc::default());
        let (doorbell, rings) = Doorbell::new();
        let worker = Worker {
            doorbell: doorbell.clone(),
            rings,
            inbox: Arc::clone(&inbox),
            working: Arc::clone(&working),
            interval,
            work: Inbox::default(),
        };
        let builder = thread::Builder::new().name("gputick".into());
        let handle = builder.spawn(move || worker.run())?;
        let link = Link {
            inbox,
            working,
            doorbell,
            process: Process(std::process::id()),
        };
        Ok(Self {
            link,
            thread: Some(handle),
        })
    }

    /// Collects from `profiler` from now on, and hands each batch of records, empty or not, to
    /// `sink` on the collector's thread. A sink that panics loses that batch, and is given the next.
    ///
    /// The thread keeps both until it ends.
    pub fn collect_from(&self, profiler: &Profiler, sink: impl FnMut(&[Record]) + Send + 'static) {
        self.link
            .send(|inbox| inbox.profilers.push((profiler.clone(), Box::new(sink))));
    }

    /// A future of `work`'s outcome. Any executor can run it; it neither blocks nor spins.
    ///
    /// In a forked child, which has no thread to wake it, it does spin.
    pub fn when<C: Completion>(&self, work: C) -> When<C> {
        When::new(work, &self.link)
    }

    /// Keeps the thread from calling any driver while `action` runs, on the calling thread.
    /// Pauses may nest and overlap.
    pub fn pause_for<T>(&self, action: impl FnOnce() -> T) -> T {
        let _working = self
            .link
            .is_alive()
            .then(|| self.link.working.read_recursive());
        action()
    }

    /// **Blocks** until the thread has collected what has finished, and has ended, which it does
    /// only once no future is pending.
    pub fn stop(mut self) {
        let thread = self.thread.take().filter(|_| self.link.is_alive());
        drop(self);
        if let Some(thread) = thread {
            // The thread catches the program's panics, so there is none to pass on.
            let _ = thread.join();
        }
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.link.send(|inbox| inbox.stopping = true);
        if !self.link.is_alive() {
            // The thread does not exist here, so it must not be detached.
            std::mem::forget(self.thread.take());
        }
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").finish_non_exhaustive()
    }
}

struct Worker {
    doorbell: Doorbell,
    rings: Receiver<()>,
    inbox: Arc<Mutex<Inbox>>,
    working: Arc<RwLock<()>>,
    interval: Duration,
    work: Inbox,
}

impl Worker {
    fn run(mut self) {
        let mut collected = Instant::now();
        let mut newest_waiter = collected;
        loop {
            if self.read_inbox() {
                newest_waiter = Instant::now();
            }
            let mut idle = false;
            if self.work.stopping || collected.elapsed() >= self.interval {
                collected = Instant::now();
                idle = !self.collect() && self.ask_to_be_woken();
            }
            self.wake_finished();

            let until_collection = self.interval.saturating_sub(collected.elapsed());
            let nap = if !self.work.waiters.is_empty() {
                // As with a blocking wait, the overshoot is a small share of the time waited.
                (newest_waiter.elapsed() / 16).min(until_collection)
            } else if self.work.stopping {
                return;
            } else if idle {
                Duration::MAX
            } else {
                until_collection
            };
            // Rung or timed out, there is the same to do.
            let _ = self.rings.recv_timeout(nap.max(SHORTEST_NAP));
        }
    }

    fn wake_finished(&mut self) {
        let mut wakers = Vec::new();
        let working = self.working.write();
        self.work.waiters.retain(|waiter| {
            waiter.upgrade().is_some_and(|waiter| {
                // Work that panics here does so again when its future is polled.
                let pending = survive(|| waiter.is_pending()).unwrap_or(false);
                if !pending {
                    wakers.extend(waiter.take_waker());
                }
                pending
            })
        });
        drop(working);
        for waker in wakers {
            survive(|| waker.wake());
        }
    }

    /// Returns whether every profiler is idle, and will ring when it no longer is.
    fn ask_to_be_woken(&self) -> bool {
        let mut profilers = self.work.profilers.iter();
        profilers.all(|(profiler, _)| profiler.ring_on_work(&self.doorbell))
    }

    /// Returns whether there were new futures.
    fn read_inbox(&mut self) -> bool {
        let mut inbox = self.inbox.lock();
        let new_waiters = !inbox.waiters.is_empty();
        self.work.profilers.append(&mut inbox.profilers);
        self.work.waiters.append(&mut inbox.waiters);
        self.work.stopping = inbox.stopping;
        new_waiters
    }

    /// Returns whether there were any records.
    fn collect(&mut self) -> bool {
        let mut any = false;
        for (profiler, sink) in &mut self.work.profilers {
            let working = self.working.write();
            let records = profiler.collect();
            drop(working);
            any |= !records.is_empty();
            survive(move || sink(&records));
        }
        any
    }
}

/// Runs the program's code. The panic hook reports a panic, and others still need this thread.
fn survive<T>(action: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(action)).ok()
}
