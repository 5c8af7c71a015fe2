//! `gputick demo`

mod graph;
mod stages;
mod timeline;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use gputick::export::perfetto::TraceWriter;
use gputick::{AnyContext, Context, Device, EventOptions, Profiler, Record, Stream};
use serde::Serialize;

use self::stages::{CHUNKS, Stage, Stages};
use crate::output;
use crate::select::Selection;

/// The pipeline takes milliseconds, on a GPU that is not stuck.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write a trace, to open at ui.perfetto.dev
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let device = args.selection.device_or_mock()?;
    let context = device.context()?;
    let mut stages = stages::for_context(&context)?;
    let profiler = Profiler::builder(&context).ignore_environment().build()?;
    let pipeline = time_pipeline(&context, &profiler, &mut *stages)?;
    let conclusion = stages.check()?;
    let replay = graph::time_replay(&context, &profiler)?;
    let records = [&*pipeline, &*replay].concat();
    if let Some(path) = &args.trace {
        TraceWriter::create(path)?.write(&records)?;
    }

    if args.json {
        let spans = records.iter().map(JsonSpan::from).collect();
        return output::print_json(device.info(), Json { spans });
    }
    let heading = output::heading([device.info()]);
    let (pipeline, replay) = (timeline::table(&pipeline), graph::table(&replay));
    output::print(format_args!(
        "{heading}\n{pipeline}\n{conclusion}\n\n{replay}"
    ))
}

/// Copies chunks on one stream and works on them on another, so that the two overlap.
fn time_pipeline(
    context: &AnyContext,
    profiler: &Profiler,
    stages: &mut dyn Stages,
) -> Result<Vec<Record>> {
    let (copy, compute) = (context.create_stream()?, context.create_stream()?);
    let copy = (profiler.track("copy", &copy)?, copy);
    let compute = (profiler.track("compute", &compute)?, compute);
    // Each marks the latest stage of its chunk, for the next stage to wait for.
    let progress = (0..CHUNKS).map(|_| context.create_event(EventOptions::UNTIMED));
    let progress = progress.collect::<Result<Vec<_>, _>>()?;

    let mut enqueue = |stage: Stage, chunk: usize| {
        let (track, stream) = if stage == Stage::Kernel {
            &compute
        } else {
            &copy
        };
        if stage != Stage::Upload {
            stream.wait_event(&progress[chunk])?;
        }
        let span = track.span(stage.name());
        span.set("chunk", chunk as u64);
        stages.enqueue(stage, chunk, stream)?;
        span.end();
        stream.record(&progress[chunk])
    };
    for chunk in 0..CHUNKS {
        enqueue(Stage::Upload, chunk)?;
        enqueue(Stage::Kernel, chunk)?;
    }
    for chunk in 0..CHUNKS {
        enqueue(Stage::Download, chunk)?;
    }

    let mut records = wait_for_records(profiler)?;
    records.sort_by_key(|record| record.timing.submit);
    Ok(records)
}

/// A span that gave no record is an error.
fn wait_for_records(profiler: &Profiler) -> Result<Vec<Record>> {
    let records = profiler.wait(PATIENCE)?.to_vec();
    if let Some(error) = profiler.last_error() {
        return Err(error.into());
    }
    let counts = profiler.counts();
    ensure!(
        counts.delivered + counts.skipped == counts.begun,
        "spans were lost: {counts}"
    );
    Ok(records)
}

#[derive(Serialize)]
struct Json<'a> {
    spans: Vec<JsonSpan<'a>>,
}

#[derive(Serialize)]
struct JsonSpan<'a> {
    name: &'a str,
    device: u32,
    stream: &'a str,
    submit_ns: u64,
    start_ns: u64,
    end_ns: u64,
    uncertainty_ns: u64,
}

impl<'a> From<&'a Record> for JsonSpan<'a> {
    fn from(record: &'a Record) -> Self {
        Self {
            name: record.label(),
            device: record.device().ordinal,
            stream: &record.track().name,
            submit_ns: record.timing.submit.as_nanos(),
            start_ns: record.timing.start.as_nanos(),
            end_ns: record.timing.end.as_nanos(),
            uncertainty_ns: record.timing.uncertainty.as_nanos() as u64,
        }
    }
}
