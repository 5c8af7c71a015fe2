//! Exit and fork.

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;
use std::{process, thread};

use gputick::{Collector, ErrorKind, Profiler, Result, SpanToken, Stream, Track};

use super::{counts, profile, timed_spin};
use crate::child;
use crate::fixture::{Gpu, PATIENCE, at_least, kind, micros, millis, records};
use crate::simulated::Driver;

type Kept = (Profiler, Track, SpanToken, Collector);

static IN_A_STATIC: Mutex<Option<Kept>> = Mutex::new(None);
thread_local!(static IN_A_THREAD_LOCAL: RefCell<Option<Kept>> = const { RefCell::new(None) });

#[test]
#[ignore = "needs a GPU"]
fn a_process_with_work_pending_exits_cleanly_100_times_of_100() -> Result<()> {
    let Some(role) = child::role() else {
        let roles = [
            "static, return",
            "static, exit",
            "local, return",
            "local, exit",
        ];
        let commands = roles.map(child::again);
        thread::scope(|scope| {
            for mut command in commands {
                scope.spawn(move || (0..25).for_each(|_| child::assert_succeeds(&mut command)));
            }
        });
        return Ok(());
    };
    // SAFETY: the call has no preconditions. The signal turns a hang into a failure.
    unsafe { libc::alarm(60) };
    let gpu = Gpu::open()?;
    let (profiler, track) = profile(&gpu)?;
    let collector = Collector::spawn(micros(100)).unwrap();
    collector.collect_from(&profiler, |_| {});
    // The gate is never opened, so the work is pending however slow this process is.
    std::mem::forget(gpu.stream.gate(PATIENCE)?);
    timed_spin(&track, &gpu.stream, micros(10))?;
    let open = track.start("never ended");
    assert_eq!(counts(&profiler).pending, 2);

    let kept = Some((profiler, track, open, collector));
    if role.starts_with("static") {
        *IN_A_STATIC.lock().unwrap() = kept;
    } else {
        IN_A_THREAD_LOCAL.set(kept);
    }
    if role.ends_with("exit") {
        process::exit(0);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_forked_child_uses_and_drops_a_busy_profiler_and_the_parent_goes_on() -> Result<()> {
    let gpu = Gpu::open()?;
    let (profiler, track) = profile(&gpu)?;
    let (driver, forking) = (Driver::find(&gpu.context), AtomicBool::new(true));
    let statuses = thread::scope(|scope| {
        // Some forks catch this thread holding a lock, which then stays held in the child.
        scope.spawn(|| {
            let deadline = Instant::now() + 10 * PATIENCE;
            while forking.load(Ordering::Relaxed) && Instant::now() < deadline {
                timed_spin(&track, &gpu.stream, micros(1)).unwrap();
                profiler.collect();
            }
        });
        let statuses = [(); 20].map(|()| {
            let mut open = Some(track.start("across the fork"));
            let status = child::in_a_fork(|| {
                let calls = driver.map(Driver::calls);
                use_and_drop((profiler.clone(), track.clone(), open.take().unwrap()));
                assert_eq!(driver.map(Driver::calls), calls);
            });
            open.unwrap().end();
            status
        });
        forking.store(false, Ordering::Relaxed);
        statuses
    });
    assert_eq!(statuses, [0; 20]);

    records(&profiler)?;
    timed_spin(&track, &gpu.stream, millis(1))?;
    assert!(records(&profiler)?[0].timing.duration() >= at_least(millis(1)));
    let counts = counts(&profiler);
    assert_eq!(counts.delivered, counts.begun);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_forked_child_drops_the_last_handles_without_a_driver_call() -> Result<()> {
    let gpu = Gpu::open()?;
    let driver = Driver::find(&gpu.context);
    let (profiler, track) = profile(&gpu)?;
    timed_spin(&track, &gpu.stream, millis(1))?;
    let open = track.start("across the fork");
    let mut everything = Some(((profiler, track, open), gpu));
    let status = child::in_a_fork(|| {
        let calls = driver.map(Driver::calls);
        let (inherited, gpu) = everything.take().unwrap();
        use_and_drop(inherited);
        drop(gpu);
        assert_eq!(driver.map(Driver::calls), calls);
    });
    assert_eq!(status, 0);

    let ((profiler, _track, open), _gpu) = everything.unwrap();
    open.end();
    assert_eq!(records(&profiler)?.len(), 2);
    Ok(())
}

fn use_and_drop((profiler, track, open): (Profiler, Track, SpanToken)) {
    open.set("key", 1_u64);
    open.next("in the child").end();
    track.span("new label").end();
    track.timestamp("in the child");
    drop(profiler.pause());
    assert!(profiler.collect().is_empty() && profiler.unfinished(10).spans.is_empty());
    assert!(profiler.snapshot().rows.is_empty());
    assert_eq!(kind(profiler.wait(PATIENCE).map(drop)), ErrorKind::Forked);
}
