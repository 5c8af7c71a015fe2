//! An inference service with profiling left on: a budget, a collector thread, statistics, a dump of
//! the last seconds, an awaited span, and a look at where the GPU is stuck.
//!
//! It runs on the default GPU, or on the simulator in a build that has no GPU backend.

use std::error::Error;
use std::time::{Duration, Instant};

use gputick::mock::{Config, Simulator, Time};
use gputick::{
    AnyContext, AnyStream, Collector, Context, Device, Profiler, Sampling, Stream, Track,
};

const LAYERS: [(&str, u64); 3] = [("attention", 120), ("mlp", 200), ("norm", 15)];

fn open() -> gputick::Result<AnyContext> {
    if cfg!(any(feature = "cuda", feature = "hip")) {
        return gputick::default_device()?.context();
    }
    let simulator = Simulator::new(Config {
        time: Time::Real,
        ..Config::cuda()
    });
    Ok(AnyContext::new(simulator.context(0)?))
}

/// One decoding step. Spins stand in for the model's kernels.
fn step(track: &Track, stream: &AnyStream, batch: u64) -> gputick::Result<()> {
    let step = track.span("step");
    step.set("batch", batch);
    let mut layer = track.span("embed");
    stream.spin(Duration::from_micros(10))?;
    for (label, micros) in LAYERS {
        layer = layer.next(label);
        stream.spin(Duration::from_micros(micros))?;
    }
    drop((layer, step));
    stream.synchronize()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let context = open()?;
    let stream = context.create_stream()?;
    let profiler = Profiler::builder(&context)
        .sampling(Sampling::Budget(0.01))
        .keep_recent(Duration::from_secs(5))
        .build()?;
    let track = profiler.track("decode", &stream)?;

    // The statistics need no more than this. An exporter would go in the sink.
    let collector = Collector::spawn(Duration::from_millis(10))?;
    collector.collect_from(&profiler, |_records| {});

    let began = Instant::now();
    for batch in (0..).take_while(|_| began.elapsed() < Duration::from_secs(1)) {
        step(&track, &stream, batch)?;
    }
    println!("{}\n", profiler.snapshot_since_last());

    let recent = profiler.recent();
    if let Some(slowest) = recent.iter().max_by_key(|record| record.timing.duration()) {
        let (label, duration) = (slowest.label(), slowest.timing.duration());
        println!(
            "slowest of {} recent spans: {label}, {duration:.1?}, {:?}",
            recent.len(),
            slowest.values()
        );
    }

    // While looking into a problem, time everything.
    profiler.set_sampling(Sampling::All)?;
    let suspect = track.start("suspect");
    stream.spin(Duration::from_millis(200))?;
    let finished = collector.when(suspect.end_and_watch());
    tokio::time::sleep(Duration::from_millis(50)).await;
    for span in profiler.unfinished(3).spans {
        let state = if span.start.is_some() {
            "running"
        } else {
            "queued"
        };
        println!("unfinished: {} is {state}", span.label());
    }
    println!("awaited: suspect took {:.1?}", finished.await?.duration());

    collector.stop();
    Ok(())
}
