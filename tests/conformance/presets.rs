use std::collections::HashSet;
use std::time::Duration;

use gputick::conformance::{Status, Suite};
use gputick::mock::{Abilities, Call, Config, Fault, MockDevice, Simulator};
use gputick::{AnyDevice, Backends};

use crate::{finding, suite};

#[test]
fn every_preset_passes_and_skips_only_what_it_lacks() {
    for (name, config) in Config::presets() {
        let simulator = Simulator::new(config);
        let report = suite(&simulator.devices()).run();
        report.assert_passed();

        let (warned, skipped): (&[&str], &[&str]) = match name {
            "early_hip" => (&["null-stream"], &[]),
            "no_host_tie" => (&[], &["drift", "error-bound"]),
            _ => (&[], &[]),
        };
        assert_eq!(report.names(Status::Warn), warned, "{name}\n{report}");
        assert_eq!(report.names(Status::Skip), skipped, "{name}\n{report}");
        assert_eq!(simulator.counts().live_objects(), 0, "{name}");
        assert_eq!(simulator.stale_uses(), 0, "{name}");
    }
}

#[test]
fn it_passes_through_the_erased_types() {
    let devices: Vec<AnyDevice> = Backends::built_in().devices_of("mock").unwrap();
    Suite::new(&devices).run().assert_passed();
}

#[test]
fn a_sound_machine_whose_host_is_often_held_up_fails_nothing() {
    let mut random = fastrand::Rng::with_seed(1);
    for (seed, (_, preset)) in (0..18).zip(Config::presets().into_iter().cycle()) {
        let config = Config {
            seed,
            hardware_queues: 1 << random.u8(..6),
            drift_ppm: random.f64() * 900.0 - 450.0,
            ..preset
        };
        let pause = Duration::from_micros(10 << random.u8(..13));
        let fault = [Fault::pause, Fault::pause_after][random.usize(..2)](pause);
        let fault = fault.every(random.u64(23..600));
        let simulator = Simulator::new(config.clone());
        simulator.inject(fault);
        let report = suite(&simulator.devices()).run();
        assert!(report.passed(), "{config:?}\n{fault:?}\n{report}");
    }
}

#[test]
fn a_slewed_host_and_event_times_that_jump_fail_nothing() {
    let jumping = Config {
        jitter: Duration::from_micros(4),
        ..Config::hip()
    };
    for config in [Config::cuda(), jumping] {
        for ppm in [0.0, 1_000.0, -83_333.0, 83_333.0] {
            let simulator = Simulator::new(config.clone());
            simulator.slew_host(ppm);
            let report = suite(&simulator.devices()).run();
            assert!(report.passed(), "{ppm} ppm\n{report}");
            let drift = finding(&report, "drift");
            assert_eq!(drift.status, Status::Pass, "{report}");
            assert_eq!(drift.detail.contains("NTP"), ppm != 0.0, "{report}");
        }
    }
}

#[test]
fn what_cannot_be_checked_is_skipped() {
    let simulator = Simulator::new(Config {
        devices: 1,
        abilities: Abilities::NONE,
        ..Config::cuda()
    });
    let report = Suite::new(&simulator.devices()).run();
    report.assert_passed();
    for (name, reason) in [
        ("event-pending", "this backend cannot spin"),
        ("known-duration", "this backend cannot spin"),
        ("graph-twin", "this backend cannot time work in graphs"),
        ("gate-open", "this backend cannot gate a stream"),
        ("flush-l2", "this backend cannot flush the L2 cache"),
        ("null-stream", "no default stream was given"),
        ("two-contexts", "no second context was given"),
        ("two-devices", "there is only one device"),
        ("one-timeline", "there is only one device"),
    ] {
        let finding = finding(&report, name);
        assert_eq!((finding.status, &*finding.detail), (Status::Skip, reason));
    }
    assert_eq!(finding(&report, "event-reuse").status, Status::Pass);
}

#[test]
fn names_are_unique() {
    let report = suite(&Simulator::default().devices()).run();
    let names: HashSet<_> = report.findings().iter().map(|it| it.name).collect();
    assert_eq!(names.len(), report.findings().len());
}

#[test]
fn a_device_that_does_not_open_fails() {
    let simulator = Simulator::default();
    simulator.inject(Fault::error().on(Call::OpenContext));
    let report = suite(&simulator.devices()).run();
    assert_eq!(report.names(Status::Fail), ["open"]);
}

#[test]
#[should_panic(expected = "there is no device to check")]
fn having_no_device_is_not_a_pass() {
    Suite::<MockDevice>::new(&[]).run().assert_passed();
}
