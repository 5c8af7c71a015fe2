//! Everything that is written to the terminal goes through here.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use comfy_table::{Row, Table, presets};
use gputick::DeviceInfo;
use serde::Serialize;

/// Writes `text` and a newline to standard output, in colour only where that is a terminal.
///
/// A reader that has gone away is no error, and does not change the exit status.
pub(crate) fn print(text: impl Display) -> Result<()> {
    let text = format!("{text}\n");
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write the output"),
    }
}

/// [Prints](print) one JSON object: the fields of `body`, after those that say where it came from.
pub(crate) fn print_json(device: &DeviceInfo, body: impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct Document<T> {
        backend: &'static str,
        simulated: bool,
        #[serde(flatten)]
        body: T,
    }
    print(serde_json::to_string_pretty(&Document {
        backend: device.backend,
        simulated: device.simulated,
        body,
    })?)
}

/// Writes `error` and its causes to standard error.
pub(crate) fn error(error: &anyhow::Error) {
    let style = AnsiColor::Red.on_default().bold();
    let message = printable(&format!("{error:#}"));
    // There is nowhere left to report a failure of this.
    writeln!(anstream::stderr(), "{style}error:{style:#} {message}").ok();
}

/// Writes a remark to standard error, where it does not mix with JSON.
pub(crate) fn note(text: impl Display) {
    writeln!(anstream::stderr(), "note: {text}").ok();
}

/// `text`, with what a terminal would act on spelled out. Lines and tabs stay.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// A table with no rules, whose columns are two spaces apart. Show it with [`Table::trim_fmt`].
pub(crate) fn table(header: impl Into<Row>) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table
}

/// The lines that open a command's text: the devices, and a notice if they are not real.
pub(crate) fn heading<'a>(devices: impl IntoIterator<Item = &'a DeviceInfo>) -> String {
    let bold = Style::new().bold();
    let (mut lines, mut simulated) = (Vec::new(), false);
    for device in devices {
        lines.push(format!(
            "{bold}{device}{bold:#}  {}",
            printable(&device.name)
        ));
        simulated |= device.simulated;
    }
    if simulated {
        let style = AnsiColor::Yellow.on_default();
        lines.push(format!(
            "{style}These figures are simulated: no GPU was used.{style:#} \
             `gputick devices` lists the GPUs, or says why there is none."
        ));
    }
    lines.join("\n") + "\n"
}
