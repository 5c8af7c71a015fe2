//! The `main.rs` of the cudarc program that `tests/install.sh` makes. It runs with or without a GPU.

use std::time::Duration;

use gputick::Profiler;
use gputick::cuda::{CudaDevice, CudaStream};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if let Err(error) = CudaDevice::all() {
        println!("ran on the CPU: {error}");
        return Ok(());
    }
    let stream = CudaStream::from_cudarc(&cudarc::driver::CudaContext::new(0)?.new_stream()?)?;
    let profiler = Profiler::new(stream.context())?;
    profiler.track("main", &stream)?.span("nothing").end();
    println!("timed {} span", profiler.wait(Duration::from_secs(10))?.len());
    Ok(())
}
