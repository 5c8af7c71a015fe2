//! The threads that take spans from the outbox and send them.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::{Context, InstrumentationScope};
use opentelemetry_sdk::trace::SpanExporter;
use tokio::runtime::{self, Runtime};

use super::outbox::{Failure, Outbox};
use super::rejections;
use super::span::QueuedSpan;

/// Requests on their way at once, so that a distant collector's round trip does not set the pace.
const SENDERS: usize = 4;

pub(super) struct Senders<T: SpanExporter> {
    transport: T,
    /// Drives the sockets and timers of an asynchronous transport.
    runtime: Runtime,
    scope: InstrumentationScope,
    timeout: Duration,
    max_attributes: usize,
}

impl<T: SpanExporter + 'static> Senders<T> {
    pub(super) fn start(
        transport: T,
        outbox: &Arc<Outbox>,
        timeout: Duration,
        max_attributes: usize,
    ) -> io::Result<()> {
        let senders = Arc::new(Self {
            transport,
            runtime: runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("gputick-otlp-io")
                .enable_all()
                .build()?,
            scope: InstrumentationScope::builder("gputick")
                .with_version(env!("CARGO_PKG_VERSION"))
                .build(),
            timeout,
            max_attributes,
        });
        for _ in 0..SENDERS {
            let (senders, outbox) = (Arc::clone(&senders), Arc::clone(outbox));
            let thread = std::thread::Builder::new().name("gputick-otlp".into());
            thread.spawn(move || while outbox.send_next(|spans| senders.send(spans)) {})?;
        }
        Ok(())
    }

    fn send(&self, spans: Vec<QueuedSpan>) -> Option<Failure> {
        let count = spans.len() as u64;
        let _no_spans_about_sending = Context::enter_telemetry_suppressed_scope();
        // A blocking transport panics inside Tokio's own `block_on`. This way serves both kinds.
        let _runtime = self.runtime.enter();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let finish = |span: QueuedSpan| span.finish(&self.scope, self.max_attributes);
            let request = self
                .transport
                .export(spans.into_iter().map(finish).collect());
            futures_executor::block_on(tokio::time::timeout(self.timeout, request))
        }));
        let rejection = rejections::take();
        let cause = match outcome {
            Ok(Ok(Ok(()))) => return rejection,
            Ok(Ok(Err(error))) => error.to_string(),
            Ok(Err(_)) => format!("no answer within {:?}", self.timeout),
            Err(_) => "the transport panicked".into(),
        };
        Some(Failure {
            spans: count,
            cause,
        })
    }
}

impl<T: SpanExporter> Drop for Senders<T> {
    fn drop(&mut self) {
        // The exporter is gone, so there is nobody to tell of a failure.
        let _ = self.transport.shutdown();
    }
}
