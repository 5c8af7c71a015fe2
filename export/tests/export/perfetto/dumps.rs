//! The flight recorder's traces.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gputick_core::{ErrorKind, Stream};
use gputick_export::perfetto::{RECORDER_VARIABLE, RecorderSetting};
use gputick_mock::Config;
use serde_json::json;

use super::engine::query;
use crate::rig::Rig;

const PATIENCE: Duration = Duration::from_secs(120);
const MIB: u64 = 1 << 20;

/// A rig whose recorder writes to `folder` when a step takes over 5 ms.
fn recording(folder: &Path, more: &str) -> Rig {
    let text = format!("step>5ms, folder={}, {more}", folder.display());
    let recorder = text.parse::<RecorderSetting>().unwrap().recorder().unwrap();
    Rig::with(Config::cuda(), |builder| builder.flight_recorder(recorder))
}

fn slow_step(rig: &Rig) {
    rig.span("step", 8_000_000);
    rig.stream.synchronize().unwrap();
    rig.profiler.wait_for_incidents(PATIENCE).unwrap();
}

/// The folder's traces, oldest first.
fn traces(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let mut paths: Vec<_> = paths
        .filter(|path| {
            path.file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .starts_with("gputick-")
        })
        .collect();
    paths.sort();
    paths
}

fn count_slices(trace: &Path) -> Vec<serde_json::Value> {
    let sql = "select category, name, count(*) as count from slice
               where category in ('gpu', 'culprit') group by 1, 2 order by 1, 2";
    query(&fs::read(trace).unwrap(), sql)
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_slow_step_is_written_with_the_steps_before_it_and_is_pointed_out() {
    let folder = tempfile::tempdir().unwrap();
    let rig = recording(&folder.path().join("not/yet/made"), "");
    (0..10).for_each(|_| rig.span("step", 2_000_000));
    slow_step(&rig);

    let [trace] = traces(&folder.path().join("not/yet/made"))
        .try_into()
        .unwrap();
    let expected = [
        json!({"category": "culprit", "name": "step", "count": 1}),
        json!({"category": "gpu", "name": "step", "count": 11}),
    ];
    assert_eq!(count_slices(&trace), expected);
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_step_that_hangs_is_written_while_it_does_and_is_not_called_starved() {
    let folder = tempfile::tempdir().unwrap();
    let rig = recording(folder.path(), "");
    rig.span("step", 3_600_000_000_000);
    rig.simulator.advance(Duration::from_secs(1));
    rig.profiler.wait_for_incidents(PATIENCE).unwrap();

    let sql = "select category, extract_arg(arg_set_id, 'debug.unfinished') as unfinished
               from slice where dur > 0";
    let found = query(&fs::read(&traces(folder.path())[0]).unwrap(), sql);
    assert_eq!(found, [json!({"category": "gpu", "unfinished": 1})]);
}

#[test]
#[ignore = "needs GPUTICK_TRACE_QUERY"]
fn a_trace_with_too_little_room_keeps_the_culprits_and_the_newest_spans() {
    let folder = tempfile::tempdir().unwrap();
    let rig = recording(folder.path(), "disk=1MiB, every=1h");
    slow_step(&rig);
    rig.span("step", 8_000_000);
    rig.span("oldest", 1_000);
    (0..20_000).for_each(|_| rig.span("kernel", 1_000));
    rig.span("newest", 1_000);
    slow_step(&rig);

    let trace = traces(folder.path()).pop().unwrap();
    assert!((MIB / 8..=MIB / 4).contains(&fs::metadata(&trace).unwrap().len()));
    let slices = count_slices(&trace);
    let names: Vec<_> = slices.iter().map(|row| &row["name"]).collect();
    assert_eq!(names, ["step", "kernel", "newest", "step"]);
    assert!(slices[0]["count"] == 2 && slices[3]["count"] == 2);
}

#[test]
fn traces_stay_within_their_space_across_runs_and_other_files_are_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let kept = folder.path().join("saved.pftrace");
    fs::write(&kept, vec![0; 2 * MIB as usize]).unwrap();
    let mut written = Vec::new();
    for _run in 0..12 {
        let rig = recording(folder.path(), "disk=1MiB");
        (0..3_000).for_each(|_| rig.span("kernel", 1_000));
        slow_step(&rig);
        let traces = traces(folder.path());
        let sizes = traces.iter().map(|path| fs::metadata(path).unwrap().len());
        assert!(sizes.sum::<u64>() <= MIB);
        written.extend(traces.last().cloned());
        assert!(written.ends_with(&traces) && traces.len() >= written.len().min(4));
    }
    assert!(kept.exists() && !written[0].exists());
}

#[test]
fn slow_steps_that_come_close_together_share_a_trace() {
    let folder = tempfile::tempdir().unwrap();
    let rig = recording(folder.path(), "every=1h");
    slow_step(&rig);
    for _ in 0..30 {
        rig.span("step", 8_000_000);
        rig.records();
    }
    rig.profiler.wait_for_incidents(PATIENCE).unwrap();
    assert_eq!(traces(folder.path()).len(), 2);
}

#[test]
fn a_folder_that_cannot_be_written_is_an_error_that_names_it_at_once_or_at_the_incident() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("slow steps");
    let rig = recording(&folder, "");
    fs::remove_dir(&folder).unwrap();
    fs::write(&folder, "now a file").unwrap();

    slow_step(&rig);
    assert_eq!(rig.profiler.incident_counts().failed, 1);
    let error = rig.profiler.last_error().unwrap().to_string();
    assert!(error.contains("slow steps"), "{error}");
    let setting: RecorderSetting = format!("step>5ms,folder={}", folder.display())
        .parse()
        .unwrap();
    assert!(
        setting
            .recorder()
            .unwrap_err()
            .to_string()
            .contains("slow steps")
    );

    fs::remove_file(&folder).unwrap();
    slow_step(&rig);
    assert_eq!(traces(&folder).len(), 1);
}

#[test]
fn a_setting_is_read_in_any_order_and_a_bad_item_is_named() {
    let text = " disk = 2GB, step > 5ms,a=b>1s, folder=x>y, window=2s, every=1min,";
    let setting: RecorderSetting = text.parse().unwrap();
    let triggers: Vec<_> = setting.triggers.iter().map(ToString::to_string).collect();
    assert_eq!(triggers, ["step>5ms", "a=b>1s"]);
    assert_eq!(
        (&*setting.folder, setting.max_bytes),
        (Path::new("x>y"), 2_000_000_000)
    );
    let seconds = [setting.window, setting.at_most_every].map(|it| it.unwrap().as_secs());
    assert_eq!(seconds, [2, 60]);

    for bad in [
        "step",
        "step>5",
        ">5ms",
        "dir=x",
        "folder=",
        "window=-1s",
        "every=",
        "disk=100",
    ] {
        let error = format!("ok>1s,{bad}")
            .parse::<RecorderSetting>()
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.to_string().contains(&format!("{bad:?}")), "{error}");
    }
    let error = "folder=x".parse::<RecorderSetting>().unwrap_err();
    assert!(error.to_string().contains("no trigger"));
}

#[test]
fn the_environment_sets_it_and_a_bad_value_names_the_variable() {
    const NAME: &str =
        "perfetto::dumps::the_environment_sets_it_and_a_bad_value_names_the_variable";
    let found = RecorderSetting::from_env();
    match std::env::var(RECORDER_VARIABLE).as_deref() {
        Ok("") => assert_eq!(found, Ok(None)),
        Ok(text @ "step>5ms") => assert_eq!(found, text.parse().map(Some)),
        Ok(_) => assert!(
            found
                .unwrap_err()
                .to_string()
                .contains("GPUTICK_RECORDER, \"5ms\"")
        ),
        // Each value is tried in a process of its own.
        Err(_) => {
            for value in ["", "step>5ms", "5ms"] {
                let mut child = std::process::Command::new(std::env::current_exe().unwrap());
                let output = child
                    .args(["--exact", NAME])
                    .env(RECORDER_VARIABLE, value)
                    .output();
                let said = String::from_utf8(output.unwrap().stdout).unwrap();
                assert!(said.contains("ok. 1 passed"), "{said}");
            }
        }
    }
}
