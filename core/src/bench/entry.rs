//! What is known about one candidate while it is being sampled.

use std::time::Duration;

use super::measurement::nanos;
use super::readings::Readings;
use super::sampler::{Batch, Plan, WarmUp};
use super::settings::Settings;
use super::{BenchError, Candidate, Measurement, Stop, Warning, steadiness};

/// A gate may time out once by bad luck. This many times running, there is a cause.
pub(super) const MAX_STALLS: u32 = 2;
/// After this many batches running with no valid reading, there will be none.
const MAX_EMPTY_BATCHES: u32 = 16;

pub(super) enum State<E> {
    Running,
    /// It lost the race to the candidate of this index.
    LostTo(usize),
    Failed(BenchError<E>),
}

/// One candidate, or the empty launch.
pub(super) struct Entry<E> {
    pub(super) state: State<E>,
    pub(super) warm_up: WarmUp,
    pub(super) plan: Plan,
    pub(super) gated: bool,
    pub(super) readings: Readings,
    /// The host's time for its batches.
    pub(super) spent: Duration,
    /// The logarithm of the evidence that it is not the fastest; see [`race`](super::race).
    pub(super) evidence: f64,
    invalid: u64,
    gate_timeouts: u64,
    /// How many of its latest gates timed out.
    stalls: u32,
    /// How many of its latest batches gave no sample.
    empty_batches: u32,
}

/// What all the measurements of one run have in common.
pub(super) struct Run<'a> {
    pub(super) settings: Settings,
    pub(super) stop: Stop,
    pub(super) elapsed: Duration,
    pub(super) warnings: &'a [Warning],
    pub(super) simulated: bool,
}

impl<E> Entry<E> {
    /// An entry on a device whose clock steps by `tick`.
    pub(super) fn new(warm_up: WarmUp, plan: Plan, gated: bool, tick: Duration) -> Self {
        Self {
            state: State::Running,
            warm_up,
            plan,
            gated,
            readings: Readings::new(tick.as_nanos() as f64 / f64::from(plan.launches)),
            spent: Duration::ZERO,
            evidence: 0.0,
            invalid: 0,
            gate_timeouts: 0,
            stalls: 0,
            empty_batches: 0,
        }
    }

    pub(super) fn is_running(&self) -> bool {
        matches!(self.state, State::Running)
    }

    pub(super) fn has_no_valid_readings(&self) -> bool {
        self.empty_batches >= MAX_EMPTY_BATCHES
    }

    /// The best guess so far at its raw time, in nanoseconds.
    pub(super) fn time(&self) -> f64 {
        self.readings.median().unwrap_or(self.warm_up.fastest)
    }

    pub(super) fn add(&mut self, round: usize, batch: &Batch) {
        self.invalid += batch.invalid;
        self.gate_timeouts += u64::from(batch.gate_timed_out);
        self.stalls = if batch.gate_timed_out {
            self.stalls + 1
        } else {
            0
        };
        self.gated &= self.stalls < MAX_STALLS;
        if batch.gate_timed_out || batch.samples.is_empty() {
            self.empty_batches += 1;
        } else {
            self.empty_batches = 0;
            self.readings.push(round, &batch.samples);
        }
    }

    /// `None` if it has no sample.
    pub(super) fn measurement<S>(
        &self,
        candidate: &Candidate<'_, S, E>,
        empty_launch: &Self,
        run: &Run<'_>,
    ) -> Option<Measurement> {
        let settings = &run.settings;
        let median = (self.readings).net_of(&empty_launch.readings, 1.0 - settings.confidence)?;
        let (raw, floor) = (nanos(self.time()), nanos(self.time() - median.value));
        let net = raw.saturating_sub(floor);
        let invalid = self.invalid + empty_launch.invalid;
        let tolerance = settings.tolerance(median.value);
        let unsteady = steadiness::check(&self.readings, self.warm_up.fastest, floor, tolerance);

        let own_warnings = [
            (!self.gated).then_some(Warning::Ungated),
            (self.gate_timeouts > 0).then_some(Warning::GateTimedOut(self.gate_timeouts)),
            (net < floor / 4).then_some(Warning::NearFloor),
            unsteady,
            (!median.is_confident).then_some(Warning::FewRounds),
            (invalid > 0).then_some(Warning::InvalidReadings(invalid)),
        ];
        let mut warnings = run.warnings.to_vec();
        warnings.extend(own_warnings.into_iter().flatten());

        let (mut low, mut high) = (nanos(median.low).min(net), nanos(median.high).max(net));
        if let Some(Warning::MixedSpeeds { fast, slow }) = unsteady {
            (low, high) = (low.min(fast), high.max(slow));
        }
        let stop = match (&self.state, run.stop) {
            (State::LostTo(_), _) => Stop::Lost,
            (_, Stop::Precise) if warnings.iter().any(Warning::is_unsteady) => Stop::Unsteady,
            (_, stop) => stop,
        };
        Some(Measurement {
            name: candidate.name().to_owned(),
            mode: settings.mode,
            net,
            raw,
            floor,
            interval: low..=high,
            confidence: settings.confidence,
            raw_samples: self.readings.samples.iter().copied().map(nanos).collect(),
            launches_per_sample: self.plan.launches,
            stop,
            elapsed: run.elapsed,
            warnings,
            bytes: candidate.bytes,
            operations: candidate.operations,
            simulated: run.simulated,
        })
    }
}
