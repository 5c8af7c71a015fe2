//! What timing adds to each command on a real GPU, read-back and release included.
//!
//! In each round every method is set up, warmed, timed and dropped, in an order that shifts. Its
//! cost is the median, over the rounds, of its batches' time less that of the untimed ones. No
//! method outlives its turn, because events that are kept in pools make others' new ones slower.

mod always_on;
#[path = "../support/cupti.rs"]
mod cupti;
#[path = "../support/driver.rs"]
mod driver;
mod libraries;
mod methods;
mod ours;
mod peers;
#[path = "../support/report.rs"]
mod report;

use std::sync::Barrier;
use std::time::{Duration, Instant};

use gputick::cuda::{CudaContext, CudaStream};
use gputick::{Clock, Context, EventOptions, Profiler, Stream, TimingEvent};

use crate::methods::{BASELINE, FRESH_PAIR, Targets};
use crate::report::{Outcome, Report, median, nanos_of};

const BATCH: usize = 200;
const WARM_UP_BATCHES: usize = 2;
const BATCHES: usize = 3;
const KERNELS: [(&str, Duration); 2] = [
    ("empty", Duration::ZERO),
    ("10 µs", Duration::from_micros(10)),
];

/// A way to time a batch of commands.
trait Method {
    /// Enqueues [`BATCH`] kernels that last `work`.
    fn enqueue(&mut self, work: Duration);

    /// Reads every time and releases what was used. The kernels have finished.
    fn read(&mut self);

    /// The stream that the kernels go to, if it is not the thread's.
    fn own_stream(&self) -> Option<&dyn Stream> {
        None
    }
}

fn launch(stream: &impl Stream, work: Duration) {
    stream.spin(work).unwrap();
}

/// The host's time for one batch, apart from the wait for the device.
fn host_nanos(method: &mut dyn Method, together: &Barrier, work: Duration) -> f64 {
    let enqueuing = nanos_of(|| method.enqueue(work));
    together.wait();
    driver::synchronize_context();
    together.wait();
    enqueuing + nanos_of(|| method.read())
}

/// The device's time for one batch, which a gate holds back until all of it is enqueued.
fn device_nanos(method: &mut dyn Method, stream: &CudaStream, work: Duration) -> f64 {
    let [start, end] =
        [(); 2].map(|()| stream.context().create_event(EventOptions::TIMED).unwrap());
    let before = method.own_stream().unwrap_or(stream);
    let gate = before.gate(Duration::from_millis(100)).unwrap();
    before.record(&start).unwrap();
    method.enqueue(work);
    method.own_stream().unwrap_or(stream).record(&end).unwrap();
    gate.open();
    end.wait().unwrap();
    method.read();
    end.elapsed_since(&start).unwrap().as_nanos() as f64
}

/// Each method's added nanoseconds per command.
struct Costs(Vec<(&'static str, Targets, f64)>);

impl Costs {
    /// Runs `threads` threads, each on its own stream, and all on the same method at once.
    fn measure(
        context: &CudaContext,
        threads: usize,
        rounds: usize,
        batch_nanos: impl Fn(&mut dyn Method, &CudaStream, &Barrier) -> f64 + Sync,
    ) -> Self {
        let barrier = Barrier::new(threads);
        let on_thread = || {
            let _current = context.enter().unwrap();
            let entries = methods::all();
            let mut added = vec![Vec::new(); entries.len()];
            for round in 0..rounds {
                let mut nanos = vec![0.0; entries.len()];
                for index in (round..round + nanos.len()).map(|turn| turn % added.len()) {
                    // Streams differ a little in speed, and a queue makes its own.
                    let stream = context.create_stream().unwrap();
                    let mut method = (entries[index].make)(&stream);
                    let batches = [(); WARM_UP_BATCHES + BATCHES].map(|()| {
                        barrier.wait();
                        batch_nanos(&mut *method, &stream, &barrier)
                    });
                    barrier.wait();
                    nanos[index] = median(&batches[WARM_UP_BATCHES..]);
                }
                for (added, batch) in added.iter_mut().zip(&nanos) {
                    added.push((batch - nanos[0]) / BATCH as f64);
                }
            }
            let costs = entries.iter().zip(added).skip(1);
            costs
                .map(|(entry, added)| (entry.name, entry.targets, median(&added)))
                .collect::<Vec<_>>()
        };
        let each: Vec<_> = std::thread::scope(|scope| {
            let handles: Vec<_> = (0..threads).map(|_| scope.spawn(on_thread)).collect();
            handles
                .into_iter()
                .map(|handle| handle.join().unwrap())
                .collect()
        });
        let mut costs = each[0].clone();
        for (index, cost) in costs.iter_mut().enumerate() {
            cost.2 = each.iter().map(|thread| thread[index].2).sum::<f64>() / threads as f64;
        }
        Self(costs)
    }

    fn of(&self, name: &str) -> f64 {
        self.0.iter().find(|cost| cost.0 == name).unwrap().2
    }

    fn report_host(&self, report: &mut Report) {
        for &(name, targets, nanos) in &self.0 {
            let mut cells = vec![
                ("ns", nanos, targets.nanos),
                ("× baseline", nanos / self.of(BASELINE), targets.host),
            ];
            if let Some(floor) = targets.floor {
                cells.push(("× pair", nanos / self.of(FRESH_PAIR), targets.pair));
                cells.push(("× floor", nanos / self.of(floor), Some(1.2)));
            }
            report.row(name, &cells);
        }
    }

    fn report_shares(&self, report: &mut Report, target: fn(Targets) -> Option<f64>) {
        for &(name, targets, nanos) in &self.0 {
            report.row(
                name,
                &[
                    ("ns", nanos, None),
                    ("× baseline", nanos / self.of(BASELINE), target(targets)),
                ],
            );
        }
    }
}

/// From nothing to an ended span, in a context that gputick has not touched.
fn first_span(report: &mut Report, context: &CudaContext) -> Outcome {
    let stream = context.create_stream()?;
    launch(&stream, Duration::ZERO);
    stream.synchronize()?;
    let mut kept = None;
    let nanos = nanos_of(|| {
        let profiler = Profiler::new(context).unwrap();
        profiler
            .track("bench", &stream)
            .unwrap()
            .span("first")
            .end();
        kept = Some(profiler);
    });
    report.row(
        "then a profiler, a track and a span",
        &[("ms", nanos / 1e6, Some(1.0))],
    );
    Ok(())
}

fn main() -> Outcome {
    let began = Instant::now();
    let (context, card) = driver::open()?;
    let opening = began.elapsed().as_secs_f64();
    let mut report = Report::new(card);
    if report.section("start-up") {
        report.row("the driver and its context", &[("ms", opening * 1e3, None)]);
        first_span(&mut report, &context)?;
    }
    let _clock = Clock::of(&context)?;
    for (kernels, work) in KERNELS {
        if report.section(&format!("host cost, {kernels} kernels")) {
            Costs::measure(&context, 1, 51, |method, _, together| {
                host_nanos(method, together, work)
            })
            .report_host(&mut report);
        }
        if report.section(&format!("device cost, {kernels} kernels")) {
            Costs::measure(&context, 1, 17, |method, stream, _| {
                device_nanos(method, stream, work)
            })
            .report_shares(&mut report, |targets| targets.device);
        }
    }
    for threads in [4, 8] {
        if report.section(&format!("{threads} threads: cost to each, empty kernels")) {
            Costs::measure(&context, threads, 3, |method, _, together| {
                host_nanos(method, together, Duration::ZERO)
            })
            .report_shares(&mut report, |targets| targets.threaded);
        }
    }
    always_on::run(&mut report, &context)?;
    report.finish();
    Ok(())
}
