//! Times a cust program's own kernel. The lines that gputick adds are marked.
//!
//! `cargo run --release --features cuda --example cust`

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use gputick::Profiler;
use gputick::cuda::cust::{self, prelude::*};
use gputick::cuda::{CudaContext, CudaStream};

const COUNT: u32 = 1 << 24;

fn main() -> Result<(), Box<dyn Error>> {
    let context = cust::quick_init()?;
    let stream = Arc::new(Stream::new(StreamFlags::DEFAULT, None)?);
    let module = Module::from_ptx(include_str!("double.ptx"), &[])?;
    let double = module.get_function("double_each")?;
    let values = DeviceBuffer::from_slice(&vec![1.0_f32; COUNT as usize])?;

    let timed = CudaContext::from_cust(&context)?; // gputick
    let profiler = Profiler::new(&timed)?; // gputick
    let track = profiler.track("main", &CudaStream::from_cust(&timed, &stream)?)?; // gputick

    for _ in 0..10 {
        let span = track.span("double"); // gputick
        // SAFETY: there is a thread for each value.
        unsafe { launch!(double<<<COUNT / 256, 256, 0, stream>>>(values.as_device_ptr())) }?;
        span.end(); // gputick
    }

    // gputick
    for record in profiler.wait(Duration::from_secs(5))? {
        let (queued, ran) = (record.timing.queue_delay(), record.timing.duration());
        println!("{}: queued for {queued:?}, ran for {ran:?}", record.label());
    }

    assert!(values.as_host_vec()? == vec![1024.0; COUNT as usize]);
    Ok(())
}
