//! A real Prometheus scrapes the example.

use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A loopback address on which nothing listens.
pub(crate) fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
}

/// The one sample that `expression` gives, once there is one.
fn sample(server: SocketAddr, expression: &str) -> (Value, f64) {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        let output = Command::new("promtool")
            .args([
                "query",
                "instant",
                "-o",
                "json",
                &format!("http://{server}"),
                expression,
            ])
            .output()
            .unwrap();
        let samples: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap_or_default();
        if let [sample] = &samples[..] {
            let value = sample["value"][1].as_str().unwrap().parse().unwrap();
            return (sample["metric"].clone(), value);
        }
        assert!(
            Instant::now() < deadline,
            "no sample of {expression}: {output:?}"
        );
        std::thread::sleep(Duration::from_millis(500));
    }
}

#[test]
#[ignore = "needs prometheus and promtool"]
fn prometheus_scrapes_the_example() {
    let (target, server) = (free_address(), free_address());
    let mut example = Command::new(env!("CARGO"));
    example.args([
        "run",
        "--quiet",
        "--all-features",
        "--example",
        "prometheus",
    ]);
    let _example = Running(example.arg(target.to_string()).spawn().unwrap());

    let folder = tempfile::tempdir().unwrap();
    let job = json!({"job_name": "gpu", "scrape_interval": "1s", "static_configs": [{"targets": [target.to_string()]}]});
    std::fs::write(
        folder.path().join("config.yml"),
        json!({"scrape_configs": [job]}).to_string(),
    )
    .unwrap();
    let prometheus = Command::new("prometheus")
        .args(["--config.file=config.yml", "--storage.tsdb.path=data"])
        .arg(format!("--web.listen-address={server}"))
        .current_dir(&folder)
        .stderr(Stdio::null())
        .spawn();
    let _prometheus = Running(prometheus.unwrap());

    let median = r#"histogram_quantile(0.5, gputick_duration_seconds_bucket{label="mlp"}) > 0"#;
    let (labels, seconds) = sample(server, median);
    assert_eq!(labels["device"], "mock:0");
    assert_eq!(labels["simulated"], "true");
    assert!(
        (2e-3..5e-3).contains(&seconds),
        "3 ms of work read as {seconds} s"
    );

    let weight =
        r#"sum(gputick_duration_seconds_count) / sum(gputick_spans_total{outcome="delivered"})"#;
    assert!((sample(server, weight).1 - 4.0).abs() < 0.5);
}
