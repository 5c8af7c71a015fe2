//! Durations and placement on a real GPU, beside a timer with one base event.
//!
//! It runs for 70 s, or for `EXACTNESS_SECONDS`.

#[path = "../support/driver.rs"]
mod driver;
mod oracle;
#[path = "../support/report.rs"]
mod report;

use std::time::{Duration, Instant};

use gputick::backend::{HostClock, SystemClock};
use gputick::cuda::CudaStream;
use gputick::profiler::{Detail, Twin};
use gputick::{Clock, Context, Profiler, Stream, Track};

use crate::driver::BareEvent;
use crate::oracle::{Offset, Oracle};
use crate::report::{Outcome, Report, median, quantile};

const KERNEL: Duration = Duration::from_micros(10);
const PATIENCE: Duration = Duration::from_secs(2);

struct Timers {
    stream: CudaStream,
    profiler: Profiler,
    track: Track,
    /// The baseline's one base event, and its host time in nanoseconds.
    base: (BareEvent, f64),
}

/// One comparison with the oracle, in microseconds.
struct Placement {
    uncertainty: f64,
    error: f64,
    oracle_uncertainty: f64,
}

impl Timers {
    /// Microseconds of 4,000 gated kernels each, by gputick and by the baseline.
    fn durations(&self) -> Outcome<[Vec<f64>; 2]> {
        // The first batch wakes the device.
        self.batch()?;
        let mut all = [Vec::new(), Vec::new()];
        for _ in 0..20 {
            for (all, batch) in all.iter_mut().zip(self.batch()?) {
                all.extend(batch);
            }
        }
        Ok(all)
    }

    fn batch(&self) -> Outcome<[Vec<f64>; 2]> {
        let gate = self.stream.gate(PATIENCE)?;
        for _ in 0..200 {
            let _span = self.track.span("kernel");
            self.stream.spin(KERNEL)?;
        }
        gate.open();
        let records = self.profiler.wait(PATIENCE)?;
        let ours = records
            .iter()
            .map(|record| record.timing.duration().as_secs_f64() * 1e6);

        let pairs: Vec<_> = (0..200)
            .map(|_| [BareEvent::new(), BareEvent::new()])
            .collect();
        let gate = self.stream.gate(PATIENCE)?;
        for [start, end] in &pairs {
            start.record(&self.stream);
            self.stream.spin(KERNEL)?;
            end.record(&self.stream);
        }
        gate.open();
        self.stream.synchronize()?;
        let theirs = pairs
            .iter()
            .map(|[start, end]| (self.baseline(end) - self.baseline(start)) / 1e3);
        Ok([ours.collect(), theirs.collect()])
    }

    fn baseline(&self, event: &BareEvent) -> f64 {
        self.base.1 + f64::from(event.since(&self.base.0)) * 1e6
    }

    /// A span round the oracle's kernel, and the baseline's error in microseconds.
    fn by_events(&self, oracle: &Oracle) -> Outcome<(Placement, f64)> {
        let after = BareEvent::new();
        oracle.reset();
        let gate = self.stream.gate(PATIENCE)?;
        let span = self.track.span("oracle");
        oracle.launch(&self.stream)?;
        span.end();
        after.record(&self.stream);
        gate.open();
        let offset = oracle.question()?;
        let placement = self.compare(oracle, offset)?;
        let [_, ended] = oracle.ran(offset);
        Ok((placement, (self.baseline(&after) - ended as f64) / 1e3))
    }

    /// Stamps round the oracle's kernel, which is the one node of `twin`.
    fn by_stamps(&self, oracle: &Oracle, twin: &mut Twin) -> Outcome<Placement> {
        oracle.reset();
        twin.launch()?;
        self.compare(oracle, oracle.question()?)
    }

    /// The record is a few microseconds longer than the kernel, and how that is split between its
    /// ends is unknown, which adds to the oracle's uncertainty.
    fn compare(&self, oracle: &Oracle, offset: Offset) -> Outcome<Placement> {
        self.stream.synchronize()?;
        let records = self.profiler.wait(PATIENCE)?;
        let timing = records.first().ok_or("the record was lost")?.timing;
        let [began, ended] = oracle.ran(offset);
        let margin = ((timing.end - timing.start).as_nanos() as i64 - (ended - began)) / 2;
        Ok(Placement {
            uncertainty: timing.uncertainty.as_secs_f64() * 1e6,
            error: (timing.start.as_nanos() as i64 - (began - margin)) as f64 / 1e3,
            oracle_uncertainty: (margin.abs() + offset.error) as f64 / 1e3,
        })
    }
}

fn report_durations(report: &mut Report, early: &[Vec<f64>; 2], late: &[Vec<f64>; 2]) {
    report.section("a gated 10 µs kernel: median, and spread from the 5th to the 95th percentile");
    let spread = |micros: &[f64]| quantile(micros, 0.95) - quantile(micros, 0.05);
    for (index, (timer, target)) in [("gputick", Some(0.1)), ("baseline", None)]
        .into_iter()
        .enumerate()
    {
        let (early, late) = (&early[index], &late[index]);
        for (when, micros) in [("at start-up", early), ("at the end", late)] {
            let cells = [
                ("µs median", median(micros), None),
                ("µs spread", spread(micros), None),
            ];
            report.row(&format!("{timer}, {when}"), &cells);
        }
        let change = |figure: fn(&[f64]) -> f64| (figure(late) - figure(early)).abs();
        let cells = [
            ("µs median", change(median), target),
            ("µs spread", change(spread), target),
        ];
        report.row(&format!("{timer}, change"), &cells);
    }
}

fn report_spread(report: &mut Report, name: &str, micros: &[f64], target: Option<f64>) {
    let [median, most, worst] = [0.5, 0.99, 1.0].map(|share| quantile(micros, share));
    let cells = [
        ("µs median", median, None),
        ("µs p99", most, None),
        ("µs worst", worst, target),
    ];
    report.row(name, &cells);
}

/// Returns how many placements the oracle contradicts.
fn report_placements(report: &mut Report, markers: &str, placements: &[Placement]) -> usize {
    let count = placements.len();
    report.section(&format!(
        "placement of {count} pairs of {markers} against the oracle"
    ));
    let mut row = |name, figure: fn(&Placement) -> f64, target| {
        let micros: Vec<_> = placements.iter().map(figure).collect();
        report_spread(report, name, &micros, target);
    };
    row("stated bound", |span| span.uncertainty, Some(5.0));
    row("distance from the oracle", |span| span.error.abs(), None);
    row(
        "the same, less the bound",
        |span| span.error.abs() - span.uncertainty,
        Some(0.0),
    );
    row(
        "the oracle's own uncertainty",
        |span| span.oracle_uncertainty,
        None,
    );
    let wide = placements
        .iter()
        .filter(|span| span.uncertainty > 5.0)
        .count();
    report.row("bounds above 5 µs", &[("spans", wide as f64, None)]);
    let is_wrong =
        |span: &&Placement| span.error.abs() > span.uncertainty + span.oracle_uncertainty;
    placements.iter().filter(is_wrong).count()
}

fn main() -> Outcome {
    let seconds = std::env::var("EXACTNESS_SECONDS").map_or(Ok(70), |text| text.parse())?;
    let (context, card) = driver::open()?;
    let _current = context.enter()?;
    let mut report = Report::new(card);
    let stream = context.create_stream()?;
    let oracle = Oracle::new(&context)?;
    stream.spin(KERNEL)?;
    stream.synchronize()?;

    let base = BareEvent::new();
    base.record(&stream);
    base.synchronize();
    let base = (base, SystemClock.now().as_nanos() as f64);
    let profiler = Profiler::builder(&context).ignore_environment().build()?;
    let track = profiler.track("bench", &stream)?;
    let timers = Timers {
        stream,
        profiler,
        track,
        base,
    };

    let graphs = timers.stream.graphs()?;
    graphs.begin_capture()?;
    oracle.launch(&timers.stream)?;
    let mut twin = (timers.track).twin("oracle", &*graphs.end_capture()?, Detail::Spans)?;

    let began = Instant::now();
    let early = timers.durations()?;
    let (mut events, mut stamps, mut baseline_errors) = (Vec::new(), Vec::new(), Vec::new());
    while began.elapsed().as_secs() < seconds {
        let (placement, baseline_error) = timers.by_events(&oracle)?;
        events.push(placement);
        baseline_errors.push(baseline_error.abs());
        stamps.push(timers.by_stamps(&oracle, &mut twin)?);
        // From 1 to 250 ms, so that calibrations of every age are met.
        std::thread::sleep(Duration::from_millis(250.min(1 << (events.len() % 9))));
    }
    report_durations(&mut report, &early, &timers.durations()?);
    let mut contradicted = report_placements(&mut report, "events", &events);
    report_spread(
        &mut report,
        "baseline's distance from the oracle",
        &baseline_errors,
        None,
    );
    contradicted += report_placements(&mut report, "stamps", &stamps);
    let clock = Clock::of(&context)?.now()?;
    report.row(
        "drift",
        &[
            ("ppm", clock.drift_ppm, None),
            ("ppm bound", clock.drift_uncertainty_ppm, None),
        ],
    );
    report.finish();
    assert_eq!((contradicted, timers.profiler.counts().failed), (0, 0));
    Ok(())
}
