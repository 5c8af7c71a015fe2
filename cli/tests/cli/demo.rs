use serde_json::Value;

use crate::{assert_has, failure, gputick, json, keys, on_chosen_backend, text};

/// Checks the form of the JSON, and that each chunk's stages ran in order.
fn assert_pipeline(document: &Value) {
    assert_eq!(keys(document), "backend simulated spans");
    let spans = document["spans"].as_array().unwrap();
    let nanos = |span: &Value, field: &str| span[&format!("{field}_ns")].as_u64().unwrap();
    for span in spans {
        let fields = "device end_ns name start_ns stream submit_ns uncertainty_ns";
        assert_eq!(keys(span), fields);
        assert!(
            ["submit", "start", "end"]
                .map(|it| nanos(span, it))
                .is_sorted()
        );
    }

    let stages = [
        ("upload", "copy"),
        ("kernel", "compute"),
        ("download", "copy"),
    ];
    let stages = stages.map(|(name, stream)| {
        let named: Vec<_> = spans.iter().filter(|span| span["name"] == name).collect();
        assert_eq!(named.len(), 3);
        assert!(named.iter().all(|span| span["stream"] == stream));
        named
    });
    for pair in stages.windows(2) {
        for (first, second) in pair[0].iter().zip(&pair[1]) {
            let slack = nanos(first, "uncertainty") + nanos(second, "uncertainty");
            assert!(nanos(first, "end") <= nanos(second, "start") + slack);
        }
    }
}

#[test]
fn json_has_the_pipeline_and_is_marked_simulated() {
    let document = json(&mut gputick("demo --backend mock:1 --json"));
    assert_pipeline(&document);
    assert_eq!(document["backend"], "mock");
    assert_eq!(document["simulated"], true);
    assert_eq!(document["spans"][0]["device"], 1);
}

#[test]
fn text_has_a_bar_for_each_span_and_no_colour_in_a_pipe() {
    let text = text(&mut gputick("demo --backend mock"));
    assert_has(&text, "figures are simulated");
    assert_eq!(text.lines().filter(|line| line.ends_with('█')).count(), 9);
    assert!(!text.contains('\x1b'));
}

#[test]
fn a_replay_is_broken_down_by_span_and_kernel() {
    let text = text(&mut gputick("demo --backend mock"));
    let table = text.split_once("inside a graph").unwrap().1.lines().skip(1);
    let rows: Vec<(&str, f64)> = table
        .map_while(|line| line.rsplit_once(' '))
        .map(|(name, micros)| (name.trim_end(), micros.parse().unwrap()))
        .collect();
    let kernel = "    gputick_spin";
    let expected = [
        ("replay", 120.0),
        ("  attention", 60.0),
        (kernel, 20.0),
        (kernel, 40.0),
        ("  mlp", 60.0),
        (kernel, 60.0),
    ];
    assert_eq!(rows.len(), expected.len(), "{text}");
    for ((name, micros), (wanted, spun)) in rows.into_iter().zip(expected) {
        // Each kernel also takes a couple of microseconds to start.
        assert!(
            name == wanted && (spun..spun * 1.15).contains(&micros),
            "{text}"
        );
    }
}

#[test]
fn the_environment_s_sampling_does_not_thin_the_demo() {
    assert_pipeline(&json(
        gputick("demo --backend mock --json").env("GPUTICK_SAMPLING", "off"),
    ));
}

#[test]
fn with_no_gpu_it_simulates_and_says_so() {
    for command in [
        &mut gputick("demo"),
        gputick("demo").env("GPUTICK_BACKEND", ""),
    ] {
        let text = text(command);
        assert_has(&text, "figures are simulated");
        assert_has(&text, "`gputick devices`");
    }
}

#[test]
fn the_variable_chooses_and_the_option_overrides_it() {
    let device = |arguments, variable| {
        json(gputick(arguments).env("GPUTICK_BACKEND", variable))["spans"][0]["device"].clone()
    };
    assert_eq!(device("demo --json", "mock:1"), 1);
    assert_eq!(device("demo --json --backend mock", "nonsense"), 0);
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu_it_checks_the_output() {
    let text = text(&mut on_chosen_backend("demo"));
    assert_has(&text, "of the kernel's output are right");
    let document = json(&mut on_chosen_backend("demo --json"));
    assert_pipeline(&document);
    assert_eq!(document["simulated"], false);
}

#[test]
fn a_trace_holds_the_pipeline_and_is_marked_simulated() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_pipeline(&json(
        gputick("demo --backend mock --json --trace").arg(file.path()),
    ));
    let trace = std::fs::read(file).unwrap();
    for name in ["mock:0 (simulated)", "compute", "upload", "download"] {
        assert_has(&String::from_utf8_lossy(&trace), name);
    }
}

#[test]
fn a_trace_that_cannot_be_written_is_an_error() {
    for (path, cause) in [("/dev/full", "No space left"), ("/", "Is a directory")] {
        let message = failure(gputick("demo --backend mock --trace").arg(path));
        assert_has(
            &message,
            &format!("cannot write the trace to {path:?}: {cause}"),
        );
    }
}
