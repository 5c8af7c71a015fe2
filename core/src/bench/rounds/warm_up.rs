//! What comes before the first round: loading each candidate's code, and sizing its batches.

use std::time::Duration;

use super::{Goal, Rounds, empty_launch, survive};
use crate::backend::{Error, Result, Stream};
use crate::bench::entry::{Entry, MAX_STALLS, State};
use crate::bench::sampler::{MAX_LAUNCHES, Plan, Sampler, WarmUp, times_in_batch};
use crate::bench::{BenchError, Candidate, Mode};

impl<'a, 'work, S: Stream, E> Rounds<'a, 'work, S, E> {
    pub(in crate::bench) fn warm_up(
        mut sampler: Sampler<'a, S>,
        goal: Goal,
        candidates: &'a mut [Candidate<'work, S, E>],
    ) -> Result<Self, BenchError<E>> {
        let (began, settings) = (sampler.now(), sampler.settings);
        let empty = sampler
            .warm_up(&mut empty_launch(), None)
            .map_err(Error::from)?;
        let (bare_markers, launches_block) = time_bare_markers(&mut sampler)?;

        let duration = (!goal.is_fixed()).then_some(settings.warm_up / candidates.len() as u32);
        let is_alone = candidates.len() == 1;
        let mut warm_ups = Vec::new();
        for (index, candidate) in candidates.iter_mut().enumerate() {
            warm_ups.push(match sampler.warm_up(candidate, duration) {
                Err(error) if is_alone => return Err(error.named(candidate.name())),
                Err(error) => Err(survive(&mut sampler, index, candidate.name(), error)?),
                found => found,
            });
        }

        let slowest = warm_ups.iter().flatten().map(|found| found.cost).max();
        let launches = match (settings.mode, slowest) {
            (Mode::Warm | Mode::Cold, _) => 1,
            (_, Some(cost)) if !goal.is_fixed() => times_in_batch(cost).clamp(2, MAX_LAUNCHES),
            _ => MAX_LAUNCHES,
        };
        let tick = sampler.stream.domain().quirks().tick;
        let entries = candidates.iter().zip(warm_ups).map(|(candidate, found)| {
            let warm_up = *found.as_ref().unwrap_or(&WarmUp::NONE);
            let cost = if goal.is_fixed() {
                Duration::MAX
            } else {
                warm_up.cost
            };
            let plan = sampler.plan(candidate, cost, launches);
            let mut entry = Entry::new(warm_up, plan, !launches_block, tick);
            entry.state = found.map_or_else(State::Failed, |_| State::Running);
            entry
        });
        let floor_plan = sampler.plan(&empty_launch(), empty.cost, launches);
        Ok(Self {
            entries: entries.collect(),
            floor: Entry::new(empty, floor_plan, !launches_block, tick),
            sampler,
            goal,
            candidates,
            bare_markers,
            launches_block,
            batches: 0,
            late_batches: 0,
            began,
        })
    }
}

/// The time between two markers with nothing between them, and whether launches block.
///
/// None of the program's code runs behind this gate. If it keeps timing out all the same, the launch
/// of the gate itself is waiting for the gate to end.
fn time_bare_markers<S: Stream>(sampler: &mut Sampler<'_, S>) -> Result<(Option<f64>, bool)> {
    let mut nothing = Candidate::new("", |_: &S| Ok::<_, Error>(()));
    let plan = Plan {
        samples: MAX_LAUNCHES,
        launches: 1,
        lead_ins: 1,
    };
    for _ in 0..MAX_STALLS {
        let batch = sampler.batch(&mut nothing, plan, true)?;
        if !batch.gate_timed_out {
            return Ok((batch.median(), false));
        }
    }
    Ok((None, true))
}
