use std::fs;
use std::time::Duration;

use gputick::DeviceInfo;
use gputick::bench::{Baseline, BaselineError, Candidate, Change, Measurement, Mode, Warning};
use gputick::mock::Config;

use crate::{bench_on, launch, micros, noisy, quick_config};

/// Users keep files like this one, so it must stay readable. Never edit it: add a sample for a new
/// version.
const VERSION_1: &str = include_str!("baseline-v1.json");

fn device() -> DeviceInfo {
    let mut device = bench_on(Config::ideal()).1.device().clone();
    device.name = "Sample GPU".into();
    (device.device_version, device.driver_version) = (Some("9.0".into()), Some("13.0".into()));
    device
}

fn time(name: &str, mode: Mode, nanos: u64, uncertainty: u64) -> Measurement {
    let mut time = bench_on(Config::ideal())
        .1
        .sample(&mut Candidate::new(name, launch(micros(1))), 1)
        .unwrap();
    let [net, high] = [nanos, nanos + uncertainty].map(Duration::from_nanos);
    (time.mode, time.net, time.interval) = (mode, net, net..=high);
    time
}

fn sample() -> Baseline {
    let times = [
        time("gemm<16> n=512", Mode::Warm, 37_220, 96),
        time("gemm<16> n=512", Mode::Cold, 41_970, 210),
        time("größe \"2²\"", Mode::BackToBack, 1_540, 0),
    ];
    Baseline::new(&device(), &times).unwrap()
}

fn load(bytes: impl AsRef<[u8]>) -> Result<Baseline, BaselineError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Baseline::load(&file)
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn version_1_is_read_and_written_as_stored() {
    assert_eq!(load(VERSION_1).unwrap(), sample());
    let file = tempfile::NamedTempFile::new().unwrap();
    sample().save(&file).unwrap();
    assert_eq!(
        fs::read_to_string(&file).unwrap(),
        VERSION_1.replace('\r', "")
    );
}

#[test]
fn a_file_that_was_edited_or_saved_on_windows_reads_the_same() {
    let windows = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    let compact = serde_json::from_str::<serde_json::Value>(VERSION_1)
        .unwrap()
        .to_string();
    for saved in [
        utf16(&windows),
        windows.into(),
        compact.into(),
        VERSION_1
            .replace("37220", "3.722e4")
            .replace(": 1,", ": 1.0,")
            .into(),
        VERSION_1
            .replace("\"mode\"", "\"note\": [\"why\"], \"mode\"")
            .into(),
    ] {
        assert_eq!(load(saved).unwrap(), sample());
    }
}

#[test]
fn a_file_that_cannot_be_used_gets_a_message_with_the_cause() {
    let edited = |from, to| VERSION_1.replacen(from, to, 1).into_bytes();
    let latin1 = VERSION_1.chars().map(|character| character as u8).collect();
    for (saved, words) in [
        (Vec::new(), "it is empty"),
        (latin1, "not UTF-8"),
        (utf16(VERSION_1), "not UTF-8"),
        (VERSION_1[..200].into(), "not valid JSON: EOF"),
        (edited(": 96", ": 96,"), "at line 17"),
        (br#"{"net_ns": 1}"#.into(), "not saved as a baseline"),
        (
            edited(": 1,", ": 2,"),
            "is 2, and this release of gputick reads version 1",
        ),
        (
            edited("37220", "-5"),
            "-5 is not a time in nanoseconds at line 15",
        ),
        (edited("37220", "\"37 µs\""), "at line 15"),
        (edited("net_ns", "net_us"), "missing field `net_ns`"),
        (edited("cold", "tepid"), "unknown variant `tepid`"),
        (
            edited("cold", "warm"),
            "two results are named \"gemm<16> n=512\"",
        ),
        (vec![b' '; 65 << 20], "larger than 64 MiB"),
    ] {
        let message = load(saved).unwrap_err().to_string();
        assert!(message.contains(words), "no {words:?} in: {message}");
    }
    assert!(matches!(
        Baseline::load("absent.json"),
        Err(BaselineError::Read { .. })
    ));
}

#[test]
fn saving_replaces_a_file_in_one_step_and_follows_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let [target, link, old] = ["target", "link", "old"].map(|name| folder.path().join(name));
    fs::write(&target, "before").unwrap();
    fs::hard_link(&target, &old).unwrap();
    std::os::unix::fs::symlink(&target, &link).unwrap();

    sample().save(&link).unwrap();
    assert_eq!(Baseline::load(&target).unwrap(), sample());
    assert_eq!(fs::read_to_string(old).unwrap(), "before");
    assert!(link.is_symlink());
    for path in [folder.path().into(), folder.path().join("absent/file")] {
        assert!(matches!(
            sample().save(path),
            Err(BaselineError::Write { .. })
        ));
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn each_change_gets_its_verdict() {
    for (saved, now, uncertainty, change) in [
        (100_000, 102_900, 100, Change::Same),
        (100_000, 103_100, 100, Change::Slower),
        (100_000, 96_000, 100, Change::Faster),
        (100_000, 110_000, 20_000, Change::Unsure),
        (1_000, 1_290, 50, Change::Same),
        (1_000, 1_500, 50, Change::Slower),
    ] {
        let baseline = Baseline::new(&device(), [&time("a", Mode::Warm, saved, 50)]).unwrap();
        let now = [time("a", Mode::Warm, now, uncertainty)];
        let check = baseline.check(&device(), &now).unwrap();
        assert_eq!(
            (check.results()[0].change, check.passed()),
            (change, !change.fails())
        );
        let lenient = baseline.tolerance(0.2).min_tolerance(micros(1));
        assert!(lenient.check(&device(), &now).unwrap().passed());
    }
}

#[test]
fn an_unsteady_time_is_slower_only_if_it_is_even_at_its_fastest() {
    let mixed = |fast| Warning::MixedSpeeds {
        fast: micros(fast),
        slow: micros(60),
    };
    for (warning, change) in [
        (Warning::SpeedShifted(1.08), Change::Slower),
        (Warning::SpeedShifted(1.25), Change::Unsure),
        (Warning::SpeedShifted(0.8), Change::Unsure),
        (mixed(45), Change::Slower),
        (mixed(40), Change::Unsure),
    ] {
        let baseline = Baseline::new(&device(), [&time("a", Mode::Warm, 40_000, 50)]).unwrap();
        let mut now = time("a", Mode::Warm, 50_000, 50);
        now.warnings.push(warning);
        let check = baseline.check(&device(), [&now]).unwrap();
        assert_eq!(check.results()[0].change, change, "{:?}", now.warnings);
    }
}

#[test]
fn the_report_lists_new_and_missing_results_and_another_driver() {
    let mut device = device();
    device.driver_version = Some("13.1".into());
    let now = [
        time("gemm<16> n=512", Mode::Warm, 40_942, 96),
        time("new\x1b", Mode::Warm, 500, 0),
    ];
    let check = sample().check(&device, &now).unwrap();
    let expected = r#"
    saved µs       now µs   change  verdict  candidate
      37.220       40.942   +10.0%  slower   gemm<16> n=512, warm
           -        0.500        -  new      new\u{1b}, warm
      41.970            -        -  missing  gemm<16> n=512, cold
       1.540            -        -  missing  größe "2²", back-to-back
note: the baseline's driver was 13.0, and this one is 13.1
failed: 3 of 4 are slower, unsure or missing"#;
    assert_eq!(format!("\n{check}"), expected);
    let json = serde_json::to_value(check).unwrap();
    assert!(json["passed"] == false && json["results"][0]["change"] == "slower");
}

#[test]
fn another_device_is_refused_unless_asked_for() {
    let mut other = device();
    other.name = "Another GPU".into();
    let refusal = sample().check(&other, []).unwrap_err().to_string();
    assert!(
        refusal.contains("Sample GPU") && refusal.contains("Another GPU"),
        "{refusal}"
    );
    let check = sample().allow_other_device(true).check(&other, []).unwrap();
    assert!(
        check
            .to_string()
            .contains("note: the baseline's device was Sample GPU")
    );

    let mut second_card = device();
    (second_card.ordinal, second_card.pci_address) = (1, None);
    sample().check_device(&second_card).unwrap();
}

#[test]
fn results_that_would_make_a_misleading_baseline_are_refused() {
    let (once, mut disturbed) = (
        time("a", Mode::Warm, 1_000, 0),
        time("a", Mode::Warm, 9_000, 0),
    );
    disturbed.warnings = vec![Warning::Disturbed];
    assert!(matches!(
        Baseline::new(&device(), []),
        Err(BaselineError::Empty)
    ));
    assert!(matches!(
        Baseline::new(&device(), [&once, &once]),
        Err(BaselineError::Duplicate(_))
    ));
    assert!(matches!(
        Baseline::new(&device(), [&disturbed]),
        Err(BaselineError::Disturbed(_))
    ));
    let check = Baseline::new(&device(), [&once])
        .unwrap()
        .check(&device(), [&disturbed]);
    assert_eq!(check.unwrap().results()[0].change, Change::Unsure);
}

#[test]
fn twenty_runs_give_no_false_alarm_and_each_catches_a_slower_kernel() {
    let run = |length: Duration, seed| {
        let work = noisy(length, length / 20, seed);
        bench_on(quick_config(seed))
            .1
            .measure(&mut Candidate::new("a", work))
            .unwrap()
    };
    for length in [2, 10, 100].map(micros) {
        let baseline = Baseline::new(&device(), [&run(length, 0)]).unwrap();
        let change = |length, seed| {
            baseline
                .check(&device(), [&run(length, seed)])
                .unwrap()
                .results()[0]
                .change
        };
        let slower = length + (length / 20).max(Duration::from_nanos(500));
        for seed in 1..=20 {
            assert_eq!(
                (change(length, seed), change(slower, seed)),
                (Change::Same, Change::Slower)
            );
        }
    }
}
