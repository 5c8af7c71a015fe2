//! Enqueues batches of samples, and reads them back.
//!
//! Only the device's time between two markers matters here, so nothing is placed on the host's clock.

use std::time::Duration;

use super::error::OPERATION;
use super::settings::Settings;
use super::{BenchError, Candidate, Mode, stats};
use crate::backend::{Elapsed, Error, ErrorKind, Result, Stream, Timestamp, TimingEvent};

/// The most launches, of work and set-up together, that a batch's samples make.
///
/// A device fetches only so far ahead of a gate. On an H100 the last ten launches of a batch read
/// steadily, and earlier ones 0.5 to 1.5 µs longer, which the floor would not cancel.
pub(super) const MAX_LAUNCHES: u32 = 8;
const MAX_LEAD_INS: u32 = 2;
/// One marker for the start of a batch, and two for each sample.
pub(super) const MARKERS: u32 = 1 + 2 * (MAX_LEAD_INS + MAX_LAUNCHES);
/// How long a batch of several samples may take. Work may be many launches, each of which costs the
/// host some microseconds, so this keeps a batch below the thousand commands that a driver queues.
const BATCH_TIME: Duration = Duration::from_millis(1);
/// Beside a launch this long, loading its code or refilling the caches takes little time.
pub(super) const SLOW: Duration = Duration::from_micros(500);
/// A pause behind the gate, in which the last commands that were enqueued reach the device.
const SETTLE: Duration = Duration::from_micros(10);
/// An idle device starts a batch within microseconds. A shared one takes turns of a millisecond or so.
const LATE: Duration = Duration::from_micros(200);
/// A batch that ends this soon is caught by polling alone, since a sleep would overshoot it.
const POLL_FOR: Duration = Duration::from_micros(250);
const MAX_SLEEP: Duration = Duration::from_millis(10);

/// The size of a batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub(super) samples: u32,
    /// Launches in each sample.
    pub(super) launches: u32,
    /// Samples that go first and are thrown away, since they find another kernel's caches.
    pub(super) lead_ins: u32,
}

impl Plan {
    pub(super) const fn one_sample(launches: u32) -> Self {
        Self {
            samples: 1,
            launches,
            lead_ins: 0,
        }
    }

    /// The plan for one round. Half of the rounds get a second lead-in, at random, so that work
    /// with a cycle of its own is sampled at every point of it. A regular pattern would skip some.
    pub(super) fn in_round(self, round: usize) -> Self {
        let lead_ins = self.lead_ins * fastrand::Rng::with_seed(round as u64).u32(1..=MAX_LEAD_INS);
        Self { lead_ins, ..self }
    }

    fn enqueued_samples(self) -> u32 {
        self.lead_ins + self.samples
    }
}

/// How many launches that take `cost` each fit a batch.
pub(super) fn times_in_batch(cost: Duration) -> u32 {
    (BATCH_TIME.as_nanos() / cost.as_nanos().max(1)) as u32
}

/// What one batch gave.
#[derive(Debug, Default)]
pub(super) struct Batch {
    /// The valid samples, in nanoseconds a launch.
    pub(super) samples: Vec<f64>,
    pub(super) invalid: u64,
    pub(super) gate_timed_out: bool,
    /// The device was seen not to have started the batch, well after the gate opened.
    pub(super) started_late: bool,
    /// How long the host waited once all was enqueued.
    waited: Duration,
}

impl Batch {
    pub(super) fn median(&self) -> Option<f64> {
        (!self.samples.is_empty()).then(|| stats::median(&self.samples))
    }
}

/// What a warm-up found.
#[derive(Clone, Copy, Debug)]
pub(super) struct WarmUp {
    /// What a launch takes, on the host and the device together.
    pub(super) cost: Duration,
    /// The least median of a batch, in nanoseconds. With no gate, it errs on the long side.
    pub(super) fastest: f64,
}

impl WarmUp {
    pub(super) const NONE: Self = Self {
        cost: Duration::MAX,
        fastest: f64::INFINITY,
    };
}

pub(super) struct Sampler<'a, S> {
    pub(super) stream: &'a S,
    pub(super) markers: &'a [Box<dyn TimingEvent>],
    pub(super) settings: Settings,
    pub(super) is_interrupted: &'a mut dyn FnMut() -> bool,
}

impl<S: Stream> Sampler<'_, S> {
    pub(super) fn now(&self) -> Timestamp {
        self.stream.domain().host().now()
    }

    /// The largest batch of work that takes `cost` a launch.
    pub(super) fn plan<E>(
        &self,
        candidate: &Candidate<'_, S, E>,
        cost: Duration,
        launches: u32,
    ) -> Plan {
        let room = match self.settings.mode {
            // A sample that has a flush queued behind it often reads 0.4 µs longer on an H100.
            Mode::Cold => 1,
            _ => MAX_LAUNCHES / (launches + u32::from(candidate.setup.is_some())),
        };
        Plan {
            samples: room.min(times_in_batch(cost) / launches).max(1),
            launches,
            lead_ins: 1,
        }
    }

    /// Runs `candidate` with no gate: for `duration`, or for exactly two launches.
    ///
    /// The first launch may load code, which waits for the device and so must not meet a gate.
    pub(super) fn warm_up<E>(
        &mut self,
        candidate: &mut Candidate<'_, S, E>,
        duration: Option<Duration>,
    ) -> Result<WarmUp, BenchError<E>> {
        let mut plan = Plan::one_sample(1);
        let first = self.batch(candidate, plan, false)?;
        let mut fastest = first.median().unwrap_or(f64::INFINITY);
        if duration.is_some_and(|duration| first.waited >= duration.max(SLOW)) {
            let cost = first.waited;
            return Ok(WarmUp { cost, fastest });
        }
        let (began, mut cost) = (self.now(), Duration::MAX);
        loop {
            let before = self.now();
            let batch = self.batch(candidate, plan, false)?;
            fastest = fastest.min(batch.median().unwrap_or(f64::INFINITY));
            cost = cost.min((self.now() - before) / plan.enqueued_samples());
            if first.waited + (self.now() - began) >= duration.unwrap_or_default() {
                return Ok(WarmUp { cost, fastest });
            }
            plan = self.plan(candidate, cost, 1);
        }
    }

    /// Runs one batch to its end.
    pub(super) fn batch<E>(
        &mut self,
        candidate: &mut Candidate<'_, S, E>,
        plan: Plan,
        gated: bool,
    ) -> Result<Batch, BenchError<E>> {
        self.check_interrupt()?;
        let batch_start = &*self.markers[0];
        let pairs = self.markers[1..].as_chunks().0;
        let pairs = &pairs[..plan.enqueued_samples() as usize];

        // An early return or a panic drops the gate, which opens it.
        let gate = gated.then(|| self.stream.gate(self.settings.gate_limit));
        let gate = gate.transpose()?;
        self.stream.record(batch_start)?;
        self.stream.spin(SETTLE)?;
        for (sample, [start, end]) in (0..).zip(pairs) {
            if let Some(setup) = &mut candidate.setup {
                setup(self.stream).map_err(BenchError::Work)?;
            }
            if self.settings.mode == Mode::Cold && sample >= plan.lead_ins {
                self.stream.flush_l2()?;
            }
            self.stream.record(&**start)?;
            for _ in 0..plan.launches {
                (candidate.work)(self.stream).map_err(BenchError::Work)?;
            }
            self.stream.record(&**end)?;
        }
        self.stream.flush()?;
        if let Some(gate) = &gate {
            gate.open();
        }

        let opened = self.now();
        let mut batch = Batch {
            started_late: self.wait(batch_start, opened, 1)? >= LATE,
            ..Batch::default()
        };
        for [_, end] in pairs {
            self.wait(&**end, opened, plan.launches)?;
        }
        batch.waited = self.now() - opened;
        batch.gate_timed_out = gate.is_some_and(|gate| gate.timed_out());
        for [start, end] in &pairs[plan.lead_ins as usize..] {
            match end.elapsed_since(&**start).and_then(Elapsed::to_duration) {
                Ok(time) => (batch.samples).push(time.as_nanos() as f64 / f64::from(plan.launches)),
                Err(error) if error.kind() == ErrorKind::InvalidReading => batch.invalid += 1,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(batch)
    }

    /// Waits for what a failed batch left on the stream. An error means that the device is lost or hung.
    pub(super) fn drain(&mut self) -> Result<()> {
        let marker = &*self.markers[0];
        self.stream.record(marker)?;
        self.stream.flush()?;
        self.wait(marker, self.now(), MAX_LAUNCHES).map(drop)
    }

    /// Polls `marker`, since the driver's own wait would not return from a hung kernel.
    ///
    /// Returns how long after `opened` it was last seen pending, which a slow host cannot lengthen.
    fn wait(
        &mut self,
        marker: &dyn TimingEvent,
        opened: Timestamp,
        launches: u32,
    ) -> Result<Duration> {
        let limit = self.settings.launch_limit;
        let deadline = self.now() + limit.saturating_mul(launches);
        let mut pending_after = Duration::ZERO;
        loop {
            let now = self.now();
            if marker.query()? {
                return Ok(pending_after);
            }
            pending_after = now - opened;
            if now >= deadline {
                return Err(Error::new(ErrorKind::TimedOut, OPERATION)
                    .with_detail(format!("a launch was still running after {limit:?}")));
            }
            if pending_after >= MAX_SLEEP {
                self.check_interrupt()?;
            }
            if pending_after >= POLL_FOR {
                // A share of the wait so far bounds the share by which a sleep overshoots.
                (self.stream.domain().host()).sleep((pending_after / 16).min(MAX_SLEEP));
            }
        }
    }

    fn check_interrupt(&mut self) -> Result<()> {
        if (self.is_interrupted)() {
            return Err(Error::new(ErrorKind::Interrupted, OPERATION));
        }
        Ok(())
    }
}
