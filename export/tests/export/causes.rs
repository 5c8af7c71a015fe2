//! Each exporter tells a host stall from a slow kernel, and gives a child its parent's values.

use std::time::Duration;

use gputick_core::{Record, Sampling, Stream};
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

const MS: Duration = Duration::from_millis(1);

/// Two steps of about 6 ms, each with two children: `stalled` by its host, and `slow` on the GPU.
fn two_steps() -> (Rig, Vec<Record>) {
    let rig = Rig::new(Config::cuda());
    for (request, label) in [(7_u64, "stalled"), (8, "slow")] {
        let step = rig.track.span(label);
        step.set("request", request);
        rig.span("attention", 500_000);
        if label == "stalled" {
            rig.simulator.advance(11 * MS / 2);
            rig.span("mlp", 500_000);
        } else {
            rig.span("mlp", 5_500_000);
        }
        step.end();
        rig.stream.synchronize().unwrap();
        rig.simulator.advance(20 * MS);
    }
    let records = rig.records();
    (rig, records)
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}

/// The starts and lengths of a trace's gaps in proven work, in rounded milliseconds.
fn starved(records: &[Record], since: &Record) -> Vec<serde_json::Value> {
    let sql = format!(
        "select track.name, round((ts - {}) / 1e6, 1) as start, round(dur / 1e6, 1) as length
         from slice join track on track.id = track_id where category = 'starved' and dur > 1e5",
        since.timing.start.as_nanos()
    );
    query(&trace_of(records.chunks(2)), &sql)
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_trace_shows_where_the_stream_starved_and_nowhere_else() {
    let (_, mut records) = two_steps();
    let stall = json!({"name": "decode: may have starved", "start": 0.5, "length": 5.0});
    assert_eq!(starved(&records, &records[0]), [stall]);

    // Without the children that prove the work, it says nothing rather than too much.
    records.retain(|record| record.parent.is_none());
    assert_eq!(starved(&records, &records[0]), [] as [serde_json::Value; 0]);
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_stall_before_a_steps_first_child_shows_and_spans_that_were_sampled_out_do_not() {
    let rig = Rig::new(Config::cuda());
    rig.span("before", 1_000);
    rig.simulator.advance(20 * MS);
    let step = rig.track.span("step");
    rig.simulator.advance(3 * MS);
    rig.span("mlp", 500_000);
    step.end();
    rig.profiler.set_sampling(Sampling::Rate(0.1)).unwrap();
    for _ in 0..200 {
        rig.span("kernel", 1_000_000);
        rig.stream.synchronize().unwrap();
    }
    let records = rig.records();
    let stall = json!({"name": "decode: may have starved", "start": 0.0, "length": 3.0});
    assert_eq!(starved(&records, &records[2]), [stall]);
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_trace_has_each_spans_cause_and_its_parents_values() {
    let (_, records) = two_steps();
    let found = query(
        &trace_of([&*records]),
        "select extract_arg(arg_set_id, 'debug.request') as request,
                extract_arg(arg_set_id, 'debug.host_duration_ns') as host,
                extract_arg(arg_set_id, 'debug.proven_work_ns') as work
         from slice where category = 'gpu' order by ts + dur",
    );
    let row = |(record, request): (&Record, u64)| {
        let host = nanos(record.host_end - record.timing.submit);
        json!({"request": request, "host": host, "work": nanos(record.proven_work)})
    };
    let expected: Vec<_> = records.iter().zip([7, 7, 7, 8, 8, 8]).map(row).collect();
    assert_eq!(found, expected);
}

#[test]
fn tracing_has_them() {
    let (_, records) = two_steps();
    let lines = printed(|| emit(&records));
    assert_eq!(lines.len(), 6);
    for ((line, record), request) in lines.iter().zip(&records).zip([7, 7, 7, 8, 8, 8]) {
        let (end, work) = (record.host_end.as_nanos(), nanos(record.proven_work));
        assert!(
            line.contains(&format!("host_end_ns={end} proven_work_ns={work} ")),
            "{line}"
        );
        assert!(
            line.ends_with(&format!("values={{\"request\": {request}}}")),
            "{line}"
        );
    }
}

#[test]
fn metrics_have_them() {
    let (rig, records) = two_steps();
    let samples = scrape(|| MetricsExporter::new().export(&records, rig.profiler.counts()));
    let millis = |label| {
        let sums =
            ["duration", "host_duration", "proven_work"].map(|it| format!("{it}_seconds_sum"));
        sums.map(|sum| (samples[&series(&sum, label, "")] * 1e3 + 0.25) as u64)
    };
    assert_eq!([millis("stalled"), millis("slow")], [[6, 5, 1], [6, 0, 6]]);
}

#[test]
fn otlp_has_them() {
    let (_, records) = two_steps();
    let receiver = Receiver::start();
    let exporter = exporter_to(&receiver.url());
    exporter.export(&records[1..2]);
    let [span] = receiver.accept().spans.try_into().unwrap();
    let expected = [
        ("request", 7),
        ("gputick.proven_work_ns", nanos(records[1].proven_work)),
        (
            "gputick.host_duration_ns",
            nanos(records[1].host_end - records[1].timing.submit),
        ),
    ];
    for (key, value) in expected {
        assert_eq!(attributes(&span.attributes)[key], value, "{key}");
    }
}
