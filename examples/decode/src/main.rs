//! Looks inside the CUDA graph of a decode step: the time of each layer, and the dearest kernels.
//!
//! `cargo run --release -p gputick-decode-example --features cuda -- [TRACE]`
//!
//! It needs an NVIDIA GPU, cuBLAS and NVRTC. Open the trace at <https://ui.perfetto.dev>.

mod model;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use gputick::compute::GpuGraph;
use gputick::export::perfetto::TraceWriter;
use gputick::profiler::{Detail, Snapshot, Value};
use gputick::{Profiler, Record, Track};

use self::model::{LAYERS, Model, Result};

const TOKENS: u32 = 64;

fn main() -> Result {
    // cudarc would panic where there is no driver.
    let gpus = gputick::cuda::CudaDevice::all().map_err(|error| error.to_string())?;
    let mut model = Model::new(&cudarc::driver::CudaContext::new(0)?)?;
    let stream = gputick::cuda::CudaStream::from_cudarc(&model.stream)?;
    let profiler = Profiler::new(stream.context())?;
    let track = profiler.track("decode", &stream)?;

    let captured = model::capture(&model.stream.clone(), || step(&mut model, &track))?;
    // SAFETY: the graph is this context's, and it and the model outlive the twin.
    let graph = unsafe { GpuGraph::from_raw(stream.context(), captured.cu_graph().cast()) }?;
    let mut twin = track.twin("step", &graph, Detail::Nodes)?;
    for _ in 0..TOKENS {
        twin.launch()?;
    }

    let records = profiler.wait(Duration::from_secs(30))?.to_vec();
    let (token, position) = model.latest()?;
    let name = &gputick::Device::info(&gpus[0]).name;
    println!(
        "{name}: token {position} is number {token}. Times are means of {TOKENS} steps, in µs."
    );
    print_layers(&profiler.snapshot());
    print_dearest_kernels(&records);

    let path = std::env::args().nth(1).unwrap_or("decode.pftrace".into());
    TraceWriter::create(&path)?.write(&records)?;
    println!("\nThe trace is in {path}.");
    Ok(())
}

/// One token. Spans in a capture name the parts of its graph.
fn step(model: &mut Model, track: &Track) -> Result {
    model.embed()?;
    for layer in 0..LAYERS {
        let _layer = track.span(&format!("layer {layer}"));
        let attention = track.span("attention");
        model.attention(layer)?;
        let _mlp = attention.next("mlp");
        model.mlp(layer)?;
    }
    let _head = track.span("head");
    model.choose_token()
}

fn print_layers(snapshot: &Snapshot) {
    let mean = |path: &[&str]| {
        let row = snapshot.path(path);
        let micros = row.and_then(|row| Some(row.total?.nanos as f64 / 1e3 / row.timed as f64));
        micros.map_or("-".into(), |micros| format!("{micros:.1}"))
    };
    println!("\n{:10}{:>10}{:>11}{:>8}", "", "total", "attention", "mlp");
    for layer in (0..LAYERS).map(|layer| format!("layer {layer}")) {
        let [attention, mlp] = ["attention", "mlp"].map(|part| mean(&["step", &layer, part]));
        println!(
            "{layer:10}{:>10}{attention:>11}{mlp:>8}",
            mean(&["step", &layer])
        );
    }
    println!("{:10}{:>10}", "head", mean(&["step", "head"]));
    println!("{:10}{:>10}", "step", mean(&["step"]));
}

fn print_dearest_kernels(records: &[Record]) {
    // cuBLAS uses one kernel for several shapes, which the grid tells apart.
    let mut kernels: HashMap<_, (u32, Duration)> = HashMap::new();
    let (mut steps, mut all) = (0, Duration::ZERO);
    for record in records {
        if let Some(Value::Text(grid)) = record.value("grid") {
            let (launches, total) = kernels.entry((record.label(), &**grid)).or_default();
            *launches += 1;
            *total += record.timing.duration();
        } else if record.label() == "step" {
            steps += 1;
            all += record.timing.duration();
        }
    }
    let mut kernels: Vec<_> = kernels.into_iter().collect();
    kernels.sort_by_key(|&(_, (_, total))| Reverse(total));

    println!("\n share  launches    each  grid       kernel");
    for ((name, grid), (launches, total)) in kernels.into_iter().take(10) {
        let (share, each) = (
            100.0 * total.div_duration_f64(all),
            (total / launches).as_secs_f64() * 1e6,
        );
        println!(
            "{share:5.1}%  {:8}  {each:6.1}  {grid:9}  {name:.60}",
            launches / steps
        );
    }
}
