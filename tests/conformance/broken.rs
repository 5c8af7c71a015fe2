//! Each mistake in a backend fails the check that is about it.

use gputick::conformance::{Report, Status, Suite};

use crate::broken_backend::{Broken, CURRENT_DEVICE, Flaw};
use crate::finding;

fn run(flaw: Flaw) -> Report {
    Suite::new(&Broken::devices(flaw))
        .with_default_stream(|context| Ok(context.null_stream()))
        .with_thread_state(|| CURRENT_DEVICE.get())
        .run()
}

#[track_caller]
fn assert_caught(flaw: Flaw, name: &str, words: &str) {
    let report = run(flaw);
    let finding = finding(&report, name);
    assert!(
        finding.status == Status::Fail && finding.detail.contains(words),
        "{name} should fail with {words:?} on {flaw:?}\n{report}"
    );
    assert!(!report.passed());
}

#[test]
fn without_a_flaw_the_backend_passes() {
    run(Flaw::None).assert_passed();
}

#[test]
fn one_base_for_all_devices() {
    assert_caught(Flaw::OneBaseForAllDevices, "two-devices", "one base event");
    assert_caught(Flaw::OneBaseForAllDevices, "clock-domain", "on mock:1");
}

#[test]
fn a_base_made_without_setting_the_device() {
    assert_caught(Flaw::EventsOnCurrentDevice, "error-bound", "on mock:1");
    assert_caught(Flaw::AllOnCurrentDevice, "null-stream", "on mock:1");
}

#[test]
fn a_blocking_base_stream() {
    assert_caught(Flaw::BlockingStreams, "null-stream", "wait for the NULL");
}

#[test]
fn stale_times_from_reused_events() {
    assert_caught(Flaw::StaleForEver, "event-reuse", "kept its old time");
    assert_caught(Flaw::StaleForEver, "span-recycling", "");
    assert_caught(Flaw::StaleWhilePending, "event-reuse-pending", "NotReady");
}

#[test]
fn negative_times_turned_to_zero() {
    assert_caught(Flaw::ClampsNegatives, "event-elapsed", "reversed");
}

#[test]
fn a_stream_that_does_not_wait() {
    assert_caught(Flaw::IgnoresWaits, "stream-wait", "ran ahead");
    assert_caught(Flaw::IgnoresWaits, "zero-range", "impossible time");
    assert_caught(Flaw::IgnoresWaits, "queue-barriers", "impossible time");
    assert_caught(Flaw::IgnoresWaits, "queue-native", "did not wait");
    assert_caught(Flaw::IgnoresWaits, "one-timeline", "that it waited for");
}

#[test]
fn a_drop_that_waits() {
    assert_caught(Flaw::WaitsOnDrop, "event-drop", "waited for");
    assert_caught(Flaw::WaitsOnDrop, "span-drop", "waited for");
}

#[test]
fn a_device_left_selected() {
    assert_caught(
        Flaw::LeavesDeviceSelected,
        "thread-handover",
        "current device",
    );
}

#[test]
fn a_panic() {
    assert_caught(Flaw::Panics, "stream-synchronize", "not written yet");
}
