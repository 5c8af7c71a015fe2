//! What a check works with, and the steps that many checks share.

use std::panic;
use std::thread::ScopedJoinHandle;
use std::time::Duration;

use super::OpenContext;
use super::check::{Outcome, Verdict, optional};
use crate::backend::{
    Context, Device, DeviceInfo, ErrorKind, EventOptions, HostClock, Result, Stream, Timestamp,
    TimingEvent,
};
use crate::profiler::{Profiler, Record};
use crate::recorder::{Timing, poll_until};

/// How long to wait for work that should take milliseconds.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// Work that outlasts a handful of calls, unless the host is held up.
pub(super) const HOLD: Duration = Duration::from_millis(10);
/// No host is held up for this long every time.
pub(super) const LONGEST_HOLD: Duration = Duration::from_secs(1);

type DefaultStream<'a, C> = dyn Fn(&C) -> Result<<C as Context>::Stream> + Sync + 'a;

/// What the suite's user has said of the backend, beyond the traits.
pub(super) struct Hooks<'a, C: Context> {
    pub(super) default_stream: Option<Box<DefaultStream<'a, C>>>,
    pub(super) thread_state: Option<Box<dyn Fn() -> usize + Sync + 'a>>,
}

impl<C: Context> Default for Hooks<'_, C> {
    fn default() -> Self {
        Self {
            default_stream: None,
            thread_state: None,
        }
    }
}

impl<C: Context> Hooks<'_, C> {
    fn keeping_thread_state<T>(&self, calls: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let read = || self.thread_state.as_ref().map(|read| read());
        let before = read();
        let outcome = calls();
        ensure!(
            read() == before,
            "a call changed its thread's current device or context"
        );
        outcome
    }
}

/// One device, opened.
pub(super) struct Unit<C> {
    pub(super) device: DeviceInfo,
    pub(super) context: C,
    /// The same context, from a second call.
    pub(super) reopened: C,
    pub(super) second_context: Option<C>,
}

/// Opens every device. There is at least one.
pub(super) fn open<D: Device>(
    devices: &[D],
    second_context: Option<&OpenContext<'_, D>>,
    hooks: &Hooks<'_, D::Context>,
) -> Outcome<Vec<Unit<D::Context>>> {
    ensure!(!devices.is_empty(), "there is no device to check");
    let open = |device: &D| {
        let (context, reopened) =
            hooks.keeping_thread_state(|| Ok((device.context()?, device.context()?)))?;
        Ok(Unit {
            device: device.info().clone(),
            context,
            reopened,
            second_context: second_context.map(|open| open(device)).transpose()?,
        })
    };
    devices.iter().map(open).collect()
}

/// One device under test, and the machine round it.
pub(super) struct Rig<'a, C: Context> {
    pub(super) unit: &'a Unit<C>,
    /// Every device, this one too.
    pub(super) units: &'a [Unit<C>],
    pub(super) hooks: &'a Hooks<'a, C>,
    /// The host's clock and its unslewed one, when the suite began.
    began: (Timestamp, Timestamp),
}

/// Work that was surely still running when some calls returned, from [`Rig::while_busy`].
#[derive(Clone, Copy)]
pub(super) struct Busy {
    /// A time before it was enqueued.
    pub(super) began: Timestamp,
    /// The least that it lasts, by the host's clock or the device's.
    pub(super) least: Duration,
}

impl Busy {
    /// The earliest that it can end.
    pub(super) fn earliest_end(self) -> Timestamp {
        self.began + self.least
    }
}

impl<'a, C: Context> Rig<'a, C> {
    pub(super) fn new(unit: &'a Unit<C>, units: &'a [Unit<C>], hooks: &'a Hooks<'a, C>) -> Self {
        let host = unit.context.domain().host();
        Self {
            unit,
            units,
            hooks,
            began: (host.now(), host.unslewed()),
        }
    }

    pub(super) fn device(&self) -> &DeviceInfo {
        &self.unit.device
    }

    pub(super) fn context(&self) -> &C {
        &self.unit.context
    }

    pub(super) fn host(&self) -> &dyn HostClock {
        self.context().domain().host()
    }

    pub(super) fn now(&self) -> Timestamp {
        self.host().now()
    }

    /// The share by which NTP has sped the host's clock up since the suite began.
    pub(super) fn slew(&self) -> f64 {
        let (slewed, unslewed) = (self.now(), self.host().unslewed());
        let [slewed, unslewed] = [slewed - self.began.0, unslewed - self.began.1];
        let share =
            (slewed.as_secs_f64() - unslewed.as_secs_f64()) / unslewed.as_secs_f64().max(1e-9);
        // Linux allows no more, so the rest is a delay between the two readings.
        share.clamp(-0.1, 0.1)
    }

    /// The most by which the backend declares that a reading between two events can jump.
    pub(super) fn jump(&self) -> Duration {
        2 * self.context().domain().quirks().jitter
    }

    /// The step that the backend declares for its clock.
    pub(super) fn tick(&self) -> Duration {
        self.context().domain().quirks().tick
    }

    pub(super) fn stream(&self) -> Result<C::Stream> {
        self.context().create_stream()
    }

    /// A timed event that has never been recorded.
    pub(super) fn event(&self) -> Result<C::Event> {
        self.context().create_event(EventOptions::TIMED)
    }

    /// A new timed event, recorded on `stream` and handed to the device.
    pub(super) fn mark(&self, stream: &C::Stream) -> Result<C::Event> {
        let event = self.event()?;
        stream.record(&event)?;
        stream.flush()?;
        Ok(event)
    }

    /// As [`mark`](Self::mark), and waited for.
    pub(super) fn mark_done(&self, stream: &C::Stream) -> Result<C::Event> {
        let event = self.mark(stream)?;
        event.wait()?;
        Ok(event)
    }

    /// Polls until `is_done`, and fails the check if that never comes.
    pub(super) fn poll(
        &self,
        what: &str,
        mut is_done: impl FnMut() -> Result<bool>,
    ) -> Outcome<()> {
        let outcome = poll_until(self.host(), PATIENCE, || match is_done() {
            Ok(false) => None,
            outcome => Some(outcome),
        });
        outcome.ok_or_else(|| Verdict::fail(format!("{what} took over {PATIENCE:?}")))??;
        Ok(())
    }

    /// Runs `calls` while `stream` is busy for `hold` or more, and fails the check if they wait.
    pub(super) fn while_busy<T>(
        &self,
        stream: &C::Stream,
        hold: Duration,
        what: &str,
        calls: impl FnMut() -> Outcome<T>,
    ) -> Outcome<(T, Busy)> {
        self.try_while_busy(stream, hold, calls)?
            .ok_or_else(|| Verdict::fail(format!("{what} waited for work on the device")))
    }

    /// Runs `calls` while `stream` is busy for `hold` or more. `None` means that they wait for it.
    ///
    /// A slow host looks like a call that waits, but only until the work outlasts its delay. So
    /// `calls` runs again behind ever longer work, and only a run that ended in time counts.
    pub(super) fn try_while_busy<T>(
        &self,
        stream: &C::Stream,
        mut hold: Duration,
        mut calls: impl FnMut() -> Outcome<T>,
    ) -> Outcome<Option<(T, Busy)>> {
        // The first spin may block while the backend loads it.
        optional(stream.spin(Duration::ZERO))?;
        loop {
            stream.synchronize()?;
            let busy = Busy {
                began: self.now(),
                least: self.at_least(hold),
            };
            stream.spin(hold)?;
            stream.flush()?;
            let outcome = calls();
            if self.now() < busy.earliest_end() {
                return Ok(Some((outcome?, busy)));
            }
            if hold >= LONGEST_HOLD {
                return Ok(None);
            }
            hold *= 5;
        }
    }

    /// The least that either clock may show for a spin of `length`.
    pub(super) fn at_least(&self, length: Duration) -> Duration {
        length.saturating_sub(self.slack(length))
    }

    /// By how much two honest readings of `length` may differ, through drift, slewing and coarse
    /// clocks.
    pub(super) fn slack(&self, length: Duration) -> Duration {
        let of_rates = length.mul_f64(0.002 + 1.1 * self.slew().abs());
        of_rates + 2 * self.tick() + self.jump() + Duration::from_micros(2)
    }

    /// Runs `calls`, and fails the check if they change the thread's current device or context.
    pub(super) fn keeping_thread_state<T>(&self, calls: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        self.hooks.keeping_thread_state(calls)
    }

    /// Runs `calls` on a thread that has never used the backend.
    pub(super) fn on_new_thread<T: Send>(
        &self,
        calls: impl FnOnce() -> Outcome<T> + Send,
    ) -> Outcome<T> {
        std::thread::scope(|scope| scope.spawn(|| self.keeping_thread_state(calls)).join())
            .unwrap_or_else(|panic| panic::resume_unwind(panic))
    }

    /// Runs `calls` on `count` new threads at once.
    pub(super) fn on_new_threads<T: Send>(
        &self,
        count: usize,
        calls: impl Fn() -> Outcome<T> + Sync,
    ) -> Outcome<Vec<T>> {
        std::thread::scope(|scope| {
            let spawn = |_| scope.spawn(|| self.keeping_thread_state(&calls));
            let threads: Vec<_> = (0..count).map(spawn).collect();
            (threads.into_iter().map(ScopedJoinHandle::join))
                .map(|joined| joined.unwrap_or_else(|panic| panic::resume_unwind(panic)))
                .collect()
        })
    }
}

/// A profiler that times every span, whatever the environment says.
pub(super) fn profiler_for(context: &impl Context) -> Result<Profiler> {
    Profiler::builder(context).ignore_environment().build()
}

/// Enqueues work where the backend can, for a check that has something to show without it too.
pub(super) fn work_if_able(stream: &impl Stream, length: Duration) -> Result<()> {
    match stream.spin(length) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(()),
        outcome => outcome,
    }
}

/// The device's time between two completed events that are in order.
pub(super) fn between(earlier: &impl TimingEvent, later: &impl TimingEvent) -> Outcome<Duration> {
    let nanos = later.elapsed_since(earlier)?.as_nanos();
    let jitter = later.state().domain().quirks().jitter;
    ensure!(
        nanos >= -2 * jitter.as_nanos() as i64,
        "an event was stamped {} ns before one that it followed",
        -nanos
    );
    Ok(Duration::from_nanos(nanos.max(0) as u64))
}

/// Waits for exactly `N` spans, and gives them in the order in which they began.
pub(super) fn records<const N: usize>(profiler: &Profiler) -> Outcome<[Record; N]> {
    all_records(profiler)?
        .try_into()
        .map_err(|records: Vec<_>| {
            Verdict::fail(format!("{} spans came back, of {N}", records.len()))
        })
}

/// Waits for every span, and gives them in the order in which they began. None may be lost.
pub(super) fn all_records(profiler: &Profiler) -> Outcome<Vec<Record>> {
    let mut records: Vec<_> = profiler.wait(PATIENCE)?.into_iter().collect();
    let counts = profiler.counts();
    let cause = profiler.last_error().map(|error| format!(": {error}"));
    ensure!(
        counts.delivered == counts.begun,
        "spans were lost ({counts}){}",
        cause.unwrap_or_default()
    );
    records.sort_by_key(|record| (record.timing.submit, record.id));
    Ok(records)
}

/// Checks a timing against the host's own knowledge: it was submitted after `before`, and had
/// ended by `after`.
pub(super) fn ensure_within(timing: &Timing, before: Timestamp, after: Timestamp) -> Outcome<()> {
    let Timing {
        submit,
        start,
        end,
        uncertainty,
        ..
    } = *timing;
    ensure!(
        before <= submit && submit <= start && start <= end,
        "submit, start and end are out of order in {timing:?}"
    );
    ensure!(
        end <= after + uncertainty,
        "a span's end lies {:?} after the host saw it finished, beyond its bound of {uncertainty:?}",
        end - after
    );
    Ok(())
}
