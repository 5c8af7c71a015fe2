//! The switch, sampling by rate, and the overhead budget.

use std::time::Duration;

use gputick::mock::Config;
use gputick::profiler::{Basis, Counts};
use gputick::{ErrorKind, Sampling};

use crate::rig::{MS, NS, Rig, US};

fn sampled(config: Config, sampling: Sampling) -> Rig {
    Rig::with(config, |builder| builder.sampling(sampling))
}

#[test]
fn off_makes_no_driver_call_and_can_be_switched_at_any_point() {
    let rig = sampled(Config::cuda(), Sampling::Off);
    let calls = rig.sim.counts().total_calls();
    let span = rig.track.span("off").next("still off");
    let watch = rig.track.start("off").end_and_watch();
    assert_eq!(watch.wait(MS).unwrap_err().kind(), ErrorKind::NotTimed);
    assert_eq!(
        (rig.sim.counts().total_calls(), rig.counts()),
        (calls, Counts::default())
    );

    rig.profiler.set_sampling(Sampling::All).unwrap();
    let span = span.next("on");
    rig.profiler.set_sampling(Sampling::Off).unwrap();
    span.next("off again").end();
    assert_eq!(rig.finish()[0].label(), "on");
    assert_eq!(rig.counts().begun, 1);
}

#[test]
fn a_share_out_of_range_is_refused_and_changes_nothing() {
    let rig = Rig::new(Config::cuda());
    for share in [0.0, -0.1, 1.5, f64::NAN] {
        for sampling in [Sampling::Rate(share), Sampling::Budget(share)] {
            let refused = rig.profiler.set_sampling(sampling).unwrap_err();
            assert_eq!(refused.kind(), ErrorKind::InvalidArgument);
        }
    }
    rig.run("work", US);
    assert!((rig.finish()[0].weight - 1.0).abs() < f32::EPSILON);
}

#[test]
fn trees_are_kept_whole_and_periodic_work_is_not_aliased() {
    let rig = sampled(Config::ideal(), Sampling::Rate(0.1));
    for step in 0..50_000 {
        let _step = rig.track.span("step");
        let token = rig.track.start("token");
        token.child("child").end();
        rig.run("kernel", if step % 10 == 0 { 11 * US } else { US });
        token.end();
    }
    let records = rig.finish();
    for tree in records.chunks(4) {
        assert!(
            tree.iter()
                .map(gputick::Record::label)
                .eq(["child", "kernel", "token", "step"])
        );
        assert!(
            tree.iter()
                .all(|record| (record.weight - 10.0).abs() < 1e-3)
        );
    }
    assert_eq!(rig.counts().sampled_out as usize, 200_000 - records.len());

    let snapshot = rig.profiler.snapshot();
    let row = snapshot.row("main", "kernel").unwrap();
    assert_eq!(row.count, 50_000);
    assert!(row.timed.abs_diff(5_000) < 250);
    let total = row.total.unwrap();
    assert!(total.duration().abs_diff(100 * MS) < 5 * MS, "{total:?}");
    assert_eq!(
        [total.basis, row.max.unwrap().basis, row.busy.unwrap().basis],
        [Basis::Estimated, Basis::Observed, Basis::Observed]
    );
}

/// How long `kernels` take to get through, each in a span.
fn run_time(sampling: Sampling, kernels: u32, work: Duration) -> (Duration, Counts) {
    let rig = sampled(Config::cuda(), sampling);
    let began = rig.sim.now();
    for _ in 0..kernels / 200 {
        for _ in 0..200 {
            rig.run("work", work);
            // The simulator charges only for driver calls, and counting a span takes this long.
            rig.sim.advance(if sampling == Sampling::Off {
                Duration::ZERO
            } else {
                20 * NS
            });
        }
        rig.sim.run_until_idle();
        rig.profiler.collect();
    }
    (rig.sim.now() - began, rig.counts())
}

#[test]
fn a_budget_holds_on_device_bound_and_host_bound_streams() {
    for (kernels, work) in [(100_000, 10 * US), (400_000, Duration::ZERO)] {
        let (bare, _) = run_time(Sampling::Off, kernels, work);
        for budget in [0.01, 0.05] {
            let (profiled, counts) = run_time(Sampling::Budget(budget), kernels, work);
            let overhead = profiled.div_duration_f64(bare) - 1.0;
            assert!(
                (budget / 10.0..=budget).contains(&overhead),
                "{work:?}: {overhead}"
            );
            assert_eq!(counts.begun, u64::from(kernels));
            assert!(counts.delivered >= 100, "{counts}");
        }
    }
}

#[test]
fn a_light_load_is_timed_whole_under_a_budget() {
    let rig = sampled(Config::cuda(), Sampling::Budget(0.01));
    for _ in 0..1_000 {
        rig.run("work", 5 * MS);
        rig.finish();
    }
    assert_eq!(rig.counts().delivered, 1_000);
}

#[test]
fn estimates_hold_when_the_load_changes_between_two_phases() {
    let rig = sampled(Config::cuda(), Sampling::Budget(0.01));
    let mut truth = Vec::new();
    for _ in 0..4 {
        for (batches, shortest) in [(1_000, 100 * US), (25, 2 * MS)] {
            for _ in 0..batches {
                for step in 0..20 {
                    let work = shortest + shortest * (step * 7 % 20) / 20;
                    rig.run("work", work);
                    truth.push(work);
                }
                rig.finish();
                rig.sim.run_until_idle();
            }
        }
    }
    truth.sort_unstable();
    let snapshot = rig.profiler.snapshot();
    let row = snapshot.row("main", "work").unwrap();
    assert_eq!(row.count as usize, truth.len());
    assert!(row.timed < row.count / 2);

    let duration = row.duration.unwrap();
    let at = |percent: usize| truth[truth.len() * percent / 100];
    let expected = [truth.iter().sum(), at(50), at(90), at(99)];
    for (figure, expected) in [row.total.unwrap(), duration.p50, duration.p90, duration.p99]
        .into_iter()
        .zip(expected)
    {
        assert!(
            figure.duration().abs_diff(expected) < expected / 20,
            "{figure:?} is not {expected:?}"
        );
    }
}
