//! An inference service with profiling left on. Two of its steps miss their deadline, and the flight
//! recorder says why: one had a slow kernel, and in the other the host stalled.
//!
//! It runs on the default GPU, or on the simulator where there is none. With the feature `perfetto`
//! it also writes a trace of the misses.

use std::error::Error;
use std::time::Duration;

use gputick::mock::Simulator;
use gputick::profiler::{FlightRecorder, Incident, Trigger};
use gputick::{
    AnyContext, AnyStream, Collector, Context, Device, ErrorKind, Profiler, Sampling, Stream, Track,
};

const DEADLINE: Duration = Duration::from_millis(5);
/// Each block's name, and its kernels' names and lengths in microseconds.
const BLOCKS: [(&str, [(&str, u64); 2]); 2] = [
    ("attention", [("gemm", 600), ("softmax", 200)]),
    ("mlp", [("gemm", 1_400), ("norm", 100)]),
];

fn open() -> gputick::Result<AnyContext> {
    match gputick::default_device() {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NoDevice | ErrorKind::BackendMissing
            ) =>
        {
            Ok(AnyContext::new(Simulator::default().context(0)?))
        }
        device => device?.context(),
    }
}

/// One decoding step. Spins stand in for the model's kernels.
fn step(track: &Track, stream: &AnyStream, batch: u32) -> gputick::Result<()> {
    let step = track.span("step");
    step.set("batch", batch);
    match batch {
        150 => stream.spin(DEADLINE)?,
        300 => stream.domain().host().sleep(DEADLINE),
        _ => {}
    }
    for (block, kernels) in BLOCKS {
        let _block = track.span(block);
        for (kernel, micros) in kernels {
            let _kernel = track.span(kernel);
            stream.spin(Duration::from_micros(micros))?;
        }
    }
    // Ending the span before waiting lets its marker show how long the stream had work.
    step.end();
    stream.synchronize()
}

fn explain(incident: &Incident) -> Result<(), Box<dyn Error + Send + Sync>> {
    for step in &incident.culprits {
        let (took, work) = (step.timing.duration(), step.proven_work);
        let cause = if work > DEADLINE {
            "the GPU was slow"
        } else {
            "the host was late"
        };
        println!(
            "{:?} took {took:.1?}, with work for at least {work:.1?}: {cause}",
            step.values()
        );
    }
    #[cfg(feature = "perfetto")]
    {
        let folder = std::env::temp_dir().join("gputick-service");
        let traces = gputick::export::perfetto::TraceFolder::create(folder, 16 << 20)?;
        println!("  trace: {}", traces.write(incident)?.display());
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let context = open()?;
    let stream = context.create_stream()?;
    // The first spin loads its kernel, which would otherwise make the first step miss.
    stream.spin(Duration::ZERO)?;
    let profiler = Profiler::builder(&context)
        .sampling(Sampling::Budget(0.01))
        .flight_recorder(FlightRecorder::new(explain).on(Trigger::new("step", DEADLINE)))
        .build()?;
    let track = profiler.track("decode", &stream)?;

    (0..400).try_for_each(|batch| step(&track, &stream, batch))?;
    profiler.wait_for_incidents(Duration::from_secs(10))?;
    let snapshot = profiler.snapshot_since_last();
    println!("\n{snapshot}\n\n{}\n", snapshot.tree());

    // A collector awaits single spans, and feeds exporters through `collect_from`.
    let collector = Collector::spawn(Duration::from_millis(10))?;
    let upload = track.start("upload");
    stream.spin(Duration::from_micros(300))?;
    let timing = collector.when(upload.end_and_watch()).await?;
    println!("awaited: the upload took {:.1?}", timing.duration());
    collector.stop();
    Ok(())
}
