//! A gputick backend whose streams are CPU worker threads.
//!
//! A stream is a channel of jobs, and recording an event sends a job that reads the clock.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use gputick_core::backend::{ClockDomain, EventState, Gate, HostClock, Quirks, SystemClock};
use gputick_core::{
    Context, Device, DeviceInfo, Elapsed, Error, ErrorKind, EventOptions, Result, Stream,
    Timestamp, TimingEvent,
};

/// At least the step of the system's clock on common machines.
const TICK: Duration = Duration::from_nanos(100);

/// A group of worker threads whose events can be subtracted. It is its own context.
#[derive(Clone, Debug)]
pub struct CpuDevice(Arc<ClockDomain>);

impl CpuDevice {
    /// A new device, with no thread yet.
    pub fn new(ordinal: u32) -> Self {
        let info = DeviceInfo {
            backend: "cpu",
            ordinal,
            name: "CPU worker threads".into(),
            ..DeviceInfo::default()
        };
        let mut quirks = Quirks::new(TICK);
        // The workers read the host's own clock, which NTP may slew.
        quirks.follows_slew = true;
        Self(ClockDomain::new(info, quirks, Arc::new(SystemClock)))
    }
}

impl Device for CpuDevice {
    type Context = Self;

    fn info(&self) -> &DeviceInfo {
        self.0.device()
    }

    fn context(&self) -> Result<Self> {
        Ok(self.clone())
    }
}

impl Context for CpuDevice {
    type Stream = CpuStream;
    type Event = CpuEvent;

    fn domain(&self) -> &Arc<ClockDomain> {
        &self.0
    }

    fn create_stream(&self) -> Result<CpuStream> {
        const OPERATION: &str = "start a worker thread";
        self.0.check_process(OPERATION)?;
        let (jobs, inbox) = mpsc::channel::<Job>();
        let failed = Arc::new(AtomicBool::new(false));
        let stream = CpuStream {
            domain: self.0.clone(),
            jobs,
            failed: failed.clone(),
        };
        // The worker finishes what is queued when the last handle goes, and nobody waits for that.
        let work = move || {
            for job in inbox {
                if panic::catch_unwind(AssertUnwindSafe(job)).is_err() {
                    failed.store(true, Ordering::Relaxed);
                }
            }
        };
        match thread::Builder::new().spawn(work) {
            Ok(_) => Ok(stream),
            Err(error) => {
                Err(Error::new(ErrorKind::Driver, OPERATION).with_detail(error.to_string()))
            }
        }
    }

    fn create_event(&self, options: EventOptions) -> Result<CpuEvent> {
        self.0.check_process("create an event")?;
        Ok(CpuEvent {
            state: EventState::new(&self.0, options),
            latest: Mutex::default(),
        })
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// When a worker reached one point of its stream, once it has.
type Stamp = Arc<OnceLock<Timestamp>>;

/// One worker thread, which runs jobs in order.
#[derive(Clone, Debug)]
pub struct CpuStream {
    domain: Arc<ClockDomain>,
    jobs: mpsc::Sender<Job>,
    failed: Arc<AtomicBool>,
}

impl CpuStream {
    /// Enqueues `job`. If it panics, later jobs still run, and synchronizing fails from then on.
    ///
    /// # Errors
    /// In a forked child, which has no worker.
    pub fn launch(&self, job: impl FnOnce() + Send + 'static) -> Result<()> {
        const OPERATION: &str = "enqueue a job";
        self.domain.check_process(OPERATION)?;
        let sent = self.jobs.send(Box::new(job));
        sent.map_err(|_| Error::new(ErrorKind::DeviceLost, OPERATION))
    }

    fn stamp(&self) -> Result<Stamp> {
        let stamp = Stamp::default();
        let workers = stamp.clone();
        self.launch(move || _ = workers.set(SystemClock.now()))?;
        Ok(stamp)
    }
}

impl Stream for CpuStream {
    fn domain(&self) -> &Arc<ClockDomain> {
        &self.domain
    }

    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        let event = event.downcast::<CpuEvent>()?;
        event.state.record(&self.domain, || {
            // A new stamp each time, so that the old time cannot show, and its waiters keep theirs.
            *event.latest() = self.stamp()?;
            Ok(())
        })
    }

    fn wait_event(&self, event: &dyn TimingEvent) -> Result<()> {
        let stamp = event.downcast::<CpuEvent>()?.stamp("make a stream wait")?;
        self.launch(move || _ = stamp.wait())
    }

    fn synchronize(&self) -> Result<()> {
        self.stamp()?.wait();
        if self.failed.load(Ordering::Relaxed) {
            let error = Error::new(ErrorKind::DeviceLost, "wait for a stream");
            return Err(error.with_detail("a job panicked"));
        }
        Ok(())
    }

    fn spin(&self, duration: Duration) -> Result<()> {
        self.launch(move || {
            let began = Instant::now();
            while began.elapsed() < duration {
                std::hint::spin_loop();
            }
        })
    }

    fn gate(&self, limit: Duration) -> Result<Box<dyn Gate>> {
        let (key, lock) = mpsc::channel();
        let timed_out = Arc::new(AtomicBool::new(false));
        let workers = timed_out.clone();
        self.launch(move || {
            let late = lock.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Timeout);
            workers.store(late, Ordering::Relaxed);
        })?;
        Ok(Box::new(CpuGate { key, timed_out }))
    }
}

/// Dropping it disconnects the channel, which opens it too.
struct CpuGate {
    key: mpsc::Sender<()>,
    timed_out: Arc<AtomicBool>,
}

impl Gate for CpuGate {
    fn open(&self) {
        // This fails only if the worker has already passed.
        self.key.send(()).ok();
    }

    fn timed_out(&self) -> bool {
        self.timed_out.load(Ordering::Relaxed)
    }
}

/// A point in a worker's stream.
#[derive(Debug)]
pub struct CpuEvent {
    state: EventState,
    latest: Mutex<Stamp>,
}

impl CpuEvent {
    fn latest(&self) -> MutexGuard<'_, Stamp> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stamp(&self, operation: &'static str) -> Result<Stamp> {
        self.state.check_recorded(operation)?;
        Ok(self.latest().clone())
    }

    fn nanos(&self) -> Result<i64> {
        let time = self.latest().get().map(|time| time.as_nanos() as i64);
        time.ok_or(Error::new(ErrorKind::NotReady, "read elapsed time"))
    }
}

impl TimingEvent for CpuEvent {
    fn state(&self) -> &EventState {
        &self.state
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn query(&self) -> Result<bool> {
        Ok(self.stamp("query an event")?.get().is_some())
    }

    fn wait(&self) -> Result<()> {
        self.stamp("wait for an event")?.wait();
        Ok(())
    }

    fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        let earlier = earlier.downcast::<Self>()?;
        self.state.check_pair(&earlier.state)?;
        Elapsed::from_nanos(self.nanos()? - earlier.nanos()?)
    }
}
