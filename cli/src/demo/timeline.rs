//! Spans as a table, with a bar for each.

use std::time::Duration;

use comfy_table::CellAlignment;
use gputick::{Record, Timestamp, Timing};

use crate::output;

const CELLS: usize = 36;
const WAITING: &str = "·";
const RUNNING: &str = "█";

pub(super) fn table(records: &[Record]) -> String {
    let timings = || records.iter().map(|record| record.timing);
    let origin = timings().map(|it| it.submit).min().unwrap_or_default();
    let length = timings().map(|it| it.end).max().unwrap_or_default() - origin;
    let micros = |duration: Duration| format!("{:.1}", duration.as_secs_f64() * 1e6);

    let legend = format!("{WAITING} queued  {RUNNING} running");
    let header = [
        "span", "stream", "submit", "start", "end", "±", "duration", &legend,
    ];
    let mut table = output::table(header);
    for column in table.column_iter_mut().skip(2).take(5) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    for record in records {
        let timing = &record.timing;
        table.add_row([
            record.label().to_owned(),
            record.track().name.to_string(),
            micros(timing.submit - origin),
            micros(timing.start - origin),
            micros(timing.end - origin),
            micros(timing.uncertainty),
            micros(timing.duration()),
            bar(timing, origin, length),
        ]);
    }
    format!(
        "{}\n\nTimes are in µs since the first submit, on the host's clock. \
         Start and end are right within ±.",
        table.trim_fmt()
    )
}

/// Even the shortest span gets one cell.
fn bar(timing: &Timing, origin: Timestamp, length: Duration) -> String {
    let cell = |time: Timestamp| ((time - origin).div_duration_f64(length) * CELLS as f64) as usize;
    let start = cell(timing.start).min(CELLS - 1);
    let submit = cell(timing.submit).min(start);
    let end = cell(timing.end).max(start + 1);
    " ".repeat(submit) + &WAITING.repeat(start - submit) + &RUNNING.repeat(end - start)
}
