//! Whether the host or the GPU was late, against the simulator's truth.

use std::time::Duration;

use gputick::mock::{Call, Config, Fault};
use gputick::profiler::{Basis, Figure};
use gputick::{Record, Sampling, Stream, Timestamp};

use crate::rig::{MS, Rig, US};

fn time(figure: Option<Figure>) -> Duration {
    figure.unwrap().duration()
}

/// A span round each of `count` kernels, with `host` of the host's own work before each launch.
/// Returns the whole time, and how much of it the stream had work: from each launch to the end of
/// the marker after it.
fn launch_in_spans(
    rig: &Rig,
    count: u32,
    host: Duration,
    kernel: Duration,
) -> (Duration, Duration) {
    let (began, mut had_work, mut until) = (rig.sim.now(), Duration::ZERO, Timestamp::ZERO);
    for _ in 0..count {
        let span = rig.track.span("kernel");
        rig.sim.advance(host);
        rig.stream.launch(kernel).unwrap();
        let launched = rig.sim.now();
        span.end();
        had_work += rig.last_marker() - launched.max(until);
        until = rig.last_marker();
    }
    rig.finish();
    (until - began, had_work)
}

#[test]
fn a_starved_stream_is_proven_to_have_had_little_work_however_much_its_spans_cover() {
    for (host, kernel) in [
        (20 * US, 2 * US),
        (20 * US, 8 * US),
        (20 * US, 18 * US),
        (5 * MS, 2_400 * US),
    ] {
        let rig = Rig::new(Config::cuda());
        let (whole, had_work) = launch_in_spans(&rig, 500, host, kernel);
        for row in rig.profiler.snapshot().rows {
            let proven = time(row.proven_work);
            assert!(time(row.busy) > whole.mul_f64(0.85));
            assert!(proven <= had_work, "{proven:?} > {had_work:?}");
            assert!(
                proven + whole.mul_f64(0.08) >= 500 * kernel,
                "{kernel:?}: {proven:?} of {whole:?}"
            );
        }
    }
}

#[test]
fn a_full_stream_is_proven_to_have_had_work() {
    let rig = Rig::new(Config::cuda());
    launch_in_spans(&rig, 500, Duration::ZERO, 30 * US);
    for row in rig.profiler.snapshot().rows {
        assert!(
            time(row.proven_work) > time(row.busy).mul_f64(0.99),
            "{row:?}"
        );
    }
}

#[test]
fn a_thread_that_is_preempted_in_the_driver_proves_no_work() {
    for pause in [Fault::pause(5 * MS), Fault::pause_after(5 * MS)] {
        let rig = Rig::new(Config::cuda());
        let span = rig.track.span("empty");
        rig.sim.advance(100 * US);
        rig.sim.inject(pause.on(Call::Record));
        span.end();
        assert_eq!(rig.finish()[0].proven_work, Duration::ZERO);
    }
}

#[test]
fn proven_work_is_never_above_the_truth_in_random_programs() {
    for (seed, (_, config)) in (0..10).flat_map(|seed| Config::presets().map(|it| (seed, it))) {
        let (rig, mut rng) = (Rig::new(config), fastrand::Rng::with_seed(seed).fork());
        // Each command, from when the host began to enqueue it.
        let (mut open, mut commands) = (Vec::new(), Vec::new());
        for _ in 0..400 {
            let (action, began) = (rng.u8(..4), rig.sim.now());
            match action {
                0 => open.push(rig.track.start("span")),
                1 if !open.is_empty() => open.swap_remove(rng.usize(..open.len())).end(),
                2 => commands.push((began, rig.stream.launch(rng.u32(..200) * US).unwrap())),
                _ => rig.sim.advance(rng.u32(..200) * US),
            }
            commands.extend(
                rig.stream
                    .last_marker()
                    .filter(|_| action == 0)
                    .map(|it| (began, it)),
            );
        }
        for record in rig.finish() {
            let Record { timing, .. } = record;
            // The span's own ends are known only so well, and its end marker is work too.
            let (mut truth, mut until) = (10 * US, timing.start - timing.uncertainty);
            for (began, work) in &commands {
                let end = work.interval().map_or(Timestamp::MAX, |it| it.end);
                let end = end.min(timing.end + timing.uncertainty);
                truth += end - until.max(*began);
                until = until.max(end);
            }
            assert!(record.proven_work <= truth, "{truth:?} {record:?}");
        }
    }
}

#[test]
fn a_marker_that_waits_for_a_flush_proves_no_work() {
    let rig = Rig::new(Config::batching());
    let span = rig.track.span("work");
    rig.stream.launch(100 * US).unwrap();
    rig.stream.flush().unwrap();
    rig.sim.advance(MS);
    span.end();
    rig.sim.advance(5 * MS);
    assert!(rig.finish()[0].proven_work <= 100 * US);
}

#[test]
fn proven_work_and_cover_are_in_the_devices_time_while_the_host_is_slewed() {
    for ppm in [83_333.0, -83_333.0] {
        let rig = Rig::new(Config::cuda());
        rig.sim.slew_host(ppm);
        for _ in 0..100 {
            let span = rig.track.span("work");
            rig.sim.advance(5 * MS);
            rig.stream.launch(5 * MS).unwrap();
            span.end();
            assert!(rig.finish()[0].proven_work <= 5_020 * US);
        }
        for row in rig.profiler.snapshot().rows {
            assert_eq!(row.busy, row.total);
            assert!(
                (400 * MS..502 * MS).contains(&time(row.proven_work)),
                "{row:?}"
            );
        }
    }
}

#[test]
fn a_host_stall_and_a_slow_kernel_are_told_apart() {
    let rig = Rig::new(Config::cuda());
    for (label, stall, kernel) in [
        ("stalled", 5 * MS, 2_400 * US),
        ("slow", Duration::ZERO, 7_400 * US),
    ] {
        for (stall, kernel) in [(Duration::ZERO, 2_400 * US), (stall, kernel)] {
            let step = rig.track.span(label);
            rig.sim.advance(stall);
            rig.stream.launch(kernel).unwrap();
            step.end();
            rig.sim.run_until_idle();
        }
    }
    let records = rig.finish();
    for (record, host, work) in [(&records[1], 5_000, 2_400), (&records[3], 0, 7_400)] {
        assert!(record.timing.duration().abs_diff(7_400 * US) < 20 * US);
        assert!(record.proven_work.abs_diff(work * US) < 20 * US);
        assert!((record.host_end - record.timing.submit).abs_diff(host * US) < 20 * US);
    }
    let table = rig.profiler.snapshot().to_string();
    let line = |label| table.lines().find(|line| line.ends_with(label)).unwrap();
    assert!(
        line(" stalled").contains("≥32%") && line(" slow").contains("≥99%"),
        "{table}"
    );
    assert!(!table.contains("busy"));
}

#[test]
fn a_childs_marker_proves_work_in_its_parent_before_a_stall() {
    let rig = Rig::new(Config::cuda());
    let step = rig.track.span("step");
    rig.stream.launch(3 * MS).unwrap();
    rig.run("tail", MS);
    rig.sim.advance(10 * MS);
    step.end();
    let work: Vec<_> = rig.finish().iter().map(|it| it.proven_work).collect();
    assert!(
        work[0].abs_diff(MS) < 20 * US && work[1].abs_diff(4 * MS) < 20 * US,
        "{work:?}"
    );
    assert_eq!(time(rig.profiler.snapshot().rows[1].proven_work), work[1]);
}

#[test]
fn a_tracks_idle_time_lies_between_its_spans() {
    let rig = Rig::new(Config::ideal());
    for _ in 0..5 {
        rig.run("work", MS);
        rig.sim.advance(3 * MS);
    }
    let rows = rig.profiler.snapshot().rows;
    assert!(time(rows[1].idle).abs_diff(8 * MS) < 5 * US, "{rows:?}");
    assert_eq!(rows[2].idle, None);
}

#[test]
fn under_sampling_proven_work_is_estimated_or_absent() {
    let rig = Rig::with(Config::cuda(), |it| it.sampling(Sampling::Rate(0.2)));
    for _ in 0..10_000 {
        let _span = rig.track.span("kernel");
        rig.sim.advance(300 * US);
        rig.stream.launch(100 * US).unwrap();
    }
    let rows = rig.profiler.snapshot().rows;
    assert!(
        rows[..2]
            .iter()
            .all(|it| it.proven_work.or(it.idle).is_none())
    );
    let work = rows[2].proven_work.unwrap();
    assert_eq!(work.basis, Basis::Estimated);
    assert!(work.duration().abs_diff(1_000 * MS) < 80 * MS, "{work:?}");
}
