//! A simulated inference service whose GPU times Prometheus can scrape.
//!
//! ```sh
//! cargo run -p gputick-export --features metrics --example prometheus [ADDRESS]
//! curl http://127.0.0.1:9464/metrics
//! ```

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use gputick_core::{Collector, Context, Profiler, Sampling, Stream};
use gputick_export::metrics::{BUCKETS, MetricsExporter};
use gputick_mock::{Config, Simulator, Time};
use metrics_exporter_prometheus::PrometheusBuilder;

fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1);
    let address: SocketAddr = address.as_deref().unwrap_or("127.0.0.1:9464").parse()?;
    PrometheusBuilder::new()
        .with_http_listener(address)
        .set_buckets(BUCKETS)?
        .install()?;

    let mut config = Config::cuda();
    config.time = Time::Real;
    let context = Simulator::new(config).context(0)?;
    let stream = context.create_stream()?;

    let profiler = Profiler::builder(&context)
        .sampling(Sampling::Rate(0.25))
        .build()?;
    let track = profiler.track("decode", &stream)?;
    let collector = Collector::spawn(Duration::from_millis(100))?;
    let (mut metrics, source) = (MetricsExporter::new(), profiler.clone());
    collector.collect_from(&profiler, move |records| {
        metrics.export(records, source.counts());
    });

    println!("Serving simulated GPU times at http://{address}/metrics. Stop with Ctrl-C.");
    loop {
        let span = track.span("attention");
        stream.launch(Duration::from_micros(1_500))?;
        let span = span.next("mlp");
        stream.launch(Duration::from_millis(3))?;
        span.end();
        stream.synchronize()?;
    }
}
