//! Eight threads, graph captures and a collector on a real GPU, for `SOAK_SECONDS` (default 120).
//!
//! It fails if a time is out of order, a duration is shorter than its kernel, a capture is broken,
//! or the counts do not add up.

#[path = "support/driver.rs"]
mod driver;
#[path = "support/report.rs"]
mod report;

use std::collections::HashMap;
use std::ptr;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use gputick::cuda::CudaStream;
use gputick::cuda::cust::sys::{self, CUstreamCaptureMode};
use gputick::{Collector, Context, Profiler, Record, Stream, Timestamp, Track};

use crate::driver::check;
use crate::report::{Outcome, Report};

const THREADS: u64 = 8;
const KERNEL: Duration = Duration::from_micros(5);

/// What one thread did.
#[derive(Default)]
struct Tally {
    timed: u64,
    abandoned: u64,
    captures: u64,
}

/// Captures one kernel in the strictest mode, with a span inside, and times the graph's replay.
fn capture_and_replay(track: &Track, stream: &CudaStream) -> Outcome {
    let (mut graph, mut executable, mut nodes) = (ptr::null_mut(), ptr::null_mut(), 0);
    // SAFETY: the stream is live, the outputs are valid, and nothing is used once it is destroyed.
    unsafe {
        check(sys::cuStreamBeginCapture_v2(
            stream.as_raw(),
            CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL,
        ));
        let skipped = track.span("captured");
        stream.spin(KERNEL)?;
        skipped.end();
        check(sys::cuStreamEndCapture(stream.as_raw(), &raw mut graph));
        check(sys::cuGraphGetNodes(graph, ptr::null_mut(), &raw mut nodes));
        assert_eq!(nodes, 1);

        check(sys::cuGraphInstantiateWithFlags(
            &raw mut executable,
            graph,
            0,
        ));
        let replay = track.span("replay");
        check(sys::cuGraphLaunch(executable, stream.as_raw()));
        replay.end();
        check(sys::cuGraphExecDestroy(executable));
        check(sys::cuGraphDestroy(graph));
    }
    Ok(())
}

fn work(track: &Track, stream: &CudaStream, captures: bool, until: Instant) -> Outcome<Tally> {
    let _current = stream.context().enter()?;
    let mut tally = Tally::default();
    while Instant::now() < until {
        let step = track.span("step");
        let mut layer = track.span("layer");
        for _ in 1..20 {
            stream.spin(KERNEL)?;
            layer = layer.next("layer");
        }
        stream.spin(KERNEL)?;
        drop((layer, track.start("forgotten")));
        tally.timed += 21;
        tally.abandoned += 1;
        if captures {
            capture_and_replay(track, stream)?;
            tally.timed += 1;
            tally.captures += 1;
        }
        step.end_and_watch().wait(Duration::from_secs(10))?;
    }
    Ok(tally)
}

/// Checks each record as it is delivered.
#[derive(Default)]
struct Auditor {
    last_ends: HashMap<usize, Timestamp>,
    broken: u64,
    widest: Duration,
}

impl Auditor {
    fn check(&mut self, record: &Record) {
        let timing = record.timing;
        let last_end = self.last_ends.insert(record.track().index, timing.end);
        let in_order = timing.submit <= timing.start && last_end <= Some(timing.end);
        if !in_order || timing.duration() < KERNEL {
            eprintln!("broken promise: {record:?}");
            self.broken += 1;
        }
        self.widest = self.widest.max(timing.uncertainty);
    }
}

fn resident_mib() -> Outcome<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .ok_or("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

fn main() -> Outcome {
    let seconds = std::env::var("SOAK_SECONDS").map_or(Ok(120), |seconds| seconds.parse())?;
    let length = Duration::from_secs(seconds);
    let (context, card) = driver::open()?;
    let profiler = Profiler::new(&context)?;
    let collector = Collector::spawn(Duration::from_millis(5))?;
    let (audits, audited) = mpsc::channel();
    let mut auditor = Auditor::default();
    collector.collect_from(&profiler, move |records| {
        let before = (auditor.broken, auditor.widest);
        for record in records {
            auditor.check(record);
        }
        if before != (auditor.broken, auditor.widest) {
            audits.send((auditor.broken, auditor.widest)).unwrap();
        }
    });

    let until = Instant::now() + length;
    let mut workers = Vec::new();
    for thread in 0..THREADS {
        let stream = context.create_stream()?;
        // The first spin loads its kernel, which a capture on another thread would forbid.
        stream.spin(KERNEL)?;
        let track = profiler.track(&format!("worker {thread}"), &stream)?;
        workers.push(std::thread::spawn(move || {
            work(&track, &stream, thread == THREADS - 1, until)
        }));
    }
    std::thread::sleep(length / 4);
    let early_mib = resident_mib()?;
    std::thread::sleep(until.saturating_duration_since(Instant::now() + length / 20));
    let late_mib = resident_mib()?;
    let tallies = workers
        .into_iter()
        .map(|worker| worker.join().unwrap())
        .collect::<Outcome<Vec<_>>>()?;
    collector.stop();

    let (broken, widest) = audited.iter().last().unwrap_or_default();
    let counts = profiler.counts();
    let sum = |field: fn(&Tally) -> u64| tallies.iter().map(field).sum::<u64>();
    let mut report = Report::new(card);
    report.section(&format!("soak: {seconds} s, {THREADS} threads"));
    for (outcome, count) in counts.outcomes() {
        report.row(outcome, &[("spans", count as f64, None)]);
    }
    report.row("broken promises", &[("spans", broken as f64, Some(0.0))]);
    report.row("widest bound", &[("µs", widest.as_secs_f64() * 1e6, None)]);
    report.row(
        "resident memory",
        &[("MiB early", early_mib, None), ("MiB late", late_mib, None)],
    );
    report.finish();

    let expected = [
        sum(|tally| tally.timed),
        sum(|tally| tally.abandoned),
        sum(|tally| tally.captures),
    ];
    assert_eq!(
        [counts.delivered, counts.abandoned, counts.skipped],
        expected,
        "{:?}",
        profiler.last_error()
    );
    assert_eq!((counts.begun, broken), (expected.iter().sum(), 0));
    Ok(())
}
