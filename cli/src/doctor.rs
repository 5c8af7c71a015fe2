//! `gputick doctor`

use std::sync::Arc;

use anstyle::{AnsiColor, Style};
use anyhow::{Result, ensure};
use gputick::conformance::{Finding, Report, Status, Suite};
use gputick::mock::MockContext;
use gputick::{AnyContext, AnyStream, Context, Device};
use serde::Serialize;

use crate::output::{self, printable};
use crate::select::Selection;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Run the whole conformance suite, which also checks the backend's contracts
    #[arg(long)]
    all: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    checks: &'a [Finding],
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let devices = args.selection.devices()?;
    if !args.json {
        output::print(output::heading(devices.iter().map(Device::info)))?;
    }
    let suite = Suite::new(&devices).with_default_stream(null_stream);
    let report = if args.all {
        suite.run()
    } else {
        suite.diagnose()
    };
    if args.json {
        let checks = report.findings();
        output::print_json(devices[0].info(), Json { checks })?;
    } else {
        output::print(text(&report))?;
    }
    conclude(&report)
}

fn conclude(report: &Report) -> Result<()> {
    ensure!(
        report.passed(),
        "these timers cannot be trusted; failed: {}",
        report.names(Status::Fail).join(", ")
    );
    Ok(())
}

fn null_stream(context: &AnyContext) -> gputick::Result<AnyStream> {
    if let Ok(mock) = context.native::<MockContext>() {
        return Ok(AnyStream::new(mock.null_stream()));
    }
    let device = gputick::device(&context.domain().device().to_string())?;
    // SAFETY: null is the default stream of the device's shared context, which stays open.
    Ok(unsafe { gputick::attach_stream(&device, std::ptr::null_mut(), Arc::new(())) }?.1)
}

fn text(report: &Report) -> String {
    let findings = report.findings();
    let width = findings.iter().map(|it| it.name.len()).max().unwrap_or(0);
    let mut lines: Vec<_> = (findings.iter())
        .map(|finding| {
            let (status, style) = (finding.status, style(finding.status));
            let (name, detail) = (finding.name, printable(&finding.detail));
            format!("{style}{status}{style:#}  {name:width$}  {detail}")
        })
        .collect();
    let [passed, warned, failed, skipped] =
        [Status::Pass, Status::Warn, Status::Fail, Status::Skip].map(|it| report.names(it).len());
    lines.push(format!(
        "\n{passed} passed, {warned} warned, {failed} failed, {skipped} skipped"
    ));
    lines.join("\n")
}

fn style(status: Status) -> Style {
    match status {
        Status::Pass => AnsiColor::Green.on_default(),
        Status::Skip => Style::new().dimmed(),
        Status::Warn => AnsiColor::Yellow.on_default(),
        Status::Fail => AnsiColor::Red.on_default().bold(),
    }
}

#[cfg(test)]
mod tests {
    use gputick::mock::{Config, Simulator};

    use super::*;

    #[test]
    fn only_a_failure_is_an_error() {
        let diagnose = |drift_ppm| {
            let simulator = Simulator::new(Config {
                drift_ppm,
                ..Config::cuda()
            });
            Suite::new(&simulator.devices()).diagnose()
        };
        let warned = diagnose(300.0);
        assert!(text(&warned).ends_with("1 warned, 0 failed, 1 skipped"));
        conclude(&warned).unwrap();
        let error = conclude(&diagnose(900.0)).unwrap_err();
        assert!(error.to_string().contains("failed: drift"), "{error}");
    }
}
