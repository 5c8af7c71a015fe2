mod processes;
pub(crate) mod receiver;

use gputick_export::opentelemetry::{OtlpExporter, current_span};
use gputick_mock::Config;
use opentelemetry::trace::{SpanContext, TraceContextExt, TraceFlags, TraceState};
use opentelemetry::{Context, ContextGuard};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};

use self::receiver::Receiver;
use crate::prometheus::free_address;
use crate::rig::Rig;

pub(crate) fn exporter_to(url: &str) -> OtlpExporter {
    let transport = SpanExporter::builder()
        .with_http()
        .with_endpoint(format!("{url}/v1/traces"));
    OtlpExporter::new(transport.build().unwrap())
}

/// Makes a request current whose trace and span both have the id `id`.
pub(crate) fn enter_request(id: u64, flags: TraceFlags) -> ContextGuard {
    let span = SpanContext::new(
        u128::from(id).into(),
        id.into(),
        flags,
        false,
        TraceState::NONE,
    );
    Context::new().with_remote_span_context(span).attach()
}

#[test]
fn a_collector_that_does_not_answer_costs_counted_drops() {
    let rig = Rig::new(Config::ideal());
    (0..1_000).for_each(|_| rig.span("mlp", 1_000));
    let records = rig.records();
    let receiver = Receiver::start();
    let exporter = exporter_to(&receiver.url());

    (0..20).for_each(|_| exporter.export(&records));
    let stalled = exporter.delivery();
    assert_eq!(
        (stalled.queued, stalled.dropped, stalled.exported),
        (16_384, 3_616, 0)
    );

    let mut spans = 0;
    while spans < 16_384 {
        spans += receiver.accept().spans.len();
    }
    exporter.flush().unwrap();
    let recovered = exporter.delivery();
    assert_eq!(
        (recovered.queued, recovered.dropped, recovered.exported),
        (0, 3_616, 16_384)
    );
}

#[test]
fn an_absent_collector_costs_counted_failures() {
    let rig = Rig::new(Config::ideal());
    (0..3).for_each(|_| rig.span("mlp", 1_000));
    let exporter = exporter_to(&format!("http://{}", free_address()));
    exporter.export(&rig.records());
    assert!(exporter.flush().is_err());
    let delivery = exporter.delivery();
    assert_eq!(
        (delivery.failed, delivery.queued, delivery.exported),
        (3, 0, 0)
    );
    assert!(delivery.last_error.is_some());
}

#[test]
fn work_for_a_request_that_is_not_sampled_is_not_sent() {
    let rig = Rig::with(Config::ideal(), |builder| builder.attach(current_span));
    let _request = enter_request(1, TraceFlags::NOT_SAMPLED);
    rig.span("mlp", 1_000);
    let receiver = Receiver::start();
    let exporter = exporter_to(&receiver.url());
    exporter.export(&rig.records());
    let delivery = exporter.delivery();
    assert_eq!((delivery.sampled_out, delivery.queued), (1, 0));
}
