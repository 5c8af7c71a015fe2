//! Stamps in captures, and timed twins.

mod captures;
#[cfg(feature = "gputick-cuda")]
mod cuda;
mod twins;

use std::time::Duration;

use gputick::backend::graph::Graph;
use gputick::compute::{DeviceBuffer, HostBuffer, Kernel, LaunchShape};
use gputick::{AnyStream, Record, Result, Stream};

use crate::fixture::{Gpu, median};

impl Gpu {
    fn capture(&self, work: impl FnOnce() -> Result<()>) -> Result<Box<dyn Graph>> {
        let graphs = self.stream.graphs()?;
        graphs.begin_capture()?;
        work()?;
        graphs.end_capture()
    }
}

fn durations<'a>(records: &'a [Record], label: &'a str) -> impl Iterator<Item = Duration> {
    let records = records.iter().filter(move |record| record.label() == label);
    records.map(|record| record.timing.duration())
}

fn median_of(records: &[Record], label: &str) -> Duration {
    median(durations(records, label).collect())
}

/// Words on the device that a kernel adds to, which shows how often it ran.
struct Sum {
    kernel: Kernel,
    words: DeviceBuffer,
}

impl Sum {
    const WORDS: u32 = 512;

    fn new(gpu: &Gpu) -> Result<Self> {
        let words = DeviceBuffer::new(&gpu.context, 4 * Self::WORDS as usize)?;
        HostBuffer::new(&gpu.context, 4 * Self::WORDS as usize)?.upload(&gpu.stream, &words)?;
        gpu.stream.synchronize()?;
        let kernel = gpu.module()?.kernel("add")?;
        Ok(Self { kernel, words })
    }

    fn add(&self, stream: &AnyStream, amount: u32) -> Result<()> {
        let arguments: [&[u8]; 2] = [&self.words.address().to_ne_bytes(), &amount.to_ne_bytes()];
        let shape = LaunchShape::linear(Self::WORDS / 256, 256);
        // SAFETY: there is a thread for each word, and each test waits before it drops them.
        unsafe { self.kernel.launch(stream, shape, &arguments) }
    }

    fn read(&self, gpu: &Gpu) -> Result<u32> {
        let mut host = HostBuffer::new(&gpu.context, 4 * Self::WORDS as usize)?;
        host.download(&gpu.stream, &self.words)?;
        Ok(u32::from_ne_bytes(
            host.contents()?[..4].try_into().unwrap(),
        ))
    }
}
