use std::collections::VecDeque;
use std::sync::Arc;

use super::MarkerId;
use crate::clock::{Base, Clock};

/// The base events that a stream's pending markers need, which this keeps alive.
///
/// Consecutive markers share an entry, so a marker costs no reference count.
#[derive(Default)]
pub(super) struct Bases {
    /// Each base, with the first marker that was recorded while it was the newest.
    runs: VecDeque<(MarkerId, Arc<Base>)>,
    renewals_seen: u64,
}

/// The bases that are likely to lie nearest to one marker.
#[derive(Clone, Copy)]
pub(super) struct Candidates<'a> {
    /// The newest when the marker was recorded: near if it ran promptly.
    own: &'a Base,
    /// The newest now: near if the marker is being read promptly.
    newest: &'a Base,
}

impl Bases {
    /// Takes up the clock's newest base, for `first` and later markers.
    #[inline]
    pub(super) fn follow(&mut self, clock: &Clock, first: MarkerId) {
        if clock.renewals() != self.renewals_seen {
            self.take_up(clock, first);
        }
    }

    #[cold]
    fn take_up(&mut self, clock: &Clock, first: MarkerId) {
        self.renewals_seen = clock.renewals();
        if let Some(base) = clock.newest_base() {
            if self.runs.back().is_some_and(|(run, _)| *run == first) {
                self.runs.pop_back();
            }
            self.runs.push_back((first, base));
        }
    }

    /// The candidates for `oldest`, the oldest pending marker. Earlier bases are let go.
    #[inline]
    pub(super) fn candidates(&mut self, oldest: MarkerId) -> Option<Candidates<'_>> {
        while self.runs.get(1).is_some_and(|(run, _)| *run <= oldest) {
            self.runs.pop_front();
        }
        Some(Candidates {
            own: &self.runs.front()?.1,
            newest: &self.runs.back()?.1,
        })
    }
}

impl<'a> Candidates<'a> {
    /// The one that places host time `time` more tightly.
    #[inline]
    pub(super) fn best_at(self, time: i64) -> &'a Base {
        let (own, newest) = (&self.own.tie, &self.newest.tie);
        let newest_is_better = !std::ptr::eq(self.own, self.newest)
            && own.epoch == newest.epoch
            && newest.width_at(time) < own.width_at(time);
        if newest_is_better {
            self.newest
        } else {
            self.own
        }
    }
}
