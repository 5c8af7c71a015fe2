//! Notices when a collector accepts only part of a request, which the SDK reports as a success.

use std::cell::Cell;

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;

use super::outbox::Failure;

thread_local! {
    /// The SDK's exporter lies between the client and the sender, and passes nothing of an answer on.
    static LAST_REJECTION: Cell<Option<Failure>> = const { Cell::new(None) };
}

/// What the collector rejected of the request that this thread has just sent.
pub(super) fn take() -> Option<Failure> {
    LAST_REJECTION.take()
}

/// An HTTP client that tells an [`OtlpExporter`](super::OtlpExporter) of partly rejected requests.
///
/// Wrap the client of a transport that you build for [`new`](super::OtlpExporter::new) in it.
#[derive(Clone, Debug)]
pub struct CountRejections<C>(pub C);

#[async_trait::async_trait]
impl<C: HttpClient> HttpClient for CountRejections<C> {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let response = self.0.send_bytes(request).await?;
        let answer = ExportTraceServiceResponse::decode(response.body().as_ref());
        let partial = answer.ok().and_then(|answer| answer.partial_success);
        let rejected = partial.filter(|partial| partial.rejected_spans > 0);
        LAST_REJECTION.set(rejected.map(|partial| Failure {
            spans: partial.rejected_spans as u64,
            cause: format!("the collector said {:?}", partial.error_message),
        }));
        Ok(response)
    }
}
