//! Snapshots.

use std::time::Duration;

use gputick::Sampling;
use gputick::mock::Config;
use gputick::profiler::{Basis, Figure};

use crate::rig::{MS, Rig, US, time_on};

#[track_caller]
fn exact(figure: Option<Figure>) -> Duration {
    assert_eq!(figure.unwrap().basis, Basis::Exact);
    figure.unwrap().duration()
}

#[test]
fn sums_and_extremes_are_exact_and_quantiles_within_a_percent() {
    let rig = Rig::new(Config::ideal());
    for micros in 1..=1_000 {
        rig.stream.launch(50 * US).unwrap();
        rig.run("work", micros * US);
        rig.sim.run_until_idle();
    }
    rig.finish();
    let snapshot = rig.profiler.snapshot();
    let row = snapshot.row("main", "work").unwrap();
    assert_eq!((row.count, row.timed), (1_000, 1_000));
    let near = |figure, expected: Duration, share: f64| {
        let error = exact(figure).abs_diff(expected);
        assert!(
            error <= expected.mul_f64(share),
            "{figure:?} is not {expected:?}"
        );
    };
    near(row.total, 500_500 * US, 1e-6);
    near(row.busy, 500_500 * US, 1e-6);
    near(row.min, US, 0.0);
    near(row.max, MS, 1e-5);
    let duration = row.duration.unwrap();
    for (figure, micros) in [
        (duration.p50, 500),
        (duration.p90, 900),
        (duration.p99, 990),
    ] {
        near(Some(figure), micros * US, 0.01);
    }
    near(row.queue_delay.map(|delay| delay.p50), 50 * US, 0.07);
}

#[test]
fn weighted_figures_are_estimates_even_if_no_span_was_left_out() {
    let rig = Rig::new(Config::ideal());
    for label in (0..100).map(|number| number.to_string()) {
        rig.profiler.set_sampling(Sampling::All).unwrap();
        (0..2).for_each(|_| rig.run(&label, US));
        rig.profiler.set_sampling(Sampling::Rate(0.1)).unwrap();
        rig.run(&label, MS);
    }
    rig.finish();
    let rows = rig.profiler.snapshot().rows;
    let whole = rows.iter().find(|row| row.timed == 3).unwrap();
    assert_eq!(whole.total.unwrap().basis, Basis::Estimated);
    assert_eq!(whole.duration.unwrap().p50.basis, Basis::Estimated);
}

#[test]
fn a_duration_of_hours_is_not_clipped() {
    let rig = Rig::new(Config::ideal());
    for work in [US, 7_200_000 * MS, 7_200_000 * MS, 9_000_000 * MS] {
        rig.run("work", work);
        rig.sim.run_until_idle();
        rig.finish();
    }
    let median = rig.profiler.snapshot().rows[0]
        .duration
        .unwrap()
        .p50
        .duration();
    assert!(median.abs_diff(7_200_000 * MS) < 72_000 * MS, "{median:?}");
}

#[test]
fn busy_time_is_a_union_even_when_the_overlap_is_delivered_later() {
    let rig = Rig::new(Config::ideal());
    let (other, stream) = rig.add_track("other");
    time_on(&other, &stream, 1_000 * US);
    for _ in 0..200 {
        rig.run("work", 4 * US);
        rig.sim.advance(10 * US);
        rig.profiler.collect();
    }
    let busy: Vec<_> = rig
        .profiler
        .snapshot()
        .rows
        .iter()
        .map(|row| exact(row.busy))
        .collect();
    let [device, main, _, other, _] = busy[..] else {
        panic!("{busy:?}")
    };
    assert_eq!(main, 800 * US);
    assert!(other.abs_diff(1_000 * US) < US);
    assert!(device.abs_diff(1_400 * US) <= 4 * US, "{device:?}");
}

#[test]
fn a_timestamp_inside_a_span_does_not_make_its_children_count_twice() {
    let rig = Rig::new(Config::ideal());
    let outer = rig.track.span("outer");
    for _ in 0..100 {
        rig.run("inner", 10 * US);
        rig.stream.launch(5 * US).unwrap();
        rig.track.timestamp("done");
        rig.finish();
    }
    outer.end();
    let whole = rig.finish_one().duration();
    assert_eq!(exact(rig.profiler.snapshot().rows[0].busy), whole);
}

#[test]
fn snapshots_since_the_last_partition_the_cumulative_one() {
    let rig = Rig::new(Config::ideal());
    for (count, work) in [(3, 10 * US), (0, US), (2, 4 * US)] {
        (0..count).for_each(|_| rig.run("work", work));
        rig.finish();
        assert!(rig.profiler.snapshot().rows[0].count >= 3);
        for row in rig.profiler.snapshot_since_last().rows {
            assert_eq!(row.count, u64::from(count));
            let times = [row.total, row.busy, row.max].map(|figure| figure.map(Figure::duration));
            assert_eq!(
                times,
                [work * count, work * count, work].map(|time| (count > 0).then_some(time))
            );
        }
    }
    let row = &rig.profiler.snapshot().rows[0];
    assert_eq!(
        (row.count, exact(row.total), exact(row.min)),
        (5, 38 * US, 4 * US)
    );
}

#[test]
fn the_table_marks_simulation_and_keeps_labels_as_text() {
    let rig = Rig::new(Config::ideal());
    rig.run("注意\n\x1b[2J", 2 * US);
    rig.finish();
    let snapshot = rig.profiler.snapshot();
    let figures =
        "         1          1     2.00µs     2.00µs     2.00µs     2.00µs     2.00µs     2.00µs";
    let table = snapshot.to_string();
    let lines: Vec<_> = table.lines().collect();
    assert_eq!(lines.len(), 6);
    assert!(
        lines[1..4].iter().all(|line| line.starts_with(figures)),
        "{table}"
    );
    assert!(lines[1].ends_with("mock:0 (simulated)") && lines[3].ends_with(r"注意\n\u{1b}[2J"));
    assert_eq!(lines[5], "1 begun: 1 delivered");

    let json = serde_json::to_value(snapshot).unwrap();
    let row = &json["rows"][2];
    assert_eq!(row["label"], "注意\n\x1b[2J");
    assert_eq!(row["device"]["simulated"], true);
    assert_eq!(
        row["total"],
        serde_json::json!({"nanos": 2_000, "basis": "exact"})
    );
}
