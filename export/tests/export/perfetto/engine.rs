//! Asks Perfetto's own trace processor about a trace.
//!
//! `GPUTICK_TRACE_QUERY` names a program that is run as `PROGRAM TRACE SQL`, and prints one JSON
//! object for each row.

use std::process::Command;
use std::sync::Once;

use gputick_export::Export;
use serde_json::{Value, json};

/// The program may fetch the engine when it first runs, so that run goes alone.
static FIRST_RUN: Once = Once::new();

/// The rows that `sql` selects, from a trace that must load without errors.
pub(crate) fn query(trace: &[u8], sql: &str) -> Vec<Value> {
    let errors = run(
        trace,
        "select name from stats where severity != 'info' and value > 0",
    );
    assert_eq!(errors, [] as [Value; 0], "import errors");
    run(trace, sql)
}

pub(crate) fn run(trace: &[u8], sql: &str) -> Vec<Value> {
    let program = std::env::var_os("GPUTICK_TRACE_QUERY").expect("GPUTICK_TRACE_QUERY is not set");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, trace).unwrap();
    let mut command = Command::new(program);
    command.arg(file.path()).arg(sql);
    let mut first = None;
    FIRST_RUN.call_once(|| first = Some(command.output()));
    let output = first.unwrap_or_else(|| command.output()).unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    rows.collect::<Result<_, _>>().unwrap()
}

/// Checks each GPU slice, and the submission that its arrow comes from, against `expected`.
pub(crate) fn assert_slices(trace: &[u8], expected: &[impl Export]) {
    let found = query(
        trace,
        "select extract_arg(gpu.arg_set_id, 'debug.id') as id, gpu.name, track.name as track,
                submit.ts as submit, gpu.ts, gpu.dur, thread.tid,
                extract_arg(gpu.arg_set_id, 'debug.uncertainty_ns') as uncertainty,
                extract_arg(gpu.arg_set_id, 'debug.simulated') as simulated
         from slice gpu
         join track on track.id = gpu.track_id
         left join (select slice.*, slice_in from flow join slice on slice.id = slice_out
                    where category = 'submit') submit on slice_in = gpu.id
         left join thread_track on thread_track.id = submit.track_id
         left join thread using (utid)
         where gpu.category = 'gpu' order by submit, 1",
    );
    let mut expected: Vec<_> = expected.iter().map(Export::entry).collect();
    expected.sort_by_key(|work| (work.timing.submit, work.id));
    assert_eq!(found.len(), expected.len());
    for (found, work) in found.iter().zip(expected) {
        let row = json!({
            "id": work.id,
            "name": work.label,
            "track": work.track,
            "submit": work.timing.submit.as_nanos(),
            "ts": work.timing.start.as_nanos(),
            "dur": work.timing.duration().as_nanos() as u64,
            "tid": work.thread.id(),
            "uncertainty": work.timing.uncertainty.as_nanos() as u64,
            "simulated": 1,
        });
        assert_eq!(*found, row);
    }
}
