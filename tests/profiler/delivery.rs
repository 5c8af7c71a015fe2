//! Every record reaches everything that is due it once, whoever reads the markers back.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use allocation_counter::measure;
use gputick::mock::Config;
use gputick::profiler::{Limits, SpanId};
use gputick::{Collector, Completion, Profiler, Record};

use crate::child::in_a_fork;
use crate::rig::{DAY, HOUR, MS, PATIENCE, Rig, SECOND, US, eventually, sink_of, without_hanging};

fn ids(records: &[Record]) -> Vec<SpanId> {
    records.iter().map(|record| record.id).collect()
}

#[test]
fn stopping_delivers_the_spans_that_are_still_on_the_device() {
    for spans in [100, 1_000] {
        let (rig, collector) = (Rig::new(Config::cuda()), Collector::spawn(HOUR).unwrap());
        let received = sink_of(&collector, &rig.profiler);
        (0..spans).for_each(|_| rig.run("work", MS));
        assert_eq!(collector.stop(), 0);
        assert_eq!(received.iter().count(), spans);
    }
}

#[test]
fn stopping_counts_what_a_hung_device_or_an_open_span_leaves() {
    without_hanging(|| {
        let (rig, collector) = (Rig::new(Config::cuda()), Collector::spawn(HOUR).unwrap());
        let received = sink_of(&collector, &rig.profiler);
        for work in [MS, DAY, MS] {
            rig.run("work", work);
        }
        let _open = rig.track.start("open");
        assert_eq!((collector.stop(), received.iter().count()), (3, 1));
    });
}

#[test]
fn stopping_counts_what_a_sink_still_has_in_hand_or_has_lost() {
    without_hanging(|| {
        let rig = Rig::new(Config::cuda());
        let [slow, panicking] = [(); 2].map(|()| Collector::spawn(HOUR).unwrap());
        let (release, released) = mpsc::channel::<()>();
        slow.collect_from(&rig.profiler, move |_| _ = released.recv());
        panicking.collect_from(&rig.profiler, |_| panic!("the sink failed"));
        (0..100).for_each(|_| rig.run("work", US));
        assert_eq!((slow.stop_within(100 * MS), panicking.stop()), (100, 100));
        drop(release);
    });
}

#[test]
fn a_sink_is_called_before_its_interval_rather_than_lose_records() {
    let mut limits = Limits::default();
    limits.pending_spans = 1_000;
    let rig = Rig::with(Config::cuda(), |builder| builder.limits(limits));
    let (collector, had) = (
        Collector::spawn(HOUR).unwrap(),
        Arc::<AtomicUsize>::default(),
    );
    let count = Arc::clone(&had);
    collector.collect_from(&rig.profiler, move |records| {
        count.fetch_add(records.len(), Ordering::Relaxed);
    });
    for begun in 1..=8_000 {
        rig.run("work", US);
        rig.sim.run_until_idle();
        // The test keeps just short of the limit, however slowly the sink's thread gets to run.
        eventually(|| begun < had.load(Ordering::Relaxed) + 1_000);
    }
    assert_eq!((collector.stop(), had.load(Ordering::Relaxed)), (0, 8_000));
}

#[test]
fn each_sink_and_the_program_get_every_record_whoever_reads() {
    let readers: [fn(&Rig) -> Vec<Record>; 5] = [
        Rig::finish,
        |rig| rig.profiler.collect().to_vec(),
        |rig| (rig.profiler.snapshot(), Vec::new()).1,
        |rig| (rig.profiler.unfinished(1), Vec::new()).1,
        |_| Vec::new(),
    ];
    for (read, interval) in readers
        .into_iter()
        .flat_map(|it| [(it, 50 * US), (it, HOUR)])
    {
        let rig = Rig::with(Config::cuda(), |builder| builder.keep_recent(HOUR));
        let collector = Collector::spawn(interval).unwrap();
        let sinks = [(); 2].map(|()| sink_of(&collector, &rig.profiler));
        let (mut begun, mut taken) = (Vec::new(), Vec::new());
        for _ in 0..10 {
            begun.extend((0..100).filter_map(|_| rig.track.span("work").id()));
            rig.sim.run_until_idle();
            taken.extend(read(&rig));
        }
        assert_eq!(collector.stop(), 0);
        taken.extend(rig.finish());

        let [first, second] = sinks.map(|sink| sink.iter().collect());
        for records in [first, second, taken, rig.profiler.recent()] {
            assert_eq!(ids(&records), begun);
        }
        assert_eq!(rig.profiler.snapshot().rows[0].timed, 1_000);
    }
}

#[test]
fn a_new_sink_gets_the_records_that_nobody_has_had_and_no_others() {
    let (rig, collector) = (Rig::new(Config::cuda()), Collector::spawn(HOUR).unwrap());
    rig.run("collected", US);
    rig.finish();
    for label in ["first", "second"] {
        rig.track.span(label).end_and_watch().wait(SECOND).unwrap();
        let received = sink_of(&collector, &rig.profiler);
        assert_eq!(collector.detach(&rig.profiler), 0);
        let records: Vec<_> = received.iter().collect();
        assert!(records.iter().map(Record::label).eq([label]));
    }
}

#[test]
fn a_collector_that_is_dropped_goes_on_until_its_profiler_is() {
    let rig = Rig::new(Config::cuda());
    let received = sink_of(&Collector::spawn(MS).unwrap(), &rig.profiler);
    rig.run("early", US);
    rig.sim.run_until_idle();
    assert_eq!(received.recv_timeout(PATIENCE).unwrap().label(), "early");

    rig.run("late", SECOND);
    let sim = rig.sim.clone();
    drop(rig);
    sim.run_until_idle();
    assert_eq!(received.recv_timeout(PATIENCE).unwrap().label(), "late");
    let end = received.recv_timeout(PATIENCE).unwrap_err();
    assert_eq!(end, mpsc::RecvTimeoutError::Disconnected);
    eventually(|| sim.counts().live_objects() == 0);
}

/// A rig whose spans each hold a clone of the returned value.
fn rig_with_attachments(limits: Limits) -> (Rig, Arc<()>) {
    let held = Arc::new(());
    let weak = Arc::downgrade(&held);
    let rig = Rig::with(Config::cuda(), |it| {
        it.limits(limits).attach(move || weak.upgrade())
    });
    (rig, held)
}

#[test]
fn a_program_that_only_watches_works_for_ever_and_holds_nothing_open() {
    let (rig, held) = rig_with_attachments(Limits::default());
    for _ in 0..300_000 {
        let watch = rig.track.span("work").end_and_watch();
        rig.sim.run_until_idle();
        watch.try_complete().unwrap().unwrap();
    }
    assert_eq!(Arc::strong_count(&held), 1);
    assert!(rig.sim.counts().events.live < 100);
    assert_eq!(rig.profiler.snapshot().rows[0].timed, 300_000);

    let (records, unclaimed) = (rig.profiler.collect(), 300_000 - (1 << 17));
    assert_eq!((records.len(), records.missed()), (1 << 17, unclaimed));
    assert_eq!(rig.counts().unclaimed, unclaimed);
}

#[test]
fn snapshots_and_recent_spans_are_current_without_collecting() {
    let rig = Rig::with(Config::cuda(), |builder| builder.keep_recent(HOUR));
    rig.run("work", MS);
    rig.sim.run_until_idle();
    assert_eq!(rig.profiler.snapshot().rows[0].timed, 1);
    rig.run("work", MS);
    rig.sim.run_until_idle();
    assert_eq!(rig.profiler.recent().len(), 2);
}

#[test]
fn streams_come_and_go_in_a_program_that_never_collects() {
    let rig = Rig::new(Config::cuda());
    for _ in 0..10_000 {
        rig.add_track("request").0.span("work").end();
        rig.sim.run_until_idle();
    }
    assert!(rig.sim.counts().live_objects() < 100);
    assert_eq!(rig.profiler.snapshot().rows[0].timed, 10_000);
}

#[test]
fn one_collection_takes_all_that_many_streams_had_pending() {
    let mut limits = Limits::default();
    limits.pending_spans = 100;
    let rig = Rig::with(Config::cuda(), |builder| builder.limits(limits));
    for _ in 0..20 {
        let (track, stream) = rig.add_track("busy");
        stream.launch(SECOND).unwrap();
        (0..100).for_each(|_| track.timestamp("queued"));
    }
    assert_eq!(rig.finish().len(), 2_000);
}

#[test]
fn attachments_are_let_go_once_the_sinks_have_had_them() {
    let (rig, held) = rig_with_attachments(Limits::default());
    let collector = Collector::spawn(MS).unwrap();
    let received = sink_of(&collector, &rig.profiler);
    rig.finish();
    rig.run("work", US);
    rig.sim.run_until_idle();
    let record = received.recv_timeout(PATIENCE).unwrap();
    assert!(record.attachment::<Arc<()>>().is_some());
    drop(record);
    eventually(|| Arc::strong_count(&held) == 1);
}

#[test]
fn a_sink_that_falls_too_far_behind_loses_its_oldest_and_that_is_counted() {
    let mut limits = Limits::default();
    limits.pending_spans = 10;
    let rig = Rig::with(Config::cuda(), |builder| builder.limits(limits));
    let collector = Collector::spawn(HOUR).unwrap();
    let received = sink_of(&collector, &rig.profiler);
    collector.pause_for(|| {
        for _ in 0..25 {
            rig.track.span("work").end_and_watch().wait(SECOND).unwrap();
        }
    });
    assert_eq!(collector.stop(), 15);
    assert_eq!((received.iter().count(), rig.counts().unclaimed), (10, 15));
}

#[test]
fn short_lived_profilers_on_one_collector_are_freed() {
    let (rig, collector) = (Rig::new(Config::cuda()), Collector::spawn(HOUR).unwrap());
    let (records, before) = (
        Arc::new(AtomicUsize::new(0)),
        rig.sim.counts().live_objects(),
    );
    for _ in 0..20_000 {
        let (profiler, records) = (Profiler::new(&rig.context).unwrap(), Arc::clone(&records));
        collector.collect_from(&profiler, move |batch| {
            records.fetch_add(batch.len(), Ordering::Relaxed);
        });
        profiler.track("job", &rig.stream).unwrap().timestamp("ran");
        rig.sim.run_until_idle();
    }
    eventually(|| Arc::strong_count(&records) == 1);
    assert_eq!(records.load(Ordering::Relaxed), 20_000);
    // The clock keeps a few events of its own.
    eventually(|| rig.sim.counts().live_objects() < before + 50);
}

#[test]
fn a_finished_watch_keeps_nothing_of_its_profiler() {
    let rig = Rig::new(Config::cuda());
    let mut watches = Vec::with_capacity(5_000);
    let memory = measure(|| {
        for _ in 0..5_000 {
            let track = Profiler::new(&rig.context)
                .unwrap()
                .track("job", &rig.stream);
            let watch = track.unwrap().start("work").end_and_watch();
            watch.wait(SECOND).unwrap();
            watches.push(watch);
        }
    });
    assert!(memory.bytes_current < 5_000 * 200, "{memory:?}");
    assert!(rig.sim.counts().live_objects() < 100);
}

#[test]
fn span_ids_differ_between_profilers() {
    let rigs = [(); 2].map(|()| Rig::new(Config::cuda()));
    let spans = (0..6_000).map(|index| rigs[index % 2].track.span("work").id());
    assert_eq!(spans.collect::<std::collections::HashSet<_>>().len(), 6_000);
}

#[test]
fn a_record_serializes() {
    let rig = Rig::new(Config::ideal());
    let request = rig.track.span("request");
    request.set("id", "r-7");
    let span = rig.track.span("work");
    span.set("rows", 3);
    rig.stream.launch(MS).unwrap();
    drop((span, request));

    let records = rig.finish();
    let json = serde_json::to_value(&records[0]).unwrap();
    assert_eq!([&json["label"], &json["track"]], ["work", "main"]);
    assert_eq!(json["parent"], records[1].id.get());
    assert_eq!(json["timing"]["end"], records[0].timing.end.as_nanos());
    assert_eq!(json["values"], serde_json::json!({"rows": 3}));
    assert_eq!(json["inherited_values"], serde_json::json!({"id": "r-7"}));
    assert_eq!(json["device"]["simulated"], true);
}

#[test]
fn a_forked_child_on_the_mock_waits_for_nothing() {
    let (rig, collector) = (Rig::new(Config::cuda()), Collector::spawn(MS).unwrap());
    let received = sink_of(&collector, &rig.profiler);
    rig.run("pending", SECOND);
    let mut inherited = Some((rig.track.start("open"), collector));
    let status = in_a_fork(|| {
        let (token, collector) = inherited.take().unwrap();
        token.set("in", "child");
        let outcome = token.next("new").end_and_watch().wait(Duration::MAX);
        assert_eq!(outcome.unwrap_err().kind(), gputick::ErrorKind::Forked);
        rig.track.span("unseen").end();
        drop(rig.profiler.pause());
        assert!(rig.profiler.collect().is_empty() && rig.profiler.wait(DAY).is_err());
        assert!(rig.profiler.snapshot().rows.is_empty() && rig.profiler.recent().is_empty());
        collector.collect_from(&rig.profiler, |_| ());
        assert_eq!(collector.stop(), 0);
    });
    assert_eq!(status, 0);
    let (token, collector) = inherited.unwrap();
    token.end();
    assert_eq!((collector.stop(), received.iter().count()), (0, 2));
}
