//! Tells a queue whether anything else of ours has gone to its domain since its last command.
//!
//! Streams share hardware queues, so such work may lie between a marker and the next command, which
//! then cannot use that marker as its start. The count guards no memory, so its ordering is relaxed.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The bits below this count the turns in progress, and the rest count all that ever began.
const BEGUN: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Traffic {
    count: AtomicU64,
    /// Until a queue asks, spans are spared the shared write.
    watched: AtomicBool,
}

/// A stretch during which one thread enqueues.
pub(crate) struct Turn<'a> {
    traffic: &'a Traffic,
    before: u64,
}

/// Names a [`Turn`] that has ended.
#[derive(Clone, Copy)]
pub(crate) struct PastTurn(u64);

impl Traffic {
    pub(crate) fn watch(&self) {
        self.watched.store(true, Relaxed);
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
        Turn {
            traffic: self,
            before: self.count.fetch_add(BEGUN + 1, Relaxed),
        }
    }
}

impl Turn<'_> {
    /// Whether nothing else was enqueued from the beginning of `past` to the beginning of this.
    #[inline]
    pub(crate) fn directly_follows(&self, past: PastTurn) -> bool {
        past.0.is_multiple_of(BEGUN) && self.before == past.0.wrapping_add(BEGUN)
    }

    #[inline]
    pub(crate) fn end(self) -> PastTurn {
        PastTurn(self.before)
    }
}

impl Drop for Turn<'_> {
    #[inline]
    fn drop(&mut self) {
        self.traffic.count.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anything_between_or_across_two_turns_parts_them() {
        let traffic = Traffic::default();
        traffic.watch();
        let follows_after = |between: &dyn Fn()| {
            let past = traffic.begin_turn().end();
            between();
            traffic.begin_turn().directly_follows(past)
        };
        assert!(follows_after(&|| ()));
        assert!(!follows_after(&|| traffic.note()));
        assert!(!follows_after(&|| drop(traffic.begin_turn())));

        let across = traffic.begin_turn();
        assert!(!follows_after(&|| ()));
        drop(across);
        assert!(follows_after(&|| ()));
    }
}
