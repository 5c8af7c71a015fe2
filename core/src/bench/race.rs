//! Stops sampling the candidates that have clearly lost.
//!
//! Before each round, the candidate with the least time so far is named the leader. In the round,
//! each other candidate's *evidence*, which starts at 1, is multiplied by `1 + STAKE` if it is slower
//! than the leader and by `1 − STAKE` if not. The true best is slower with a chance of at most ½,
//! whoever leads, so its evidence is not expected to grow. By Ville's inequality, the chance that it
//! *ever* reaches `1 / risk` is then at most `risk`: however often we look, however many candidates
//! there are, and whatever the shape of the noise.

use super::comparison::risk_per_pair;
use super::entry::{Entry, State};
use super::settings::Settings;

/// Five rounds lost are enough at a confidence of 95%, and one round won undoes three.
const STAKE: f64 = 0.85;

/// The running candidate with the least time so far.
pub(super) fn leader<E>(entries: &[Entry<E>]) -> Option<usize> {
    let running = (entries.iter().enumerate()).filter(|(_, entry)| entry.is_running());
    let times = running.map(|(index, entry)| (index, entry.time()));
    let least = times.min_by(|(_, ours), (_, theirs)| ours.total_cmp(theirs));
    least.map(|(index, _)| index)
}

/// Counts `round` for or against each candidate. `leader` was named before it began.
pub(super) fn weigh<E>(entries: &mut [Entry<E>], leader: usize, round: usize) {
    let Some(to_beat) = entries[leader].readings.in_round(round) else {
        return;
    };
    for (index, entry) in entries.iter_mut().enumerate() {
        if let Some(time) = entry.readings.in_round(round)
            && index != leader
        {
            entry.evidence += if time > to_beat { STAKE } else { -STAKE }.ln_1p();
        }
    }
}

/// Drops each candidate that has the evidence against it, and is also surely slower than `leader` by
/// more than the precision. The second condition keeps candidates that are alike in the race.
pub(super) fn drop_losers<E>(
    entries: &mut [Entry<E>],
    leader: usize,
    rounds: usize,
    settings: &Settings,
) {
    let enough = -(1.0 - settings.confidence).ln();
    // An interval needs five rounds, and from there on these shares of the risk add up to 1.
    let share = 4.0 / (rounds * (rounds - 1)).max(4) as f64;
    let risk = share * risk_per_pair(settings.confidence, entries.len());
    let margin = settings.tolerance(entries[leader].time());
    for index in 0..entries.len() {
        let entry = &entries[index];
        let has_lost = entry.is_running()
            && entry.evidence >= enough
            && (entry.readings.minus(&entries[leader].readings, risk))
                .is_some_and(|behind| behind.is_confident && behind.low > margin);
        if has_lost {
            entries[index].state = State::LostTo(leader);
        }
    }
}

/// Lets those that lost to a candidate which has since failed back into the race.
pub(super) fn readmit<E>(entries: &mut [Entry<E>], failed: usize) {
    for entry in entries {
        if matches!(entry.state, State::LostTo(winner) if winner == failed) {
            (entry.state, entry.evidence) = (State::Running, 0.0);
        }
    }
}
