//! gputick's own time, over a backend that does nothing. It needs no GPU.

mod null;
mod queues;
#[path = "../support/report.rs"]
mod report;
mod spans;

use std::time::{Duration, Instant};

use crate::report::{Report, median, nanos_of, quantile};

/// Times `batch` again and again, and gives nanoseconds per each of its `items`.
fn samples(items: usize, mut batch: impl FnMut()) -> Vec<f64> {
    // Short batches are timed several at a time, so that the clock's own cost does not count.
    let repeats = 2_000_usize.div_ceil(items);
    let began = Instant::now();
    let mut nanos = Vec::new();
    while nanos.len() < 10 || began.elapsed() < Duration::from_millis(150) {
        nanos.push(nanos_of(|| (0..repeats).for_each(|_| batch())) / (repeats * items) as f64);
    }
    nanos
}

/// The lower quartile of [`samples`], which other programs on the machine disturb little.
fn quickest(items: usize, batch: impl FnMut()) -> f64 {
    quantile(&samples(items, batch), 0.25)
}

/// The median of [`samples`] over `threads` threads that run at once.
fn on_threads(threads: usize, items: usize, batch: impl Fn(usize) + Sync) -> f64 {
    let batch = &batch;
    std::thread::scope(|scope| {
        let spawn = |thread| scope.spawn(move || samples(items, || batch(thread)));
        let handles: Vec<_> = (0..threads).map(spawn).collect();
        median(
            &handles
                .into_iter()
                .flat_map(|handle| handle.join().unwrap())
                .collect::<Vec<_>>(),
        )
    })
}

fn main() {
    let mut report = Report::new("a backend that does nothing");
    if report.section("spans, by interface") {
        spans::interfaces(&mut report);
    }
    if report.section("separate spans, by size") {
        spans::scaling(&mut report);
    }
    if report.section("queue commands, submitted and read") {
        queues::run(&mut report);
    }
    if report.section("results") {
        spans::results(&mut report);
    }
    if report.section("futures") {
        spans::futures(&mut report);
    }
    report.finish();
}
