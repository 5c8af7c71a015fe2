//! Guards that do not end in the reverse of the order in which they began.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use gputick::mock::Config;
use gputick::{Record, Sampling, Span};

use crate::rig::{Rig, US, processor_time};

const TASKS: usize = 16;

/// Tasks on one thread, each of which holds a guard while the others run. `next` picks the task.
fn run_tasks(rig: &Rig, spans: usize, mut next: impl FnMut(usize) -> usize) {
    let mut guards: [Option<Span<'_>>; TASKS] = Default::default();
    for turn in 0..spans {
        let guard = &mut guards[next(turn)];
        *guard = None;
        *guard = Some(rig.track.span("task"));
        rig.stream.launch(10 * US).unwrap();
        if turn % 200 == 0 {
            rig.sim.run_until_idle();
        }
    }
}

fn schedules() -> [Box<dyn FnMut(usize) -> usize>; 2] {
    let mut rng = fastrand::Rng::with_seed(1);
    [
        Box::new(|turn| turn % TASKS),
        Box::new(move |_| rng.usize(..TASKS)),
    ]
}

fn deepest_chain(records: &[Record]) -> usize {
    let parents: HashMap<_, _> = records.iter().map(|it| (it.id, it.parent)).collect();
    let depth = |id| std::iter::successors(Some(id), |id| *parents.get(id)?).count();
    records.iter().map(|it| depth(it.id)).max().unwrap()
}

#[test]
fn tasks_that_hold_guards_make_no_long_chain_of_parents_or_paths() {
    for schedule in schedules() {
        let rig = Rig::new(Config::cuda());
        run_tasks(&rig, 5_000, schedule);
        let records = rig.finish();
        assert!(deepest_chain(&records) <= 2 * TASKS);
        assert!(deepest_chain(&records[500..]) <= TASKS / 2);
        assert!(rig.profiler.snapshot().paths.len() <= 2 * TASKS);
    }
}

#[test]
fn a_rate_holds_for_tasks_that_hold_guards() {
    for (seed, schedule) in (0..3).flat_map(|seed| schedules().map(|it| (seed, it))) {
        let rig = Rig::with(Config::cuda(), |it| {
            it.sampling(Sampling::Rate(0.05)).seed(seed)
        });
        run_tasks(&rig, 20_000, schedule);
        let timed = rig.finish().len();
        assert!(timed.abs_diff(1_000) < 120, "{timed}");
    }
}

#[test]
fn a_budget_holds_however_guards_overlap() {
    let programs: [fn(&Rig); 6] = [
        |rig| run_tasks(rig, 100_000, |turn| turn % TASKS),
        |rig| {
            let mut guard = rig.track.span("replaced");
            for _ in 0..100_000 {
                guard = rig.track.span("replaced");
                rig.stream.launch(10 * US).unwrap();
            }
            drop(guard);
        },
        |rig| {
            let _run = rig.track.span("run");
            (0..300_000).for_each(|_| rig.run("work", 10 * US));
        },
        |rig| {
            let run = rig.track.start("run");
            for _ in 0..300_000 {
                let work = run.child("work");
                rig.stream.launch(10 * US).unwrap();
                work.end();
            }
        },
        |rig| {
            let run = rig.track.start("run");
            let mut work = run.child("work");
            for _ in 0..300_000 {
                rig.stream.launch(10 * US).unwrap();
                work = work.next("work");
            }
        },
        |rig| {
            let run = rig.track.start("run").as_parent();
            for _ in 0..1_000 {
                let step = rig.track.start_under(run, "step");
                for _ in 0..300 {
                    let work = step.child("work");
                    rig.stream.launch(10 * US).unwrap();
                    work.end();
                }
                step.end();
            }
        },
    ];
    for (index, program) in programs.into_iter().enumerate() {
        let [(bare, _), (profiled, timed)] =
            [Sampling::Off, Sampling::Budget(0.01)].map(|sampling| {
                let rig = Rig::with(Config::cuda(), |builder| builder.sampling(sampling));
                let began = rig.sim.now();
                program(&rig);
                rig.sim.run_until_idle();
                (rig.sim.now() - began, rig.finish().len())
            });
        let slowdown = profiled.div_duration_f64(bare) - 1.0;
        assert!(
            slowdown <= 0.01 && timed > 100,
            "{index}: {slowdown}, {timed}"
        );
    }
}

#[test]
fn a_rate_holds_inside_a_guard_round_the_whole_run() {
    for seed in 0..4 {
        let rig = Rig::with(Config::cuda(), |it| {
            it.sampling(Sampling::Rate(0.05)).seed(seed)
        });
        let _run = rig.track.span("run");
        (0..5_000).for_each(|_| rig.run("early", US));
        (0..20_000).for_each(|_| rig.run("late", US));
        let timed = rig
            .finish()
            .iter()
            .filter(|it| it.label() == "late")
            .count();
        assert!(timed.abs_diff(1_000) < 120, "{timed}");
    }
}

#[test]
fn nesting_is_certain_again_once_an_overlap_is_over() {
    let rig = Rig::new(Config::cuda());
    let _run = rig.track.span("run");
    run_tasks(&rig, 100, |turn| turn % TASKS);
    let step = rig.track.span("step");
    step.set("batch", 1);
    rig.run("layer", US);
    step.end();
    let records = rig.finish();
    assert_eq!(records[100].value("batch"), Some(&1.into()));
    assert!(rig.profiler.snapshot().path(&["step", "layer"]).is_some());
}

#[test]
fn guards_end_in_any_order_in_linear_time() {
    type Order = fn(&mut VecDeque<Span<'_>>, &mut fastrand::Rng);
    let orders: [Order; 2] = [
        |guards, _| drop(guards.pop_front()),
        |guards, rng| drop(guards.swap_remove_back(rng.usize(..guards.len()))),
    ];
    for end_one in orders {
        let time_for = |count: u32| -> Duration {
            let rig = Rig::with(Config::cuda(), |it| it.sampling(Sampling::Rate(1e-6)));
            let mut guards: VecDeque<_> = (0..count).map(|_| rig.track.span("held")).collect();
            let mut rng = fastrand::Rng::with_seed(1);
            processor_time(|| (0..count).for_each(|_| end_one(&mut guards, &mut rng))) / count
        };
        // Quadratic work would make each guard a hundred times as dear.
        let [few, many] = [10_000, 1_000_000].map(time_for);
        assert!(many < 25 * few, "{few:?}, then {many:?}");
    }
}
