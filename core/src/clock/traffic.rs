//! Tells a queue whether anything else of ours has gone to its domain since its last command.
//!
//! Streams share hardware queues, so such work may lie between a marker and the next command, which
//! then cannot use that marker as its start. The count guards no memory, so its ordering is relaxed.

use std::sync::atomic::Ordering::Relaxed;
#[cfg(not(all(test, gputick_loom)))]
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

#[cfg(all(test, gputick_loom))]
use loom::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// The bits below this count the turns in progress, and the rest count all that ever began.
const BEGUN: u64 = 1 << 20;

/// A shared write is dear beside a launch, so nothing is counted until a queue asks, and the turns
/// of a queue that is alone are not.
#[derive(Default)]
pub(crate) struct Traffic {
    count: AtomicU64,
    watched: AtomicBool,
    queues: AtomicUsize,
}

/// A stretch during which one queue enqueues.
pub(crate) struct Turn<'a> {
    counted_in: Option<&'a Traffic>,
    before: u64,
}

/// The count that a [`Turn`] leaves, if it had the domain to itself.
#[derive(Clone, Copy)]
pub(crate) struct PastTurn(u64);

impl Traffic {
    /// Adds a queue, which `watches` if it will ask whether its turns follow each other.
    pub(crate) fn join(&self, watches: bool) {
        self.queues.fetch_add(1, Relaxed);
        self.watched.fetch_or(watches, Relaxed);
    }

    pub(crate) fn leave(&self) {
        self.queues.fetch_sub(1, Relaxed);
    }

    /// Notes something that was enqueued outside any turn.
    #[inline]
    pub(crate) fn note(&self) {
        if self.watched.load(Relaxed) {
            self.count.fetch_add(BEGUN, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn begin_turn(&self) -> Turn<'_> {
        let counted = self.queues.load(Relaxed) > 1 && self.watched.load(Relaxed);
        Turn {
            counted_in: counted.then_some(self),
            before: if counted {
                self.count.fetch_add(BEGUN + 1, Relaxed)
            } else {
                self.count.load(Relaxed)
            },
        }
    }
}

impl Turn<'_> {
    /// Whether nothing else was enqueued from the beginning of `past` to the beginning of this.
    #[inline]
    pub(crate) fn directly_follows(&self, past: PastTurn) -> bool {
        self.before == past.0 && past.0.is_multiple_of(BEGUN)
    }

    #[inline]
    pub(crate) fn end(self) -> PastTurn {
        let own = self.counted_in.map_or(0, |_| BEGUN);
        PastTurn(self.before.wrapping_add(own))
    }
}

impl Drop for Turn<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(traffic) = self.counted_in {
            traffic.count.fetch_sub(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anything_between_or_across_two_turns_parts_them() {
        let traffic = Traffic::default();
        traffic.join(true);
        let follows_after = |between: &dyn Fn()| {
            let past = traffic.begin_turn().end();
            between();
            traffic.begin_turn().directly_follows(past)
        };
        assert!(follows_after(&|| ()));
        assert!(!follows_after(&|| traffic.note()));

        traffic.join(false);
        assert!(follows_after(&|| ()));
        assert!(!follows_after(&|| drop(traffic.begin_turn())));

        let across = traffic.begin_turn();
        assert!(!follows_after(&|| ()));
        drop(across);
        assert!(follows_after(&|| ()));
    }

    #[cfg(gputick_loom)]
    #[test]
    fn work_between_two_turns_parts_them_in_all_interleavings() {
        use loom::sync::{Arc, Mutex};

        loom::model(|| {
            // The driver's lock puts all that is enqueued in one order.
            let (traffic, driver) = (
                Arc::new(Traffic::default()),
                Arc::new(Mutex::new(String::new())),
            );
            (0..2).for_each(|_| traffic.join(true));
            let other_queue = loom::thread::spawn({
                let (traffic, driver) = (traffic.clone(), driver.clone());
                move || {
                    let _turn = traffic.begin_turn();
                    driver.lock().unwrap().push('x');
                }
            });

            let first = traffic.begin_turn();
            driver.lock().unwrap().push('a');
            let first = first.end();
            let came_between = *driver.lock().unwrap() == "ax";
            assert!(!(came_between && traffic.begin_turn().directly_follows(first)));
            other_queue.join().unwrap();
        });
    }
}
