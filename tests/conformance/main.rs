//! The conformance suite on the mock: it passes what is right, and catches what is not.

#![cfg(feature = "mock")]

mod broken;
mod broken_backend;
mod doctor;
mod presets;

use gputick::conformance::{Finding, Report, Suite};
use gputick::mock::MockDevice;

/// The suite, with all that the mock can tell it.
fn suite(devices: &[MockDevice]) -> Suite<'_, MockDevice> {
    Suite::new(devices)
        .with_default_stream(|context| Ok(context.null_stream()))
        .with_second_context(MockDevice::create_context)
}

fn finding<'a>(report: &'a Report, name: &str) -> &'a Finding {
    let mut findings = report.findings().iter();
    (findings.find(|finding| finding.name == name))
        .unwrap_or_else(|| panic!("there is no {name} in\n{report}"))
}
