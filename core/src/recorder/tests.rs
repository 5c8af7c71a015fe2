//! What the simulator cannot arrange: dependencies at chosen times.

use std::any::Any;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::backend::{ClockDomain, Context, DeviceInfo, Elapsed, EventState, HostClock, Quirks};

const BOOT: u64 = 1_000_000_000;
const TICK: u64 = 32;

/// A host clock, and how far behind it the device runs its markers.
#[derive(Default)]
struct Times {
    now: AtomicU64,
    backlog: AtomicU64,
}

impl HostClock for Times {
    fn now(&self) -> Timestamp {
        Timestamp::from_nanos(BOOT + self.now.load(Relaxed))
    }

    fn sleep(&self, duration: Duration) {
        self.now.fetch_add(duration.as_nanos() as u64, Relaxed);
    }
}

/// Both a context and a stream.
#[derive(Clone)]
struct Stub(Arc<ClockDomain>, Arc<Times>);

struct StubEvent {
    state: EventState,
    times: Arc<Times>,
    stamp: AtomicU64,
}

impl Context for Stub {
    type Stream = Self;
    type Event = StubEvent;

    fn domain(&self) -> &Arc<ClockDomain> {
        &self.0
    }

    fn create_stream(&self) -> Result<Self> {
        Ok(self.clone())
    }

    fn create_event(&self, options: EventOptions) -> Result<StubEvent> {
        Ok(StubEvent {
            state: EventState::new(&self.0, options),
            times: Arc::clone(&self.1),
            stamp: AtomicU64::new(0),
        })
    }
}

impl Stream for Stub {
    fn domain(&self) -> &Arc<ClockDomain> {
        &self.0
    }

    fn record(&self, event: &dyn TimingEvent) -> Result<()> {
        let stamp = self.1.now.load(Relaxed) + self.1.backlog.load(Relaxed);
        event.downcast::<StubEvent>()?.stamp.store(stamp, Relaxed);
        Ok(())
    }

    fn wait_event(&self, _: &dyn TimingEvent) -> Result<()> {
        unreachable!("a recorder adds no ordering")
    }

    fn synchronize(&self) -> Result<()> {
        unreachable!("a recorder never waits")
    }
}

impl TimingEvent for StubEvent {
    fn state(&self) -> &EventState {
        &self.state
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn query(&self) -> Result<bool> {
        Ok(self.stamp.load(Relaxed) <= self.times.now.load(Relaxed))
    }

    fn wait(&self) -> Result<()> {
        self.times.now.fetch_max(self.stamp.load(Relaxed), Relaxed);
        Ok(())
    }

    fn elapsed_since(&self, earlier: &dyn TimingEvent) -> Result<Elapsed> {
        let earlier = earlier.downcast::<Self>()?.stamp.load(Relaxed);
        Elapsed::from_nanos(self.stamp.load(Relaxed) as i64 - earlier as i64)
    }
}

fn recorder(ties_to_host: bool) -> (Recorder<()>, Arc<Times>) {
    let times = Arc::new(Times::default());
    let mut quirks = Quirks::new(Duration::from_nanos(TICK));
    quirks.ties_to_host = ties_to_host;
    let domain = ClockDomain::new(DeviceInfo::default(), quirks, times.clone());
    let stub = Stub(domain, times.clone());
    let clock = Clock::of(&stub).unwrap();
    let recorder = Recorder::new(clock, Box::new(stub), EventOptions::MARKER, 8);
    (recorder, times)
}

fn dependency(time: u64, uncertainty: u64) -> Placement {
    Placement {
        time: Timestamp::from_nanos(BOOT + time),
        uncertainty,
        ..Placement::default()
    }
}

/// Records a marker and reads it at once. Gives its nanoseconds since boot.
fn place(recorder: &mut Recorder<()>, role: Role, after: Option<Placement>) -> Option<u64> {
    recorder.mark(role, ()).unwrap();
    let ((), placed) = recorder.read_next(after).unwrap();
    Some(placed.ok()?.time.as_nanos() - BOOT)
}

#[test]
fn a_marker_is_moved_after_its_dependency_only_within_both_bounds() {
    let furthest = 500 + TICK + TICK / 8;
    for (time, placed) in [
        (furthest, Some(furthest)),
        (furthest + 1, None),
        (9_000, None),
    ] {
        let (mut recorder, _) = recorder(false);
        let after = Some(dependency(time, 500));
        assert_eq!(place(&mut recorder, Role::START, after), placed);
    }
}

#[test]
fn a_start_that_a_dependency_moved_takes_the_end_with_it() {
    let (mut recorder, times) = recorder(false);
    let after = Some(dependency(1_000, 1_000));
    assert_eq!(place(&mut recorder, Role::START, after), Some(1_000));
    times.sleep(Duration::from_micros(50));
    assert_eq!(place(&mut recorder, Role::END, None), Some(51_000));
}
