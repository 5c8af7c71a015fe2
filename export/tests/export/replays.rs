//! Work inside a graph, through each exporter.

use std::time::Duration;

use gputick_core::profiler::Detail;
use gputick_core::{Context, EventOptions, Record, Stream};
use gputick_export::metrics::MetricsExporter;
use gputick_export::tracing::emit;
use gputick_mock::Config;
use serde_json::json;

use crate::metrics::{scrape, series};
use crate::otlp::exporter_to;
use crate::otlp::receiver::{Receiver, attributes};
use crate::perfetto::engine::query;
use crate::perfetto::trace_of;
use crate::rig::Rig;
use crate::tracing::printed;

/// Two replays, launched behind gputick's back, of a graph with one span.
fn unseen_replays() -> (Rig, Vec<Record>) {
    let rig = Rig::with(Config::cuda(), |builder| builder.stamp_graphs(true));
    let graphs = rig.stream.graphs().unwrap();
    graphs.begin_capture().unwrap();
    rig.span("layer", 70_000);
    let executable = graphs.end_capture().unwrap().instantiate().unwrap();
    (0..2).for_each(|_| graphs.launch(&*executable).unwrap());
    rig.stream.synchronize().unwrap();
    let records = rig.records();
    assert_eq!(records.len(), 2);
    (rig, records)
}

#[test]
fn a_launch_that_was_not_seen_has_a_replay_number_and_no_submission() {
    let (rig, records) = unseen_replays();
    let line = &printed(|| emit(&records))[1];
    assert!(
        line.contains(" replay=1") && !line.contains("submit_ns"),
        "{line}"
    );

    let samples = scrape(|| MetricsExporter::new().export(&records, rig.profiler.counts()));
    assert_eq!(
        samples[&series("duration_seconds_count", "layer", "")] as u64,
        2
    );
    assert!(!samples.keys().any(|name| name.contains("queue_delay")));

    let receiver = Receiver::start();
    let exporter = exporter_to(&receiver.url());
    exporter.export(&records);
    let found = attributes(&receiver.accept().spans[1].attributes);
    assert!(found["gputick.replay"] == 1 && found["gputick.queue_delay_ns"].is_null());
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_trace_draws_no_submission_that_was_not_seen() {
    let sql = "select category, extract_arg(arg_set_id, 'debug.replay') as replay from slice";
    let found = query(&trace_of([&*unseen_replays().1]), sql);
    assert_eq!(
        found,
        [0, 1].map(|it| json!({"category": "gpu", "replay": it}))
    );
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_trace_shows_a_twins_parallel_branches_with_their_net_durations() {
    let rig = Rig::new(Config::cuda());
    let context = rig.stream.context();
    let (side, graphs) = (
        context.create_stream().unwrap(),
        rig.stream.graphs().unwrap(),
    );
    let event = context.create_event(EventOptions::UNTIMED).unwrap();
    graphs.begin_capture().unwrap();
    rig.work(10_000);
    rig.stream.record(&event).unwrap();
    side.wait_event(&event).unwrap();
    for _ in 0..3 {
        rig.work(50_000);
        side.launch(Duration::from_micros(70)).unwrap();
    }
    side.record(&event).unwrap();
    rig.stream.wait_event(&event).unwrap();
    let graph = graphs.end_capture().unwrap();
    let mut twin = rig.track.twin("step", &*graph, Detail::Nodes).unwrap();
    twin.launch().unwrap();

    let mut records = rig.records();
    let found = query(
        &trace_of([&*records]),
        "select ts, dur, coalesce(extract_arg(arg_set_id, 'debug.duration_ns'), dur) as net,
                extract_arg(arg_set_id, 'debug.may_be_late') is not null as late
         from slice where category in ('gpu', 'starved')
         order by extract_arg(arg_set_id, 'debug.id')",
    );
    records.sort_by_key(|record| record.id);
    let row = |Record { timing, replay, .. }: &Record| {
        json!({
            "ts": timing.start.as_nanos(),
            "dur": (timing.end - timing.start).as_nanos() as u64,
            "net": timing.duration().as_nanos() as u64,
            "late": u8::from(replay.unwrap().may_be_late),
        })
    };
    assert_eq!(found, records.iter().map(row).collect::<Vec<_>>());
    assert!(
        found.len() == 8
            && found
                .iter()
                .any(|it| it["late"] == 1 && it["net"] != it["dur"])
    );
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_twins_spans_nest_though_they_share_stamps_and_each_replay_has_one_launch() {
    let rig = Rig::new(Config::cuda());
    let graphs = rig.stream.graphs().unwrap();
    graphs.begin_capture().unwrap();
    for _ in 0..3 {
        let _layer = rig.track.span("layer");
        rig.span("attention", 20_000);
        rig.span("mlp", 30_000);
    }
    let graph = graphs.end_capture().unwrap();
    let mut twin = rig.track.twin("step", &*graph, Detail::Nodes).unwrap();
    (0..2).for_each(|_| assert!(twin.launch().unwrap()));

    let trace = trace_of([&*rig.records()]);
    let sql = "select slice.depth as depth, count(*) as count from slice
               left join slice parent on parent.id = slice.parent_id
               where slice.category = 'gpu' and extract_arg(slice.arg_set_id, 'debug.parent')
                     is extract_arg(parent.arg_set_id, 'debug.id')
               group by 1 order by 1";
    let counts = [(0, 2), (1, 6), (2, 12), (3, 12)];
    let expected = counts.map(|(depth, count)| json!({"depth": depth, "count": count}));
    assert_eq!(query(&trace, sql), expected);
    let sql = "select name from slice where category = 'submit'";
    assert_eq!(
        query(&trace, sql),
        [(); 2].map(|()| json!({"name": "step"}))
    );
}

/// The slices that Perfetto draws inside another than their parent, or none, by name and track.
fn misplaced(records: &[Record]) -> Vec<serde_json::Value> {
    let sql = "select slice.name as name, track.name as track from slice
               join track on track.id = slice.track_id
               left join slice parent on parent.id = slice.parent_id
               where slice.category = 'gpu' and extract_arg(slice.arg_set_id, 'debug.parent')
                     is not extract_arg(parent.arg_set_id, 'debug.id')";
    query(&trace_of([records]), sql)
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_replay_stays_inside_the_span_round_its_launch_whichever_way_its_stamps_are_off() {
    let rig = Rig::new(Config::cuda());
    let graphs = rig.stream.graphs().unwrap();
    graphs.begin_capture().unwrap();
    (0..3).for_each(|_| rig.span("layer", 70_000));
    let graph = graphs.end_capture().unwrap();
    let mut twin = rig.track.twin("step", &*graph, Detail::Nodes).unwrap();
    for _ in 0..3 {
        let _request = rig.track.span("request");
        rig.span("prepare", 20_000);
        twin.launch().unwrap();
    }
    let mut records = rig.records();
    // As when the stream has read its own markers back before the replays are collected.
    records.sort_by_key(|record| record.replay.is_some());

    let uncertainties = records.iter().map(|record| record.timing.uncertainty);
    let error = uncertainties.min().unwrap();
    assert!(error > Duration::from_micros(1));

    for is_early in [true, false] {
        let mut records = records.clone();
        for record in records.iter_mut().filter(|it| it.replay.is_some()) {
            let timing = &mut record.timing;
            for time in [&mut timing.start, &mut timing.end] {
                *time = if is_early {
                    *time - error
                } else {
                    *time + error
                };
            }
        }
        let found = misplaced(&records);
        assert!(found.is_empty(), "{found:?}");
    }
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_twins_parallel_branches_are_not_drawn_inside_each_other() {
    let rig = Rig::new(Config::cuda());
    let context = rig.stream.context();
    let side = context.create_stream().unwrap();
    let side_track = rig.profiler.track("side", &side).unwrap();
    let event = context.create_event(EventOptions::UNTIMED).unwrap();
    let graphs = rig.stream.graphs().unwrap();
    graphs.begin_capture().unwrap();
    rig.work(10_000);
    rig.stream.record(&event).unwrap();
    side.wait_event(&event).unwrap();
    let long = side_track.span("long");
    for micros in [30, 70] {
        side.launch(Duration::from_micros(micros)).unwrap();
    }
    long.end();
    rig.span("short", 50_000);
    side.record(&event).unwrap();
    rig.stream.wait_event(&event).unwrap();
    rig.work(10_000);
    let graph = graphs.end_capture().unwrap();
    let mut twin = rig.track.twin("step", &*graph, Detail::Nodes).unwrap();
    twin.launch().unwrap();

    let on_its_own = json!({"name": "short", "track": "decode: branch 2"});
    assert_eq!(misplaced(&rig.records()), [on_its_own]);
}
