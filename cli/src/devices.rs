//! `gputick devices`

use anyhow::Result;
use gputick::{AnyDevice, Backends, Device};
use serde_json::json;

use crate::output::{self, printable};
use crate::select::{HAS_GPU_BACKEND, Selection, how_to_use_a_gpu};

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
        None => gputick::devices()?,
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

fn none_found() -> String {
    let backends = Backends::built_in().names().join(", ");
    let remedy = if HAS_GPU_BACKEND {
        "Name one with `--backend` to see why it has none."
    } else {
        how_to_use_a_gpu()
    };
    format!("No GPU was found. This build's backends: {backends}.\n{remedy}")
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
