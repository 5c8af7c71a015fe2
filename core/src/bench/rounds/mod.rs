//! Gives the candidates their turns, and decides when to stop.

mod warm_up;

use std::time::Duration;

use super::comparison::Outcome;
use super::entry::{Entry, Run, State};
use super::error::{OPERATION, refusal, with_name};
use super::measurement::nanos;
use super::sampler::{Plan, SLOW, Sampler};
use super::{BenchError, Candidate, Comparison, Stop, Warning, race, steadiness};
use crate::backend::{Error, ErrorKind, Result, Stream, Timestamp};

/// Fewer would give an interval, but could not show a shift in the device's speed.
const MIN_ROUNDS: usize = 8;
/// Rounds of a short kernel are so quick that a few may agree by luck, and more cost little.
const MIN_TIME: Duration = Duration::from_millis(2);
/// A launch that is slow one time in ten all but surely shows among this many.
const MIN_LAUNCHES: usize = 40;
/// Half as many will do once sampling has taken this long.
const LONG_RUN: Duration = Duration::from_millis(200);
/// Bounds the memory of each candidate.
pub(super) const MAX_SAMPLES: usize = 1_000_000;
/// Another kernel's caches cannot make a [`SLOW`] launch this many times as long.
const FAR_BEHIND: f64 = 1.2;
/// Work that takes the host this long to enqueue could outlast the gate, with its lead-ins.
const SLOW_HOST: Duration = Duration::from_millis(5);
/// A sample this long may be hundreds of launches. Its lead-ins run before the gate closes, since
/// the driver might not queue them all behind it.
const LONG_SAMPLE_NANOS: f64 = 250e3;
/// The device counts as shared if one batch in this many starts late.
const LATE_BATCHES: usize = 4;

/// How far a measurement has come, for [`Bench::on_progress`](super::Bench::on_progress).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Samples so far, of all candidates.
    pub samples: usize,
    /// How many candidates are still being sampled.
    pub running: usize,
    /// Time spent on the samples.
    pub elapsed: Duration,
    /// When sampling will stop, unless it is precise enough sooner. It falls as candidates lose.
    pub limit: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Precision,
    /// At least this many samples.
    Samples(usize),
    /// Exactly this many rounds, whose launches do not depend on any reading.
    Fixed(usize),
}

impl Goal {
    fn is_fixed(self) -> bool {
        matches!(self, Self::Fixed(_))
    }
}

pub(super) struct Rounds<'a, 'work, S, E> {
    sampler: Sampler<'a, S>,
    goal: Goal,
    candidates: &'a mut [Candidate<'work, S, E>],
    /// In the order of the candidates.
    entries: Vec<Entry<E>>,
    floor: Entry<E>,
    /// Nanoseconds between two markers with nothing between them.
    bare_markers: Option<f64>,
    launches_block: bool,
    batches: usize,
    late_batches: usize,
    began: Timestamp,
}

fn empty_launch<'a, S: Stream>() -> Candidate<'a, S> {
    Candidate::new("", |stream: &S| stream.spin(Duration::ZERO))
}

fn invalid_readings() -> Error {
    Error::new(ErrorKind::InvalidReading, OPERATION)
}

impl<S: Stream, E> Rounds<'_, '_, S, E> {
    pub(super) fn take(
        mut self,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<Comparison<E>, BenchError<E>> {
        let (began, settings) = (self.sampler.now(), self.sampler.settings);
        let is_race = settings.race && self.goal == Goal::Precision;
        let mut order = fastrand::Rng::with_seed(settings.seed);
        let mut leader = race::leader(&self.entries);
        let mut rounds = 0;
        let stop = loop {
            let rival = leader.filter(|_| is_race);
            self.round(rounds, rival, &mut order)?;
            if let Some(rival) = rival {
                race::weigh(&mut self.entries, rival, rounds);
            }
            rounds += 1;

            // A look sorts all rounds, so a long run looks less often.
            let is_look = rounds % (rounds.next_power_of_two() / 32).max(1) == 0;
            if is_look && !self.goal.is_fixed() {
                self.fail_those_that_enqueue_nothing(MIN_ROUNDS / 2);
                leader = race::leader(&self.entries);
                if let Some(leader) = leader.filter(|_| is_race) {
                    race::drop_losers(&mut self.entries, leader, rounds, &settings);
                }
            }
            let progress = self.progress(began);
            on_progress(progress);
            if let Some(stop) = self.reason_to_stop(rounds, is_look, progress) {
                break stop;
            }
        };
        self.finish(stop)
    }

    fn running(&self) -> impl Iterator<Item = &Entry<E>> {
        self.entries.iter().filter(|entry| entry.is_running())
    }

    /// Runs a batch of each running candidate, and one of empty launches.
    fn round(
        &mut self,
        round: usize,
        leader: Option<usize>,
        order: &mut fastrand::Rng,
    ) -> Result<(), BenchError<E>> {
        let running = (0..self.entries.len()).filter(|&index| self.entries[index].is_running());
        let mut turns: Vec<_> = running.map(Some).chain([None]).collect();
        order.shuffle(&mut turns);
        for turn in turns {
            let Some(index) = turn else {
                self.floor_turn(round)?;
                continue;
            };
            if let Err(mut error) = self.turn(index, round, leader) {
                if let [_, _, ..] = self.candidates {
                    error = survive(
                        &mut self.sampler,
                        index,
                        self.candidates[index].name(),
                        error,
                    )?;
                }
                self.fail(index, error);
            }
        }
        Ok(())
    }

    fn turn(
        &mut self,
        index: usize,
        round: usize,
        leader: Option<usize>,
    ) -> Result<(), BenchError<E>> {
        let mut plan = self.entries[index].plan.in_round(round);
        if !self.goal.is_fixed() && !self.needs_lead_in(index, round, leader) {
            plan.lead_ins = 0;
        }
        let is_long = self.latest(index, round) * f64::from(plan.launches) >= LONG_SAMPLE_NANOS;
        let (entry, before) = (&mut self.entries[index], self.sampler.now());
        let candidate = &mut self.candidates[index];
        let mut started_late = false;
        if is_long && plan.lead_ins > 0 {
            let lead_ins = Plan { samples: 0, ..plan };
            started_late = self.sampler.batch(candidate, lead_ins, false)?.started_late;
            plan.lead_ins = 0;
        }
        let batch = self.sampler.batch(candidate, plan, entry.gated)?;
        entry.spent += self.sampler.now() - before;
        entry.add(round, &batch);
        self.batches += 1;
        self.late_batches += usize::from(started_late || batch.started_late);
        if self.goal.is_fixed() {
            return Ok(());
        }
        if batch.gate_timed_out {
            // The batch may have been more than the driver would queue.
            entry.plan = Plan::one_sample(plan.launches);
        }
        if entry.has_no_valid_readings() {
            return Err(invalid_readings().into());
        }
        Ok(())
    }

    /// A candidate's raw time in the round before `round`, or else in the warm-up.
    fn latest(&self, index: usize, round: usize) -> f64 {
        let entry = &self.entries[index];
        let before = (round.checked_sub(1)).and_then(|round| entry.readings.in_round(round));
        before.unwrap_or(entry.warm_up.fastest)
    }

    /// A lead-in doubles the cost of slow work. It is spared where no other candidate evicts the
    /// caches, or where the work is too far behind the leader for the caches to matter.
    fn needs_lead_in(&self, index: usize, round: usize, leader: Option<usize>) -> bool {
        let latest = self.latest(index, round);
        let is_slow = latest >= SLOW.as_nanos() as f64;
        if self.running().nth(1).is_none() {
            return !is_slow && self.entries[index].warm_up.cost < SLOW_HOST;
        }
        !(is_slow && leader.is_some_and(|leader| latest > FAR_BEHIND * self.latest(leader, round)))
    }

    /// Every round needs a floor, so this tries until it has one.
    fn floor_turn(&mut self, round: usize) -> Result<()> {
        while self.floor.readings.in_round(round).is_none() {
            if self.floor.has_no_valid_readings() {
                return Err(invalid_readings());
            }
            let plan = self.floor.plan.in_round(round);
            let batch = (self.sampler).batch(&mut empty_launch(), plan, self.floor.gated)?;
            self.floor.add(round, &batch);
            self.batches += 1;
            self.late_batches += usize::from(batch.started_late);
        }
        Ok(())
    }

    fn fail(&mut self, index: usize, error: BenchError<E>) {
        self.entries[index].state = State::Failed(error);
        race::readmit(&mut self.entries, index);
    }

    /// Work that reads nearer to two bare markers than to an empty launch went to another stream.
    fn fail_those_that_enqueue_nothing(&mut self, min_rounds: usize) {
        let Some(bare) = self.bare_markers else {
            return;
        };
        let launches = f64::from(self.floor.plan.launches);
        // Other work on the device can lengthen the floor, so a multiple of `bare` caps this.
        let least_work = bare.midpoint(self.floor.time() * launches).min(1.5 * bare) / launches;
        let can_tell = least_work * launches - bare > self.floor.readings.tick / 4.0;
        for index in 0..self.entries.len() {
            let entry = &self.entries[index];
            let is_judged = entry.is_running() && entry.readings.rounds().count() >= min_rounds;
            if can_tell && is_judged && entry.time() < least_work {
                let why = "nothing was enqueued on this stream; launch on the stream that the work is given";
                self.fail(index, refusal(why).into());
            }
        }
    }

    fn progress(&self, began: Timestamp) -> Progress {
        let running = self.running().count();
        let others = self.entries.iter().filter(|entry| !entry.is_running());
        let allowed = (self.sampler.settings.time_limit).saturating_mul(running as u32);
        Progress {
            samples: self
                .entries
                .iter()
                .map(|entry| entry.readings.samples.len())
                .sum(),
            running,
            elapsed: self.sampler.now() - began,
            limit: allowed.saturating_add(others.map(|entry| entry.spent).sum()),
        }
    }

    fn reason_to_stop(&self, rounds: usize, is_look: bool, progress: Progress) -> Option<Stop> {
        let samples = || self.running().map(|entry| entry.readings.samples.len());
        let Some(fewest) = samples().min() else {
            return Some(Stop::SampleLimit);
        };
        let launches = fewest * self.floor.plan.launches as usize;
        let enough = MIN_LAUNCHES / if progress.elapsed < LONG_RUN { 1 } else { 2 };
        let may_be_precise = is_look && progress.elapsed >= MIN_TIME && launches >= enough;
        match self.goal {
            Goal::Fixed(wanted) => (rounds == wanted).then_some(Stop::SampleLimit),
            _ if fewest == 0 => None,
            _ if samples().any(|count| count >= MAX_SAMPLES) => Some(Stop::SampleLimit),
            Goal::Samples(wanted) => (fewest >= wanted).then_some(Stop::SampleLimit),
            Goal::Precision if may_be_precise && self.is_precise() => Some(Stop::Precise),
            Goal::Precision => (progress.elapsed >= progress.limit).then_some(Stop::TimeLimit),
        }
    }

    fn is_precise(&self) -> bool {
        let settings = &self.sampler.settings;
        self.running().all(|Entry { readings, .. }| {
            let net = readings.net_of(&self.floor.readings, 1.0 - settings.confidence);
            net.is_some_and(|net| {
                let tolerance = settings.tolerance(net.value);
                net.reach() <= tolerance
                    && readings.rounds().count() >= MIN_ROUNDS
                    && !steadiness::is_undecided(readings, nanos(self.floor.time()), tolerance)
            })
        })
    }

    fn finish(mut self, stop: Stop) -> Result<Comparison<E>, BenchError<E>> {
        self.fail_those_that_enqueue_nothing(1);
        let is_shared = self.late_batches > 1 && self.late_batches * LATE_BATCHES >= self.batches;
        let warnings = [
            self.launches_block.then_some(Warning::BlockingLaunches),
            is_shared.then_some(Warning::Disturbed),
        ];
        let run = Run {
            settings: self.sampler.settings,
            stop,
            elapsed: self.sampler.now() - self.began,
            warnings: &warnings.into_iter().flatten().collect::<Vec<_>>(),
            simulated: self.sampler.stream.domain().device().simulated,
        };
        let outcomes = self
            .candidates
            .iter()
            .zip(self.entries)
            .map(|(candidate, entry)| {
                let name = candidate.name().to_owned();
                match (entry.measurement(candidate, &self.floor, &run), entry.state) {
                    (_, State::Failed(error)) => Outcome::Failed(name, error),
                    (None, _) => Outcome::Failed(name, invalid_readings().into()),
                    (Some(measurement), _) => Outcome::Timed(Box::new(measurement), entry.readings),
                }
            });
        Comparison::new(outcomes.collect(), run.settings.confidence)
    }
}

/// Hands a candidate's `error` back if the others can go on, and otherwise gives the run's error.
fn survive<S: Stream, E>(
    sampler: &mut Sampler<'_, S>,
    index: usize,
    name: &str,
    error: BenchError<E>,
) -> Result<BenchError<E>, BenchError<E>> {
    use ErrorKind::{DeviceLost, Interrupted, TimedOut};
    let cause = match error {
        BenchError::Timing(cause)
            if matches!(cause.kind(), DeviceLost | TimedOut | Interrupted) =>
        {
            cause
        }
        error => match sampler.drain() {
            Ok(()) => return Ok(error),
            Err(cause) => cause,
        },
    };
    if cause.kind() == Interrupted {
        return Err(cause.into());
    }
    let error = with_name(cause, name);
    Err(BenchError::Fatal { index, error })
}
