use std::sync::atomic::Ordering::Relaxed;
#[cfg(not(all(test, gputick_loom)))]
use std::sync::atomic::{AtomicU64, AtomicUsize};

#[cfg(all(test, gputick_loom))]
use loom::sync::atomic::{AtomicU64, AtomicUsize};

/// An exact count that the first thread to use it can add to without a locked instruction.
///
/// That instruction would be a third of a sampled-out span's cost. The owner is the only writer of
/// its own part, so nothing is lost. A later thread can get its address only after it has exited.
#[derive(Debug, Default)]
pub(super) struct Counter {
    owner: AtomicUsize,
    by_owner: AtomicU64,
    by_others: AtomicU64,
}

impl Counter {
    pub(super) fn increment(&self) {
        thread_local!(static THREAD: u8 = const { 0 });
        self.increment_as(THREAD.with(|marker| std::ptr::from_ref(marker).addr()));
    }

    pub(super) fn add(&self, count: u64) {
        self.by_others.fetch_add(count, Relaxed);
    }

    fn increment_as(&self, thread: usize) {
        if self.owner.load(Relaxed) == thread {
            self.by_owner
                .store(self.by_owner.load(Relaxed) + 1, Relaxed);
        } else {
            self.increment_as_other(thread);
        }
    }

    #[inline(never)]
    fn increment_as_other(&self, thread: usize) {
        if self.owner.load(Relaxed) == 0 {
            // If another thread wins, this one is simply among the others.
            let _ = self.owner.compare_exchange(0, thread, Relaxed, Relaxed);
        }
        self.by_others.fetch_add(1, Relaxed);
    }

    pub(super) fn get(&self) -> u64 {
        self.by_owner.load(Relaxed) + self.by_others.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_increment_is_lost_among_threads_that_come_and_go() {
        let counter = Counter::default();
        for _ in 0..4 {
            std::thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| (0..100_000).for_each(|_| counter.increment()));
                }
            });
        }
        assert_eq!(counter.get(), 1_600_000);
    }

    #[cfg(gputick_loom)]
    #[test]
    fn no_increment_is_lost_in_any_interleavings() {
        loom::model(|| {
            let counter = loom::sync::Arc::new(Counter::default());
            let threads = [1, 2].map(|thread| {
                let counter = counter.clone();
                loom::thread::spawn(move || (0..3).for_each(|_| counter.increment_as(thread)))
            });
            for thread in threads {
                thread.join().unwrap();
            }
            assert_eq!(counter.get(), 6);
        });
    }
}
