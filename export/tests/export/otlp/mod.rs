mod delivery;
mod processes;
pub(crate) mod receiver;

use gputick_export::opentelemetry::{OtlpExporter, current_span};
use gputick_mock::Config;
use opentelemetry::trace::{SpanContext, TraceContextExt, TraceFlags, TraceState};
use opentelemetry::{Context, ContextGuard};

use self::receiver::Receiver;
use crate::rig::Rig;

pub(crate) fn exporter_to(url: &str) -> OtlpExporter {
    OtlpExporter::with_endpoint(&format!("{url}/v1/traces")).unwrap()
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
