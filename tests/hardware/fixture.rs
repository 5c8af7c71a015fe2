use std::fmt::Debug;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gputick::compute::Module;
use gputick::{
    AnyContext, AnyEvent, AnyStream, Context, Device, ErrorKind, EventOptions, Profiler, Record,
    Result, Stream, TimingEvent,
};

/// Longer than any test holds a gate or waits for a result.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

pub(crate) const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The least that work of a known `length` may read. Only AMD's event times have any jitter.
pub(crate) fn at_least(length: Duration) -> Duration {
    static JITTER: LazyLock<Duration> = LazyLock::new(|| {
        let context = gputick::default_device().unwrap().context().unwrap();
        context.domain().quirks().jitter
    });
    length.saturating_sub(2 * *JITTER)
}

/// The GPU, to one test at a time, since they would disturb each other's times.
pub(crate) struct Gpu {
    pub(crate) context: AnyContext,
    pub(crate) stream: AnyStream,
    _turn: MutexGuard<'static, ()>,
}

impl Gpu {
    pub(crate) fn open() -> Result<Self> {
        Self::of(gputick::default_device)
    }

    pub(crate) fn of(device: impl FnOnce() -> Result<gputick::AnyDevice>) -> Result<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let context = device()?.context()?;
        let stream = context.create_stream()?;
        // The first use of an ability loads its kernel, which may block.
        stream.spin(Duration::ZERO)?;
        stream.synchronize()?;
        Ok(Self {
            context,
            stream,
            _turn: turn,
        })
    }

    /// An event, recorded on the stream now.
    pub(crate) fn mark(&self) -> Result<AnyEvent> {
        let event = self.context.create_event(EventOptions::TIMED)?;
        self.stream.record(&event)?;
        Ok(event)
    }

    /// The median time of `work` after an untimed `prepare`, with the host kept out by a gate.
    pub(crate) fn time(
        &self,
        prepare: impl Fn() -> Result<()>,
        work: impl Fn() -> Result<()>,
    ) -> Result<Duration> {
        let samples = (0..21).map(|_| {
            let gate = self.stream.gate(PATIENCE)?;
            prepare()?;
            let start = self.mark()?;
            work()?;
            let end = self.mark()?;
            gate.open();
            end.wait()?;
            end.elapsed_since(&start)?.to_duration()
        });
        samples.collect::<Result<_>>().map(median)
    }

    /// The kernels of `kernels.ptx` or `kernels.hip`.
    pub(crate) fn module(&self) -> Result<Module> {
        let source = match self.context.domain().device().backend {
            "cuda" => include_str!("kernels.ptx"),
            _ => include_str!("kernels.hip"),
        };
        // SAFETY: the image is text.
        unsafe { Module::load(&self.context, source.as_bytes()) }
    }
}

pub(crate) fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

/// Waits for every span, and gives the records in the order in which they began.
pub(crate) fn records(profiler: &Profiler) -> Result<Vec<Record>> {
    let mut records = profiler.wait(PATIENCE)?.to_vec();
    records.sort_by_key(|record| record.timing.submit);
    Ok(records)
}

#[track_caller]
pub(crate) fn kind<T: Debug>(outcome: Result<T>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

/// Runs `calls`, which must not wait for the 200 ms of work that the caller has enqueued.
#[track_caller]
pub(crate) fn at_once<T>(calls: impl FnOnce() -> T) -> T {
    let before = Instant::now();
    let outcome = calls();
    let spent = before.elapsed();
    assert!(spent < millis(50), "the calls took {spent:?}");
    outcome
}
