mod dumps;
pub(crate) mod engine;

use std::io::{Cursor, ErrorKind};
use std::time::{Duration, UNIX_EPOCH};

use gputick_core::{Context, Record, Timestamp};
use gputick_export::Export;
use gputick_export::perfetto::TraceWriter;
use gputick_mock::{Config, Time};
use serde_json::json;

use self::engine::{assert_slices, query};
use crate::rig::{HOSTILE, Rig};

const MONTH: Duration = Duration::from_secs(30 * 86_400);

pub(crate) fn trace_of<'a, T: Export + 'a>(batches: impl IntoIterator<Item = &'a [T]>) -> Vec<u8> {
    let mut trace = TraceWriter::new(Vec::new()).unwrap();
    for batch in batches {
        trace.write(batch).unwrap();
    }
    trace.into_inner()
}

/// Spans that nest, cross, touch, coincide and have no length, from two threads on two devices.
fn tangle(mut config: Config, uptime: Duration) -> Vec<Record> {
    config.time = Time::Virtual { uptime };
    let rig = Rig::new(config);
    for round in 0..20 {
        let step = rig.track.span("step");
        let first = rig.track.span("attention");
        rig.work(1_499 + round);
        let crossing = rig.track.start("crossing");
        rig.work(700);
        let second = first.next("mlp");
        rig.work(3_001);
        second.end();
        rig.track.timestamp("logits");
        rig.track.span("empty").end();
        step.end();
        rig.span(HOSTILE, 10_000);
        crossing.end();
    }
    let context = rig.simulator.context(1).unwrap();
    rig.profiler.add_context(&context).unwrap();
    let track = rig
        .profiler
        .track(HOSTILE, &context.create_stream().unwrap())
        .unwrap();
    std::thread::spawn(move || track.span("elsewhere").end())
        .join()
        .unwrap();
    let records = rig.records();
    assert_eq!(records.len(), 141);
    records
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn slices_equal_records_to_the_nanosecond() {
    for uptime in [Duration::from_secs(1), MONTH] {
        let records = tangle(Config::cuda(), uptime);
        assert_slices(&trace_of(records.chunks(5)), &records);
    }
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn times_that_coincide_are_right_in_any_order() {
    let mut records = tangle(Config::ideal(), MONTH);
    assert_slices(&trace_of([&*records]), &records);
    records.sort_by_key(|record| record.id.get() * 37 % 101);
    assert_slices(&trace_of([&*records]), &records);
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn more_spans_overlap_than_the_writer_keeps_lanes_for() {
    let rig = Rig::new(Config::cuda());
    let tokens: Vec<_> = (0..1_100).map(|_| rig.track.start("request")).collect();
    tokens.into_iter().for_each(gputick_core::SpanToken::end);
    let records = rig.records();
    assert_slices(&trace_of([&*records]), &records);
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn more_labels_come_than_the_writer_remembers() {
    const LABELS: usize = 70_000;
    let mut limits = gputick_core::profiler::Limits::default();
    limits.labels = LABELS;
    let rig = Rig::with(Config::ideal(), |builder| builder.limits(limits));
    for label in 0..LABELS {
        rig.track.span(&label.to_string()).set("label", label);
    }
    let sql = "select count(*) as right from slice
               where cast(name as integer) = extract_arg(arg_set_id, 'debug.label')";
    assert_eq!(
        query(&trace_of([&*rig.records()]), sql),
        [json!({"right": LABELS})]
    );
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_child_lies_in_its_parent_with_its_values_under_a_simulated_device() {
    let rig = Rig::new(Config::cuda());
    let step = rig.track.span("step");
    let span = rig.track.span("attention");
    span.set("id", 7_u32);
    span.set("offset", -3);
    span.set("share", 0.5);
    span.set("warm", true);
    span.set("user", HOSTILE);
    drop((span, step));
    let sql = "select parent.name as parent, device.name like 'mock:0 (simulated) %' as marked,
                      extract_arg(slice.arg_set_id, 'debug.value_id') as id,
                      extract_arg(slice.arg_set_id, 'debug.offset') as offset,
                      extract_arg(slice.arg_set_id, 'debug.share') as share,
                      extract_arg(slice.arg_set_id, 'debug.warm') as warm,
                      extract_arg(slice.arg_set_id, 'debug.user') as user
               from slice join slice parent on parent.id = slice.parent_id
               join track on track.id = slice.track_id join track device on device.id = track.parent_id";
    let row = json!({
        "parent": "step", "marked": 1, "id": 7, "offset": -3, "share": 0.5, "warm": 1, "user": HOSTILE,
    });
    assert_eq!(query(&trace_of([&*rig.records()]), sql), [row]);
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn traces_join_in_any_order_on_one_clock() {
    let [early, late] =
        [Duration::from_secs(1), MONTH].map(|uptime| tangle(Config::cuda(), uptime));
    let [first, second] = [&early, &late].map(|records| trace_of([&**records]));
    let joined = [second, first].concat();
    assert_slices(&joined, &[early, late].concat());

    let sql = "select pid, to_realtime(0) as origin from process where name is not null";
    let [process] = &engine::run(&joined, sql)[..] else {
        panic!("two traces of one process show as one process");
    };
    assert_eq!(process["pid"], std::process::id());
    let origin = Timestamp::ZERO
        .to_system_time()
        .duration_since(UNIX_EPOCH)
        .unwrap();
    let shown = Duration::from_nanos(process["origin"].as_u64().unwrap());
    assert!(shown.abs_diff(origin) < Duration::from_millis(1));
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_trace_that_is_cut_short_keeps_what_came_before() {
    let records = tangle(Config::cuda(), MONTH);
    let (kept, lost) = records.split_at(100);
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut trace = TraceWriter::create(&file).unwrap();
    trace.write(kept).unwrap();
    let whole = std::fs::read(&file).unwrap().len();
    trace.write(lost).unwrap();
    let bytes = std::fs::read(&file).unwrap();
    for extra in [1, 17] {
        assert_slices(&bytes[..whole + extra], kept);
    }
}

#[test]
fn an_unwritable_path_or_a_full_disk_is_an_error_that_names_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let error = TraceWriter::create(folder.path().join("no\u{1b}where/run.pftrace")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(
        error.to_string().contains(r"no\u{1b}where/run.pftrace"),
        "{error}"
    );

    let error = TraceWriter::create("/dev/full").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StorageFull);
    assert!(
        error
            .to_string()
            .starts_with("cannot write the trace to \"/dev/full\": "),
        "{error}"
    );
}

#[test]
fn a_trace_ends_at_its_first_failure() {
    let mut trace = TraceWriter::new(Cursor::new([0; 1_000])).unwrap();
    let records = tangle(Config::cuda(), MONTH);
    let error = trace.write(&records).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WriteZero);
    assert_eq!(
        trace.write(&records[..0]).unwrap_err().to_string(),
        error.to_string()
    );
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn while_the_host_is_slewed_the_devices_duration_is_given_beside_the_slices() {
    let rig = Rig::new(Config::cuda());
    rig.simulator.slew_host(50_000.0);
    rig.span("mlp", 100_000_000);
    let sql = "select round(dur / 1e6) as slice,
                      round(extract_arg(arg_set_id, 'debug.duration_ns') / 1e6) as device
               from slice where category = 'gpu'";
    let found = query(&trace_of([&*rig.records()]), sql);
    assert_eq!(found, [json!({"slice": 105.0, "device": 100.0})]);
}
