//! Enqueues batches of samples, and reads them back.

use std::sync::Arc;
use std::time::Duration;

use super::settings::{OPERATION, Settings};
use super::{BenchError, Candidate, Mode};
use crate::backend::{Error, ErrorKind, EventOptions, Result, Stream, Timestamp};
use crate::clock::Clock;
use crate::recorder::{Placement, Recorder, Role, poll_until};

/// The most launches, of work and set-up together, that a batch's samples make.
///
/// A device fetches only so far ahead of a gate. On an H100 the last ten launches of a batch read
/// steadily, and earlier ones 0.5 to 1.5 µs longer, which the floor would not cancel.
const MAX_LAUNCHES: u32 = 8;
/// How long a batch of several samples may take. Work may be many launches, each of which costs the
/// host some microseconds, so this keeps a batch below the thousand commands that a driver queues.
const BATCH_TIME: Duration = Duration::from_millis(1);
/// A pause behind the gate, in which the last commands that were enqueued reach the device.
const SETTLE: Duration = Duration::from_micros(10);

/// The size of a batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub(super) samples: u32,
    /// Launches in each sample.
    pub(super) launches: u32,
    /// One more sample goes first and is thrown away, since it finds another kernel's caches.
    pub(super) lead_in: bool,
}

impl Plan {
    pub(super) const ONE_LAUNCH: Self = Self::single(1);

    pub(super) const fn single(launches: u32) -> Self {
        Self {
            samples: 1,
            launches,
            lead_in: false,
        }
    }

    /// The launches in each sample, where the slowest candidate takes `cost` a launch.
    pub(super) fn launches_in(mode: Mode, cost: Duration) -> u32 {
        match mode {
            Mode::Warm | Mode::Cold => 1,
            Mode::BackToBack => times_in_batch(cost).clamp(2, MAX_LAUNCHES),
        }
    }

    fn keeps(self, sample: u32) -> bool {
        sample >= u32::from(self.lead_in)
    }

    fn enqueued_samples(self) -> u32 {
        self.samples + u32::from(self.lead_in)
    }
}

fn times_in_batch(cost: Duration) -> u32 {
    (BATCH_TIME.as_nanos() / cost.as_nanos().max(1)) as u32
}

/// What one batch gave.
#[derive(Debug, Default)]
pub(super) struct Batch {
    /// The valid samples, in nanoseconds a launch.
    pub(super) readings: Vec<f64>,
    pub(super) invalid: u64,
    pub(super) gate_timed_out: bool,
}

pub(super) fn refuse_capture(stream: &impl Stream) -> Result<()> {
    if stream.is_capturing()? {
        return Err(Error::new(ErrorKind::Capturing, OPERATION));
    }
    Ok(())
}

/// Lives for one measurement, so that markers which a failure left pending go with it.
pub(super) struct Sampler<'a, S> {
    pub(super) stream: &'a S,
    pub(super) settings: Settings,
    recorder: Recorder<()>,
}

impl<'a, S: Stream + Clone> Sampler<'a, S> {
    pub(super) fn new(clock: &Arc<Clock>, stream: &'a S, settings: Settings) -> Self {
        let (clock, handle) = (Arc::clone(clock), Box::new(stream.clone()));
        Self {
            stream,
            settings,
            recorder: Recorder::new(clock, handle, EventOptions::MARKER, usize::MAX),
        }
    }

    pub(super) fn now(&self) -> Timestamp {
        self.stream.domain().host().now()
    }

    /// The largest batch of work that takes `cost` a launch, on the host and the device together.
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
        let samples = room.min(times_in_batch(cost) / launches);
        Plan {
            samples: samples.max(1),
            launches,
            lead_in: true,
        }
    }

    /// Runs `candidate` ungated for `duration`, and returns what a launch costs in all.
    ///
    /// The first launch may load code, which waits for the device and so must not meet a gate.
    pub(super) fn warm_up<E>(
        &mut self,
        candidate: &mut Candidate<'_, S, E>,
        duration: Duration,
    ) -> Result<Duration, BenchError<E>> {
        self.try_out(candidate)?;
        let began = self.now();
        self.try_out(candidate)?;
        let mut cost = self.now() - began;
        while self.now() - began < duration && !cost.is_zero() {
            let (plan, before) = (self.plan(candidate, cost, 1), self.now());
            self.batch(candidate, plan, false)?;
            cost = cost.min((self.now() - before) / plan.enqueued_samples());
        }
        Ok(cost)
    }

    /// Runs one batch to its end.
    pub(super) fn batch<E>(
        &mut self,
        candidate: &mut Candidate<'_, S, E>,
        plan: Plan,
        gated: bool,
    ) -> Result<Batch, BenchError<E>> {
        let gate = gated.then(|| self.stream.gate(self.settings.gate_limit));
        // An early return or a panic drops the gate, which opens it.
        let gate = gate.transpose()?;
        self.stream.spin(SETTLE)?;
        self.enqueue(candidate, plan)?;
        if let Some(gate) = &gate {
            gate.open();
        }
        self.stream.synchronize()?;
        Ok(Batch {
            gate_timed_out: gate.is_some_and(|gate| gate.timed_out()),
            ..self.read(plan)?
        })
    }

    /// Runs one launch, with none of the driver's waits, which would not return from a hung kernel.
    fn try_out<E>(&mut self, candidate: &mut Candidate<'_, S, E>) -> Result<(), BenchError<E>> {
        self.enqueue(candidate, Plan::ONE_LAUNCH)?;
        self.read(Plan::ONE_LAUNCH)?;
        Ok(())
    }

    fn enqueue<E>(
        &mut self,
        candidate: &mut Candidate<'_, S, E>,
        plan: Plan,
    ) -> Result<(), BenchError<E>> {
        for sample in 0..plan.enqueued_samples() {
            if let Some(setup) = &mut candidate.setup {
                setup(self.stream).map_err(BenchError::Work)?;
            }
            if self.settings.mode == Mode::Cold && plan.keeps(sample) {
                self.stream.flush_l2()?;
            }
            self.recorder.mark(Role::START, ())?;
            for _ in 0..plan.launches {
                (candidate.work)(self.stream).map_err(BenchError::Work)?;
            }
            self.recorder.mark(Role::END, ())?;
        }
        Ok(self.stream.flush()?)
    }

    fn read(&mut self, plan: Plan) -> Result<Batch> {
        let mut batch = Batch::default();
        self.recorder.begin_reading();
        for sample in 0..plan.enqueued_samples() {
            match (self.next_marker()?, self.next_marker()?) {
                _ if !plan.keeps(sample) => {}
                (Some(start), Some(end)) => {
                    let nanos = (end.time - start.time).as_nanos() as f64;
                    batch.readings.push(nanos / f64::from(plan.launches));
                }
                _ => batch.invalid += 1,
            }
        }
        Ok(batch)
    }

    /// Waits for the oldest marker. `None` is an invalid reading.
    fn next_marker(&mut self) -> Result<Option<Placement>> {
        let (host, limit) = (self.stream.domain().host(), self.settings.launch_limit);
        match poll_until(host, limit, || self.recorder.read_next(None)) {
            Some(((), Ok(placement))) => Ok(Some(placement)),
            Some(((), Err(error))) if error.kind() == ErrorKind::InvalidReading => Ok(None),
            Some(((), Err(error))) => Err(error),
            None => Err(Error::new(ErrorKind::TimedOut, OPERATION)
                .with_detail(format!("a launch was still running after {limit:?}"))),
        }
    }
}
