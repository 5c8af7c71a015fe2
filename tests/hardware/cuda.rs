//! Living beside a program that uses the CUDA driver itself.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use gputick::backend::{HostClock, SystemClock};
use gputick::compute::{LaunchShape, Module};
use gputick::cuda::{CudaContext, CudaEvent, CudaStream, HostBuffer};
use gputick::{Context, ErrorKind, EventOptions, Profiler, Stream, TimingEvent};

use crate::fixture::{Gpu, kind, millis, records};
use crate::spans::assert_between;
use crate::vendor::{self, call};

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub(crate) fn open() -> Result<(Gpu, CudaContext)> {
    let gpu = Gpu::of(|| gputick::device("cuda"))?;
    let context = gpu.context.native::<CudaContext>()?.clone();
    Ok((gpu, context))
}

/// A second context on the GPU, which the caller destroys.
pub(crate) fn create_context(beside: &CudaContext) -> Result<CudaContext> {
    let mut raw = ptr::null_mut();
    // SAFETY: the outputs are valid.
    unsafe {
        assert_eq!(
            call!(
                "cuda",
                "cuCtxCreate_v2",
                &raw mut raw,
                0,
                beside.device().as_raw()
            ),
            0
        );
        assert_eq!(call!("cuda", "cuCtxPopCurrent_v2", &raw mut raw), 0);
        Ok(CudaContext::from_raw(raw)?)
    }
}

fn destroy(context: &CudaContext) {
    // SAFETY: the context is the test's own.
    let status = unsafe { call!("cuda", "cuCtxDestroy_v2", context.as_raw()) };
    assert_eq!(status, 0);
}

#[test]
#[ignore = "needs a GPU"]
fn two_contexts_share_a_timeline_but_their_events_do_not_subtract() -> Result {
    let (gpu, primary) = open()?;
    let second = create_context(&primary)?;
    let (other, there) = (
        second.create_stream()?,
        second.create_event(EventOptions::TIMED)?,
    );
    other.spin(millis(0))?;
    let profiler = Profiler::new(&primary)?;
    profiler.add_context(&second)?;
    let tracks = [
        profiler.track("first", &gpu.stream)?,
        profiler.track("second", &other)?,
    ];

    let before = SystemClock.now();
    let span = tracks[0].span("cause");
    gpu.stream.spin(millis(5))?;
    span.end();
    let here = gpu.mark()?;
    other.wait_event(&here)?;
    let span = tracks[1].span("effect");
    other.spin(millis(1))?;
    span.end();
    other.record(&there)?;

    let records = records(&profiler)?;
    let (cause, effect) = (records[0].timing, records[1].timing);
    println!("{cause:?}\n{effect:?}");
    assert_between(cause, before, effect.start + effect.uncertainty);
    assert_between(effect, before + millis(5), SystemClock.now());
    assert_eq!(kind(there.elapsed_since(&here)), ErrorKind::WrongContext);
    assert_eq!(kind(other.record(&here)), ErrorKind::WrongContext);
    // SAFETY: the stream is live.
    let misplaced = unsafe { CudaStream::from_raw(&primary, other.as_raw()) };
    assert_eq!(kind(misplaced), ErrorKind::WrongContext);
    let (mut host, device) = (
        HostBuffer::new(&primary, 4)?,
        gputick::cuda::DeviceBuffer::new(&second, 4)?,
    );
    assert_eq!(
        kind(host.upload(&gpu.stream, &device)),
        ErrorKind::WrongContext
    );
    drop((tracks, profiler, other, there, device));
    destroy(&second);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_destroyed_context_is_lost_and_its_successor_is_a_stranger() -> Result {
    let (gpu, primary) = open()?;
    let doomed = create_context(&primary)?;
    let (stream, event) = (
        doomed.create_stream()?,
        doomed.create_event(EventOptions::TIMED)?,
    );
    stream.spin(millis(1))?;
    stream.record(&event)?;
    let idle = doomed.create_event(EventOptions::TIMED)?;
    destroy(&doomed);
    let assert_lost = || {
        let refusals = [
            kind(event.query()),
            kind(event.elapsed_since(&event)),
            kind(stream.is_capturing()),
            kind(stream.record(&idle)),
            kind(stream.spin(millis(1))),
            kind(stream.gate(millis(1)).map(drop)),
            kind(doomed.create_stream()),
        ];
        assert_eq!(refusals, [ErrorKind::DeviceLost; 7]);
    };
    assert_lost();

    let successor = create_context(&primary)?;
    assert!(!Arc::ptr_eq(successor.domain(), doomed.domain()));
    let heir = successor.create_stream()?;
    assert_lost();
    drop((event, idle, stream, doomed));
    heir.spin(millis(1))?;
    heir.synchronize()?;
    drop(heir);
    destroy(&successor);
    Ok(gpu.mark()?.wait()?)
}

#[test]
#[ignore = "needs a GPU"]
fn a_stream_of_a_green_context_is_timed_as_the_primary_context_s() -> Result {
    const SM_RESOURCE: u32 = 1;
    let (gpu, primary) = open()?;
    let device = primary.device().as_raw();
    let (mut all, mut part, mut parts) = ([0_u64; 64], [0_u64; 64], 1_u32);
    let (mut description, mut green, mut raw) = (0_usize, 0_usize, ptr::null_mut::<c_void>());
    // SAFETY: each output is larger than what the driver writes, and the stream is never destroyed.
    let (stream, (_, found)) = unsafe {
        let statuses = [
            call!(
                "cuda",
                "cuDeviceGetDevResource",
                device,
                &raw mut all,
                SM_RESOURCE
            ),
            call!(
                "cuda",
                "cuDevSmResourceSplitByCount",
                &raw mut part,
                &raw mut parts,
                &raw const all,
                0_usize,
                0,
                16
            ),
            call!(
                "cuda",
                "cuDevResourceGenerateDesc",
                &raw mut description,
                &raw mut part,
                1
            ),
            call!(
                "cuda",
                "cuGreenCtxCreate",
                &raw mut green,
                description,
                device,
                1
            ),
            call!("cuda", "cuGreenCtxStreamCreate", &raw mut raw, green, 1, 0),
        ];
        assert_eq!(statuses, [0; 5]);
        (
            CudaStream::from_raw(&primary, raw.cast())?,
            gputick::attach_stream(&gputick::device("cuda")?, raw, Arc::new(()))?,
        )
    };
    assert!(Arc::ptr_eq(found.domain(), gpu.context.domain()));
    let profiler = Profiler::new(&primary)?;
    let track = profiler.track("green", &stream)?;
    let before = SystemClock.now();
    let span = track.span("spin");
    stream.spin(millis(1))?;
    span.end();
    let timing = records(&profiler)?[0].timing;
    assert!(timing.duration() >= millis(1), "{timing:?}");
    assert_between(timing, before, SystemClock.now());
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_native_event_goes_out_and_comes_back_in() -> Result {
    let (gpu, context) = open()?;
    let start = gpu.mark()?;
    let end = context.create_event(EventOptions::TIMED)?;
    gpu.stream.spin(millis(1))?;
    // SAFETY: the event and the stream are live, and the event outlives its borrower.
    let borrowed = unsafe {
        assert_eq!(
            call!(
                "cuda",
                "cuEventRecord",
                end.as_raw(),
                gpu.stream.native::<CudaStream>()?.as_raw()
            ),
            0
        );
        CudaEvent::from_raw(&context, end.as_raw(), EventOptions::TIMED)
    };
    borrowed.wait()?;
    drop(borrowed);
    end.state().assume_recorded();
    assert!(end.elapsed_since(&start)?.to_duration()? >= millis(1));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_gets_more_shared_memory_than_the_default() -> Result {
    let (gpu, _) = open()?;
    let crlf = include_str!("kernels.ptx").replace('\n', "\r\n");
    // SAFETY: the image is text.
    let idle = unsafe { Module::load(&gpu.context, crlf.as_bytes()) }?.kernel("idle")?;
    let shape = LaunchShape {
        shared_bytes: 64 << 10,
        ..LaunchShape::linear(1, 1)
    };
    // SAFETY: the kernel does nothing.
    assert_eq!(unsafe { idle.launch(&gpu.stream, shape, &[]) }, Ok(()));
    Ok(gpu.stream.synchronize()?)
}

#[test]
#[ignore = "needs a GPU"]
fn an_event_inside_a_capture_refuses_queries_and_the_capture_survives() -> Result {
    let (gpu, context) = open()?;
    let event = context.create_event(EventOptions::TIMED)?;
    assert!(vendor::capture(&gpu.stream, || {
        gpu.stream.record(&event).unwrap();
        assert_eq!(
            [kind(event.query()), kind(event.wait())],
            [ErrorKind::Capturing; 2]
        );
    }));
    Ok(())
}
