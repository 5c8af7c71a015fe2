use gputick::Stream;
use gputick::bench::{Candidate, Comparison};
use gputick::mock::{Config, MockStream};
use serde_json::json;

use crate::{bench_on, micros};

fn comparison(tiles: &[(&str, u64)]) -> Comparison<&'static str> {
    let mut candidates: Vec<_> = (tiles.iter())
        .map(|&(name, length)| {
            let work = move |stream: &MockStream| match length {
                0 => Err("no \"kernel\"\x1b"),
                _ => stream.spin(micros(length)).map_err(|_| "the mock failed"),
            };
            Candidate::new(name, work).operations(1_000_000)
        })
        .collect();
    bench_on(Config::ideal())
        .1
        .compare(&mut candidates)
        .unwrap()
}

#[test]
fn the_table_is_sorted_shows_ties_and_keeps_names_as_text() {
    let table = comparison(&[
        ("slow", 25),
        ("broken", 0),
        ("a", 10),
        ("b\x1b[2J", 10),
        ("mid", 20),
    ])
    .to_string();
    let (lines, footer) = table.rsplit_once('\n').unwrap();
    let expected = r#"
place       net µs         ±    ratio           rate  verdict  candidate
   =1       10.000     0.000   1.000×  100.0 GFLOP/s  tied     a
   =1       10.000     0.000   1.000×  100.0 GFLOP/s  tied     b\u{1b}[2J
    3       20.000     0.001   2.000×   50.0 GFLOP/s  slower   mid
    4       25.000     0.001   2.500×   40.0 GFLOP/s  slower   slow
    -            -         -        -                 failed   broken
        error: no "kernel"\u{1b}"#;
    assert_eq!(lines, expected.trim_start(), "\n{table}");
    assert!(footer.starts_with("warm, at 95% confidence") && footer.ends_with("(simulated)"));
    assert!(
        comparison(&[("a", 20), ("b", 10)])
            .to_string()
            .contains("best     b")
    );
}

#[test]
fn a_comparison_serializes_as_its_ranking() {
    let mut json =
        serde_json::to_value(comparison(&[("broken", 0), ("slow", 20), ("fast", 10)])).unwrap();
    for line in json["ranking"].as_array_mut().unwrap() {
        line["measurement"] = line["measurement"]["net_ns"].clone();
    }
    let ranking = json!([
        {"index": 2, "name": "fast", "place": 1, "ratio": 1.0, "verdict": "indistinguishable", "error": null, "measurement": 10_000},
        {"index": 1, "name": "slow", "place": 2, "ratio": 2.0, "verdict": "slower", "error": null, "measurement": 20_000},
        {"index": 0, "name": "broken", "place": null, "ratio": null, "verdict": "failed", "error": "no \"kernel\"\x1b", "measurement": null},
    ]);
    assert_eq!(json, json!({"fastest": 2, "ranking": ranking}));
}
