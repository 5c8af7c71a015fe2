//! The arithmetic alone: chosen readings, on a host whose clocks the test sets.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::placement::{Placement, Role};
use super::placer::{Known, Placer, Reading};
use super::slew::{Segment, Slew, Timeline};
use super::timebase::Timebase;
use crate::backend::{Elapsed, HostClock, Timestamp};

const BOOT: i64 = 1_000_000_000;
const MS: i64 = 1_000_000;
const TICK: i64 = 32;

#[derive(Default)]
struct Host {
    now: AtomicI64,
    gain: AtomicI64,
    /// How long reading the unslewed clock takes.
    read_time: AtomicI64,
}

impl Host {
    /// Lets `nanos` pass, of which slewing made `gain`.
    fn pass(&self, nanos: i64, gain: i64) {
        self.now.fetch_add(nanos, Relaxed);
        self.gain.fetch_add(gain, Relaxed);
    }
}

impl HostClock for Host {
    fn now(&self) -> Timestamp {
        at(self.now.load(Relaxed))
    }

    fn unslewed(&self) -> Timestamp {
        let now = self.now.fetch_add(self.read_time.load(Relaxed), Relaxed);
        at(now - self.gain.load(Relaxed))
    }

    fn sleep(&self, _: Duration) {
        unreachable!("arithmetic never waits")
    }
}

fn at(nanos: i64) -> Timestamp {
    Timestamp::from_nanos((BOOT + nanos) as u64)
}

fn start() -> (Arc<Host>, Timebase) {
    let host = Arc::new(Host::default());
    let timebase = Timebase {
        slew: Arc::new(Slew::new(host.clone())),
        timeline: Timeline::Unslewed,
        tick: TICK,
        jitter: 0,
    };
    (host, timebase)
}

/// A marker with no calibration, which was enqueued at `enqueued`.
fn marker(role: Role, enqueued: i64, step: Option<i64>) -> (Reading<'static>, Known) {
    let reading = Reading {
        since_calibration: None,
        since_previous: step.map(|step| Elapsed::from_nanos(step).unwrap()),
    };
    let known = Known {
        enqueued: at(enqueued),
        role,
        after: None,
    };
    (reading, known)
}

fn start_after(
    placer: &mut Placer,
    timebase: &Timebase,
    time: i64,
    bound: u64,
) -> Option<Placement> {
    let (reading, mut known) = marker(Role::START, 0, None);
    known.after = Some(Placement {
        time: at(time),
        uncertainty: bound,
        ..Placement::default()
    });
    placer.place(timebase, reading, known)
}

/// The lowest and highest gain that the slew allows at `time`.
fn gain_at(slew: &Slew, time: i64) -> [i64; 2] {
    let mut segment = Segment::default();
    slew.find(&mut segment, Timeline::Slewed, BOOT + time);
    let gain = segment.gain_at(Timeline::Slewed, BOOT + time);
    [gain.earliest, gain.latest]
}

#[test]
fn a_marker_is_moved_after_its_dependency_only_within_both_bounds() {
    let (_, timebase) = start();
    let furthest = 500 + timebase.margin();
    for (time, placed) in [(furthest, Some(at(furthest))), (furthest + 1, None)] {
        let placement = start_after(&mut Placer::default(), &timebase, time, 500);
        assert_eq!(placement.map(|it| it.time), placed);
    }
}

#[test]
fn a_start_that_was_moved_far_takes_its_end_along_and_leaves_the_duration_alone() {
    let ((host, timebase), mut placer) = (start(), Placer::default());
    let first = start_after(&mut placer, &timebase, 9_000, 9_000).unwrap();
    host.pass(100_000, 0);
    let (reading, known) = marker(Role::END, 100_000, Some(100_000));
    let last = placer.place(&timebase, reading, known).unwrap();
    // The end heads back to its bounds at 500 ppm.
    assert_eq!([first.time, last.time], [at(9_000), at(108_950)]);
    assert_eq!(last.steady.unwrap() - first.steady.unwrap(), 100_000);
}

#[test]
fn a_steady_slew_is_known_exactly_and_a_step_only_near_a_sample() {
    let (host, Timebase { slew, .. }) = start();
    for gain in [50_000, 50_000, 50_000, 50_000, 0] {
        host.pass(MS, gain);
        slew.sample_if_due(host.now());
    }
    assert_eq!(gain_at(&slew, 7 * MS / 2), [174_998, 175_002]);
    assert_eq!(gain_at(&slew, 9 * MS / 2), [95_000, 305_000]);
    assert_eq!(gain_at(&slew, 5 * MS - 1_000), [199_790, 200_210]);
}

#[test]
fn a_small_change_of_speed_costs_no_more_than_it_gained() {
    let (host, Timebase { slew, .. }) = start();
    host.pass(100 * MS, 1_000);
    let [lowest, highest] = gain_at(&slew, 50 * MS);
    assert!((-510..=0).contains(&lowest) && (1_000..=1_510).contains(&highest));
}

#[test]
fn the_time_that_reading_the_clocks_takes_is_not_taken_for_a_slew() {
    let (host, Timebase { slew, .. }) = start();
    for (step, read_time) in (0..100).zip([20, 900, 45, 70_000].into_iter().cycle()) {
        host.read_time.store(read_time, Relaxed);
        host.pass(MS, 0);
        let now = host.now.load(Relaxed);
        let [lowest, highest] = gain_at(&slew, now);
        assert_eq!(lowest + highest, 0, "{step}");
    }
}

#[test]
fn merging_old_segments_keeps_every_bound_true_and_recent_ones_narrow() {
    let (host, Timebase { slew, .. }) = start();
    let mut random = fastrand::Rng::with_seed(1);
    let mut truths = Vec::new();
    for _ in 0..500 {
        let gain = random.i64(-40_000..=40_000);
        for _ in 0..8 {
            host.pass(MS / 2, gain);
            truths.push((host.now.load(Relaxed), host.gain.load(Relaxed)));
            host.pass(MS / 2, gain);
            slew.sample_if_due(host.now());
        }
    }
    for &(time, gain) in &truths {
        let [lowest, highest] = gain_at(&slew, time);
        assert!((lowest..=highest).contains(&gain), "{time}");
    }
    let [lowest, highest] = gain_at(&slew, truths[truths.len() - 1].0);
    assert!(highest - lowest <= 4);
}
