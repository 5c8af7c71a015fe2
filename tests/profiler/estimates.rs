//! Rows and periods add up under sampling, and a budget goes where it is most use.

use std::ops::Range;
use std::time::Duration;

use gputick::mock::{Call, CaptureMode, Config, Fault};
use gputick::profiler::{Basis, ProfilerBuilder, Row, SAMPLING_VARIABLE, Snapshot};
use gputick::{ErrorKind, Profiler, Sampling};

use crate::child;
use crate::rig::{MS, Rig, SECOND, US};

pub(crate) fn total(row: &Row) -> u64 {
    row.total.map_or(0, |total| total.nanos)
}

/// Checks that the labels' rows add up to the tracks', and those to the one device's.
#[track_caller]
pub(crate) fn assert_rows_add_up(snapshot: &Snapshot) {
    let sums = |has_track: bool, has_label: bool| {
        let rows = snapshot.rows.iter();
        let rows =
            rows.filter(|it| (it.track.is_some(), it.label.is_some()) == (has_track, has_label));
        rows.fold((0, 0), |sums, it| (sums.0 + it.count, sums.1 + total(it)))
    };
    assert_eq!(
        [sums(true, true), sums(true, false)],
        [sums(false, false); 2]
    );
}

#[test]
fn rows_add_up_when_a_budget_changes_the_rate() {
    let rig = Rig::with(Config::cuda(), |it| it.sampling(Sampling::Budget(0.01)));
    for _ in 0..100 {
        rig.run("long", 50 * MS);
        rig.sim.run_until_idle();
    }
    (0..20_000).for_each(|_| rig.run("short", 3 * US));
    let measured: Duration = rig.finish().iter().map(|it| it.timing.duration()).sum();

    let snapshot = rig.profiler.snapshot();
    assert_rows_add_up(&snapshot);
    let long = snapshot.row("main", "long").unwrap();
    assert_eq!((long.timed, long.total.unwrap().basis), (100, Basis::Exact));
    assert!(snapshot.rows[1].total.unwrap().duration() >= measured);
}

#[test]
fn spans_that_are_sampled_out_wait_for_the_period_of_those_that_are_timed() {
    let rig = Rig::with(Config::cuda(), |it| it.sampling(Sampling::Rate(0.1)));
    (0..10_000).for_each(|_| rig.run("work", MS));
    let (mut count, mut sum) = (0, 0);
    for _ in 0..12 {
        rig.sim.advance(SECOND);
        let period = rig.profiler.snapshot_since_last();
        let row = period.row("main", "work").unwrap();
        if let Some(total) = row.total {
            assert_eq!(total.basis, Basis::Estimated);
            assert!(
                row.count < 1_150 && total.duration() < 1_400 * MS,
                "{period}"
            );
        }
        (count, sum) = (count + row.count, sum + total(row));
    }
    assert_eq!(
        (count, sum),
        (10_000, total(&rig.profiler.snapshot().rows[0]))
    );
    assert!(Duration::from_nanos(sum).abs_diff(10 * SECOND) < SECOND);
}

#[test]
fn a_period_is_not_exact_if_its_spans_ran_among_others_that_were_counted_earlier() {
    let rig = Rig::with(Config::cuda(), |it| {
        it.sampling(Sampling::Rate(1e-6)).always_time("step")
    });
    for _ in 0..10 {
        rig.run("step", 10 * MS);
        rig.run("copy", 10 * MS);
    }
    rig.profiler.snapshot_since_last();
    rig.finish();
    let track = &rig.profiler.snapshot_since_last().rows[1];
    assert_eq!(
        (track.total.unwrap().basis, track.idle),
        (Basis::Estimated, None)
    );

    rig.run("step", MS);
    rig.finish();
    let track = &rig.profiler.snapshot_since_last().rows[1];
    assert_eq!(track.total.unwrap().basis, Basis::Exact);
}

#[test]
fn each_profiler_draws_its_own_spans_unless_it_is_seeded_and_a_run_repeats() {
    let run = |seed: Option<u64>| {
        let rig = Rig::new(Config::ideal());
        [(); 2].map(|()| {
            let builder = Profiler::builder(&rig.context).sampling(Sampling::Rate(0.05));
            let builder = seed.into_iter().fold(builder, ProfilerBuilder::seed);
            let track = builder.build().unwrap().track("job", &rig.stream).unwrap();
            let timed = (0..1_000).filter(|_| track.span("work").id().is_some());
            timed.collect::<Vec<_>>()
        })
    };
    let [first, second] = run(None);
    assert!(first.iter().filter(|it| second.contains(it)).count() < 12);
    assert_eq!(run(None), [first, second]);
    let [first, second] = run(Some(7));
    assert_eq!(first, second);
}

#[test]
fn spans_in_a_capture_have_no_row_and_cost_no_row_its_exact_mark() {
    let rig = Rig::new(Config::cuda());
    rig.run("both", US);
    rig.stream.begin_capture(CaptureMode::Global).unwrap();
    rig.run("both", US);
    rig.run("only captured", US);
    rig.stream.end_capture().unwrap();
    rig.finish();

    let snapshot = rig.profiler.snapshot();
    assert_eq!(snapshot.rows.len(), 3);
    for row in &snapshot.rows {
        assert_eq!((row.count, row.total.unwrap().basis), (1, Basis::Exact));
    }
    assert!(snapshot.to_string().contains("in a graph capture"));
}

/// Requests of a prefill with 350 spans and sixteen steps with `children` each. Returns their time.
fn serve(rig: &Rig, prefill_labels: u32, children: u32) -> Duration {
    let began = rig.sim.now();
    for _ in 0..40 {
        let prefill = rig.track.span("prefill");
        (0..350).for_each(|it| rig.run(&format!("op {}", it % prefill_labels), 20 * US));
        prefill.end();
        for _ in 0..16 {
            let step = rig.track.span("step");
            (0..children).for_each(|_| rig.run("layer", 2_400 * US / children));
            step.end();
            rig.sim.run_until_idle();
        }
    }
    rig.sim.now() - began
}

#[test]
fn a_budget_times_every_step_and_samples_their_children() {
    for (prefill_labels, children) in [(11, 1), (350, 1), (11, 200)] {
        let off = Rig::with(Config::cuda(), |it| it.sampling(Sampling::Off));
        let rig = Rig::with(Config::cuda(), |it| it.sampling(Sampling::Budget(0.01)));
        let [bare, profiled] = [&off, &rig].map(|it| serve(it, prefill_labels, children));
        let snapshot = rig.profiler.snapshot();
        let slowdown = profiled.div_duration_f64(bare) - 1.0;
        assert!(slowdown <= 0.01, "{slowdown}\n{snapshot}");
        assert_eq!(
            snapshot.row("main", "step").unwrap().timed,
            640,
            "{snapshot}"
        );
        assert!(snapshot.row("main", "op 0").unwrap().timed > 0);
    }
}

/// Serves requests on a host whose markers take 2 µs longer than usual, and `pause` longer still
/// in the `slow` requests. Returns their time, and how many prefills and steps were timed.
fn serve_on_a_slow_host(
    sampling: Sampling,
    pause: Fault,
    slow: Range<u32>,
    collects: bool,
) -> (Duration, [u64; 2]) {
    let rig = Rig::with(Config::cuda(), |it| it.sampling(sampling));
    let (began, mut timed) = (rig.sim.now(), [0; 2]);
    for request in 0..200 {
        rig.sim.clear_faults();
        rig.sim
            .inject(Fault::pause(2 * US).on(Call::Record).forever());
        if slow.contains(&request) {
            rig.sim.inject(pause.on(Call::Record));
        }
        let prefill = rig.track.span("prefill");
        timed[0] += u64::from(prefill.id().is_some());
        (0..350).for_each(|it| rig.run(&format!("op {}", it % 10), 20 * US));
        prefill.end();
        for _ in 0..16 {
            rig.sim.run_until_idle();
            if collects {
                rig.profiler.collect();
            }
            let step = rig.track.span("step");
            timed[1] += u64::from(step.id().is_some());
            rig.stream.launch(2_400 * US).unwrap();
        }
        rig.sim.run_until_idle();
    }
    (rig.sim.now() - began, timed)
}

#[test]
fn a_budget_times_every_step_through_a_slow_spell_on_the_host() {
    for (case, pause, slow, collects) in [
        ("slow spell", Fault::pause(15 * US).forever(), 20..22, false),
        ("first marker", Fault::pause(3 * MS).nth(2), 0..1, false),
        ("first prefill", Fault::pause(US).forever(), 0..1, true),
    ] {
        let [(bare, _), (profiled, timed)] = [Sampling::Off, Sampling::Budget(0.01)]
            .map(|it| serve_on_a_slow_host(it, pause, slow.clone(), collects));
        assert_eq!(timed, [200, 3_200], "{case}");
        let slowdown = profiled.div_duration_f64(bare) - 1.0;
        assert!(slowdown <= 0.01, "{case}: {slowdown}");
    }
}

#[test]
fn a_budget_samples_steps_if_the_host_stays_too_slow_to_time_them_all() {
    let [(bare, _), (profiled, _)] = [Sampling::Off, Sampling::Budget(0.01)]
        .map(|it| serve_on_a_slow_host(it, Fault::pause(30 * US).forever(), 20..200, false));
    let slowdown = profiled.div_duration_f64(bare) - 1.0;
    assert!(slowdown <= 0.01, "{slowdown}");
}

#[test]
fn a_budget_times_a_rare_label_whole_beside_a_flood() {
    let rig = Rig::with(Config::cuda(), |it| it.sampling(Sampling::Budget(0.01)));
    for _ in 0..20 {
        (0..10_000).for_each(|_| rig.run("common", 10 * US));
        rig.run("rare", US);
        rig.sim.run_until_idle();
    }
    assert_eq!(
        rig.profiler.snapshot().row("main", "rare").unwrap().timed,
        20
    );
}

#[test]
fn a_budget_holds_when_it_is_set_again_and_again_and_when_every_name_is_new() {
    let jobs: [fn(&Rig, Sampling, u32); 3] = [
        |rig, sampling, _| {
            rig.profiler.set_sampling(sampling).unwrap();
            (0..20).for_each(|_| rig.run("work", 20 * US));
        },
        |rig, _, job| {
            let track = rig
                .profiler
                .track(&format!("job {job}"), &rig.stream)
                .unwrap();
            for _ in 0..20 {
                let _span = track.span("work");
                rig.stream.launch(20 * US).unwrap();
            }
        },
        |rig, _, job| (0..20).for_each(|it| rig.run(&format!("job {job} part {it}"), 20 * US)),
    ];
    for (index, job) in jobs.into_iter().enumerate() {
        let [bare, profiled] = [Sampling::Off, Sampling::Budget(0.01)].map(|sampling| {
            let rig = Rig::with(Config::cuda(), |builder| builder.sampling(sampling));
            let began = rig.sim.now();
            for number in 0..10_000 {
                job(&rig, sampling, number);
                rig.sim.run_until_idle();
            }
            rig.sim.now() - began
        });
        let slowdown = profiled.div_duration_f64(bare) - 1.0;
        assert!(slowdown <= 0.01, "{index}: {slowdown}");
    }
}

#[test]
fn a_budget_recovers_from_a_burst_in_a_program_that_never_collects() {
    let rig = Rig::with(Config::cuda(), |it| it.sampling(Sampling::Budget(0.01)));
    (0..100_000).for_each(|_| rig.run("work", US));
    let timed = (0..200).filter(|_| {
        rig.sim.advance(100 * MS);
        rig.track.span("work").id().is_some()
    });
    assert!((100..200).eq(timed.filter(|&index| index >= 100)));
}

#[test]
fn a_pinned_label_is_always_timed_and_its_children_are_still_sampled() {
    for sampling in [Sampling::Rate(0.1), Sampling::Budget(0.001)] {
        let rig = Rig::with(Config::cuda(), |it| {
            it.sampling(sampling).always_time("step")
        });
        for _ in 0..2_000 {
            let _request = rig.track.span("request");
            let _step = rig.track.span("step");
            rig.run("layer", 100 * US);
        }
        rig.finish();
        let snapshot = rig.profiler.snapshot();
        let step = snapshot.row("main", "step").unwrap();
        assert_eq!(
            (step.timed, step.total.unwrap().basis),
            (2_000, Basis::Exact)
        );
        assert!(snapshot.row("main", "layer").unwrap().timed < 300);
        assert_eq!(snapshot.path(&["request", "step"]).unwrap().timed, 2_000);
    }
}

#[test]
fn sampling_parses_from_text_and_a_bad_value_is_named() {
    for sampling in [
        Sampling::Off,
        Sampling::All,
        Sampling::Rate(0.05),
        Sampling::Budget(1e-4),
    ] {
        assert_eq!(sampling.to_string().parse(), Ok(sampling));
    }
    assert_eq!(" Budget: 2 %\r\n".parse(), Ok(Sampling::Budget(0.02)));
    for (text, named) in [
        ("", "\"\""),
        ("rate", "rate"),
        ("rate:5", "5"),
        ("budget:x", "budget:x"),
        ("rate:nan", "NaN"),
    ] {
        let error = text.parse::<Sampling>().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.to_string().contains(named), "{error}");
    }
}

#[test]
fn the_environment_overrides_the_programs_sampling() {
    let Some(setting) = child::role() else {
        for setting in ["off", "sometimes"] {
            child::assert_succeeds(child::again(setting).env(SAMPLING_VARIABLE, setting));
        }
        return;
    };
    let rig = Rig::with(Config::cuda(), ProfilerBuilder::ignore_environment);
    assert!(!rig.track.is_off());
    match Profiler::new(&rig.context) {
        Ok(profiler) => {
            assert!(setting == "off" && profiler.track("main", &rig.stream).unwrap().is_off());
        }
        Err(error) => assert!(
            error
                .to_string()
                .contains("GPUTICK_SAMPLING, \"sometimes\"")
        ),
    }
}
