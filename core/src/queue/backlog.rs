//! Decides which of a queue's held commands may go next.

use std::collections::{BTreeMap, BTreeSet};

use super::info::EventId;

/// How a command is ordered with the rest of its queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// It follows only earlier barriers.
    Free,
    /// As `Free`, and every later command follows it.
    Barrier,
    /// A barrier that follows every earlier command. All commands of an in-order queue are such.
    Total,
}

/// Enqueues a held command, or hands a host task to its executor.
pub(super) type Release = Box<dyn FnOnce() + Send>;

struct Entry<T> {
    command: T,
    order: Order,
    /// How many of its dependencies are still on the host.
    blockers: usize,
    /// `None` once it has been handed out. The command keeps its place until it is removed.
    release: Option<Release>,
}

/// Each change returns the releases of the commands that it has freed.
pub(super) struct Backlog<T> {
    entries: BTreeMap<EventId, Entry<T>>,
    barriers: BTreeSet<EventId>,
}

impl<T> Backlog<T> {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether a command that was submitted as `id` need not wait for anything that is held.
    pub(super) fn admits(&self, id: EventId, order: Order) -> bool {
        let first = match order {
            Order::Total => self.entries.keys().next(),
            Order::Free | Order::Barrier => self.barriers.first(),
        };
        first.is_none_or(|&first| first >= id)
    }

    /// The nearest held commands that one submitted as `id` follows by its place in the queue.
    pub(super) fn ahead_of(&self, id: EventId, order: Order) -> Vec<&T> {
        if order != Order::Total {
            let barrier = self.barriers.range(..id).next_back();
            return Vec::from_iter(barrier.map(|id| &self.entries[id].command));
        }
        let mut ahead = Vec::new();
        for (_, entry) in self.entries.range(..id).rev() {
            ahead.push(&entry.command);
            if entry.order == Order::Total {
                break;
            }
        }
        ahead
    }

    pub(super) fn order_of(&self, id: EventId) -> Option<Order> {
        Some(self.entries.get(&id)?.order)
    }

    /// Holds a command until it has been [unblocked](Self::unblock) `blockers` times.
    pub(super) fn push(
        &mut self,
        id: EventId,
        command: T,
        order: Order,
        blockers: usize,
        release: Release,
    ) {
        let entry = Entry {
            command,
            order,
            blockers,
            release: Some(release),
        };
        self.entries.insert(id, entry);
        if order != Order::Free {
            self.barriers.insert(id);
        }
    }

    pub(super) fn unblock(&mut self, id: EventId) -> Option<Release> {
        self.entries.get_mut(&id)?.blockers -= 1;
        self.take_if_ready(id)
    }

    /// Gives up a command's place. Also returns its own release, if that was never handed out.
    pub(super) fn remove(&mut self, id: EventId) -> (Vec<Release>, Option<Release>) {
        let own = self.entries.remove(&id).and_then(|entry| entry.release);
        let mut next = Vec::from_iter(self.entries.keys().next().copied());
        if self.barriers.remove(&id) && self.admits(id, Order::Free) {
            let end = self.barriers.first().copied().unwrap_or(EventId::MAX);
            next.extend(self.entries.range(id..=end).map(|(&id, _)| id));
        }
        let freed = next.into_iter().filter_map(|id| self.take_if_ready(id));
        (freed.collect(), own)
    }

    fn take_if_ready(&mut self, id: EventId) -> Option<Release> {
        let entry = self.entries.get(&id)?;
        if entry.blockers > 0 || !self.admits(id, entry.order) {
            return None;
        }
        self.entries.get_mut(&id)?.release.take()
    }
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self {
            entries: BTreeMap::new(),
            barriers: BTreeSet::new(),
        }
    }
}
