use std::time::Duration;

use gputick::conformance::{Status, Suite};
use gputick::{Backends, Context, Device, ErrorKind, Profiler, Result, Stream};
use gputick_cpu_example::{CpuDevice, CpuStream};

fn backends() -> Backends {
    Backends::built_in().with("cpu", || Ok(vec![CpuDevice::new(0), CpuDevice::new(1)]))
}

#[test]
fn it_conforms() {
    Suite::new(&[CpuDevice::new(0)]).run().assert_passed();
}

#[test]
fn it_conforms_when_chosen_at_run_time() -> Result<()> {
    let report = Suite::new(&backends().devices_of("cpu")?).run();
    report.assert_passed();
    let lacking = [
        "null-stream",
        "flush-l2",
        "graph-capture",
        "graph-owner",
        "graph-stamps",
        "graph-twin",
        "two-contexts",
    ];
    assert_eq!(report.names(Status::Skip), lacking, "{report}");
    Ok(())
}

#[test]
fn a_span_times_a_job_on_the_native_stream() -> Result<()> {
    let context = backends().device("cpu:1")?.context()?;
    let stream = context.create_stream()?;
    let profiler = Profiler::new(&context)?;
    let track = profiler.track("worker", &stream)?;

    let span = track.span("nap");
    let nap = || std::thread::sleep(Duration::from_millis(5));
    stream.native::<CpuStream>()?.launch(nap)?;
    span.end();

    let records = profiler.wait(Duration::from_secs(10))?;
    assert_eq!(records[0].device().to_string(), "cpu:1");
    assert!(records[0].timing.duration() > Duration::from_micros(4_990));
    Ok(())
}

#[test]
fn a_job_that_panics_is_reported_and_hangs_nothing() -> Result<()> {
    let stream = CpuDevice::new(0).create_stream()?;
    stream.launch(|| panic!("a bad job"))?;
    let error = stream.synchronize().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DeviceLost);
    Ok(())
}

#[test]
fn a_forked_child_is_refused_and_waits_for_no_worker() -> Result<()> {
    let context = CpuDevice::new(0);
    let (profiler, stream) = (Profiler::new(&context)?, context.create_stream()?);
    profiler.track("worker", &stream)?.span("before").end();
    let patience = Duration::from_secs(10);

    let mut status = -1;
    // SAFETY: the child calls only gputick and the allocator, and leaves through `_exit`.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(20);
            let refused = [stream.synchronize().err(), profiler.wait(patience).err()]
                .map(|error| error.map(|error| error.kind()));
            libc::_exit((refused != [Some(ErrorKind::Forked); 2]).into());
        }
        libc::waitpid(child, &raw mut status, 0);
    }
    assert_eq!(status, 0);
    assert_eq!(profiler.wait(patience)?.len(), 1);
    Ok(())
}
