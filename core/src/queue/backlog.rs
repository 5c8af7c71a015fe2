//! Decides which of a queue's held commands may go next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// A held command's place in its queue.
pub(super) type Ticket = u64;

/// How a command is ordered with the rest of its queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// It follows only earlier fences.
    Free,
    /// As `Free`, and every later command follows it.
    Fence,
    /// A fence that follows every earlier command. All commands of an in-order queue are such.
    Total,
}

struct Entry<T> {
    order: Order,
    /// How many of its dependencies are still on the host.
    blockers: usize,
    /// `None` once it has been taken. It keeps its place until it is removed.
    command: Option<T>,
}

pub(super) struct Backlog<T> {
    next: Ticket,
    entries: BTreeMap<Ticket, Entry<T>>,
    fences: BTreeSet<Ticket>,
    /// Those for which something has changed, so that nothing is ever scanned.
    candidates: VecDeque<Ticket>,
}

impl<T> Backlog<T> {
    pub(super) fn new() -> Self {
        Self {
            next: 0,
            entries: BTreeMap::new(),
            fences: BTreeSet::new(),
            candidates: VecDeque::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn next_ticket(&self) -> Ticket {
        self.next
    }

    /// Whether a new command need not wait for anything that is held.
    #[inline]
    pub(super) fn admits(&self, order: Order) -> bool {
        self.entries.is_empty() || self.is_turn_of(self.next, order)
    }

    pub(super) fn is_turn_of(&self, ticket: Ticket, order: Order) -> bool {
        let first = match order {
            Order::Total => self.entries.keys().next(),
            Order::Free | Order::Fence => self.fences.first(),
        };
        first.is_none_or(|&first| first >= ticket)
    }

    /// Holds `command` under the [next ticket](Self::next_ticket).
    pub(super) fn push(&mut self, order: Order, blockers: usize, command: T) {
        let entry = Entry {
            order,
            blockers,
            command: Some(command),
        };
        self.entries.insert(self.next, entry);
        if order != Order::Free {
            self.fences.insert(self.next);
        }
        self.candidates.push_back(self.next);
        self.next += 1;
    }

    /// Notes that one of a command's dependencies has left the host.
    pub(super) fn unblock(&mut self, ticket: Ticket) {
        if let Some(entry) = self.entries.get_mut(&ticket) {
            entry.blockers -= 1;
            self.candidates.push_back(ticket);
        }
    }

    /// A command that may go. Those behind it wait until it is [removed](Self::remove).
    pub(super) fn take_ready(&mut self) -> Option<(Ticket, T)> {
        loop {
            let ticket = self.candidates.pop_front()?;
            let is_ready = |it: &Entry<T>| it.blockers == 0 && self.is_turn_of(ticket, it.order);
            if self.entries.get(&ticket).is_some_and(is_ready)
                && let Some(command) = self.entries.get_mut(&ticket)?.command.take()
            {
                return Some((ticket, command));
            }
        }
    }

    /// Gives up a command's place, and returns the command if it was never taken.
    pub(super) fn remove(&mut self, ticket: Ticket) -> Option<T> {
        let entry = self.entries.remove(&ticket)?;
        if self.fences.remove(&ticket) && self.is_turn_of(ticket, Order::Fence) {
            let next_fence = self.fences.first().copied().unwrap_or(Ticket::MAX);
            let freed = self.entries.range(ticket..=next_fence);
            self.candidates.extend(freed.map(|(&ticket, _)| ticket));
        }
        self.candidates.extend(self.entries.keys().next());
        entry.command
    }
}
