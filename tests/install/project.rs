//! The `main.rs` of the new project that `tests/install.sh` makes. Its argument names a backend.

use std::time::Duration;

use gputick::export::perfetto::TraceWriter;
use gputick::{Context, Device, Profiler};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let backend = std::env::args().nth(1).ok_or("name a backend")?;
    let device = gputick::device(&backend)?;
    let context = device.context()?;
    let profiler = Profiler::new(&context)?;
    let track = profiler.track("main", &context.create_stream()?)?;
    track.span("nothing").end();

    let records = profiler.wait(Duration::from_secs(10))?;
    TraceWriter::create("run.pftrace")?.write(&records)?;
    println!("timed {} span on {}", records.len(), device.info());
    Ok(())
}
