use std::io::{Read, Seek};
use std::sync::Arc;

use gputick_export::tracing::{current_span, emit};
use gputick_mock::Config;
use tracing::info_span;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::rig::{HOSTILE, Rig};

/// The lines that the usual subscriber prints during `action`, the closing of spans included.
pub(crate) fn printed(action: impl FnOnce()) -> Vec<String> {
    let mut file = Arc::new(tempfile::tempfile().unwrap());
    let subscriber = tracing_subscriber::fmt()
        .without_time()
        .with_span_events(FmtSpan::CLOSE);
    tracing::subscriber::with_default(subscriber.with_writer(Arc::clone(&file)).finish(), action);
    let mut text = String::new();
    file.rewind()
        .and_then(|()| file.read_to_string(&mut text))
        .unwrap();
    text.lines().map(|line| line.trim().to_owned()).collect()
}

#[test]
fn a_late_result_on_another_thread_belongs_to_the_span_that_submitted_it() {
    let rig = Rig::with(Config::ideal(), |builder| builder.attach(current_span));
    let lines = printed(|| {
        info_span!("request", id = 1).in_scope(|| rig.span("attention", 1_499));
        info_span!("request", id = 2).in_scope(|| rig.span("mlp", 3_000));
        let records = rig.records();
        std::thread::spawn(move || emit(&records)).join().unwrap();
    });
    let fields = r#"track="decode" device=mock:0 simulated=true duration_ns="#;
    let expected = [
        format!(
            r#"INFO request{{id=1}}: gputick: GPU work finished label="attention" {fields}1499 "#
        ),
        format!(r#"INFO request{{id=2}}: gputick: GPU work finished label="mlp" {fields}3000 "#),
        "INFO request{id=1}: export::tracing: close".into(),
        "INFO request{id=2}: export::tracing: close".into(),
    ];
    assert_eq!(lines.len(), expected.len(), "{lines:#?}");
    for (line, start) in lines.iter().zip(expected) {
        assert!(line.starts_with(&start), "{line}");
    }
}

#[test]
fn work_from_outside_any_span_has_no_parent_and_its_text_stays_text() {
    let rig = Rig::with(Config::ideal(), |builder| builder.attach(current_span));
    let lines = printed(|| {
        rig.track.span(HOSTILE).set("user", HOSTILE);
        info_span!("collect").in_scope(|| emit(&rig.records()));
    });
    let start = format!("INFO gputick: GPU work finished label={HOSTILE:?} ");
    assert!(lines[0].starts_with(&start), "{lines:#?}");
    assert!(
        lines[0].ends_with(&format!(r#"values={{"user": {HOSTILE:?}}}"#)),
        "{lines:#?}"
    );
}
