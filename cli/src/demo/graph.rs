//! The demo's second part: the inside of a graph's replay.

use std::time::Duration;

use anyhow::Result;
use comfy_table::CellAlignment;
use gputick::profiler::Detail;
use gputick::{AnyContext, Context, ErrorKind, Profiler, Record, Stream};

use crate::output::{self, printable};

/// The graph's spans, each with the length of its kernels in µs.
const LAYERS: [(&str, &[u64]); 2] = [("attention", &[20, 40]), ("mlp", &[60])];

/// Captures a graph, and times one replay through a twin. A driver too old for that gives no records.
pub(super) fn time_replay(context: &AnyContext, profiler: &Profiler) -> Result<Vec<Record>> {
    let stream = context.create_stream()?;
    let graphs = match stream.graphs() {
        Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(Vec::new()),
        graphs => graphs?,
    };
    let track = profiler.track("graph", &stream)?;
    // The first spin loads its kernel, which is best kept out of the capture.
    stream.spin(Duration::ZERO)?;

    graphs.begin_capture()?;
    for (label, kernels) in LAYERS {
        let _span = track.span(label);
        for &length in kernels {
            stream.spin(Duration::from_micros(length))?;
        }
    }
    let mut twin = track.twin("replay", &*graphs.end_capture()?, Detail::Nodes)?;
    twin.launch()?;
    let records = super::wait_for_records(profiler)?;
    let mut in_order = records.clone();
    in_order.sort_by_key(|record| (record.timing.start, depth(record, &records)));
    Ok(in_order)
}

pub(super) fn table(records: &[Record]) -> String {
    if records.is_empty() {
        return "Timing inside a graph takes CUDA 12 or ROCm 6.2, so that part is left out.".into();
    }
    let mut table = output::table(["inside a graph", "duration"]);
    for record in records {
        table.add_row([
            "  ".repeat(depth(record, records)) + &printable(record.label()),
            format!("{:.1}", record.timing.duration().as_secs_f64() * 1e6),
        ]);
    }
    for column in table.column_iter_mut().skip(1) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    let lengths: Vec<_> = LAYERS.iter().flat_map(|layer| layer.1).collect();
    format!(
        "{}\n\nThe graph was launched once. Its kernels spin for {lengths:?} µs.",
        table.trim_fmt()
    )
}

fn depth(record: &Record, records: &[Record]) -> usize {
    let parent = records.iter().find(|other| Some(other.id) == record.parent);
    parent.map_or(0, |parent| 1 + depth(parent, records))
}
