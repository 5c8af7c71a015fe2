use std::sync::Arc;
use std::thread;

use gputick::{
    AnyContext, Context, ErrorKind, EventOptions, Profiler, Result, Stream, TimingEvent,
};

use super::{Driver, open};
use crate::child;
use crate::fixture::{Gpu, PATIENCE, at_least, kind, micros, millis, records};
use crate::service::{counts, profile, timed_spin};

const UNKNOWN_ERROR: i32 = 999;
/// Polling makes the calls in a life vary, so one life that ends before the fault proves no end.
const SPARED_IN_A_ROW: u32 = 16;

#[derive(Default)]
struct Outcome {
    launched: u64,
    failed_spans: u64,
}

/// A short life of a profiler, in which any one driver call may fail.
fn live_a_little(context: &AnyContext, outcome: &mut Outcome) -> Result<()> {
    let (profiler, stream) = (Profiler::new(context)?, context.create_stream()?);
    let track = profiler.track("main", &stream)?;
    let mut work = || outcome.launched += u64::from(stream.spin(micros(5)).is_ok());
    // The second round uses the events of the first again.
    for _ in 0..2 {
        let outer = track.span("outer");
        let first = track.span("first");
        work();
        let second = first.next("second");
        work();
        drop((second, outer));
        track.timestamp("done");
        for record in records(&profiler).expect("a span stayed pending") {
            let timing = record.timing;
            assert!(timing.submit <= timing.start && timing.start <= timing.end);
        }
    }
    let counts = counts(&profiler);
    assert_eq!(
        (counts.begun, counts.delivered + counts.failed),
        (8, 8),
        "{counts}"
    );
    assert_eq!(profiler.last_error().is_some(), counts.failed > 0);
    outcome.failed_spans = counts.failed;
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn whichever_call_fails_the_work_runs_once_and_nothing_is_left_behind() -> Result<()> {
    let context = open(1)?;
    let driver = Driver::of(&context);
    let (mut failed_spans, mut spared) = (0, 0);
    for nth in 1.. {
        let kernels = driver.count(c"kernels");
        let [handles, refused] = [
            driver.live_handles(&context)?,
            driver.count(c"refused_destroys"),
        ];
        let calls = driver.calls();
        let mut outcome = Outcome::default();
        driver.fail_call(nth, UNKNOWN_ERROR);
        // A new thread each time, since the failed call may be the one that restores a thread.
        let life = || live_a_little(&open(1)?, &mut outcome);
        let lived = thread::scope(|scope| scope.spawn(life).join().unwrap());
        driver.fail_call(0, 0);
        let struck = driver.calls() - calls >= nth;

        assert_eq!(
            driver.count(c"kernels") - kernels,
            outcome.launched,
            "call {nth}"
        );
        // Only a launch that itself failed is missing, unless there was no profiler to begin with.
        assert!(lived.is_err() || outcome.launched >= 3, "call {nth}");
        let may_leak = driver.count(c"refused_destroys") - refused;
        assert!(
            driver.live_handles(&context)? <= handles + may_leak,
            "call {nth}"
        );
        failed_spans += outcome.failed_spans;
        if struck {
            spared = 0;
            continue;
        }
        lived?;
        assert_eq!((outcome.launched, outcome.failed_spans), (4, 0));
        spared += 1;
        if spared == SPARED_IN_A_ROW {
            println!("each of {nth} calls failed in turn, and {failed_spans} spans with them");
            break;
        }
    }
    assert!(failed_spans >= 16, "only {failed_spans} spans failed");
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn a_handle_that_opens_despite_a_failed_call_has_the_same_clock() -> Result<()> {
    let context = open(1)?;
    let driver = Driver::of(&context);
    for nth in 1.. {
        let calls = driver.calls();
        driver.fail_call(nth, UNKNOWN_ERROR);
        let other = thread::spawn(|| open(1)).join().unwrap();
        driver.fail_call(0, 0);
        let struck = driver.calls() - calls >= nth;
        assert!(struck || other.is_ok());
        if let Ok(other) = other {
            assert!(Arc::ptr_eq(other.domain(), context.domain()), "call {nth}");
        }
        if !struck {
            break;
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn a_status_that_the_bindings_lack_keeps_its_number() -> Result<()> {
    let gpu = Gpu::open()?;
    let (driver, event) = (Driver::of(&gpu.context), gpu.mark()?);
    for status in [46, 226, 12_345, -1, i32::MAX] {
        driver.fail_call(1, status);
        let error = gpu.stream.record(&event).unwrap_err();
        assert_eq!(error.vendor().unwrap().code, status);
        assert!(
            error.to_string().contains(&format!("code {status}")),
            "{error}"
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn an_event_whose_record_failed_does_not_give_its_old_time() -> Result<()> {
    let gpu = Gpu::open()?;
    let (start, end) = (gpu.mark()?, gpu.mark()?);
    let untimed = gpu.context.create_event(EventOptions::UNTIMED)?;
    gpu.stream.record(&untimed)?;
    untimed.wait()?;
    end.elapsed_since(&start)?;

    Driver::of(&gpu.context).fail_call(1, UNKNOWN_ERROR);
    assert_eq!(kind(gpu.stream.record(&end)), ErrorKind::Driver);
    assert_eq!(kind(end.elapsed_since(&start)), ErrorKind::NeverRecorded);
    assert_eq!(kind(end.query()), ErrorKind::NeverRecorded);
    assert_eq!(kind(untimed.elapsed_since(&start)), ErrorKind::TimingOff);
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn impossible_readings_are_counted_and_never_reported() -> Result<()> {
    let gpu = Gpu::open()?;
    let (profiler, track) = profile(&gpu)?;
    let driver = Driver::of(&gpu.context);
    for (nth, millis) in [(7, f32::NAN), (11, f32::INFINITY), (13, -1e6)] {
        driver.misread(nth, millis);
    }
    for _ in 0..200 {
        timed_spin(&track, &gpu.stream, micros(20))?;
    }
    for record in records(&profiler)? {
        assert!(
            (at_least(micros(20))..PATIENCE).contains(&record.timing.duration()),
            "{record:?}"
        );
    }
    let counts = counts(&profiler);
    assert!(
        counts.failed > 0 && counts.delivered > 0 && counts.pending == 0,
        "{counts}"
    );
    Ok(())
}

/// Has `disaster` strike the first GPU with spans pending on both.
fn survive(disaster: impl FnOnce(Driver, &AnyContext)) -> Result<()> {
    let (doomed, spared) = (open(0)?, open(1)?);
    let driver = Driver::of(&doomed);
    let profiler = Profiler::new(&doomed)?;
    profiler.add_context(&spared)?;
    let streams = [doomed.create_stream()?, spared.create_stream()?];
    let tracks = [
        profiler.track("doomed", &streams[0])?,
        profiler.track("spared", &streams[1])?,
    ];
    timed_spin(&tracks[0], &streams[0], 100 * PATIENCE)?;
    timed_spin(&tracks[1], &streams[1], millis(5))?;
    let open = tracks[0].start("open");

    disaster(driver, &doomed);
    open.end();
    tracks[0].span("too late").end();
    timed_spin(&tracks[1], &streams[1], millis(5))?;
    let records = records(&profiler)?;
    assert!(records.iter().all(|record| record.device().ordinal == 1));
    let counts = counts(&profiler);
    assert_eq!((counts.delivered, counts.failed, counts.pending), (2, 3, 0));
    assert_eq!(profiler.last_error().unwrap().kind(), ErrorKind::DeviceLost);

    drop((records, tracks, profiler, streams));
    assert_eq!(driver.live_handles(&spared)?, 0);
    Ok(())
}

#[test]
#[ignore = "needs the simulated driver"]
fn a_lost_device_fails_its_own_spans_and_no_others() -> Result<()> {
    survive(|driver, _| driver.lose_device(0))
}

#[test]
#[ignore = "needs the simulated driver"]
fn a_destroyed_context_fails_its_own_spans_and_no_others() -> Result<()> {
    survive(|driver, context| {
        // SAFETY: those are their signatures. HIP's takes the current device, which is the first.
        let status = unsafe {
            match context.domain().device().backend {
                "cuda" => {
                    driver.function::<extern "C" fn(i32) -> i32>(c"cuDevicePrimaryCtxReset_v2")(0)
                }
                _ => driver.function::<extern "C" fn() -> i32>(c"hipDeviceReset")(),
            }
        };
        assert_eq!(status, 0);
    })
}

#[test]
#[ignore = "needs the simulated driver"]
fn a_driver_with_no_gpu_is_an_error_that_says_so() -> Result<()> {
    if child::role().is_none() {
        Driver::of(&open(0)?);
        child::assert_succeeds(child::again("look").env("GPUTICK_SIMULATED_DRIVER", "no-device"));
        return Ok(());
    }
    assert!(gputick::devices()?.is_empty());
    let error = gputick::default_device().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoDevice);
    assert!(error.to_string().contains("device was found"), "{error}");
    Ok(())
}
