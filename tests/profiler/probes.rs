//! When the clock probes, for how long, and with which events.

use std::sync::Arc;
use std::time::Duration;

use gputick::mock::{Call, Config, Delays, Fault, Simulator};
use gputick::{Clock, ClockReading, Context};

use crate::rig::{DAY, MS, NS, Rig, SECOND, US};

struct Probed {
    sim: Simulator,
    clock: Arc<Clock>,
}

impl Probed {
    fn new(config: Config) -> Self {
        let sim = Simulator::new(config);
        let clock = Clock::of(&sim.context(0).unwrap()).unwrap();
        Self { sim, clock }
    }

    /// A machine on which every bracket is `latency` wide.
    fn with_latency(latency: Duration) -> Self {
        let delays = Delays {
            latency,
            ..Delays::ZERO
        };
        Self::new(Config {
            delays,
            ..Config::ideal()
        })
    }

    fn read_after(&self, idle: Duration) -> ClockReading {
        self.sim.advance(idle);
        self.clock.now().unwrap()
    }

    /// Reads the clock every millisecond, and gives the milliseconds to each of the next probes.
    fn periods<const N: usize>(&self) -> [u32; N] {
        [(); N].map(|()| {
            let calls = self.sim.counts().total_calls();
            let probed = |_: &u32| {
                self.read_after(MS);
                self.sim.counts().total_calls() > calls
            };
            (1..1_000).find(probed).unwrap()
        })
    }

    fn rounds_of_next_probe(&self) -> u64 {
        let before = self.sim.counts().calls(Call::Record);
        self.read_after(SECOND);
        self.sim.counts().calls(Call::Record) - before
    }
}

#[test]
fn the_period_grows_as_the_drift_becomes_known() {
    for (config, settled) in [(Config::cuda(), 40..=55), (Config::ideal(), 100..=100)] {
        let probed = Probed::new(config);
        let periods = probed.periods::<100>();
        assert_eq!(periods[0], 2);
        assert!(settled.contains(&periods[99]), "{periods:?}");
        assert!(probed.sim.counts().events.created <= 3);
    }
}

#[test]
fn probes_that_fail_or_are_held_up_back_off_until_one_gets_through() {
    for fault in [Fault::error(), Fault::pause(60 * US)] {
        let probed = Probed::new(Config::ideal());
        for _ in 0..2 {
            probed.sim.inject(fault.on(Call::Record).forever());
            probed.read_after(SECOND);
            assert_eq!(probed.periods(), [2, 4, 8, 16, 32, 64, 100, 100]);
            probed.sim.clear_faults();
            probed.read_after(SECOND);
        }
    }
}

#[test]
fn a_probe_repeats_a_bracket_that_is_wider_than_the_best_while_there_is_time() {
    for (latency, pause, rounds) in [
        (10 * US, US, 1),
        (10 * US, 3 * US, 4),
        (10 * US, 21 * US, 4),
        (20 * US, 3 * US, 2),
        (30 * US, 5 * US, 1),
        (US, US, 6),
    ] {
        let probed = Probed::with_latency(latency);
        let pause = Fault::pause(pause).on(Call::Record);
        probed.sim.inject(pause.forever());
        assert_eq!(probed.rounds_of_next_probe(), rounds, "{pause:?}");
    }
}

#[test]
fn a_host_that_is_slow_to_wake_or_held_up_still_gets_a_narrow_bracket() {
    for fault in [
        Fault::pause(70 * US).on(Call::Record),
        Fault::pause_after(70 * US).on(Call::Record),
        Fault::pause(70 * US).on(Call::Elapsed),
    ] {
        let probed = Probed::new(Config::cuda());
        probed.sim.inject(fault);
        let reading = probed.read_after(SECOND);
        assert!(reading.uncertainty < 4 * US, "{fault:?}: {reading:?}");
    }
}

#[test]
fn one_narrow_bracket_makes_a_probe_a_success() {
    let probed = Probed::with_latency(20 * US);
    probed.sim.inject(Fault::pause(3 * US).on(Call::Record));
    let long = Fault::pause(60 * US).on(Call::Record);
    probed.sim.inject(long.nth(2));
    assert_eq!(probed.rounds_of_next_probe(), 2);
    assert!(probed.periods::<1>()[0] > 10);
}

#[test]
fn a_stuck_probe_polls_for_fifty_microseconds_once_and_is_then_only_looked_at() {
    let probed = Probed::new(Config {
        hardware_queues: 1,
        ..Config::ideal()
    });
    let stream = probed.sim.context(0).unwrap().create_stream().unwrap();
    for _ in 0..2 {
        stream.launch(10 * SECOND).unwrap();
    }
    let due = probed.sim.now() + SECOND;
    assert_eq!(probed.read_after(SECOND).host - due, 50 * US);

    let due = probed.sim.now() + SECOND;
    assert_eq!(probed.rounds_of_next_probe(), 0);
    assert!(probed.sim.now() - due < US);
    probed.sim.run_until_idle();
    assert_eq!(probed.rounds_of_next_probe(), 1);
}

#[test]
fn a_probe_whose_reading_fails_does_not_poll_on() {
    let probed = Probed::new(Config::ideal());
    let failure = Fault::error().on(Call::Elapsed);
    probed.sim.inject(failure.forever());
    probed.read_after(SECOND);
    assert_eq!(probed.sim.faults_struck(), 1);
}

#[test]
fn between_probes_a_reading_follows_the_drift_and_its_bound_grows() {
    let probed = Probed::new(Config {
        drift_ppm: 100.0,
        ..Config::ideal()
    });
    let first = probed.read_after(100 * MS);
    probed.sim.inject(Fault::error().forever());
    let last = probed.read_after(2 * SECOND);

    // The bracket's one nanosecond, and the tick.
    assert_eq!(first.uncertainty, 2 * NS);
    let device = first.device + 2 * SECOND + 200 * US;
    assert!(last.device.abs_diff(device) < 100 * NS, "{last:?}");
    // Two seconds of change, and 0.75 ppm from measuring the drift over 100 ms.
    assert!(
        (last.drift_uncertainty_ppm - 20.75).abs() < 0.05,
        "{last:?}"
    );
    assert!(
        last.uncertainty.abs_diff(41_500 * NS) < 100 * NS,
        "{last:?}"
    );
}

#[test]
fn the_bound_on_the_drift_reaches_to_its_further_limit() {
    for drift_ppm in [-100.0, 100.0] {
        let probed = Probed::new(Config {
            drift_ppm,
            ..Config::ideal()
        });
        probed.read_after(100 * MS);
        probed.sim.inject(Fault::error().forever());
        let reading = probed.read_after(DAY);
        let error = reading.drift_uncertainty_ppm - 600.0;
        assert!(error.abs() < 0.1, "{reading:?}");
    }
}

#[test]
fn the_devices_time_is_off_by_no_more_than_the_readings_that_it_sums() {
    let probed = Probed::new(Config::ideal());
    let first = probed.read_after(SECOND);
    let idle = DAY + 3 * MS;
    let error = (probed.read_after(idle).device).abs_diff(first.device + idle);
    assert!((MS..idle.mul_f64(0.25e-6)).contains(&error), "{error:?}");
}

#[test]
fn bases_are_kept_for_pending_markers_and_then_used_again() {
    let rig = Rig::new(Config::ideal());
    for _ in 0..5 {
        for _ in 0..10 {
            rig.sim.advance(SECOND);
            rig.time(10 * US);
        }
        assert_eq!(rig.finish().len(), 10);
        let bases = rig.sim.probes(0).events;
        assert!((10..=12).contains(&bases), "{bases}");
    }
}

#[test]
fn polling_one_long_span_holds_no_more_bases_as_time_passes() {
    let rig = Rig::new(Config::ideal());
    rig.time(DAY);
    for _ in 0..20 {
        rig.sim.advance(SECOND);
        assert!(rig.profiler.collect().is_empty());
    }
    assert_eq!(rig.sim.probes(0).events, 3);
}

#[test]
fn a_contradicted_base_is_renewed_early_unless_it_has_been_already() {
    for (renewed, probes) in [(false, 1), (true, 0)] {
        let rig = Rig::new(Config::ideal());
        let clock = Clock::of(&rig.context).unwrap();
        rig.sim.advance(SECOND);
        rig.time(10 * US);
        rig.sim.advance(if renewed { SECOND } else { MS });
        clock.now().unwrap();
        rig.sim.inject(Fault::reading(-5.0));
        assert!(rig.finish().is_empty());

        let records = rig.sim.counts().calls(Call::Record);
        let probes_after = |idle| {
            rig.sim.advance(idle);
            clock.now().unwrap();
            rig.sim.counts().calls(Call::Record) - records
        };
        assert_eq!([900 * US, 2 * MS].map(probes_after), [0, probes]);
    }
}

#[test]
fn a_clock_prints_its_device() {
    let text = format!("{:?}", Probed::new(Config::ideal()).clock);
    assert!(text.starts_with("Clock") && text.contains("mock"), "{text}");
}
