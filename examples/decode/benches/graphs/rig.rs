//! The graphs that are timed, the ways to mark them, and the stopwatch.

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{CudaEvent, CudaFunction, CudaGraph, CudaStream, sys};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use gputick::compute::GpuGraph;
use gputick::profiler::{Detail, Twin};
use gputick::{Profiler, Sampling, Stream};

use crate::model::{self, LAYERS, Model, Result};
use crate::report::{median, nanos_of};

/// The kernels in a chain of spins.
pub(crate) const CHAIN: usize = 200;
const ROUNDS: usize = 31;

/// What a graph is made of. A *part* is a layer of the decode step, or a kernel of a chain.
#[derive(Clone, Copy)]
pub(crate) enum Work {
    Decode,
    Spins,
    DependentSpins,
}

/// One way to replay a graph.
pub(crate) enum Replayer {
    Bare(CudaGraph),
    /// With an external event node between the parts.
    Events(
        CudaGraph,
        #[allow(dead_code, reason = "the graph records them")] Vec<CudaEvent>,
    ),
    /// With a span on each part, stamped in the capture.
    Stamps(CudaGraph, Profiler),
    Twin(Twin, Profiler),
}

/// Medians for one replay, in nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) device: f64,
    pub(crate) host: f64,
}

pub(crate) struct Rig {
    model: Model,
    stream: Arc<CudaStream>,
    timed: gputick::cuda::CudaStream,
    spin: CudaFunction,
    dependent: CudaFunction,
    pub(crate) has_dependent_launches: bool,
}

impl Rig {
    pub(crate) fn new() -> Result<Self> {
        let context = cudarc::driver::CudaContext::new(0)?;
        let model = Model::new(&context)?;
        let has_dependent_launches = context.compute_capability()?.0 >= 9;
        let options = CompileOptions {
            arch: has_dependent_launches.then_some("compute_90"),
            ..CompileOptions::default()
        };
        let module =
            context.load_module(compile_ptx_with_opts(include_str!("spins.cu"), options)?)?;
        Ok(Self {
            stream: model.stream.clone(),
            timed: gputick::cuda::CudaStream::from_cudarc(&model.stream)?,
            model,
            spin: module.load_function("spin")?,
            dependent: module.load_function("dependent")?,
            has_dependent_launches,
        })
    }

    pub(crate) fn bare(&mut self, work: Work) -> Result<Replayer> {
        Ok(Replayer::Bare(self.capture(work, |_| Ok(()))?))
    }

    pub(crate) fn events(&mut self, work: Work) -> Result<Replayer> {
        let events = (0..=CHAIN)
            .map(|_| self.event())
            .collect::<Result<Vec<_>>>()?;
        let (stream, mut unused) = (self.stream.cu_stream(), events.iter());
        let graph = self.capture(work, |_| {
            let event = unused.next().ok_or("too many parts")?.cu_event();
            let external = sys::CUevent_record_flags::CU_EVENT_RECORD_EXTERNAL as u32;
            // SAFETY: the event and the stream are live.
            Ok(unsafe { sys::cuEventRecordWithFlags(event, stream, external) }.result()?)
        })?;
        Ok(Replayer::Events(graph, events))
    }

    pub(crate) fn stamps(&mut self, work: Work) -> Result<Replayer> {
        let builder = Profiler::builder(self.timed.context()).ignore_environment();
        let profiler = builder.stamp_graphs(true).build()?;
        let graph = self.capture_with_spans(work, &profiler)?;
        Ok(Replayer::Stamps(graph, profiler))
    }

    /// A twin with a record for each part, or for each node of a graph with no spans.
    pub(crate) fn twin(
        &mut self,
        work: Work,
        detail: Detail,
        sampling: Sampling,
    ) -> Result<Replayer> {
        let builder = Profiler::builder(self.timed.context()).ignore_environment();
        let profiler = builder.sampling(sampling).build()?;
        let captured = match detail {
            Detail::Spans => self.capture_with_spans(work, &profiler)?,
            _ => self.capture(work, |_| Ok(()))?,
        };
        // SAFETY: the graph is this context's, and the rig outlives the twin.
        let graph =
            unsafe { GpuGraph::from_raw(self.timed.context(), captured.cu_graph().cast()) }?;
        let twin = profiler
            .track("graph", &self.timed)?
            .twin("replay", &graph, detail)?;
        Ok(Replayer::Twin(twin, profiler))
    }

    fn capture_with_spans(&mut self, work: Work, profiler: &Profiler) -> Result<CudaGraph> {
        let (track, mut open) = (profiler.track("graph", &self.timed)?, None);
        self.capture(work, |has_next| {
            drop(open.take());
            open = has_next.then(|| track.span("part"));
            Ok(())
        })
    }

    /// `between` runs before each part with `true`, and after the last with `false`.
    fn capture(
        &mut self,
        work: Work,
        mut between: impl FnMut(bool) -> Result,
    ) -> Result<CudaGraph> {
        model::capture(&self.stream.clone(), || {
            if let Work::Decode = work {
                self.model.embed()?;
                for layer in 0..LAYERS {
                    between(true)?;
                    self.model.attention(layer)?;
                    self.model.mlp(layer)?;
                }
                between(false)?;
                return self.model.choose_token();
            }
            for _ in 0..CHAIN {
                between(true)?;
                self.launch_spin(matches!(work, Work::DependentSpins))?;
            }
            between(false)
        })
    }

    fn launch_spin(&self, is_dependent: bool) -> Result {
        let mut overlap = sys::CUlaunchAttribute {
            id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue {
                programmaticStreamSerializationAllowed: 1,
            },
        };
        let config = sys::CUlaunchConfig {
            gridDimX: 1,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: 1,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: self.stream.cu_stream(),
            attrs: &raw mut overlap,
            numAttrs: is_dependent.into(),
        };
        let (kernel, none) = (
            if is_dependent {
                &self.dependent
            } else {
                &self.spin
            },
            std::ptr::null_mut(),
        );
        // SAFETY: the kernels take no arguments, and touch no memory.
        Ok(
            unsafe { sys::cuLaunchKernelEx(&raw const config, kernel.cu_function(), none, none) }
                .result()?,
        )
    }

    fn event(&self) -> Result<CudaEvent> {
        Ok(self
            .stream
            .context()
            .new_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT))?)
    }

    /// The device's time for `count` replays in a row, and the host's time to launch them. A spin
    /// and one more replay go first, so that the device never waits for the host.
    pub(crate) fn time(&self, replayer: &mut Replayer, count: usize) -> Result<Cost> {
        let (start, end) = (self.event()?, self.event()?);
        self.timed.spin(Duration::from_millis(5))?;
        replayer.launch()?;
        start.record(&self.stream)?;
        let mut launched = Ok(());
        let host = nanos_of(|| launched = (0..count).try_for_each(|_| replayer.launch()));
        launched?;
        end.record(&self.stream)?;
        let device = f64::from(start.elapsed_ms(&end)?) * 1e6;
        Ok(Cost { device, host })
    }

    /// Gives the replayers turns, so that a change in the device's speed meets all alike.
    pub(crate) fn costs<const N: usize>(&self, mut replayers: [Replayer; N]) -> Result<[Cost; N]> {
        let mut samples = [(); N].map(|()| (Vec::new(), Vec::new()));
        for _ in 0..ROUNDS {
            for (replayer, (device, host)) in replayers.iter_mut().zip(&mut samples) {
                let cost = self.time(replayer, 1)?;
                device.push(cost.device);
                host.push(cost.host);
                replayer.read_back()?;
            }
        }
        Ok(samples.map(|(device, host)| Cost {
            device: median(&device),
            host: median(&host),
        }))
    }
}

impl Replayer {
    fn launch(&mut self) -> Result {
        match self {
            Self::Bare(graph) | Self::Events(graph, _) | Self::Stamps(graph, _) => {
                graph.launch()?;
            }
            Self::Twin(twin, _) => drop(twin.launch()?),
        }
        Ok(())
    }

    /// gputick's records of the replays so far. It is an error if any span was lost.
    pub(crate) fn read_back(&self) -> Result<Vec<gputick::Record>> {
        let (Self::Stamps(_, profiler) | Self::Twin(_, profiler)) = self else {
            return Ok(Vec::new());
        };
        let (records, counts) = (
            profiler.wait(Duration::from_secs(10))?.to_vec(),
            profiler.counts(),
        );
        // The spans that a twin's graph was captured with count as skipped, once.
        let skipped = if matches!(self, Self::Twin(..)) {
            counts.skipped
        } else {
            0
        };
        if counts.begun == skipped
            || counts.delivered + counts.sampled_out + skipped != counts.begun
        {
            return Err(format!("not every span was timed: {counts}").into());
        }
        Ok(records)
    }
}
