//! What each exporter costs per span, in CPU time of the whole process, and how its memory grows.
//!
//! It fails if a trace takes fewer than a million spans a second, or its memory grows, or if OTLP
//! loses spans to a healthy collector.

use std::error::Error;
use std::time::{Duration, Instant};
use std::{io, thread};

use gputick_core::profiler::Counts;
use gputick_core::{Context, Profiler, Record, Track};
use gputick_export::metrics::{BUCKETS, MetricsExporter};
use gputick_export::opentelemetry::OtlpExporter;
use gputick_export::perfetto::TraceWriter;
use gputick_mock::{MockStream, Simulator};
use metrics_exporter_prometheus::PrometheusBuilder;
use rustix::time::{ClockId, clock_gettime};
use tiny_http::{Response, Server};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const BATCH: usize = 10_000;
const STREAMS: usize = 8;
/// A parent and its children.
const STEP: usize = 10;
const MIB: f64 = (1 << 20) as f64;

/// A service's spans: nested, with two values each, under many labels, on several streams.
struct Workload {
    profiler: Profiler,
    streams: Vec<(MockStream, Track)>,
    labels: Vec<String>,
    steps: usize,
}

impl Workload {
    fn new(labels: usize) -> Result<Self> {
        let context = Simulator::default().context(0)?;
        let profiler = Profiler::new(&context)?;
        let mut streams = Vec::new();
        for index in 0..STREAMS {
            let stream = context.create_stream()?;
            let track = profiler.track(&format!("stream {index}"), &stream)?;
            streams.push((stream, track));
        }
        Ok(Self {
            profiler,
            streams,
            labels: (0..labels)
                .map(|index| format!("layer {index} attention"))
                .collect(),
            steps: 0,
        })
    }

    fn submit_batch(&mut self) -> Result<()> {
        for _ in 0..BATCH / STEP {
            self.steps += 1;
            let (stream, track) = &self.streams[self.steps % STREAMS];
            let _step = track.span("step");
            for child in 1..STEP {
                let span =
                    track.span(&self.labels[(self.steps * STEP + child) % self.labels.len()]);
                span.set("batch", self.steps);
                span.set("bytes", 1_u64 << 20);
                stream.launch(Duration::from_micros(10))?;
            }
        }
        Ok(())
    }
}

struct Cost {
    nanos_per_span: f64,
    /// Of resident memory, from a tenth of the way through to the end.
    growth_mib: f64,
}

fn measure(
    name: &str,
    labels: usize,
    spans: usize,
    mut export: impl FnMut(&[Record]) -> Result<()>,
) -> Result<Cost> {
    let mut workload = Workload::new(labels)?;
    let batches = spans / BATCH;
    let (mut spent, mut warm) = (Duration::ZERO, 0.0);
    for batch in 0..batches {
        workload.submit_batch()?;
        let records = workload.profiler.wait(Duration::from_secs(60))?;
        assert_eq!(records.len(), BATCH);
        let before = clock_gettime(ClockId::ProcessCPUTime);
        export(&records)?;
        spent += Duration::try_from(clock_gettime(ClockId::ProcessCPUTime) - before)?;
        if batch == batches / 10 {
            warm = resident_mib()?;
        }
    }
    let cost = Cost {
        nanos_per_span: spent.as_nanos() as f64 / spans as f64,
        growth_mib: resident_mib()? - warm,
    };
    println!(
        "| {name} | {labels} | {spans} | {:.0} | {:.2} | {:+.1} |",
        cost.nanos_per_span,
        1e3 / cost.nanos_per_span,
        cost.growth_mib
    );
    Ok(cost)
}

fn resident_mib() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let kib: f64 = field
        .ok_or("no VmRSS")?
        .trim_end_matches("kB")
        .trim()
        .parse()?;
    Ok(kib * 1024.0 / MIB)
}

fn perfetto(labels: usize) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let mut trace = TraceWriter::create(file.path())?;
    let spans = 10_000_000;
    let cost = measure("perfetto, to a file", labels, spans, |records| {
        Ok(trace.write(records)?)
    })?;
    eprintln!(
        "({} bytes a span)",
        file.as_file().metadata()?.len() / spans as u64
    );
    if cost.nanos_per_span > 1_000.0 || cost.growth_mib > 1.0 {
        return Err("a trace must take a million spans a second, in constant memory".into());
    }
    Ok(())
}

fn prometheus(labels: usize) -> Result<Cost> {
    let recorder = PrometheusBuilder::new()
        .set_buckets(BUCKETS)?
        .build_recorder();
    let _current = metrics::set_default_local_recorder(&recorder);
    let (mut exporter, mut batches) = (MetricsExporter::new(), 0);
    measure(
        "metrics, to Prometheus's recorder",
        labels,
        2_000_000,
        |records| {
            exporter.export(records, Counts::default());
            batches += 1;
            if batches % 10 == 0 {
                recorder.handle().run_upkeep();
            }
            Ok(())
        },
    )
}

fn formatted_events(labels: usize) -> Result<Cost> {
    let subscriber = tracing_subscriber::fmt().with_writer(io::sink).finish();
    let _current = tracing::subscriber::set_default(subscriber);
    measure("tracing, formatted as text", labels, 1_000_000, |records| {
        gputick_export::tracing::emit(records);
        Ok(())
    })
}

/// An exporter to a collector on loopback, which accepts each request after `latency`.
fn healthy_collector(latency: Duration) -> Result<OtlpExporter> {
    let server = Server::http("127.0.0.1:0")?;
    let endpoint = format!("http://{}/v1/traces", server.server_addr());
    thread::spawn(move || {
        for request in server.incoming_requests() {
            thread::spawn(move || {
                thread::sleep(latency);
                request.respond(Response::empty(200))
            });
        }
    });
    Ok(OtlpExporter::with_endpoint(&endpoint)?)
}

/// Offers `batch` spans `rounds` times, at 100,000 a second, to a collector 20 ms away.
fn otlp_keeps_up(batch: usize, rounds: u32) -> Result<()> {
    let mut workload = Workload::new(10)?;
    workload.submit_batch()?;
    let records = workload.profiler.wait(Duration::from_secs(60))?;
    let records: Vec<_> = records.iter().cycle().take(batch).cloned().collect();
    let exporter = healthy_collector(Duration::from_millis(20))?;
    let (began, period) = (Instant::now(), Duration::from_micros(10) * batch as u32);
    let mut most_queued = 0;
    for round in 0..rounds {
        thread::sleep((period * round).saturating_sub(began.elapsed()));
        exporter.export(&records);
        most_queued = most_queued.max(exporter.delivery().queued);
    }
    exporter.flush()?;
    println!(
        "OTLP took {rounds} × {batch} spans in {:.1?}, with at most {most_queued} queued",
        began.elapsed()
    );
    Ok(())
}

fn otlp(labels: usize) -> Result<Cost> {
    let exporter = healthy_collector(Duration::ZERO)?;
    let spans = 500_000;
    let cost = measure(
        "opentelemetry, sent over loopback",
        labels,
        spans,
        |records| {
            exporter.export(records);
            Ok(exporter.flush()?)
        },
    )?;
    assert_eq!(exporter.delivery().exported, spans as u64);
    Ok(cost)
}

fn main() -> Result<()> {
    println!("| Exporter | Labels | Spans | ns a span | Million a second | Growth, MiB |");
    println!("|---|---|---|---|---|---|");
    perfetto(10)?;
    perfetto(2_000)?;
    prometheus(10)?;
    prometheus(2_000)?;
    formatted_events(10)?;
    otlp(10)?;
    otlp_keeps_up(BATCH, 100)?;
    otlp_keeps_up(1_000_000, 1)
}
