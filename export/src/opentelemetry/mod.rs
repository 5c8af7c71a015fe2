//! GPU spans over OTLP, at their true times on the wall clock, as children of the request's span.
//!
//! ```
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
mod outbox;
mod rejections;
mod senders;
mod settings;
mod span;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gputick_core::Timestamp;
use gputick_core::backend::ProcessLocal;
use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_otlp::{ExporterBuildError, Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{Config, Sampler, ShouldSample, SpanExporter};
use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::SmallRng;

pub use self::outbox::Delivery;
use self::outbox::Outbox;
pub use self::rejections::CountRejections;
use self::senders::Senders;
use self::settings::Batching;
use self::span::QueuedSpan;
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

/// Sends records and commands to an OpenTelemetry collector, from threads of its own.
///
/// It has its own queue, so GPU spans never crowd out the program's. Clones are cheap and share
/// everything. Dropping the last **blocks** as [`flush`](Self::flush) does. A forked child must make
/// its own exporter: an inherited one sends nothing, and its `flush` says so at once.
#[derive(Clone)]
pub struct OtlpExporter(Arc<ProcessLocal<Shared>>);

struct Shared {
    outbox: Arc<Outbox>,
    sampler: Box<dyn ShouldSample>,
    /// The wall clock's reading at [`Timestamp::ZERO`].
    origin: Mutex<SystemTime>,
}

impl OtlpExporter {
    /// Sends protobuf over HTTP, as the standard `OTEL_*` variables say. It starts its threads, and
    /// connects only when there is something to send.
    ///
    /// # Errors
    /// When a variable is invalid, or names another protocol.
    pub fn from_env() -> Result<Self, ExporterBuildError> {
        settings::check_protocol()?;
        Self::over_http(None)
    }

    /// As [`from_env`](Self::from_env), but to `url`, such as `http://localhost:4318/v1/traces`.
    ///
    /// # Errors
    /// When `url` or a variable is invalid.
    pub fn with_endpoint(url: &str) -> Result<Self, ExporterBuildError> {
        Self::over_http(Some(url))
    }

    fn over_http(url: Option<&str>) -> Result<Self, ExporterBuildError> {
        let client = reqwest::Client::builder().timeout(settings::http_timeout());
        let client = client
            .build()
            .map_err(|error| ExporterBuildError::InternalFailure(error.to_string()))?;
        let mut transport = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_http_client(CountRejections(client))
            .with_protocol(Protocol::HttpBinary);
        if let Some(url) = url {
            transport = transport.with_endpoint(url);
        }
        Ok(Self::new(transport.build()?))
    }

    /// Sends through any of the SDK's exporters, blocking or asynchronous, such as one for gRPC.
    /// The variables for the resource, the sampler and batching still hold.
    ///
    /// The SDK's exporters call a partly rejected request a success. See [`CountRejections`].
    ///
    /// # Panics
    /// When the system cannot start a thread.
    pub fn new(mut transport: impl SpanExporter + 'static) -> Self {
        let mut config = Config::default();
        if settings::is_disabled() {
            config.sampler = Box::new(Sampler::AlwaysOff);
        }
        transport.set_resource(&attributes::resource());
        let outbox = Arc::new(Outbox::new(Batching::from_env()));
        let max_attributes = config.span_limits.max_attributes_per_span as usize;
        Senders::start(
            transport,
            &outbox,
            settings::export_timeout(),
            max_attributes,
        )
        .expect("cannot start the threads that send spans");
        Self(Arc::new(ProcessLocal::new(Shared {
            outbox,
            sampler: config.sampler,
            origin: Mutex::new(Timestamp::ZERO.to_system_time()),
        })))
    }

    /// Queues a span for each record or command. It never waits for the collector: what does not
    /// fit is [counted](Self::delivery).
    pub fn export(&self, batch: &[impl Export]) {
        let Ok(shared) = self.0.get("export spans") else {
            return;
        };
        // The SDK's generator would give a forked child the same ids as its parent.
        let mut ids = SmallRng::from_os_rng();
        let origin = shared.origin();
        let sample = |work| QueuedSpan::sample(work, &*shared.sampler, &mut ids, origin);
        let spans: Vec<_> = batch.iter().filter_map(sample).collect();
        let sampled_out = batch.len() - spans.len();
        shared.outbox.add(spans, sampled_out);
    }

    /// What has become of every span so far.
    pub fn delivery(&self) -> Delivery {
        match self.0.get("export spans") {
            Ok(shared) => shared.outbox.delivery(),
            Err(error) => Delivery {
                last_error: Some(error.to_string()),
                ..Delivery::default()
            },
        }
    }

    /// **Blocks** until all that is queued has been sent, or until the collector has accepted
    /// nothing for five seconds.
    ///
    /// # Errors
    /// When it gives up, or when any span was dropped, failed or rejected since the last flush.
    pub fn flush(&self) -> OTelSdkResult {
        match self.0.get("export spans") {
            Ok(shared) => shared.outbox.flush(),
            Err(error) => Err(OTelSdkError::InternalFailure(error.to_string())),
        }
    }
}

impl fmt::Debug for OtlpExporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OtlpExporter")
            .field(&self.delivery())
            .finish()
    }
}

impl Shared {
    fn origin(&self) -> SystemTime {
        let latest = Timestamp::ZERO.to_system_time();
        let mut origin = self.origin.lock();
        if !(*origin - CLOCK_STEP..*origin + CLOCK_STEP).contains(&latest) {
            *origin = latest;
        }
        *origin
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A program that wants to know of losses calls `flush` itself.
        let _ = self.outbox.flush();
        self.outbox.close();
    }
}
