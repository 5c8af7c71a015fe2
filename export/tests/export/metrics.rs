use std::collections::HashMap;

use gputick_core::profiler::{Counts, Limits};
use gputick_core::{Record, Sampling};
use gputick_export::metrics::{BUCKETS, MetricsExporter};
use gputick_mock::Config;
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::rig::{HOSTILE, Rig};

/// What Prometheus would read after `action`, while what that returns is alive.
pub(crate) fn scrape<T>(action: impl FnOnce() -> T) -> HashMap<String, f64> {
    let recorder = PrometheusBuilder::new()
        .set_buckets(BUCKETS)
        .unwrap()
        .build_recorder();
    let _alive = metrics::with_local_recorder(&recorder, action);
    let text = recorder.handle().render();
    let samples = text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    samples
        .map(|line| line.rsplit_once(' ').unwrap())
        .map(|(name, value)| (name.to_owned(), value.parse().unwrap()))
        .collect()
}

pub(crate) fn series(metric: &str, label: &str, more: &str) -> String {
    format!(
        r#"gputick_{metric}{{device="mock:0",track="decode",label="{label}",simulated="true"{more}}}"#
    )
}

fn export(exporter: &mut MetricsExporter, rig: &Rig) {
    exporter.export(&rig.records(), rig.profiler.counts());
}

#[test]
fn histograms_hold_each_span_and_labels_stay_text() {
    let rig = Rig::new(Config::ideal());
    for _ in 0..100 {
        rig.span(HOSTILE, 1_499);
    }
    rig.track.timestamp("logits");
    let samples = scrape(|| export(&mut MetricsExporter::new(), &rig));

    let escaped = "a \\\"quoted\\\"\\nline\\\\ \u{1b}[2J\t注意 🚀";
    assert_eq!(
        samples[&series("duration_seconds_count", escaped, "")] as u64,
        100
    );
    assert!((samples[&series("duration_seconds_sum", escaped, "")] - 149_900e-9).abs() < 1e-12);
    assert_eq!(
        samples[&series("queue_delay_seconds_count", "logits", "")] as u64,
        1
    );
    let instants = samples.get(&series("duration_seconds_count", "logits", ""));
    assert!(
        instants.is_none_or(|&count| count < 1.0),
        "a timestamp has no duration"
    );
}

#[test]
fn histograms_estimate_all_spans_as_the_sampling_rate_changes() {
    let rig = Rig::new(Config::ideal());
    let samples = scrape(|| {
        let mut exporter = MetricsExporter::new();
        for (rate, nanos) in [(0.7, 3_000), (0.08, 300_000)] {
            rig.profiler.set_sampling(Sampling::Rate(rate)).unwrap();
            for _ in 0..20_000 {
                rig.span("mlp", nanos);
            }
            export(&mut exporter, &rig);
        }
    });
    for (name, more, truth) in [
        ("duration_seconds_count", "", 40_000.0),
        ("duration_seconds_bucket", r#",le="0.000005""#, 20_000.0),
        ("duration_seconds_sum", "", 20_000.0 * 303e-6),
    ] {
        let estimate = samples[&series(name, "mlp", more)];
        assert!(
            (estimate / truth - 1.0).abs() < 0.05,
            "{name}: {estimate}, not {truth}"
        );
    }
}

#[test]
fn the_counters_of_two_profilers_add_up() {
    let mut limits = Limits::default();
    limits.pending_spans = 4;
    let rigs = [(); 2].map(|()| Rig::with(Config::cuda(), |builder| builder.limits(limits)));
    let samples = scrape(|| {
        rigs.each_ref().map(|rig| {
            let mut exporter = MetricsExporter::new();
            (0..10).for_each(|_| rig.span("mlp", 1_000_000));
            export(&mut exporter, rig);
            rig.track.span("mlp").abandon();
            let _open = rig.track.span("open");
            export(&mut exporter, rig);
            exporter
        })
    });
    for (outcome, count) in [
        ("delivered", 8),
        ("dropped", 12),
        ("abandoned", 2),
        ("failed", 0),
    ] {
        assert_eq!(
            samples[&format!(r#"gputick_spans_total{{outcome="{outcome}"}}"#)] as u64,
            count
        );
    }
    assert_eq!(samples["gputick_spans_pending"] as u64, 2);
}

#[test]
fn a_flood_of_ids_costs_only_the_flood_its_own_series() {
    let samples = scrape(|| {
        let mut exporter = MetricsExporter::new();
        for thousand in 0..20 {
            let rig = Rig::new(Config::ideal());
            for id in thousand * 1_000..(thousand + 1) * 1_000 {
                rig.span(&format!("request {id:x}-7f"), 1_000);
            }
            export(&mut exporter, &rig);
        }
        let rig = Rig::new(Config::ideal());
        rig.span("later", 1_000);
        export(&mut exporter, &rig);
    });
    let count = |label| samples[&series("duration_seconds_count", label, "")] as u64;
    assert_eq!((count("request 0-7f"), count("later")), (1, 1));
    assert!(count("request *-*") > 10_000);
    let counts = samples.iter();
    let counts = counts.filter(|(name, _)| name.starts_with("gputick_duration_seconds_count"));
    assert_eq!(counts.map(|(_, count)| *count as u64).sum::<u64>(), 20_001);
}

#[test]
fn records_that_the_exporter_never_got_are_counted() {
    let mut counts = Counts::default();
    counts.unclaimed = 3;
    let samples = scrape(|| {
        let mut exporter = MetricsExporter::new();
        (0..2).for_each(|_| exporter.export(&[] as &[Record], counts));
    });
    assert_eq!(samples["gputick_records_unclaimed_total"] as u64, 3);
}
