//! The work that the demo times: real on a GPU, and only its length on the mock.

use std::time::Duration;

use anyhow::ensure;
use gputick::compute::{DeviceBuffer, HostBuffer, Kernel, LaunchShape, Module};
use gputick::{AnyContext, AnyStream, Context, Result, Stream};

pub(super) const CHUNKS: usize = 3;
const CHUNK_WORDS: u32 = 1 << 20;
const CHUNK_BYTES: usize = 4 * CHUNK_WORDS as usize;
const BLOCK_THREADS: u32 = 256;
/// What the kernel adds to each word.
const AMOUNT: u32 = 0x0101_0101;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Upload,
    Kernel,
    Download,
}

impl Stage {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Upload => "upload",
            Self::Kernel => "kernel",
            Self::Download => "download",
        }
    }
}

pub(super) trait Stages {
    fn enqueue(&mut self, stage: Stage, chunk: usize, stream: &AnyStream) -> Result<()>;

    /// Checks what the pipeline computed, and says so in a sentence.
    fn check(&mut self) -> anyhow::Result<String>;
}

pub(super) fn for_context(context: &AnyContext) -> Result<Box<dyn Stages>> {
    Ok(match context.domain().device().backend {
        "cuda" => Box::new(OnGpu::new(context, include_str!("add.ptx"))?),
        "hip" => Box::new(OnGpu::new(context, include_str!("add.hip"))?),
        _ => Box::new(Simulated),
    })
}

struct Simulated;

impl Stages for Simulated {
    fn enqueue(&mut self, stage: Stage, _: usize, stream: &AnyStream) -> Result<()> {
        stream.spin(Duration::from_micros(match stage {
            Stage::Upload => 80,
            Stage::Kernel => 110,
            Stage::Download => 70,
        }))
    }

    fn check(&mut self) -> anyhow::Result<String> {
        Ok("The mock runs no kernel, so there is no output to check.".into())
    }
}

struct OnGpu {
    /// Dropped first, which waits for the device, so that the kernel outlives its launches.
    chunks: Vec<(HostBuffer, DeviceBuffer)>,
    kernel: Kernel,
}

impl OnGpu {
    fn new(context: &AnyContext, source: &str) -> Result<Self> {
        // SAFETY: the image is text.
        let kernel = unsafe { Module::load(context, source.as_bytes()) }?.kernel("add")?;
        let chunk = |_| {
            let host = HostBuffer::new(context, CHUNK_BYTES)?;
            Ok((host, DeviceBuffer::new(context, CHUNK_BYTES)?))
        };
        let chunks = (0..CHUNKS).map(chunk).collect::<Result<_>>()?;
        let mut this = Self { chunks, kernel };

        // A driver sets much up on first use, which would be timed along with the work.
        let stream = context.create_stream()?;
        for stage in [Stage::Upload, Stage::Kernel, Stage::Download] {
            this.enqueue(stage, 0, &stream)?;
        }
        for (input, word) in (0_u32..).zip(this.words()?) {
            *word = input.to_ne_bytes();
        }
        Ok(this)
    }

    /// **Blocks** until the copies are done, and gives every chunk's words on the host.
    fn words(&mut self) -> Result<impl Iterator<Item = &mut [u8; 4]>> {
        let chunks = self.chunks.iter_mut().map(|(host, _)| host.contents());
        let chunks = chunks.collect::<Result<Vec<_>>>()?;
        Ok(chunks.into_iter().flat_map(|bytes| bytes.as_chunks_mut().0))
    }
}

impl Stages for OnGpu {
    fn enqueue(&mut self, stage: Stage, chunk: usize, stream: &AnyStream) -> Result<()> {
        let (host, device) = &mut self.chunks[chunk];
        match stage {
            Stage::Upload => host.upload(stream, device),
            Stage::Download => host.download(stream, device),
            Stage::Kernel => {
                let shape = LaunchShape::linear(CHUNK_WORDS / BLOCK_THREADS, BLOCK_THREADS);
                let arguments: [&[u8]; 2] =
                    [&device.address().to_ne_bytes(), &AMOUNT.to_ne_bytes()];
                // SAFETY: there is a thread for each word of the buffer, and dropping `self` waits for
                // the device before it frees the buffer or the kernel.
                unsafe { self.kernel.launch(stream, shape, &arguments) }
            }
        }
    }

    fn check(&mut self) -> anyhow::Result<String> {
        for (input, word) in (0_u32..).zip(self.words()?) {
            let (found, wanted) = (u32::from_ne_bytes(*word), input + AMOUNT);
            ensure!(
                found == wanted,
                "the kernel's output is wrong: word {input} is {found:#x}, and should be {wanted:#x}"
            );
        }
        let mebibytes = (CHUNKS * CHUNK_BYTES) >> 20;
        Ok(format!(
            "All {mebibytes} MiB of the kernel's output are right."
        ))
    }
}
