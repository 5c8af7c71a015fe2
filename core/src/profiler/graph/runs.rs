//! Sorts one graph's entries of the log into replays. There is no device in here.
//!
//! The replays of one executable run one after another, so each stamp's nth run belongs to the nth
//! replay. Replays of several executables can pass each other. Launch ids tell those apart, if the
//! device has them and the stamps make a chain. A replay that is in any doubt is given up.

use std::cell::OnceCell;
use std::ops::Range;

use crate::backend::ErrorKind;
use crate::backend::graph::Entry;
use crate::profiler::SpanId;

/// What became of some replays.
pub(super) enum Outcome {
    /// It has a time for every stamp.
    Finished(Run),
    Lost(Range<u64>, ErrorKind),
}

/// Why replays whose entries were overwritten are lost.
pub(super) const OVERWRITTEN: ErrorKind = ErrorKind::LimitReached;
/// Why replays that cannot be told apart are lost.
pub(super) const ENTANGLED: ErrorKind = ErrorKind::InvalidReading;

/// A replay that has begun.
pub(super) struct Run {
    pub(super) number: u64,
    /// The id of its first span, once one is asked for. The others follow.
    pub(super) first_id: OnceCell<SpanId>,
    /// What each stamp read, in nanoseconds.
    pub(super) nanos: Vec<Option<u64>>,
    announced: Vec<bool>,
    unannounced: usize,
    /// The stamps that have yet to read the clock, with their positions in the log.
    waiting: Vec<(usize, u64)>,
    /// The launch id of its first stamp, where that can tell its entries from others'.
    launch_id: Option<u32>,
}

/// One graph's replays.
#[derive(Default)]
pub(super) struct Runs {
    stamps: usize,
    is_chain: bool,
    pub(super) open: Vec<Run>,
    /// How many have begun, as far as the entries so far tell.
    pub(super) begun: u64,
    /// One past the number of the latest that was lost, whose entries may still come.
    lost_below: u64,
    /// The log went round, and no replay has been whole since.
    overwritten: bool,
    pub(super) outcomes: Vec<Outcome>,
}

impl Runs {
    pub(super) fn new(stamps: usize, is_chain: bool) -> Self {
        Self {
            stamps,
            is_chain,
            ..Self::default()
        }
    }

    /// Takes an entry of the graph's `stamp`th stamp. Its run counts from zero.
    pub(super) fn add(
        &mut self,
        entry: Entry,
        stamp: usize,
        nanos_at: impl Fn(u64) -> Option<u64>,
    ) {
        if entry.run >= self.begun {
            self.poll(&nanos_at);
            let stamps = self.stamps;
            let launch_id = (self.is_chain && stamp == 0).then_some(entry.launch_id);
            let is_apart = |run: &Run| run.launch_id.zip(launch_id).is_some_and(|(a, b)| a != b);
            self.lose_open(self.cause(), |run| !is_apart(run));
            self.lose_until(entry.run, OVERWRITTEN);
            self.begun += 1;
            self.open.push(Run {
                number: entry.run,
                first_id: OnceCell::new(),
                nanos: vec![None; stamps],
                announced: vec![false; stamps],
                unannounced: stamps,
                waiting: Vec::new(),
                launch_id,
            });
        }
        let distance = |id: u32| entry.launch_id.wrapping_sub(id) & Entry::LAUNCH_ID_MASK;
        let nearest = self
            .open
            .iter_mut()
            .min_by_key(|run| run.launch_id.map(distance));
        match nearest.filter(|run| entry.run >= self.lost_below && !run.announced[stamp]) {
            Some(run) => {
                run.announced[stamp] = true;
                run.unannounced -= 1;
                run.waiting.push((stamp, entry.position));
            }
            None => self.lose_open(self.cause(), |_| true),
        }
        self.poll(nanos_at);
    }

    /// Fills in the stamps that have read the clock by now, and finishes the replays that are whole.
    pub(super) fn poll(&mut self, nanos_at: impl Fn(u64) -> Option<u64>) {
        for run in &mut self.open {
            run.waiting.retain(|&(stamp, position)| {
                run.nanos[stamp] = nanos_at(position);
                run.nanos[stamp].is_none()
            });
        }
        let is_whole = |run: &mut Run| run.unannounced == 0 && run.waiting.is_empty();
        for run in self.open.extract_if(.., is_whole) {
            self.overwritten = false;
            self.outcomes.push(Outcome::Finished(run));
        }
    }

    /// Notes that the log has lost entries, which the open replays may need.
    pub(super) fn note_overwritten(&mut self) {
        self.overwritten = true;
        self.lose_open(OVERWRITTEN, |_| true);
    }

    /// Gives up the replays that lack an entry which is no longer in the log. `runs` is how often
    /// each stamp had run before the log was read to its end.
    pub(super) fn settle(&mut self, runs: &[u64]) {
        self.lose_open(OVERWRITTEN, |run| {
            let mut stamps = runs.iter().zip(&run.announced);
            stamps.any(|(&runs, announced)| runs > run.number && !announced)
        });
        self.lose_until(runs.iter().copied().max().unwrap_or(0), OVERWRITTEN);
    }

    /// Gives up the open replays, and those before `end` that have not begun.
    pub(super) fn fail(&mut self, end: u64, cause: ErrorKind) {
        self.lose_open(cause, |_| true);
        self.lose_until(end, cause);
    }

    fn cause(&self) -> ErrorKind {
        if self.overwritten {
            OVERWRITTEN
        } else {
            ENTANGLED
        }
    }

    fn lose_open(&mut self, cause: ErrorKind, is_lost: impl Fn(&Run) -> bool) {
        for run in self.open.extract_if(.., |run| is_lost(run)) {
            self.lost_below = self.lost_below.max(run.number + 1);
            self.outcomes
                .push(Outcome::Lost(run.number..run.number + 1, cause));
        }
    }

    fn lose_until(&mut self, end: u64, cause: ErrorKind) {
        if end > self.begun {
            self.outcomes.push(Outcome::Lost(self.begun..end, cause));
            (self.begun, self.lost_below) = (end, end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_that_is_still_waiting_holds_up_only_its_own_replay() {
        let mut runs = Runs::new(2, true);
        let entry = |position, run, launch_id| Entry {
            position,
            index: 0,
            run,
            launch_id,
        };
        let all_but_the_second = |position| (position != 1).then_some(position);
        for (entry, stamp) in [
            (entry(0, 0, 10), 0),
            (entry(1, 0, 12), 1),
            (entry(2, 1, 20), 0),
            (entry(3, 1, 22), 1),
        ] {
            runs.add(entry, stamp, all_but_the_second);
        }
        assert_eq!(
            (runs.outcomes.len(), &runs.open[0].nanos[..]),
            (1, &[Some(0), None][..])
        );

        runs.poll(Some);
        let finished = runs.outcomes.iter().map(|outcome| match outcome {
            Outcome::Finished(run) => run.nanos.clone(),
            Outcome::Lost(..) => Vec::new(),
        });
        assert!(finished.eq([[Some(2), Some(3)], [Some(0), Some(1)]]));
    }
}
