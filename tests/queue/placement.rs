//! What a dependency's time does to the times of the command that waited for it.

use std::time::Duration;

use gputick::Clock;
use gputick::mock::Config;

use crate::rig::{MS, US, machine, queue, run, run_known};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_dependency_that_is_placed_late_does_not_shorten_a_long_command() {
    let (sim, first) = machine(Config {
        hardware_queues: 1,
        drift_ppm: 100.0,
        ..Config::cuda()
    });
    let second = sim.context(1).unwrap();
    let (one, other) = (queue(&first), queue(&second));
    // No probe gets past these, so the first device's drift stays unknown.
    let (dependency, truth) = run_known(&one, 100 * SECOND, &[]);
    run(&one, 100 * SECOND, &[]);
    let clock = Clock::of(&second).unwrap();
    for left in (0..100).rev() {
        sim.advance_to(truth.end() - 50 * left * MS - MS);
        clock.now().unwrap();
    }

    let (command, work) = run_known(&other, SECOND, &[&dependency]);
    sim.advance_to(work.end() + MS);
    let timing = command.timing().unwrap();
    assert_eq!(timing.start, dependency.timing().unwrap().end);
    assert!((9 * MS..timing.uncertainty).contains(&(timing.start - work.start())));
    let error = timing.duration().abs_diff(SECOND);
    assert!(error < 10 * US, "{error:?}");
}

#[test]
fn a_slewed_host_costs_no_command_and_no_duration() {
    for config in [Config::cuda(), Config::hip()] {
        let (sim, first) = machine(config);
        let (one, other) = (queue(&first), queue(&sim.context(1).unwrap()));
        for ppm in [1_000.0, 83_333.0, -83_333.0, 0.0] {
            sim.slew_host(ppm);
            for round in 0..20 {
                let dependency = run(&one, MS, &[]);
                let (command, work) = run_known(&other, MS, &[&dependency]);
                let timing = command.timing().unwrap();
                assert!(dependency.timing().unwrap().end <= timing.start);
                assert!(timing.start <= work.start() + timing.uncertainty);
                assert!(work.end() <= timing.end + timing.uncertainty);
                let excess = timing.duration().abs_diff(MS);
                assert!(round == 0 || excess < 4 * US, "{ppm} ppm: {timing:?}");
            }
        }
    }
}
