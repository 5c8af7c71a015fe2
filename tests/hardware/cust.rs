//! Living beside a program that uses cust.

use std::sync::Arc;

use gputick::cuda::cust;
use gputick::cuda::cust::memory::{CopyDestination, DeviceBuffer};
use gputick::cuda::cust::stream::StreamFlags;
use gputick::cuda::{CudaContext, CudaStream};
use gputick::{Context, Profiler, Stream};

use crate::cuda::{Result, open};
use crate::fixture::records;
use crate::vendor;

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
