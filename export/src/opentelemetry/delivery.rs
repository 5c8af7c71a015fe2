//! Counts what becomes of spans, which the SDK's batch processor keeps to itself.
//!
//! An [`Admission`] before the processor lets in no more than its queue holds, so the processor
//! drops nothing, and a [`Counted`] exporter behind it notes how each batch fared.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::Context;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, Span, SpanData, SpanExporter, SpanProcessor,
};
use parking_lot::Mutex;

/// What became of the spans that were given to an exporter. The fields add up to their number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// Accepted by the collector.
    pub exported: u64,
    /// Waiting to be sent, or on their way.
    pub queued: u64,
    /// Not chosen by OpenTelemetry's sampler, as when their request was not.
    pub sampled_out: u64,
    /// Given up because the queue was full.
    pub dropped: u64,
    /// Given up because the collector was absent, too slow, or refused them.
    pub failed: u64,
    /// The latest cause of failed spans.
    pub last_error: Option<String>,
}

#[derive(Debug)]
pub(super) struct Admission {
    processor: BatchSpanProcessor,
    capacity: u64,
    delivery: Arc<Mutex<Delivery>>,
}

impl Admission {
    pub(super) fn new(
        exporter: impl SpanExporter + 'static,
        capacity: usize,
        delivery: &Arc<Mutex<Delivery>>,
    ) -> Self {
        let counted = Counted {
            exporter,
            delivery: Arc::clone(delivery),
        };
        let config = BatchConfigBuilder::default().with_max_queue_size(capacity);
        Self {
            processor: BatchSpanProcessor::new(counted, config.build()),
            capacity: capacity as u64,
            delivery: Arc::clone(delivery),
        }
    }
}

impl SpanProcessor for Admission {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        let mut delivery = self.delivery.lock();
        if delivery.queued < self.capacity {
            delivery.queued += 1;
            drop(delivery);
            self.processor.on_end(span);
        } else {
            delivery.dropped += 1;
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.processor.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.processor.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.processor.set_resource(resource);
    }
}

#[derive(Debug)]
struct Counted<E> {
    exporter: E,
    delivery: Arc<Mutex<Delivery>>,
}

impl<E: SpanExporter> SpanExporter for Counted<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len() as u64;
        let result = self.exporter.export(batch).await;
        let mut delivery = self.delivery.lock();
        delivery.queued -= spans;
        match &result {
            Ok(()) => delivery.exported += spans,
            Err(error) => {
                delivery.failed += spans;
                delivery.last_error = Some(error.to_string());
            }
        }
        result
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.exporter.force_flush()
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
