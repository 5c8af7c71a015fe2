//! GPU spans over OTLP, at their true times on the wall clock, as children of the request's span.
//!
//! ```no_run
//! # use std::time::Duration;
//! # use gputick_core::{Collector, Profiler};
//! use gputick_export::opentelemetry::{OtlpExporter, current_span};
//!
//! # let context = gputick_mock::Simulator::default().context(0)?;
//! let profiler = Profiler::builder(&context).attach(current_span).build()?;
//! let otlp = OtlpExporter::from_env()?;
//! let collector = Collector::spawn(Duration::from_millis(100))?;
//! let sink = otlp.clone();
//! collector.collect_from(&profiler, move |records| sink.export(records));
//!
//! // Serve requests. Then, before the program ends:
//! collector.stop();
//! otlp.flush()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod attributes;
mod delivery;
mod settings;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gputick_core::Timestamp;
use opentelemetry::trace::{
    Span as _, SpanBuilder, SpanContext, TraceContextExt, Tracer, TracerProvider,
};
use opentelemetry::{Context, InstrumentationScope};
use opentelemetry_otlp::{ExporterBuildError, Protocol, WithExportConfig};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider, SpanExporter};
use parking_lot::Mutex;

use self::delivery::Admission;
pub use self::delivery::Delivery;
use crate::Export;

/// The wall clock has been set if it moves this far against the monotonic one. Less is the noise of
/// reading the two, and following that would pull apart spans that touch.
const CLOCK_STEP: Duration = Duration::from_micros(10);

/// The hook that makes GPU work a child of the OpenTelemetry span that is current when it is
/// submitted. It does not keep that span open.
///
/// Any other hook that returns a [`SpanContext`] serves too.
pub fn current_span() -> Option<SpanContext> {
    let span = Context::map_current(|context| context.span().span_context().clone());
    span.is_valid().then_some(span)
}

/// Sends records and commands to an OpenTelemetry collector, from the SDK's own thread.
///
/// It has its own queue, so GPU spans never crowd out the program's. Clones are cheap and share
/// everything. Dropping the last **blocks** as [`flush`](Self::flush) does.
#[derive(Clone, Debug)]
pub struct OtlpExporter {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    delivery: Arc<Mutex<Delivery>>,
    /// The wall clock's reading at [`Timestamp::ZERO`].
    origin: Arc<Mutex<SystemTime>>,
}

impl OtlpExporter {
    /// Sends protobuf over HTTP, as the standard `OTEL_*` variables say. It starts the SDK's
    /// threads, and connects only when there is something to send.
    ///
    /// # Errors
    /// When a variable is invalid, or names another protocol.
    pub fn from_env() -> Result<Self, ExporterBuildError> {
        settings::check_protocol()?;
        let transport = opentelemetry_otlp::SpanExporter::builder().with_http();
        Ok(Self::new(
            transport.with_protocol(Protocol::HttpBinary).build()?,
        ))
    }

    /// Sends through any of the SDK's exporters, such as one for gRPC. The variables for the
    /// resource, the sampler and batching still hold.
    pub fn new(transport: impl SpanExporter + 'static) -> Self {
        let delivery = Arc::default();
        let mut provider = SdkTracerProvider::builder()
            .with_resource(attributes::resource())
            .with_span_processor(Admission::new(transport, settings::queue_size(), &delivery));
        if settings::is_disabled() {
            provider = provider.with_sampler(Sampler::AlwaysOff);
        }
        let provider = provider.build();
        let scope =
            InstrumentationScope::builder("gputick").with_version(env!("CARGO_PKG_VERSION"));
        Self {
            tracer: provider.tracer_with_scope(scope.build()),
            provider,
            delivery,
            origin: Arc::new(Mutex::new(Timestamp::ZERO.to_system_time())),
        }
    }

    /// Queues a span for each record or command. It never waits for the collector: what does not
    /// fit is [counted](Self::delivery).
    pub fn export(&self, batch: &[impl Export]) {
        let origin = self.origin();
        for work in batch {
            let mut parent = Context::new();
            if let Some(span) = work.attachment::<SpanContext>() {
                parent = parent.with_remote_span_context(span.clone());
            }
            let work = work.entry();
            let builder = SpanBuilder::from_name(work.label.to_owned())
                .with_start_time(origin + (work.timing.start - Timestamp::ZERO));
            let mut span = self.tracer.build_with_context(builder, &parent);
            if span.is_recording() {
                span.set_attributes(attributes::of_span(&work));
                span.end_with_timestamp(origin + (work.timing.end - Timestamp::ZERO));
            } else {
                self.delivery.lock().sampled_out += 1;
            }
        }
    }

    /// What has become of every span so far.
    pub fn delivery(&self) -> Delivery {
        self.delivery.lock().clone()
    }

    /// **Blocks** until all that is queued has been sent, for at most five seconds.
    ///
    /// # Errors
    /// When the collector is absent, refuses, or takes longer.
    pub fn flush(&self) -> OTelSdkResult {
        self.provider.force_flush()
    }

    fn origin(&self) -> SystemTime {
        let latest = Timestamp::ZERO.to_system_time();
        let mut origin = self.origin.lock();
        if !(*origin - CLOCK_STEP..*origin + CLOCK_STEP).contains(&latest) {
            *origin = latest;
        }
        *origin
    }
}
