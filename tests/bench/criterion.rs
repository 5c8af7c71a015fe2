use std::fs;

use criterion::Criterion;
use gputick::bench::Candidate;
use gputick::criterion::BenchGpu;
use gputick::mock::Config;

use crate::{bench_on, launch, micros, millis};

#[test]
fn criterion_reports_the_net_time() {
    let folder = tempfile::tempdir().unwrap();
    let mut criterion = Criterion::default()
        .output_directory(folder.path())
        .warm_up_time(millis(50))
        .measurement_time(millis(100))
        .sample_size(10)
        .nresamples(1_001);
    let mut bench = bench_on(Config::cuda()).1;
    let candidate = Candidate::new("kernel", launch(micros(10)));
    (criterion.benchmark_group("gpu")).bench_gpu(&mut bench, candidate);

    let estimates = fs::read(
        folder
            .path()
            .join("gpu/kernel (simulated)/new/estimates.json"),
    );
    let estimates: serde_json::Value = serde_json::from_slice(&estimates.unwrap()).unwrap();
    let nanos = estimates["median"]["point_estimate"].as_f64().unwrap();
    assert!((nanos - 10_000.0).abs() < 40.0, "{nanos}");
}
