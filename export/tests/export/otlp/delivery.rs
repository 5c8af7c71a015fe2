//! Every span is exported or counted, and `flush` tells which.

use std::collections::HashSet;

use gputick_core::Record;
use gputick_export::opentelemetry::{CountRejections, OtlpExporter};
use gputick_mock::Config;
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};

use super::exporter_to;
use super::receiver::Receiver;
use crate::rig::Rig;

fn records(count: usize) -> Vec<Record> {
    let rig = Rig::new(Config::ideal());
    (0..count).for_each(|_| rig.span("mlp", 1_000));
    rig.records()
}

/// Exported, queued, dropped and failed.
fn counts(exporter: &OtlpExporter) -> [u64; 4] {
    let it = exporter.delivery();
    [it.exported, it.queued, it.dropped, it.failed]
}

#[test]
fn one_large_batch_reaches_a_healthy_collector_whole() {
    const SPANS: usize = 100_000;
    let receiver = Receiver::start();
    let exporter = exporter_to(&receiver.url());
    exporter.export(&records(SPANS));
    assert_eq!(exporter.delivery().dropped, 0);

    let mut ids = HashSet::new();
    while ids.len() < SPANS {
        let spans = receiver.accept().spans;
        assert!(spans.into_iter().all(|span| ids.insert(span.span_id)));
    }
    exporter.flush().unwrap();
    assert_eq!(counts(&exporter), [SPANS as u64, 0, 0, 0]);
}

#[test]
fn a_silent_collector_holds_up_nobody_and_costs_bounded_memory() {
    let silent = Receiver::start();
    let exporter = exporter_to(&silent.url());
    let small = records(1_000);
    let large: Vec<_> = small.iter().cycle().take(200_000).cloned().collect();

    exporter.export(&large);
    assert_eq!(exporter.delivery().dropped, 0, "the largest batch fits");
    let _unanswered = [(); 4].map(|()| silent.hold());
    (0..200).for_each(|_| exporter.export(&small));
    let [sent, queued, dropped, failed] = counts(&exporter);
    assert!(queued <= 200_000 + 131_072 && dropped > 0);
    assert_eq!((sent, queued + dropped + failed), (0, 400_000));
}

#[test]
fn flush_reports_a_refusal_that_later_requests_followed_and_only_once() {
    let receiver = Receiver::start();
    let exporter = exporter_to(&receiver.url());
    exporter.export(&records(3));
    receiver.answer(400, 0);
    exporter.export(&records(2));
    receiver.accept();

    let error = exporter.flush().unwrap_err().to_string();
    assert!(
        error.contains("3 spans") && error.contains("400"),
        "{error}"
    );
    assert_eq!(counts(&exporter), [2, 0, 0, 3]);
    exporter.flush().unwrap();
}

#[test]
fn a_partial_rejection_is_counted_and_reported_by_any_http_client() {
    let receiver = Receiver::start();
    let blocking = SpanExporter::builder()
        .with_http()
        .with_http_client(CountRejections(reqwest::blocking::Client::new()))
        .with_endpoint(format!("{}/v1/traces", receiver.url()));
    let own = OtlpExporter::new(blocking.build().unwrap());
    for exporter in [exporter_to(&receiver.url()), own] {
        exporter.export(&records(10));
        receiver.answer(200, 4);
        let error = exporter.flush().unwrap_err().to_string();
        assert!(
            error.contains("4 spans") && error.contains("over quota"),
            "{error}"
        );
        assert_eq!(counts(&exporter), [6, 0, 0, 4]);
    }
}

#[test]
fn an_asynchronous_transport_needs_no_runtime_from_the_program() {
    let receiver = Receiver::start();
    let transport = SpanExporter::builder()
        .with_http()
        .with_http_client(reqwest::Client::new())
        .with_endpoint(format!("{}/v1/traces", receiver.url()));
    let exporter = OtlpExporter::new(transport.build().unwrap());
    exporter.export(&records(3));
    assert_eq!(receiver.accept().spans.len(), 3);
    exporter.flush().unwrap();
}

#[test]
fn an_absent_collector_costs_counted_failures() {
    let exporter = exporter_to(&format!("http://{}", crate::prometheus::free_address()));
    exporter.export(&records(3));
    assert!(exporter.flush().is_err());
    assert_eq!(counts(&exporter), [0, 0, 0, 3]);
    assert!(exporter.delivery().last_error.is_some());
}
