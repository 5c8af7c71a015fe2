use serde_json::Value;

use crate::{assert_has, gputick, json, keys, on_chosen_backend, text};

fn status<'a>(document: &'a Value, name: &str) -> Option<&'a str> {
    let mut checks = document["checks"].as_array()?.iter();
    checks.find(|check| check["name"] == name)?["status"].as_str()
}

#[test]
fn json_has_every_check_with_a_sentence() {
    let document = json(&mut gputick("doctor --backend mock --json"));
    assert_eq!(keys(&document), "backend checks simulated");
    assert_eq!(document["simulated"], true);
    for check in document["checks"].as_array().unwrap() {
        assert_eq!(keys(check), "detail name status");
        assert_has(check["detail"].as_str().unwrap(), " ");
    }
    for name in [
        "tick",
        "marker-cost",
        "drift",
        "error-bound",
        "order",
        "null-stream",
        "hardware-queues",
        "zero-range",
        "one-timeline",
        "known-duration",
        "graph-twin",
    ] {
        assert_eq!(status(&document, name), Some("pass"), "{name}");
    }
    assert_eq!(status(&document, "event-reuse"), None);
}

#[test]
fn all_adds_the_contracts() {
    let document = json(&mut gputick("doctor --backend mock --all --json"));
    assert_eq!(status(&document, "event-reuse"), Some("pass"));
}

#[test]
fn one_device_skips_the_timeline() {
    let text = text(&mut gputick("doctor --backend mock:1"));
    assert_has(&text, "figures are simulated");
    assert_has(&text, "skip  one-timeline");
    assert_has(&text, "0 warned, 0 failed, 1 skipped");
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_can_be_trusted() {
    let document = json(&mut on_chosen_backend("doctor --json"));
    assert_eq!(document["simulated"], false);
    assert_eq!(status(&document, "order"), Some("pass"));
}
