//! `gputick devices`

use anyhow::Result;
use gputick::{AnyDevice, Backends, Device, ErrorKind};
use serde_json::json;

use crate::output::{self, printable};
use crate::select::Selection;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let devices = match args.selection.name() {
        Some(_) => args.selection.devices()?,
        None => every_gpu()?,
    };
    if args.json {
        let devices: Vec<_> = devices.iter().map(Device::info).collect();
        output::print(format_args!("{:#}", json!({ "devices": devices })))
    } else if devices.is_empty() {
        output::print(none_found())
    } else {
        output::print(table(&devices))
    }
}

/// One vendor's failure does not hide the other's GPUs, and is not hidden by them.
fn every_gpu() -> Result<Vec<AnyDevice>> {
    let devices = gputick::devices()?;
    for error in failures().filter(|error| error.kind() != ErrorKind::NoDevice) {
        output::note(printable(&error.to_string()));
    }
    Ok(devices)
}

fn failures() -> impl Iterator<Item = gputick::Error> {
    let backends = Backends::built_in();
    (backends.names().into_iter()).filter_map(move |name| backends.devices_of(name).err())
}

fn none_found() -> String {
    let mut lines = vec!["No GPU was found:".to_owned()];
    lines.extend(failures().filter_map(|error| Some(printable(error.detail()?))));
    if lines.len() == 1 {
        lines.push("this build has no GPU backend; keep its default features".to_owned());
    }
    lines.join("\n  ")
}

fn table(devices: &[AnyDevice]) -> String {
    let mut table = output::table(["device", "name", "PCI address", "driver", "architecture"]);
    let known = |text: &Option<String>| printable(text.as_deref().unwrap_or("-"));
    for info in devices.iter().map(Device::info) {
        table.add_row([
            info.to_string(),
            printable(&info.name),
            known(&info.pci_address),
            known(&info.driver_version),
            known(&info.device_version),
        ]);
    }
    table.trim_fmt()
}
