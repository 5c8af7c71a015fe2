//! The standard `OTEL_*` settings that the SDK does not read, or whose value we need too.

use std::num::NonZeroUsize;

use opentelemetry_otlp::ExporterBuildError;

/// GPU spans come a collection at a time, so this is well above the SDK's 2,048.
const DEFAULT_QUEUE_SIZE: usize = 1 << 14;

/// The standard takes an empty variable as unset.
fn read(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn is_disabled() -> bool {
    let is = |name, wanted| read(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted));
    is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none")
}

/// The standard has a value that cannot be read ignored.
pub(super) fn queue_size() -> usize {
    let size = read("OTEL_BSP_MAX_QUEUE_SIZE").and_then(|size| size.parse().ok());
    size.map_or(DEFAULT_QUEUE_SIZE, NonZeroUsize::get)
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
