//! A forked child inherits exporters, but not their threads.

use std::io::Seek;
use std::panic::{AssertUnwindSafe, catch_unwind};

use gputick_core::Queue;
use gputick_export::CommandLog;
use gputick_export::metrics::MetricsExporter;
use gputick_export::perfetto::TraceWriter;
use gputick_mock::Config;

use crate::otlp::exporter_to;
use crate::otlp::receiver::Receiver;
use crate::rig::Rig;

/// Runs `action` in a forked child, which must succeed. An alarm ends one that hangs.
fn in_child(action: impl FnOnce()) {
    // SAFETY: the child runs only `action`, and leaves without returning to the test harness.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(catch_unwind(AssertUnwindSafe(action)).is_err().into());
        }
        let mut status = -1;
        libc::waitpid(child, &raw mut status, 0);
        status
    };
    assert_eq!(status, 0);
}

#[test]
fn inherited_exporters_fail_at_once_and_leave_the_parents_output_alone() {
    let rig = Rig::new(Config::ideal());
    rig.span("mlp", 1_000);
    let (records, counts) = (rig.records(), rig.profiler.counts());
    let receiver = Receiver::start();
    let mut otlp = Some(exporter_to(&receiver.url()));
    otlp.as_ref().unwrap().export(&records);
    let file = tempfile::tempfile().unwrap();
    let mut trace = TraceWriter::new(&file).unwrap();
    let length = (&file).stream_position().unwrap();
    let mut metrics = MetricsExporter::new();
    let log = CommandLog::new();
    let queue = Queue::builder(rig.stream.context()).observer(log.observer());
    queue.build().unwrap().tag("tag").unwrap().wait().unwrap();

    in_child(|| {
        let otlp = otlp.take().unwrap();
        otlp.export(&records);
        assert!(otlp.flush().unwrap_err().to_string().contains("fork"));
        assert_eq!(otlp.delivery().queued, 0);
        drop(otlp);
        assert!(
            trace
                .write(&records)
                .unwrap_err()
                .to_string()
                .contains("fork")
        );
        metrics.export(&records, counts);
        assert!(log.collect().is_empty());
    });

    assert_eq!(log.collect().len(), 1);
    assert_eq!((&file).stream_position().unwrap(), length);
    trace.write(&records).unwrap();
    assert_eq!(receiver.accept().spans.len(), 1);
    let otlp = otlp.unwrap();
    otlp.flush().unwrap();
    assert_eq!(otlp.delivery().exported, 1);
}
