//! Several devices, contexts and threads.

use std::thread;

use gputick::mock::{Config, Counts, Simulator};
use gputick::{Context, Device, ErrorKind, Profiler};

use crate::rig::{MS, NS, Rig, SECOND, Truth, US, time_on};

#[test]
fn two_gpus_and_two_contexts_share_one_timeline() {
    let rig = Rig::new(Config::cuda());
    rig.sim.set_drift(1, -60.0);
    let others = [
        rig.sim.context(1).unwrap(),
        rig.sim.device(0).unwrap().create_context().unwrap(),
    ];
    for context in others {
        let stream = context.create_stream().unwrap();
        let refused = rig.profiler.track("other", &stream).unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::WrongContext);

        rig.profiler.add_context(&context).unwrap();
        let track = rig.profiler.track("other", &stream).unwrap();
        rig.sim.advance(SECOND);
        let truths = [rig.time(20 * US), time_on(&track, &stream, 30 * US)];
        let records = rig.finish();
        assert_eq!(records.len(), 2);
        assert_eq!(records[1].device(), context.domain().device());
        for (truth, record) in truths.iter().zip(records) {
            truth.assert_matches(&record.timing, 35 * NS);
        }
    }
}

#[test]
fn timing_on_the_second_gpu_leaves_the_first_alone() {
    let sim = Simulator::default();
    let context = sim.devices()[1].context().unwrap();
    let stream = context.create_stream().unwrap();
    let profiler = Profiler::new(&context).unwrap();
    let truth = time_on(&profiler.track("main", &stream).unwrap(), &stream, 10 * US);
    let read = thread::spawn(move || profiler.wait(SECOND).unwrap()[0].timing);
    truth.assert_bounds(&read.join().unwrap());
    assert_eq!(sim.device_counts(0), Counts::default());
}

#[test]
fn profilers_of_one_context_share_its_clock() {
    let rig = Rig::new(Config::cuda());
    let probes = rig.sim.probes(0);
    let _second = Profiler::new(&rig.sim.context(0).unwrap()).unwrap();
    assert_eq!(rig.sim.probes(0), probes);
    assert_eq!(probes.streams, 1);
}

#[test]
fn a_span_can_begin_end_be_read_and_be_dropped_on_four_threads() {
    let Rig {
        sim,
        stream,
        profiler,
        track,
        ..
    } = Rig::new(Config::cuda());
    let token = thread::spawn(move || track.start("travels"))
        .join()
        .unwrap();
    let start = stream.last_marker().unwrap().end();
    stream.launch(MS).unwrap();
    thread::spawn(move || token.end()).join().unwrap();
    let reader = profiler.clone();
    let timing = thread::spawn(move || reader.wait(SECOND).unwrap()[0].timing)
        .join()
        .unwrap();
    thread::spawn(move || drop(profiler)).join().unwrap();

    let end = stream.last_marker().unwrap().end();
    Truth { start, end }.assert_matches(&timing, 50 * NS);
    assert_eq!(sim.counts().events.live, 0);
    stream.launch(MS).unwrap();
}

#[test]
fn a_per_thread_stream_is_timed_on_each_thread_and_only_there() {
    let rig = Rig::new(Config::cuda());
    let stream = rig.context.per_thread_stream();
    let track = rig.profiler.track("default", &stream).unwrap();
    let slow = time_on(&track, &stream, 50 * MS);
    let strayed = track.start("strays");
    let quick = thread::scope(|scope| {
        let other = scope.spawn(|| {
            strayed.end();
            time_on(&track, &stream, 10 * US)
        });
        other.join().unwrap()
    });

    rig.sim.advance(MS);
    quick.assert_matches(&rig.profiler.collect()[0].timing, 35 * NS);
    slow.assert_bounds(&rig.finish_one());
    assert_eq!(rig.counts().failed, 1);
    assert_eq!(
        rig.profiler.last_error().unwrap().kind(),
        ErrorKind::WrongThread
    );
}

#[test]
fn eight_threads_on_shared_and_own_tracks_lose_nothing() {
    let rig = Rig::new(Config::cuda());
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let (track, stream) = rig.add_track("own");
                for round in 0..500 {
                    rig.run("shared", US);
                    let span = track.span("first").next("second");
                    stream.launch(US).unwrap();
                    span.end();
                    if round % 16 == 0 {
                        for record in &rig.profiler.collect() {
                            let timing = record.timing;
                            assert!(timing.submit <= timing.start && timing.start <= timing.end);
                        }
                    }
                }
            });
        }
    });
    rig.finish();
    assert_eq!(rig.counts().delivered, 8 * 500 * 3);
    assert_eq!(
        rig.profiler.snapshot().row("own", "second").unwrap().timed,
        8 * 500
    );
}
