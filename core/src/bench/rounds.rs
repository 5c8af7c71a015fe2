//! Gives the candidates their turns, and decides when to stop.

use std::time::Duration;

use super::sampler::{Plan, Sampler};
use super::series::Series;
use super::{BenchError, Candidate, Comparison, Measurement, Stop, Warning, comparison, stats};
use crate::backend::{Elapsed, Stream, Timestamp};

/// Fewer would give an interval, but could not show a shift in the device's speed.
const MIN_ROUNDS: usize = 8;
/// Rounds of a short kernel are so quick that a few may agree by luck, and more cost little.
const MIN_TIME: Duration = Duration::from_millis(2);
/// Bounds the memory of each candidate.
const MAX_SAMPLES: usize = 1_000_000;
/// A gate may time out once by bad luck. This many times running, the work is the cause.
const MAX_STALLS: u32 = 2;
/// After this many rounds running that left a candidate no valid reading, the timer is broken.
const MAX_SPOILT_ROUNDS: u32 = 16;
/// Work that takes this long is not worth running twice for one sample, unless others evict it.
const SLOW: Duration = Duration::from_millis(5);

/// How far a measurement has come, for [`Bench::on_progress`](super::Bench::on_progress).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Samples so far, of all candidates.
    pub samples: usize,
    /// Time spent on them.
    pub elapsed: Duration,
    /// When sampling will stop, unless it is precise enough sooner.
    pub limit: Duration,
}

#[derive(Clone, Copy)]
pub(super) enum Goal {
    Precision,
    Samples(usize),
}

/// The books of one candidate, or of the empty launch.
struct Entry {
    plan: Plan,
    series: Series,
    invalid: u64,
    /// How many of its latest gates timed out.
    stalls: u32,
}

impl Entry {
    fn new(plan: Plan) -> Self {
        Self {
            plan,
            series: Series::default(),
            invalid: 0,
            stalls: 0,
        }
    }
}

pub(super) struct Rounds<'a, 'work, S, E> {
    sampler: Sampler<'a, S>,
    candidates: &'a mut [Candidate<'work, S, E>],
    /// In the order of the candidates.
    entries: Vec<Entry>,
    floor: Entry,
    gated: bool,
    gate_timeouts: u64,
    began: Timestamp,
}

fn empty_launch<'a, S: Stream>() -> Candidate<'a, S> {
    Candidate::new("", |stream: &S| stream.spin(Duration::ZERO))
}

impl<'a, 'work, S: Stream + Clone, E> Rounds<'a, 'work, S, E> {
    pub(super) fn warm_up(
        mut sampler: Sampler<'a, S>,
        candidates: &'a mut [Candidate<'work, S, E>],
    ) -> Result<Self, BenchError<E>> {
        let (began, settings) = (sampler.now(), sampler.settings);
        let empty_cost = sampler.warm_up(&mut empty_launch(), Duration::ZERO);
        let empty_cost = empty_cost.map_err(crate::Error::from)?;
        let costs = candidates
            .iter_mut()
            .map(|candidate| sampler.warm_up(candidate, settings.warm_up))
            .collect::<Result<Vec<_>, _>>()?;

        let slowest = costs.iter().copied().max().unwrap_or_default();
        let launches = Plan::launches_in(settings.mode, slowest);
        let entries = (candidates.iter().zip(&costs)).map(|(candidate, &cost)| {
            Entry::new(Plan {
                lead_in: cost < SLOW || costs.len() > 1,
                ..sampler.plan(candidate, cost, launches)
            })
        });
        Ok(Self {
            entries: entries.collect(),
            floor: Entry::new(sampler.plan(&empty_launch(), empty_cost, launches)),
            sampler,
            candidates,
            gated: true,
            gate_timeouts: 0,
            began,
        })
    }

    pub(super) fn take(
        mut self,
        goal: Goal,
        order: &mut fastrand::Rng,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<Comparison, BenchError<E>> {
        let (began, settings) = (self.sampler.now(), self.sampler.settings);
        let count = self.entries.len();
        let limit = settings.time_limit.saturating_mul(count as u32);
        let risk = comparison::risk_per_pair(settings.confidence, count);
        let min_rounds = stats::fewest_for_interval(risk).max(MIN_ROUNDS);

        let mut turns: Vec<_> = (0..=count).collect();
        let mut spoilt = 0;
        let stop = loop {
            order.shuffle(&mut turns);
            if !self.round(&turns)? {
                spoilt += 1;
                if spoilt == MAX_SPOILT_ROUNDS {
                    return Err(Elapsed::invalid().into());
                }
                continue;
            }
            spoilt = 0;

            let sizes = || self.entries.iter().map(|entry| entry.series.samples());
            let elapsed = self.sampler.now() - began;
            on_progress(Progress {
                samples: sizes().sum(),
                elapsed,
                limit,
            });
            match goal {
                _ if sizes().any(|size| size >= MAX_SAMPLES) => break Stop::SampleLimit,
                Goal::Samples(wanted) if sizes().all(|size| size >= wanted) => {
                    break Stop::SampleLimit;
                }
                Goal::Precision if elapsed >= MIN_TIME && self.is_precise(min_rounds) => {
                    break Stop::Precise;
                }
                Goal::Precision if elapsed >= limit => break Stop::TimeLimit,
                _ => {}
            }
        };
        Ok(self.finish(stop))
    }

    /// Runs a batch for each of `turns`, which index the candidates and then the empty launch.
    /// Returns whether the round counts: it does so for all or for none, so that rounds pair up.
    fn round(&mut self, turns: &[usize]) -> Result<bool, BenchError<E>> {
        let mut batches = vec![Vec::new(); turns.len()];
        for &turn in turns {
            let entry = self.entries.get_mut(turn).unwrap_or(&mut self.floor);
            let batch = match self.candidates.get_mut(turn) {
                Some(candidate) => self.sampler.batch(candidate, entry.plan, self.gated)?,
                None => (self.sampler)
                    .batch(&mut empty_launch(), entry.plan, self.gated)
                    .map_err(crate::Error::from)?,
            };
            entry.invalid += batch.invalid;
            if batch.gate_timed_out {
                self.gate_timeouts += 1;
                entry.stalls += 1;
                // The batch may have been more than the driver would queue.
                entry.plan = Plan::single(entry.plan.launches);
                if entry.stalls == MAX_STALLS {
                    self.give_up_gates();
                }
                return Ok(false);
            }
            entry.stalls = 0;
            batches[turn] = batch.readings;
        }
        if batches.iter().any(Vec::is_empty) {
            return Ok(false);
        }
        let tick = self.tick();
        for (entry, readings) in self.all_entries().zip(batches) {
            entry.series.push(&readings, tick);
        }
        Ok(true)
    }

    /// Starts afresh, since gated and ungated samples do not mix.
    fn give_up_gates(&mut self) {
        self.gated = false;
        for entry in self.all_entries() {
            entry.series = Series::default();
        }
    }

    fn all_entries(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.entries.iter_mut().chain([&mut self.floor])
    }

    /// The step of a reading, in nanoseconds.
    fn tick(&self) -> f64 {
        let tick = self.sampler.stream.domain().quirks().tick;
        tick.as_nanos() as f64 / f64::from(self.floor.plan.launches)
    }

    fn is_precise(&self, min_rounds: usize) -> bool {
        let (settings, floor) = (&self.sampler.settings, &self.floor.series);
        // Looking sorts all rounds, so a long run looks less often.
        let rounds = floor.rounds().len();
        let is_due = rounds >= min_rounds && rounds % (rounds.next_power_of_two() / 32).max(1) == 0;
        is_due
            && self.entries.iter().all(|entry| {
                let net = entry.series.net_of(floor, 1.0 - settings.confidence);
                net.reach() <= settings.tolerance(net.value)
            })
    }

    fn finish(self, stop: Stop) -> Comparison {
        let measurements = (self.candidates.iter().zip(&self.entries))
            .map(|(candidate, entry)| self.measurement(candidate, entry, stop))
            .collect();
        let series = self.entries.into_iter().map(|entry| entry.series);
        Comparison::new(
            measurements,
            series.collect(),
            self.sampler.settings.confidence,
        )
    }

    fn measurement(
        &self,
        candidate: &Candidate<'_, S, E>,
        entry: &Entry,
        stop: Stop,
    ) -> Measurement {
        let (settings, series) = (&self.sampler.settings, &entry.series);
        let net = series.net_of(&self.floor.series, 1.0 - settings.confidence);
        let (raw, floor) = (nanos(series.median()), nanos(series.median() - net.value));
        let net_time = raw.saturating_sub(floor);
        let invalid = entry.invalid + self.floor.invalid;
        let warnings = [
            (!self.gated).then_some(Warning::Ungated),
            (self.gate_timeouts > 0).then_some(Warning::GateTimedOut(self.gate_timeouts)),
            (net_time < floor / 4).then_some(Warning::NearFloor),
            (series.shift(settings.tolerance(net.value))).map(Warning::SpeedShifted),
            (!net.is_confident).then_some(Warning::FewRounds),
            (invalid > 0).then_some(Warning::InvalidReadings(invalid)),
        ];
        Measurement {
            name: candidate.name().to_owned(),
            mode: settings.mode,
            net: net_time,
            raw,
            floor,
            interval: nanos(net.low).min(net_time)..=nanos(net.high).max(net_time),
            confidence: settings.confidence,
            raw_samples: series.readings().iter().copied().map(nanos).collect(),
            launches_per_sample: entry.plan.launches,
            stop,
            elapsed: self.sampler.now() - self.began,
            warnings: warnings.into_iter().flatten().collect(),
            bytes: candidate.bytes,
            operations: candidate.operations,
            simulated: self.sampler.stream.domain().device().simulated,
        }
    }
}

/// The nearest duration; zero for a negative number.
fn nanos(count: f64) -> Duration {
    Duration::from_nanos(count.round() as u64)
}
