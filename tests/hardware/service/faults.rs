use std::os::unix::process::ExitStatusExt;

use gputick::compute::LaunchShape;
use gputick::{Device, ErrorKind, Result, Stream};

use super::{counts, profile, timed_spin};
use crate::child;
use crate::fixture::{Gpu, PATIENCE, kind, micros, records};

#[test]
#[ignore = "needs a GPU"]
fn a_faulting_kernel_fails_its_span_and_all_later_ones_and_none_stays_pending() -> Result<()> {
    if child::role().is_none() {
        let device = gputick::default_device()?;
        let version = device.info().driver_version.as_deref().unwrap_or_default();
        let major: u32 = version.split('.').next().unwrap().parse().unwrap();
        // Before ROCm 7 the runtime ends the process, so no span is left to fail.
        let may_abort = device.info().backend == "hip" && major < 7;
        let aborts =
            || child::again("fault").output().unwrap().status.signal() == Some(libc::SIGABRT);
        if !(may_abort && aborts()) {
            child::assert_succeeds(&mut child::again("fault"));
        }
        return Ok(());
    }
    // SAFETY: the call has no preconditions. It spares the disk a core file.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    let gpu = Gpu::open()?;
    let (profiler, track) = profile(&gpu)?;
    let add = gpu.module()?.kernel("add")?;
    timed_spin(&track, &gpu.stream, micros(10))?;
    assert_eq!(records(&profiler)?.len(), 1);

    // The gate lets every marker be recorded before the fault, so that only reading finds it.
    let gate = gpu.stream.gate(PATIENCE)?;
    let span = track.span("faulting");
    // SAFETY: the kernel writes to address 8, which faults this process's context and no more.
    unsafe {
        add.launch(
            &gpu.stream,
            LaunchShape::linear(1, 1),
            &[&8_u64.to_ne_bytes(), &[0; 4]],
        )
    }?;
    span.end();
    timed_spin(&track, &gpu.stream, micros(10))?;
    gate.open();
    assert!(records(&profiler)?.is_empty());
    assert_eq!(kind(gpu.stream.synchronize()), ErrorKind::DeviceLost);

    track.span("too late").end();
    assert!(records(&profiler)?.is_empty());
    let counts = counts(&profiler);
    assert_eq!((counts.delivered, counts.failed, counts.pending), (1, 3, 0));
    assert_eq!(profiler.last_error().unwrap().kind(), ErrorKind::DeviceLost);
    Ok(())
}
