//! A collector on loopback, which decodes with OpenTelemetry's own protobuf types.

use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::json;
use tiny_http::{Request, Response, Server};

/// It answers only when it is told to.
pub(crate) struct Receiver(Server);

pub(crate) struct Batch {
    pub(crate) headers: Vec<String>,
    pub(crate) resource: serde_json::Value,
    pub(crate) spans: Vec<Span>,
}

impl Receiver {
    pub(crate) fn start() -> Self {
        Self(Server::http("127.0.0.1:0").unwrap())
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.0.server_addr())
    }

    /// Waits for one request, and accepts it.
    pub(crate) fn accept(&self) -> Batch {
        self.answer(200, 0)
    }

    /// Waits for one request, and leaves it unanswered.
    pub(crate) fn hold(&self) -> Request {
        let request = self.0.recv_timeout(Duration::from_secs(60));
        request.unwrap().expect("no request")
    }

    /// Waits for one request, and answers with `status`, rejecting that many of its spans.
    pub(crate) fn answer(&self, status: u16, rejected_spans: i64) -> Batch {
        let mut request = self.hold();
        assert_eq!(request.url(), "/v1/traces");
        let headers = request.headers().iter().map(ToString::to_string).collect();
        let mut body = Vec::new();
        request.as_reader().read_to_end(&mut body).unwrap();
        let answer = ExportTraceServiceResponse {
            partial_success: (rejected_spans > 0).then(|| ExportTracePartialSuccess {
                rejected_spans,
                error_message: "over quota".into(),
            }),
        };
        let answer = Response::from_data(answer.encode_to_vec());
        request.respond(answer.with_status_code(status)).unwrap();

        let decoded = ExportTraceServiceRequest::decode(&*body).unwrap();
        let [process] = decoded.resource_spans.try_into().unwrap();
        let [scope] = process.scope_spans.try_into().unwrap();
        assert_eq!(scope.scope.unwrap().name, "gputick");
        Batch {
            headers,
            resource: attributes(&process.resource.unwrap().attributes),
            spans: scope.spans,
        }
    }
}

pub(crate) fn attributes(pairs: &[KeyValue]) -> serde_json::Value {
    let pairs = pairs
        .iter()
        .map(|pair| (&pair.key, pair.value.clone().unwrap().value.unwrap()));
    pairs.map(|(key, value)| (key, plain(value))).collect()
}

fn plain(value: Value) -> serde_json::Value {
    match value {
        Value::StringValue(text) => json!(text),
        Value::BoolValue(truth) => json!(truth),
        Value::IntValue(number) => json!(number),
        Value::DoubleValue(number) => json!(number),
        Value::ArrayValue(array) => array
            .values
            .into_iter()
            .map(|item| plain(item.value.unwrap()))
            .collect(),
        other => panic!("gputick sends no {other:?}"),
    }
}
