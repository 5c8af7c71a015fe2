//! The simulated libraries have the traps that the backends are meant to avoid. Without these, the
//! other tests could pass on a driver that forgives everything.

use std::ffi::{CStr, c_int};
use std::os::unix::process::ExitStatusExt;
use std::{env, thread};

use gputick::{Context, Result, Stream};

use super::{Driver, open};
use crate::child;
use crate::fixture::{Gpu, PATIENCE};
use crate::graph::Graph;
use crate::vendor::{call, raw_stream, with_current};

/// The raw event calls, whose signatures both vendors share.
struct Raw {
    create: extern "C" fn(&mut usize, u32) -> c_int,
    record: extern "C" fn(usize, usize) -> c_int,
    query: extern "C" fn(usize) -> c_int,
    elapsed: extern "C" fn(&mut f32, usize, usize) -> c_int,
    destroy: extern "C" fn(usize) -> c_int,
    is_cuda: bool,
}

impl Raw {
    fn of(gpu: &Gpu) -> Self {
        let driver = Driver::of(&gpu.context);
        let is_cuda = gpu.context.domain().device().backend == "cuda";
        let name = |cuda, hip| -> &CStr { if is_cuda { cuda } else { hip } };
        // SAFETY: those are their signatures, and the simulated library checks every handle.
        unsafe {
            Self {
                create: driver.function(name(c"cuEventCreate", c"hipEventCreateWithFlags")),
                record: driver.function(name(c"cuEventRecord", c"hipEventRecord")),
                query: driver.function(name(c"cuEventQuery", c"hipEventQuery")),
                elapsed: driver.function(name(c"cuEventElapsedTime", c"hipEventElapsedTime")),
                destroy: driver.function(name(c"cuEventDestroy_v2", c"hipEventDestroy")),
                is_cuda,
            }
        }
    }

    fn event_on(&self, device: u32) -> Result<usize> {
        let mut event = 0;
        assert_eq!(
            with_current(&open(device)?, || (self.create)(&mut event, 0)),
            0
        );
        Ok(event)
    }
}

#[test]
#[ignore = "needs the simulated driver"]
fn raw_misuse_gets_the_status_that_real_drivers_give() -> Result<()> {
    let gpu = Gpu::open()?;
    let (raw, stream) = (Raw::of(&gpu), raw_stream(&gpu.stream));
    let (here, there) = (raw.event_on(0)?, raw.event_on(1)?);
    if raw.is_cuda {
        assert_eq!((raw.create)(&mut 0, 0), 201, "no context is current");
    }
    assert_eq!((raw.query)(here), 0, "it was never recorded");
    assert_eq!((raw.record)(there, stream), 400);
    assert_eq!((raw.elapsed)(&mut 0.0, here, there), 400);

    let _gate = gpu.stream.gate(PATIENCE)?;
    assert_eq!((raw.record)(here, stream), 0);
    assert_eq!(
        [(raw.query)(here), (raw.elapsed)(&mut 0.0, here, here)],
        [600; 2]
    );

    let query = raw.query;
    let graph = Graph::capture(&gpu.context.create_stream()?, || {
        assert_eq!(thread::spawn(move || query(here)).join().unwrap(), 900);
    });
    assert!(graph.is_none());
    assert_eq!(Driver::of(&gpu.context).count(c"broken_captures"), 1);
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn an_older_driver_says_so_and_lacks_what_it_should() -> Result<()> {
    const DISABLE_TIMING: u32 = 2;
    const DISABLE_SYSTEM_FENCE: u32 = 0x2000_0000;
    let gpu = Gpu::open()?;
    let (raw, age) = (
        Raw::of(&gpu),
        env::var("GPUTICK_SIMULATED_DRIVER").unwrap_or_default(),
    );
    let expected = match (raw.is_cuda, age.as_str()) {
        (true, "old" | "early") => ("11.8", [true, false]),
        (true, _) => ("13.0", [true, false]),
        (false, "early") => ("1.0", [false, false]),
        (false, "old") => ("5.2", [true, false]),
        (false, "newest") => ("7.3", [true, true]),
        (false, _) => ("6.3", [true, true]),
    };
    let accepts = |flag| with_current(&gpu.context, || (raw.create)(&mut 0, flag) == 0);
    let version = gpu.context.domain().device().driver_version.as_deref();
    assert_eq!(
        (
            version.unwrap(),
            [DISABLE_TIMING, DISABLE_SYSTEM_FENCE].map(accepts)
        ),
        expected
    );
    assert_eq!(gpu.module()?.kernel_names().is_ok(), expected.0 == "13.0");
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn a_query_trips_over_the_last_stream_of_its_event_on_rocm_6() -> Result<()> {
    let gpu = Gpu::open()?;
    let (raw, stream) = (Raw::of(&gpu), gpu.context.create_stream()?);
    let event = raw.event_on(0)?;
    assert_eq!((raw.record)(event, raw_stream(&stream)), 0);
    stream.synchronize()?;
    if child::role().is_some() {
        drop(stream);
        Driver::of(&gpu.context).live_handles(&gpu.context)?;
        // SAFETY: the call has no preconditions. It spares the disk a core file.
        unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
        (raw.query)(event);
        return Ok(());
    }
    let other = gpu.context.create_stream()?;
    let graph = Graph::capture(&stream, || {
        // SAFETY: the stream and the event are live.
        let waited = unsafe { call!("hip", "hipStreamWaitEvent", raw_stream(&other), event, 0) };
        assert_eq!(waited, 905);
        assert_eq!((raw.query)(event), 900);
    });
    assert!(graph.is_none());
    let output = child::again("misuse").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("last stream was destroyed"));
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn use_after_destroy_ends_the_process() -> Result<()> {
    let gpu = Gpu::open()?;
    let raw = Raw::of(&gpu);
    if child::role().is_some() {
        let event = raw.event_on(0)?;
        assert_eq!((raw.destroy)(event), 0);
        // SAFETY: the call has no preconditions. It spares the disk a core file.
        unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
        (raw.query)(event);
        return Ok(());
    }
    let output = child::again("misuse").output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    assert!(String::from_utf8_lossy(&output.stderr).contains("a destroyed stream or event"));
    Ok(())
}
