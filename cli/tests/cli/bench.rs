use std::fs;
use std::process::Command;

use crate::{assert_has, failure, gputick, json, on_chosen_backend, text};

const PTX: &str = include_str!("../../../tests/hardware/kernels.ptx");
const HIP: &str = include_str!("../../../tests/hardware/kernels.hip");
const ADD: &str = "--kernel add --grid 4 --block 256 --arg buf:4KiB --arg u32:1";

/// `gputick bench` on a file of `source`, which `outcome` runs.
fn bench<T>(source: impl AsRef<[u8]>, options: &str, outcome: fn(&mut Command) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, source).unwrap();
    outcome(on_chosen_backend(&format!("bench --time-limit 50ms {options}")).arg(file.path()))
}

fn is_cuda() -> bool {
    json(&mut on_chosen_backend("demo --json"))["backend"] == "cuda"
}

#[test]
fn the_mock_says_that_it_cannot_run_kernels() {
    let message = bench(PTX, &format!("{ADD} --backend mock"), failure);
    assert_has(&message, "the mock cannot run kernels");
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    for path in ["absent.ptx", "."] {
        let message = failure(&mut gputick(&format!("bench {path} {ADD}")));
        assert_has(&message, &format!("cannot read {path}: "));
    }
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(2 << 30).unwrap();
    let message = failure(gputick(&format!("bench {ADD}")).arg(huge.path()));
    assert_has(&message, "larger than 1 GiB");
}

#[test]
fn bad_options_are_refused_before_anything_runs() {
    for (options, words) in [
        ("--grid 0 --block 1", "is not a number from 1"),
        ("--grid 1 --block 1,1,1,1", "at most three"),
        ("--grid 1 --block 1 --arg u8:300", "not a value of u8"),
        ("--grid 1 --block 1 --arg f32:1e99", "not a value of f32"),
        ("--grid 1 --block 1 --flops 1.5", "not a whole number"),
        (
            "--grid 1 --block 1 --vary n=1,2",
            "no option uses the variable n",
        ),
        (
            "--grid 1 --block 1 --save a --baseline b",
            "cannot be used with",
        ),
        ("--grid 1 --block 1 --arg 7", "give a type and a value"),
        ("--grid 1 --block 1 --mode tepid", "back-to-back"),
    ] {
        let output = gputick(&format!("bench absent.ptx {options}"))
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert_has(&String::from_utf8_lossy(&output.stderr), words);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_is_timed_however_its_file_was_saved() {
    let source = if is_cuda() { PTX } else { HIP };
    let crlf = source.replace('\n', "\r\n");
    for (saved, mode) in [
        (source.to_owned(), "warm"),
        (format!("\u{feff}{crlf}"), "cold"),
        (format!("{source}\0"), "back-to-back"),
    ] {
        let options = format!("{ADD} --mode {mode} --bytes 8KiB --flops 1e9 --json");
        let output = bench(saved, &options, |command| command.output().unwrap());
        assert!(output.status.success(), "{output:?}");
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let [net, raw, floor] =
            ["net_ns", "raw_ns", "floor_ns"].map(|key| report[key].as_u64().unwrap());
        assert!(floor > 0 && net == raw.saturating_sub(floor), "{report}");
        assert_eq!(report["mode"], mode);
        assert_eq!(
            report["samples"],
            report["raw_samples_ns"].as_array().unwrap().len()
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn each_mistake_has_its_own_message() {
    let source = if is_cuda() { PTX } else { HIP };
    for (source, options, words) in [
        (
            &*source.replace("idle()", "broken() nonsense"),
            ADD,
            "error",
        ),
        ("", ADD, "it is empty"),
        (source, "--kernel sub --grid 1 --block 1", "no \"sub\""),
        (source, "--grid 1 --block 1", "--kernel"),
        (
            source,
            "--kernel idle --grid 1 --block 4096",
            "refused the launch size",
        ),
    ] {
        let output = bench(source, options, |command| command.output().unwrap());
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), &[][..]));
        let message = String::from_utf8_lossy(&output.stderr);
        assert_has(message.split_once("error: ").unwrap().1, words);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_driver_tells_its_kernels_and_their_parameters() {
    let source = if is_cuda() { PTX } else { HIP };
    let unknown = bench(source, "--kernel sub --grid 1 --block 1", failure);
    assert_has(&unknown, r#"["add", "idle"]"#);
    let misfit = bench(
        source,
        "--kernel add --grid 1 --block 1 --arg buf:4",
        failure,
    );
    assert_has(
        &misfit,
        "its parameters have [8, 4] bytes, and the arguments [8]",
    );
    let report = bench(source, ADD, text);
    assert_has(&report, "for an empty launch");
    assert_has(&report, "█");
}

/// Two sizes of three block sizes, of which no device can launch the last.
const SWEEP: &str = "--kernel add --size n=4096,1e6 --vary threads=64,250,4096 --grid 4 \
                     --block {threads} --arg buf:{4*n} --arg u32:1 --bytes {8*n}";

#[test]
#[ignore = "needs a GPU"]
fn a_sweep_ranks_each_size_and_names_what_failed() {
    let source = if is_cuda() { PTX } else { HIP };
    let output = |format: &str| {
        let output = bench(source, &format!("{SWEEP} {format}"), |command| {
            command.output().unwrap()
        });
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };

    let report: serde_json::Value = serde_json::from_str(&output("--json")).unwrap();
    for (ranking, size) in report["rankings"]
        .as_array()
        .unwrap()
        .iter()
        .zip(["n=4096", "n=1e6"])
    {
        let [first, second, failed] = &ranking["candidates"].as_array().unwrap()[..] else {
            panic!("{ranking}");
        };
        assert_eq!(
            (&ranking["size"], &first["place"]),
            (&size.into(), &1.into())
        );
        assert!(second["measurement"]["net_ns"].is_u64());
        assert_eq!(failed["name"], format!("add threads=4096 {size}"));
        assert_has(failed["error"].as_str().unwrap(), "refused the launch size");
    }
    assert_has(
        &output(""),
        "failed   add threads=4096 n=1e6\n        error: ",
    );
    assert_eq!(output("--csv").lines().count(), 7);
}

#[test]
#[ignore = "needs a GPU"]
fn a_size_with_no_winner_fails_the_run_but_not_the_other_sizes() {
    let source = if is_cuda() { PTX } else { HIP };
    let options = "--kernel idle --size threads=4096,32 --grid 1 --block {threads} --csv";
    let output = bench(source, options, |command| command.output().unwrap());
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stdout), "idle threads=32");
    assert_has(&String::from_utf8_lossy(&output.stderr), "threads=4096");
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_that_faults_ends_the_run_and_is_named() {
    let source = if is_cuda() { PTX } else { HIP };
    for values in ["null", "zeros:4,null"] {
        let options = format!(
            "--kernel add --vary words={values} --grid 1 --block 1 --arg {{words}} --arg u32:1"
        );
        let output = bench(source, &options, |command| command.output().unwrap());
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), &[][..]));
        assert_has(
            &String::from_utf8_lossy(&output.stderr),
            "\"add words=null\": the kernel faulted",
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_baseline_is_saved_and_checked_with_a_status_for_ci() {
    let source = if is_cuda() { PTX } else { HIP };
    let saved = tempfile::NamedTempFile::new().unwrap();
    let run = |words: u32, options: &str| {
        let options = format!(
            "--kernel add --grid {} --block 256 --arg buf:{} --arg u32:1 {options} {}",
            words / 256,
            4 * words,
            saved.path().display()
        );
        let output = bench(source, &options, |command| command.output().unwrap());
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), text)
    };
    let expect = |(status, text): (i32, String), expected, words| {
        assert_eq!(status, expected, "{text}");
        assert_has(&text, words);
    };
    expect(run(1 << 20, "--save"), 0, "add: ");
    expect(run(1 << 20, "--tolerance 100 --baseline"), 0, "passed");
    expect(run(1 << 24, "--baseline"), 3, "slower   add, warm");
    expect(
        run(1 << 20, "--mode cold --json --baseline"),
        3,
        "\"missing\"",
    );

    let elsewhere =
        fs::read_to_string(&saved)
            .unwrap()
            .replacen("\"name\": \"", "\"name\": \"Another ", 1);
    fs::write(&saved, elsewhere).unwrap();
    expect(run(1 << 10, "--baseline"), 1, "needs --other-device");
    expect(run(1 << 10, "--other-device --baseline"), 0, "faster");
}

#[test]
fn a_baseline_is_not_saved_over_the_kernel() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let message = failure(gputick(&format!("bench {ADD} --save")).args([file.path(); 2]));
    assert_has(&message, "would replace the kernel's file");
}

#[test]
#[ignore = "needs a GPU"]
fn results_are_shown_although_their_names_cannot_be_checked() {
    let source = if is_cuda() { PTX } else { HIP };
    let saved = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let options = format!(
        "{ADD} --kernel add --other-device --baseline {}",
        saved.display()
    );
    fs::write(
        &saved,
        include_str!("../../../tests/bench/baseline-v1.json"),
    )
    .unwrap();
    let output = bench(source, &options, |command| command.output().unwrap());
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stdout), "verdict");
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        "two results are named",
    );
}

#[test]
fn a_baseline_that_cannot_be_read_is_named_before_anything_runs() {
    let message = bench(PTX, &format!("{ADD} --baseline absent.json"), failure);
    assert_has(&message, "cannot read the baseline \"absent.json\": ");
}
