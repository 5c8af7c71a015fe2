//! The standard `OTEL_*` settings that the SDK does not read, or whose value we need too.

use std::num::NonZeroU32;
use std::time::Duration;

use opentelemetry_otlp::ExporterBuildError;

/// How spans are gathered into requests.
#[derive(Clone, Copy)]
pub(super) struct Batching {
    /// The most spans that may be queued, if the operator has said.
    pub(super) capacity: Option<usize>,
    pub(super) request_size: usize,
    /// The longest that a span waits for a request to fill.
    pub(super) delay: Duration,
}

impl Batching {
    /// GPU spans come by the thousand, so requests are larger and sooner than the standard's.
    pub(super) fn from_env() -> Self {
        let capacity = number("OTEL_BSP_MAX_QUEUE_SIZE");
        let request_size = number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").unwrap_or(2048);
        Self {
            capacity,
            request_size: request_size.min(capacity.unwrap_or(usize::MAX)),
            delay: millis(number("OTEL_BSP_SCHEDULE_DELAY").unwrap_or(200)),
        }
    }
}

/// The longest that a request may take, with its retries.
pub(super) fn export_timeout() -> Duration {
    millis(number("OTEL_BSP_EXPORT_TIMEOUT").unwrap_or(30_000))
}

/// The longest that one try over HTTP may take.
pub(super) fn http_timeout() -> Duration {
    let set = number("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT");
    let set = set.or_else(|| number("OTEL_EXPORTER_OTLP_TIMEOUT"));
    millis(set.unwrap_or(10_000))
}

fn millis(count: usize) -> Duration {
    Duration::from_millis(count as u64)
}

/// The standard takes an empty variable as unset.
fn read(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn is_disabled() -> bool {
    let is = |name, wanted| read(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted));
    is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none")
}

/// The standard has a value that cannot be read ignored.
fn number(name: &str) -> Option<usize> {
    let number: NonZeroU32 = read(name)?.trim().parse().ok()?;
    Some(number.get() as usize)
}

/// Refuses a protocol that is not built in, where the SDK would silently speak another.
pub(super) fn check_protocol() -> Result<(), ExporterBuildError> {
    let names = [
        "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL",
        "OTEL_EXPORTER_OTLP_PROTOCOL",
    ];
    match names.into_iter().find_map(|name| Some((name, read(name)?))) {
        Some((name, protocol)) if !protocol.eq_ignore_ascii_case("http/protobuf") => {
            Err(ExporterBuildError::InvalidConfiguration(format!(
                "{name} is {protocol:?}; use \"http/protobuf\", or give `OtlpExporter::new` a \
                 transport for that protocol"
            )))
        }
        _ => Ok(()),
    }
}
