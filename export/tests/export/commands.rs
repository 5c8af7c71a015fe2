//! Queues' commands, through the log and each exporter.

use std::time::Duration;

use gputick_core::queue::{Event, HostJob, QueueBuilder};
use gputick_core::{ErrorKind, Queue};
use gputick_export::metrics::MetricsExporter;
use gputick_export::tracing::WaitSpans;
use gputick_export::{CommandLog, CommandRecord, Export};
use gputick_mock::{Kernel, MockContext, Simulator};
use opentelemetry::trace::TraceFlags;
use serde_json::json;

use crate::metrics::scrape;
use crate::otlp::receiver::{Receiver, attributes};
use crate::otlp::{enter_request, exporter_to};
use crate::perfetto::engine::{assert_slices, query};
use crate::perfetto::trace_of;
use crate::tracing::printed;

fn logged(simulator: &Simulator, log: &CommandLog) -> QueueBuilder<MockContext> {
    Queue::builder(&simulator.context(0).unwrap())
        .profiling(true)
        .observer(log.observer())
}

fn submit(queue: &Queue<MockContext>, name: &str, micros: u64, after: &[&Event]) -> Event {
    let command = queue.command(name).after(after.iter().copied());
    command
        .submit(|stream| stream.launch(Duration::from_micros(micros)))
        .unwrap()
}

fn names(commands: &[CommandRecord]) -> Vec<(&str, &str)> {
    commands
        .iter()
        .map(Export::entry)
        .map(|entry| (entry.track, entry.label))
        .collect()
}

#[test]
fn commands_come_as_they_finish_and_a_stalled_queue_holds_up_no_other() {
    let (simulator, log) = (Simulator::default(), CommandLog::new());
    let slow = logged(&simulator, &log).name("slow").build().unwrap();
    let quick = logged(&simulator, &log)
        .name("quick")
        .out_of_order()
        .executor(HostJob::run)
        .build()
        .unwrap();
    submit(&slow, "train", 1_000_000, &[]);
    let upload = submit(&quick, "upload", 10, &[]);
    quick.host_task("parse").submit(|| Ok(())).unwrap();
    quick.wait().unwrap();

    let commands = log.collect();
    assert_eq!(
        names(&commands),
        [("quick/0", "upload"), ("quick/host", "parse")]
    );
    assert_eq!(commands[0].timing, upload.timing().unwrap());
    assert_eq!(log.counts().to_string(), "3 begun: 2 delivered, 1 pending");

    drop(slow);
    simulator.run_until_idle();
    assert_eq!(names(&log.collect()), [("slow", "train")]);
}

#[test]
fn every_loss_is_counted() {
    let (simulator, log) = (Simulator::default(), CommandLog::with_limit(2));
    submit(
        &logged(&simulator, &log).profiling(false).build().unwrap(),
        "untimed",
        10,
        &[],
    );
    let queue = logged(&simulator, &log).build().unwrap();
    let fault = Kernel::Faulting(Duration::from_millis(1));
    queue
        .command("faulting")
        .submit(|stream| stream.launch(fault))
        .unwrap();
    submit(&queue, "past the limit", 10, &[]);
    assert_eq!(queue.wait().unwrap_err().kind(), ErrorKind::DeviceLost);

    assert!(log.collect().is_empty());
    assert_eq!(
        log.counts().to_string(),
        "3 begun: 1 dropped, 1 skipped, 1 failed"
    );
}

#[test]
fn a_log_that_is_dropped_lets_go_of_its_commands() {
    let (simulator, log) = (Simulator::default(), CommandLog::new());
    let queue = logged(&simulator, &log).build().unwrap();
    let event = submit(&queue, "upload", 10, &[]);
    assert_eq!(event.handle_count(), 2);
    drop(log);
    assert_eq!(event.handle_count(), 1);
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn arrows_follow_dependencies_within_and_between_batches() {
    let (simulator, log) = (Simulator::default(), CommandLog::new());
    let queue = logged(&simulator, &log).out_of_order().build().unwrap();
    let upload = submit(&queue, "upload", 100, &[]);
    let left = submit(&queue, "left", 50, &[&upload]);
    let right = submit(&queue, "right", 70, &[&upload]);
    let empty = queue
        .kernel("empty", [0])
        .after([&left])
        .submit(|_, _| Ok(()))
        .unwrap();
    submit(&queue, "join", 10, &[&empty, &right]);
    queue.tag("tag").unwrap();
    queue.wait().unwrap();
    let mut commands = log.collect();
    submit(&queue, "late", 10, &[&right]).wait().unwrap();
    commands.extend(log.collect());

    let trace = trace_of(commands.chunks(6));
    assert_slices(&trace, &commands);
    let sql = "select source.name as source, source.ts + source.dur as at, target.name as target
               from flow join slice source on source.id = slice_out join slice target on target.id = slice_in
               where source.category != 'submit' order by 3, 1";
    let arrows = [
        ("left", &left, "empty"),
        ("empty", &empty, "join"),
        ("right", &right, "join"),
        ("done", &right, "late"),
        ("upload", &upload, "left"),
        ("upload", &upload, "right"),
    ];
    let arrows = arrows.map(|(source, event, target)| {
        json!({"source": source, "at": event.end_time().unwrap().as_nanos(), "target": target})
    });
    assert_eq!(query(&trace, sql), arrows);

    let sql = "select extract_arg(arg_set_id, 'debug.also_after') as ids from slice where category = 'gpu'";
    let late_alone = trace_of(commands.rchunks(1).take(1));
    let ids = format!("[{}]", right.info().unwrap().id.get());
    assert_eq!(query(&late_alone, sql), [json!({"ids": ids})]);
}

#[test]
fn waits_are_spans_and_commands_are_events_in_the_request() {
    let simulator = Simulator::default();
    let log = CommandLog::new().attach(gputick_export::tracing::current_span);
    let queue = logged(&simulator, &log)
        .name("main")
        .observer(WaitSpans)
        .build()
        .unwrap();
    let lines = printed(|| {
        tracing::info_span!("request").in_scope(|| {
            let gemm = submit(&queue, "gemm", 5_000, &[]);
            gemm.wait_timeout(Duration::from_millis(1)).unwrap_err();
            queue.wait().unwrap();
        });
        gputick_export::tracing::emit(&log.collect());
    });
    let expected = [
        r#"INFO request:gpu_wait{queue="main" command="gemm" device=mock:0 simulated=true error="cannot"#,
        r#"INFO request:gpu_wait{queue="main" device=mock:0 simulated=true}: gputick: close"#,
        r#"INFO request: gputick: GPU work finished label="gemm" track="main""#,
        "INFO request: export::commands: close",
    ];
    assert_eq!(lines.len(), expected.len(), "{lines:#?}");
    for (line, start) in lines.iter().zip(expected) {
        assert!(line.starts_with(start), "{line}");
    }
}

#[test]
fn commands_reach_otlp_and_metrics() {
    let simulator = Simulator::default();
    let log = CommandLog::new().attach(gputick_export::opentelemetry::current_span);
    let queue = logged(&simulator, &log).build().unwrap();
    let _request = enter_request(9, TraceFlags::SAMPLED);
    let upload = submit(&queue, "upload", 10, &[]);
    submit(&queue, "gemm", 10, &[&upload]).wait().unwrap();
    let commands = log.collect();

    let receiver = Receiver::start();
    let exporter = exporter_to(&receiver.url());
    exporter.export(&commands);
    let flush = std::thread::spawn(move || exporter.flush());
    let gemm = &receiver.accept().spans[1];
    flush.join().unwrap().unwrap();
    assert_eq!(gemm.parent_span_id, 9_u64.to_be_bytes());
    assert_eq!(
        attributes(&gemm.attributes)["gputick.dependency_ids"],
        json!([commands[0].info.id.get()])
    );

    let samples = scrape(|| MetricsExporter::new().export(&commands, log.counts()));
    let count = r#"gputick_duration_seconds_count{device="mock:0",track="queue",label="gemm",simulated="true"}"#;
    assert_eq!(samples[count] as u64, 1);
}
