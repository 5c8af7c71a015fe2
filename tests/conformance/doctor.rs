//! Each check of a diagnosis fires on the fault that it is for.

use std::time::Duration;

use gputick::conformance::{Report, Status};
use gputick::mock::{Config, Costs, Delays, Fault, Resolution, Simulator};

use crate::{finding, suite};

fn diagnose(config: Config) -> Report {
    diagnose_after(config, |_| {})
}

fn diagnose_after(config: Config, spoil: impl FnOnce(&Simulator)) -> Report {
    let simulator = Simulator::new(config);
    spoil(&simulator);
    suite(&simulator.devices()).diagnose()
}

#[track_caller]
fn assert_finds(report: &Report, name: &str, status: Status, words: &str) {
    let finding = finding(report, name);
    assert!(
        finding.status == status && finding.detail.contains(words),
        "{name} should {status} with {words:?}\n{report}"
    );
}

/// A clock of 100 MHz whose driver believes in another frequency.
fn misreported_frequency(hertz: u64) -> Config {
    Config {
        tick: Duration::from_nanos(10),
        resolution: Resolution::Ticks { hertz },
        ..Config::cuda()
    }
}

#[test]
fn a_healthy_machine_passes_with_its_true_figures() {
    let report = diagnose(Config::cuda());
    assert_eq!(report.names(Status::Pass).len(), report.findings().len());
    for (name, words) in [
        ("tick", "steps by 32ns"),
        ("marker-cost", "host 900.0ns and the device 1.6µs"),
        ("known-duration", "up to 3.1µs"),
        ("graph-twin", "stamps that cost 9"),
        ("hardware-queues", "2 of 16"),
    ] {
        assert_finds(&report, name, Status::Pass, words);
    }
}

#[test]
fn a_coarse_tick_warns_and_an_undeclared_one_fails() {
    let coarse = diagnose(Config {
        tick: Duration::from_micros(10),
        ..Config::cuda()
    });
    assert_finds(&coarse, "tick", Status::Warn, "steps by 10µs");
    coarse.assert_passed();

    let undeclared = diagnose(misreported_frequency(50_000_000));
    assert_finds(&undeclared, "tick", Status::Fail, "steps by 20ns");
}

#[test]
fn a_dear_marker_warns() {
    let cost = Duration::from_micros(30);
    let (mut on_host, mut on_device) = (Costs::H100, Delays::H100);
    (on_host.record, on_device.marker) = (cost, cost);
    for (costs, delays, words) in [
        (on_host, Delays::H100, "host 30.0µs"),
        (Costs::H100, on_device, "device 30.0µs"),
    ] {
        let report = diagnose(Config {
            costs,
            delays,
            ..Config::cuda()
        });
        assert_finds(&report, "marker-cost", Status::Warn, words);
        report.assert_passed();
    }
}

#[test]
fn drift_warns_then_fails_and_names_its_device() {
    for (ppm, status) in [
        (300.0, Status::Warn),
        (-300.0, Status::Warn),
        (800.0, Status::Fail),
        (-800.0, Status::Fail),
    ] {
        let report = diagnose_after(Config::cuda(), |machine| machine.set_drift(1, ppm));
        assert_finds(&report, "drift", status, "on mock:1");
    }
}

#[test]
fn a_wide_bound_warns_and_a_false_one_fails() {
    let mut slow = Config::cuda();
    slow.delays.latency = Duration::from_micros(400);
    let report = diagnose(slow);
    assert_finds(&report, "error-bound", Status::Warn, "slow to answer");
    report.assert_passed();

    let report = diagnose(misreported_frequency(98_000_000));
    assert_finds(&report, "error-bound", Status::Fail, "");
}

#[test]
fn one_backward_or_impossible_reading_in_a_hundred_fails_order() {
    for (millis, words) in [(-0.5, "500000 ns before"), (f32::NAN, "impossible time")] {
        let fault = Fault::reading(millis).every(100);
        let report = diagnose_after(Config::cuda(), |machine| machine.inject(fault));
        assert_finds(&report, "order", Status::Fail, words);
    }
}

#[test]
fn a_null_stream_that_blocks_the_host_warns() {
    let report = diagnose(Config::early_hip());
    assert_finds(&report, "null-stream", Status::Warn, "blocks the host");
}

#[test]
fn few_hardware_queues_warn() {
    for (hardware_queues, words) in [(1, "16 of 16"), (2, "8 of 16")] {
        let report = diagnose(Config {
            hardware_queues,
            ..Config::cuda()
        });
        assert_finds(&report, "hardware-queues", Status::Warn, words);
        report.assert_passed();
    }
}

#[test]
fn a_device_off_the_timeline_fails() {
    for ppm in [50_000.0, -50_000.0] {
        let report = diagnose_after(Config::cuda(), |machine| machine.set_drift(1, ppm));
        assert_finds(&report, "one-timeline", Status::Fail, "");
    }
}

#[test]
fn wrong_durations_fail_and_slow_launches_warn() {
    for hertz in [90_000_000, 110_000_000, 0] {
        let report = diagnose(misreported_frequency(hertz));
        assert_finds(&report, "known-duration", Status::Fail, "");
    }
    let mut slow = Config::cuda();
    slow.delays.dispatch = Duration::from_micros(200);
    assert_finds(&diagnose(slow), "known-duration", Status::Warn, "201.");
}
