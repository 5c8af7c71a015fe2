//! How well a profiler says why a step was slow, on the default GPU, against spins of known length.

#[path = "support/report.rs"]
mod report;

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use gputick::export::perfetto::TraceFolder;
use gputick::profiler::{Figure, FlightRecorder, ProfilerBuilder, Trigger};
use gputick::{AnyContext, AnyStream, Context, Device, Profiler, Sampling, Stream, Track};

use crate::report::{Outcome, Report, median, nanos_of, quantile};

const US: Duration = Duration::from_micros(1);
const STEP: Duration = Duration::from_micros(2_400);
const DELAY: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(60);

struct Gpu {
    context: AnyContext,
    stream: AnyStream,
}

impl Gpu {
    fn profile(
        &self,
        set: impl FnOnce(ProfilerBuilder) -> ProfilerBuilder,
    ) -> Outcome<(Profiler, Track)> {
        let profiler = set(Profiler::builder(&self.context).ignore_environment()).build()?;
        let track = profiler.track("main", &self.stream)?;
        Ok((profiler, track))
    }

    /// A span in which the host works for `host`, and then launches a kernel if there is one.
    fn span(
        &self,
        track: &Track,
        label: &str,
        host: Duration,
        kernel: Option<Duration>,
    ) -> Outcome {
        let _span = track.span(label);
        if !host.is_zero() {
            let until = Instant::now() + host;
            while Instant::now() < until {}
        }
        Ok(kernel.map_or(Ok(()), |kernel| self.stream.spin(kernel))?)
    }

    /// How long a stream has work for each span round `kernel`: its time when they run back to back.
    fn work_per_span(&self, kernel: Option<Duration>) -> Outcome<Duration> {
        const SPANS: u32 = 100;
        let (profiler, track) = self.profile(|builder| builder)?;
        let gate = self.stream.gate(PATIENCE)?;
        (0..SPANS).try_for_each(|_| self.span(&track, "kernel", Duration::ZERO, kernel))?;
        gate.open();
        let records = profiler.wait(PATIENCE)?;
        Ok((records[records.len() - 1].timing.end - records[0].timing.start) / SPANS)
    }
}

fn time(figure: Option<Figure>) -> Duration {
    figure.map(Figure::duration).unwrap_or_default()
}

fn starved_streams(report: &mut Report, gpu: &Gpu) -> Outcome {
    for (host, kernel, spans) in [
        (20 * US, None, 5_000),
        (20 * US, Some(2 * US), 5_000),
        (20 * US, Some(8 * US), 5_000),
        (20 * US, Some(18 * US), 5_000),
        (DELAY, Some(STEP), 40),
        (Duration::ZERO, Some(30 * US), 5_000),
    ] {
        let (profiler, track) = gpu.profile(|builder| builder)?;
        (0..spans).try_for_each(|_| gpu.span(&track, "kernel", host, kernel))?;
        profiler.wait(PATIENCE)?;
        let row = profiler.snapshot().rows.swap_remove(1);
        let percent =
            |part: Duration| 100.0 * part.div_duration_f64(time(row.busy) + time(row.idle));
        let proven = percent(time(row.proven_work));
        let kernels = percent(kernel.unwrap_or_default() * spans);
        let had_work = percent(gpu.work_per_span(kernel)? * spans);
        let shortfall = if host.is_zero() {
            ("% not proven", 100.0 - proven, Some(5.0))
        } else {
            ("points below the kernels", kernels - proven, Some(8.0))
        };
        report.row(
            &format!("host {host:?}, kernel {:?}", kernel.unwrap_or_default()),
            &[
                ("% covered", percent(time(row.busy)), None),
                ("% in kernels", kernels, None),
                ("% proven", proven, None),
                shortfall,
                ("points above all work", proven - had_work, Some(0.0)),
            ],
        );
    }
    Ok(())
}

fn stall_or_slow_kernel(report: &mut Report, gpu: &Gpu) -> Outcome {
    let (profiler, track) = gpu.profile(|builder| builder)?;
    for (label, host, kernel) in [
        ("host stall", DELAY, STEP),
        ("slow kernel", Duration::ZERO, STEP + DELAY),
    ] {
        for (host, kernel) in [(Duration::ZERO, STEP); 9]
            .into_iter()
            .chain([(host, kernel)])
        {
            gpu.span(&track, label, host, Some(kernel))?;
            gpu.stream.synchronize()?;
        }
        let slow = profiler.wait(PATIENCE)?[9].clone();
        let millis = |time: Duration| time.as_secs_f64() * 1e3;
        report.row(
            label,
            &[
                ("ms long", millis(slow.timing.duration()), None),
                ("ms of proven work", millis(slow.proven_work), None),
                (
                    "ms on the host",
                    millis(slow.host_end - slow.timing.submit),
                    None,
                ),
            ],
        );
    }
    eprintln!("{}", profiler.snapshot());
    Ok(())
}

/// A prefill of 350 spans and sixteen steps, of which one may be slow.
fn request(gpu: &Gpu, track: &Track, is_slow: bool) -> Outcome {
    const LAYER: [&str; 10] = [
        "norm",
        "q",
        "k",
        "v",
        "rope",
        "attention",
        "out",
        "up",
        "gate",
        "down",
    ];
    let prefill = track.span("prefill");
    for label in LAYER.iter().cycle().take(350) {
        gpu.span(track, label, Duration::ZERO, Some(20 * US))?;
    }
    prefill.end();
    gpu.stream.synchronize()?;
    for step in 0..16 {
        let work = if is_slow && step == 9 {
            STEP + DELAY
        } else {
            STEP
        };
        gpu.span(track, "step", Duration::ZERO, Some(work))?;
        gpu.stream.synchronize()?;
    }
    Ok(())
}

fn slow_steps_on_a_budget(report: &mut Report, gpu: &Gpu) -> Outcome {
    let (folder, (sender, dumped)) = (tempfile::tempdir()?, mpsc::channel());
    let traces = TraceFolder::create(folder.path(), 1 << 30)?;
    let recorder = FlightRecorder::new(move |incident| {
        traces.write(incident)?;
        Ok(sender.send(incident.culprits.len())?)
    });
    let recorder = recorder
        .on(Trigger::new("step", DELAY))
        .at_most_every(Duration::from_millis(50));
    let budget = Sampling::Budget(0.01);
    let setups = [
        gpu.profile(|builder| builder.sampling(Sampling::Off))?,
        gpu.profile(|builder| builder.sampling(budget))?,
        gpu.profile(|builder| builder.sampling(budget).flight_recorder(recorder))?,
    ];

    // Each setup serves for a second at a time, which is long enough for its budget to settle.
    let mut nanos = [0.0; 3];
    for round in 0..3 {
        for setup in (0..3).map(|index| (index + round) % 3) {
            let began = Instant::now();
            (0..20).try_for_each(|index| request(gpu, &setups[setup].1, index % 2 == 0))?;
            nanos[setup] += began.elapsed().as_nanos() as f64;
        }
    }

    for (setup, name) in [(1, "a budget alone"), (2, "with a flight recorder")] {
        let profiler = &setups[setup].0;
        let records = profiler.wait(PATIENCE)?;
        let steps = records.iter().filter(|record| record.label() == "step");
        let slow = steps
            .clone()
            .filter(|step| step.proven_work > DELAY)
            .count() as f64;
        let children = (records.len() - steps.count()) as f64;
        let mut cells = vec![
            (
                "% slower",
                100.0 * (nanos[setup] / nanos[0] - 1.0),
                Some(1.0),
            ),
            (
                "% of prefill spans timed",
                100.0 * children / (60.0 * 351.0),
                None,
            ),
            ("of 30 slow steps not timed", 30.0 - slow, Some(0.0)),
        ];
        if setup == 2 {
            profiler.wait_for_incidents(PATIENCE)?;
            let culprits = dumped.try_iter().sum::<usize>() as f64;
            cells.push(("not dumped", 30.0 - culprits, Some(0.0)));
        }
        report.row(name, &cells);
    }
    Ok(())
}

/// How long each span takes the host, in microseconds, until `is_done`.
fn span_times(gpu: &Gpu, track: &Track, mut is_done: impl FnMut() -> bool) -> Outcome<Vec<f64>> {
    let mut micros = Vec::new();
    while micros.is_empty() || !is_done() {
        let batch = [(); 100].map(|()| nanos_of(|| track.span("serving").end()) / 1e3);
        micros.extend(batch);
        gpu.stream.synchronize()?;
    }
    Ok(micros)
}

fn serving_during_a_dump(report: &mut Report, gpu: &Gpu) -> Outcome {
    let (folder, (sender, dumped)) = (tempfile::tempdir()?, mpsc::channel());
    let traces = TraceFolder::create(folder.path(), 1 << 32)?;
    let recorder = FlightRecorder::new(move |incident| {
        traces.write(incident)?;
        Ok(sender.send(incident.batches().map(<[_]>::len).sum::<usize>())?)
    });
    let recorder = recorder.on(Trigger::new("step", DELAY)).window(PATIENCE);
    let (profiler, track) = gpu.profile(|builder| builder.flight_recorder(recorder))?;
    span_times(gpu, &track, || profiler.counts().delivered > 1_100_000)?;

    gpu.span(&track, "step", Duration::ZERO, Some(STEP + DELAY))?;
    gpu.stream.synchronize()?;
    let mut written = None;
    let dumping = span_times(gpu, &track, || {
        written = dumped.try_recv().ok();
        written.is_some() || profiler.incident_counts().failed > 0
    })?;
    let written = written.ok_or("the dump failed")?;
    let (copying, copied) = thread::scope(|scope| {
        let copy = scope.spawn(|| black_box(profiler.recent()).len());
        (span_times(gpu, &track, || copy.is_finished()), copy.join())
    });

    for (name, records, during) in [
        ("writing a trace", written, dumping),
        ("recent()", copied.unwrap(), copying?),
    ] {
        let mut batches = 1..during.len() / 100;
        let otherwise = span_times(gpu, &track, || batches.next().is_none())?;
        let [longest, usual_longest] = [&during, &otherwise].map(|it| quantile(it, 1.0));
        report.row(
            name,
            &[
                ("records", records as f64, None),
                ("spans meanwhile", during.len() as f64, None),
                (
                    "µs more, median",
                    median(&during) - median(&otherwise),
                    None,
                ),
                ("µs, p99.99", quantile(&during, 0.9999), None),
                ("µs at most", longest, None),
                (
                    "µs more than otherwise",
                    longest - usual_longest,
                    Some(100.0),
                ),
            ],
        );
    }
    Ok(())
}

fn main() -> Outcome {
    type Section = fn(&mut Report, &Gpu) -> Outcome;
    let sections: [(&str, Section); 4] = [
        (
            "starved: proven work with a span on each launch",
            starved_streams,
        ),
        (
            "cause: a 2.4 ms step that is 5 ms late",
            stall_or_slow_kernel,
        ),
        (
            "budget: requests of a prefill and sixteen steps, at 1%",
            slow_steps_on_a_budget,
        ),
        (
            "dump: span calls while a million records are taken",
            serving_during_a_dump,
        ),
    ];
    let device = gputick::default_device()?;
    let context = device.context()?;
    let stream = context.create_stream()?;
    // The first spin loads its kernel.
    stream.spin(US)?;
    stream.synchronize()?;

    let (mut report, gpu) = (
        Report::new(device.info().to_string()),
        Gpu { context, stream },
    );
    for (title, section) in sections {
        if report.section(title) {
            section(&mut report, &gpu)?;
        }
    }
    report.finish();
    Ok(())
}
