//! Tests that need processes of their own. Each runs itself again, as a service.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

use gputick_export::opentelemetry::{OtlpExporter, current_span};
use gputick_mock::{Config, Time};
use opentelemetry::trace::TraceFlags;
use serde_json::{Value, json};

use super::enter_request;
use super::receiver::{Receiver, attributes};
use crate::rig::{HOSTILE, Rig};

const SERVICE: &str = "GPUTICK_TEST_SERVICE";

fn is_service() -> bool {
    std::env::var_os(SERVICE).is_some()
}

/// Runs the calling test in a new process, which reports through its standard error.
fn spawn_service(receiver: &Receiver, settings: &[(&str, &str)]) -> Child {
    Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "--nocapture",
            std::thread::current().name().unwrap(),
        ])
        .env_clear()
        .env(SERVICE, "1")
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url())
        .envs(settings.iter().copied())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn report_of(service: Child) -> String {
    let output = service.wait_with_output().unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{report}");
    report
}

/// Serves one request, whose id is the pid, and reports its spans' starts and durations.
fn serve() {
    let mut config = Config::cuda();
    config.time = Time::Real;
    let rig = Rig::with(config, |builder| builder.attach(current_span));
    let request = enter_request(std::process::id().into(), TraceFlags::SAMPLED);
    let span = rig.track.span(HOSTILE);
    span.set("batch", u64::MAX);
    rig.work(1_000_499);
    let span = span.next("mlp");
    rig.work(2_000_000);
    drop((span, request));
    rig.span("housekeeping", 1_000);

    let records = rig.records();
    let exporter = OtlpExporter::from_env().unwrap();
    exporter.export(&records);
    exporter.flush().unwrap();
    let times = records.iter().map(|record| {
        let start = record
            .timing
            .start
            .to_system_time()
            .duration_since(UNIX_EPOCH)
            .unwrap();
        let timing = record.timing;
        [
            start,
            timing.end - timing.start,
            timing.duration(),
            timing.uncertainty,
        ]
        .map(|time| time.as_nanos() as u64)
    });
    eprint!("{}", json!(times.collect::<Vec<_>>()));
}

#[test]
fn two_processes_send_children_of_their_requests_at_their_true_times() {
    if is_service() {
        return serve();
    }
    let receiver = Receiver::start();
    let services = ["prefill", "decode"].map(|name| {
        let settings = [
            ("OTEL_SERVICE_NAME", name),
            ("OTEL_RESOURCE_ATTRIBUTES", "rack=7"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "tenant=blue"),
        ];
        (name, spawn_service(&receiver, &settings))
    });
    let batches = [receiver.accept(), receiver.accept()];
    let host = rustix::system::uname();

    for (name, service) in services {
        let pid = u64::from(service.id());
        let times: Vec<[u64; 4]> = serde_json::from_str(&report_of(service)).unwrap();
        let batch = batches
            .iter()
            .find(|batch| batch.resource["process.pid"] == pid)
            .unwrap();
        assert_eq!(batch.resource["service.name"], name);
        assert_eq!(batch.resource["rack"], "7");
        assert_eq!(
            batch.resource["host.name"],
            host.nodename().to_str().unwrap()
        );
        assert!(batch.headers.contains(&"tenant: blue".to_owned()));

        let [first, second, outside] = &batch.spans[..] else {
            panic!("{:#?}", batch.spans);
        };
        assert_eq!([&first.name, &second.name], [HOSTILE, "mlp"]);
        assert_eq!(attributes(&first.attributes)["batch"], u64::MAX.to_string());
        assert_eq!(first.end_time_unix_nano, second.start_time_unix_nano);
        for child in [first, second] {
            assert_eq!(child.trace_id, u128::from(pid).to_be_bytes());
            assert_eq!(child.parent_span_id, pid.to_be_bytes());
        }
        assert!(outside.parent_span_id.is_empty() && outside.trace_id != first.trace_id);

        for (span, [start, length, duration, uncertainty]) in batch.spans.iter().zip(times) {
            let misplaced = Duration::from_nanos(span.start_time_unix_nano.abs_diff(start));
            assert!(misplaced < Duration::from_micros(100), "{misplaced:?}");
            assert_eq!(span.end_time_unix_nano - span.start_time_unix_nano, length);
            let attributes = attributes(&span.attributes);
            // On a real host clock, the device's duration can differ from that length.
            let distinct = attributes.get("gputick.duration_ns");
            assert_eq!(distinct.map_or(Some(length), Value::as_u64), Some(duration));
            assert_eq!(attributes["gputick.device"], "mock:0");
            assert_eq!(attributes["gputick.track"], "decode");
            assert_eq!(attributes["gputick.simulated"], Value::Bool(true));
            assert_eq!(attributes["gputick.uncertainty_ns"], uncertainty);
        }
    }
}

#[test]
fn the_standard_settings_are_obeyed_or_refused() {
    if is_service() {
        let rig = Rig::new(Config::ideal());
        rig.span("mlp", 1_000);
        return match OtlpExporter::from_env() {
            Ok(exporter) => {
                exporter.export(&rig.records());
                eprint!("{:?}", exporter.delivery());
            }
            Err(error) => eprint!("{error}"),
        };
    }
    let receiver = Receiver::start();
    for (name, value, expected) in [
        ("OTEL_SDK_DISABLED", "TRUE", "sampled_out: 1"),
        ("OTEL_TRACES_EXPORTER", "none", "sampled_out: 1"),
        ("OTEL_TRACES_SAMPLER", "always_off", "sampled_out: 1"),
        (
            "OTEL_EXPORTER_OTLP_PROTOCOL",
            "grpc",
            "OTEL_EXPORTER_OTLP_PROTOCOL is \"grpc\"",
        ),
    ] {
        let report = report_of(spawn_service(&receiver, &[(name, value)]));
        assert!(report.contains(expected), "{name}={value}: {report}");
    }
}

#[test]
fn the_operators_limits_on_the_queue_and_on_a_request_hold() {
    if is_service() {
        let rig = Rig::new(Config::ideal());
        (0..5).for_each(|_| rig.span("mlp", 1_000));
        let exporter = OtlpExporter::from_env().unwrap();
        exporter.export(&rig.records());
        return eprint!("{}", exporter.flush().unwrap_err());
    }
    let silent = Receiver::start();
    let settings = [
        ("OTEL_BSP_MAX_QUEUE_SIZE", "3"),
        ("OTEL_BSP_EXPORT_TIMEOUT", "20"),
    ];
    let report = report_of(spawn_service(&silent, &settings));
    assert!(report.contains("2 spans were dropped"), "{report}");
    assert!(
        report.contains("3 spans were not accepted: no answer within 20ms"),
        "{report}"
    );
}
