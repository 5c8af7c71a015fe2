//! A driver that fails or lies.

use gputick::ErrorKind;
use gputick::mock::{Config, Fault, Kernel};

use crate::rig::{MS, NS, Rig, SECOND, US};

/// Nested, separate and shared spans, and a probe. Returns how many spans that was.
fn mixed_spans(rig: &Rig) -> u64 {
    let launch = || {
        // A fault that strikes the program's own call is the program's to handle.
        rig.stream
            .launch(10 * US)
            .or_else(|_| rig.stream.launch(10 * US))
            .unwrap();
    };
    let outer = rig.track.span("outer");
    let mut span = rig.track.span("inner");
    for _ in 0..2 {
        launch();
        span = span.next("inner");
    }
    launch();
    drop((span, outer));
    rig.sim.advance(200 * MS);
    let span = rig.track.span("inner");
    launch();
    span.end();
    5
}

/// Runs [`mixed_spans`] with `fault` at each call in turn, and returns how many spans failed in all.
fn sweep(config: &Config, fault: Fault) -> u64 {
    let mut failed = 0;
    for nth in 1.. {
        let rig = Rig::new(config.clone());
        rig.sim.inject(fault.nth(nth));
        let begun = mixed_spans(&rig);
        let records = rig.finish();
        if rig.sim.faults_struck() == 0 {
            break;
        }
        for record in records.iter().filter(|record| record.label() == "inner") {
            assert!(
                (10 * US..40 * US).contains(&record.timing.duration()),
                "{nth}: {record:?}"
            );
        }
        let counts = rig.counts();
        assert_eq!(
            (counts.delivered + counts.failed, rig.sim.counts().kernels),
            (begun, 4)
        );
        assert!(counts.failed == 0 || rig.profiler.last_error().is_some());
        assert_eq!(rig.profiler.snapshot().rows[0].timed, counts.delivered);
        failed += counts.failed;

        rig.sim.advance(200 * MS);
        rig.time(10 * US).assert_matches(&rig.finish_one(), 40 * NS);
        let sim = rig.sim.clone();
        drop(rig);
        assert_eq!(sim.counts().live_objects(), 0);
    }
    failed
}

#[test]
fn each_call_can_fail_and_the_work_still_runs_once() {
    for config in [Config::cuda(), Config::early_hip(), Config::no_host_tie()] {
        assert!(sweep(&config, Fault::error()) > 0);
    }
}

#[test]
fn an_impossible_reading_is_counted_and_enters_no_statistic() {
    for millis in [
        -0.5,
        f32::NAN,
        f32::INFINITY,
        f32::NEG_INFINITY,
        1e9,
        f32::MAX,
    ] {
        assert!(
            sweep(&Config::cuda(), Fault::reading(millis)) > 0,
            "{millis}"
        );
    }
}

#[test]
fn a_snapshot_of_nothing_but_bad_readings_is_valid_json_with_no_times() {
    let rig = Rig::new(Config::cuda());
    rig.sim.inject(Fault::reading(f32::NAN).forever());
    rig.run("bad", US);
    assert!(rig.finish().is_empty());
    assert_eq!(
        rig.profiler.last_error().unwrap().kind(),
        ErrorKind::InvalidReading
    );

    let json = serde_json::to_value(rig.profiler.snapshot()).unwrap();
    assert_eq!(
        (&json["counts"]["failed"], &json["rows"][2]["count"]),
        (&1.into(), &1.into())
    );
    assert!(json["rows"][2]["total"].is_null() && json["rows"][2]["duration"].is_null());
}

#[test]
fn nothing_stays_pending_after_a_kernel_faults_or_the_context_goes() {
    let kills: [fn(&Rig); 3] = [
        |rig| drop(rig.stream.launch(Kernel::Faulting(US))),
        |rig| rig.sim.lose_device(0),
        |rig| rig.context.destroy().unwrap(),
    ];
    for kill in kills {
        let rig = Rig::new(Config::cuda());
        rig.run("before", MS);
        let during = rig.track.span("during");
        kill(&rig);
        during.end();
        for _ in 0..1_000 {
            rig.track.span("after").end();
        }
        rig.profiler.wait(SECOND).unwrap();
        let counts = rig.counts();
        assert!(counts.pending == 0 && counts.failed >= 1_001, "{counts}");
        assert_eq!(
            rig.profiler.last_error().unwrap().kind(),
            ErrorKind::DeviceLost
        );
    }
}
