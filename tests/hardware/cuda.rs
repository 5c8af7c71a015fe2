//! Living beside a program that uses the CUDA driver itself.

use std::ptr;
use std::sync::Arc;

use gputick::backend::{HostClock, SystemClock};
use gputick::compute::{LaunchShape, Module};
use gputick::cuda::cust::memory::{CopyDestination, DeviceBuffer};
use gputick::cuda::cust::stream::StreamFlags;
use gputick::cuda::cust::{self, sys};
use gputick::cuda::{CudaContext, CudaEvent, CudaStream, HostBuffer};
use gputick::{Context, ErrorKind, EventOptions, Profiler, Stream, TimingEvent};

use crate::fixture::{Gpu, kind, millis, records};
use crate::spans::assert_between;
use crate::vendor;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn open() -> Result<(Gpu, CudaContext)> {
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
            sys::cuCtxCreate_v2(&raw mut raw, 0, beside.device().as_raw()) as u32,
            0
        );
        assert_eq!(sys::cuCtxPopCurrent_v2(&raw mut raw) as u32, 0);
        Ok(CudaContext::from_raw(raw)?)
    }
}

fn destroy(context: &CudaContext) {
    // SAFETY: the context is the test's own.
    assert_eq!(unsafe { sys::cuCtxDestroy_v2(context.as_raw()) } as u32, 0);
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
fn the_handles_of_a_cust_program_outlive_the_profiler_and_it_them() -> Result {
    let (gpu, primary) = open()?;
    let theirs = cust::quick_init()?;
    let stream = Arc::new(cust::stream::Stream::new(StreamFlags::DEFAULT, None)?);
    let module = cust::module::Module::from_ptx(include_str!("kernels.ptx"), &[])?;
    let words = DeviceBuffer::from_slice(&[0_u32; 32])?;
    let (add, address) = (module.get_function("add")?, words.as_device_ptr());

    let context = CudaContext::from_cust(&theirs)?;
    assert!(Arc::ptr_eq(context.domain(), primary.domain()));
    let profiler = Profiler::new(&context)?;
    let track = profiler.track("theirs", &CudaStream::from_cust(&context, &stream)?)?;
    let span = track.span("add");
    // SAFETY: here and below, there is a thread for each word of the buffer.
    unsafe { cust::launch!(add<<<1, 32, 0, stream>>>(address, 1_u32)) }?;
    span.end();
    assert_eq!(records(&profiler)?.len(), 1);
    drop((track, profiler, context));
    assert_eq!(Arc::strong_count(&stream), 1);
    assert_eq!(vendor::current(&gpu.context), theirs.as_raw().addr());

    // SAFETY: as above.
    unsafe { cust::launch!(add<<<1, 32, 0, stream>>>(address, 10_u32)) }?;
    let kept = CudaStream::from_cust(&primary, &stream)?;
    drop((stream, theirs));
    // SAFETY: as above.
    unsafe { cust::launch!(add<<<1, 32, 0, kept>>>(address, 100_u32)) }?;
    kept.synchronize()?;
    let mut sums = [0; 32];
    words.copy_to(&mut sums)?;
    assert_eq!(sums, [111; 32]);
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
            sys::cuEventRecord(end.as_raw(), gpu.stream.native::<CudaStream>()?.as_raw()) as u32,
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
