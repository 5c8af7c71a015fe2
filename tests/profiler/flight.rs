//! The flight recorder.

use std::error::Error;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use gputick::mock::Config;
use gputick::profiler::{FlightRecorder, Limits, Trigger};
use gputick::{Collector, ErrorKind, Profiler, Record, Sampling};

use crate::rig::{DAY, HOUR, MS, PATIENCE, Rig, SECOND, US, eventually, sink_of};

/// A copy of an incident.
pub(crate) struct Report {
    pub(crate) culprits: Vec<Record>,
    pub(crate) unfinished: Vec<Record>,
    spans: Vec<Record>,
}

/// A recorder of steps that take over 5 ms, which passes its incidents on.
pub(crate) fn recorder() -> (FlightRecorder, Receiver<Report>) {
    let (sender, reports) = mpsc::channel();
    let recorder = FlightRecorder::new(move |incident| {
        let _ = sender.send(Report {
            culprits: incident.culprits.clone(),
            unfinished: incident.unfinished.clone(),
            spans: incident.batches().flatten().cloned().collect(),
        });
        Ok(())
    });
    (recorder.on(Trigger::new("step", 5 * MS)), reports)
}

fn step(rig: &Rig, work: Duration) {
    let step = rig.track.span("step");
    rig.run("layer", work);
    step.end();
    rig.sim.run_until_idle();
}

fn labels(records: &[Record]) -> Vec<&str> {
    records.iter().map(Record::label).collect()
}

#[test]
fn a_slow_step_is_reported_with_the_seconds_before_it_and_still_reaches_the_sinks() {
    let (recorder, reports) = recorder();
    let rig = Rig::with(Config::cuda(), |it| {
        it.flight_recorder(recorder.window(SECOND))
    });
    let collector = Collector::spawn(HOUR).unwrap();
    let received = sink_of(&collector, &rig.profiler);
    rig.run("long ago", US);
    rig.sim.advance(2 * SECOND);
    step(&rig, 2 * MS);
    step(&rig, 8 * MS);

    let report = reports.recv_timeout(PATIENCE).unwrap();
    assert_eq!(labels(&report.spans), ["layer", "step", "layer", "step"]);
    assert_eq!(labels(&report.culprits), ["step"]);
    assert_eq!(report.culprits[0].id, report.spans[3].id);
    collector.stop();
    assert_eq!(received.iter().last().unwrap().id, report.culprits[0].id);
}

#[test]
fn every_slow_step_under_a_budget_is_in_a_report_and_reports_are_spaced() {
    let (recorder, reports) = recorder();
    let rig = Rig::with(Config::cuda(), |builder| {
        let recorder = recorder.window(50 * MS).at_most_every(HOUR);
        builder
            .sampling(Sampling::Budget(0.01))
            .flight_recorder(recorder)
    });
    for _ in 0..30 {
        (0..350).for_each(|_| rig.run("prefill", 20 * US));
        rig.sim.run_until_idle();
        (0..16).for_each(|it| step(&rig, if it == 9 { 7_400 * US } else { 2_400 * US }));
    }
    rig.profiler.wait_for_incidents(PATIENCE).unwrap();

    let reports: Vec<_> = reports.try_iter().collect();
    assert!(reports.len() <= 2);
    assert_eq!(
        rig.profiler.incident_counts().reported,
        reports.len() as u64
    );
    assert_eq!(
        reports.iter().map(|it| it.culprits.len()).sum::<usize>(),
        30
    );
    for Report {
        culprits, spans, ..
    } in reports
    {
        for culprit in culprits {
            let place = spans.iter().position(|it| it.id == culprit.id).unwrap();
            assert!(labels(&spans[..place]).contains(&"step"));
        }
    }
}

#[test]
fn a_culprit_that_has_left_the_window_is_in_its_report_once() {
    let ((recorder, reports), mut limits) = (recorder(), Limits::default());
    limits.recent_spans = 10;
    let rig = Rig::with(Config::cuda(), |it| {
        it.limits(limits)
            .flight_recorder(recorder.at_most_every(HOUR))
    });
    step(&rig, 8 * MS);
    reports.recv_timeout(PATIENCE).unwrap();
    step(&rig, 8 * MS);
    (0..1_000).for_each(|_| rig.run("later", US));
    step(&rig, 8 * MS);
    rig.profiler.wait_for_incidents(PATIENCE).unwrap();
    let spans = reports.try_recv().unwrap().spans;
    let steps = spans.iter().filter(|it| it.label() == "step").count();
    assert_eq!((spans.len(), steps), (11, 2));
}

#[test]
fn a_step_that_hangs_is_reported_once_with_the_span_that_it_is_in() {
    let (recorder, reports) = recorder();
    let rig = Rig::with(Config::cuda(), |it| it.flight_recorder(recorder));
    let step = rig.track.span("step");
    step.set("batch", 7);
    for (label, work) in [("fine", MS), ("hangs", DAY), ("queued", MS)] {
        rig.run(label, work);
    }
    step.end();
    rig.sim.advance(SECOND);

    let report = reports.recv_timeout(PATIENCE).unwrap();
    assert_eq!(labels(&report.spans), ["fine", "hangs", "step"]);
    let stuck = &report.unfinished[0];
    assert_eq!(
        stuck.values(),
        [("batch", 7.into()), ("unfinished", true.into())]
    );
    assert!(stuck.timing.duration() >= SECOND);
    rig.sim.advance(HOUR);
    rig.profiler.wait_for_incidents(PATIENCE).unwrap();
    assert!(reports.try_recv().is_err());
}

#[test]
fn a_handler_that_fails_or_panics_is_reported_and_called_again() {
    let mut calls = 0;
    let recorder = FlightRecorder::new(move |_| {
        calls += 1;
        match calls {
            1 => std::panic::resume_unwind(Box::new(())),
            2 => Err(std::io::Error::other("disk full").into()),
            _ => Ok(()),
        }
    });
    let recorder = recorder.on(Trigger::new("step", MS));
    let rig = Rig::with(Config::cuda(), |it| it.flight_recorder(recorder));
    for _ in 0..3 {
        step(&rig, 2 * MS);
        rig.profiler.wait_for_incidents(PATIENCE).unwrap();
    }
    let (counts, error) = (
        rig.profiler.incident_counts(),
        rig.profiler.last_error().unwrap(),
    );
    assert_eq!((counts.failed, counts.reported), (2, 1));
    assert!(error.to_string().contains("disk full"));
    assert!(error.source().unwrap().is::<std::io::Error>());
}

#[test]
fn spans_go_on_and_the_incident_stays_whole_while_a_handler_is_busy() {
    let ((sizes, seen), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let recorder = FlightRecorder::new(move |incident| {
        sizes.send(incident.batches().flatten().count())?;
        released.recv_timeout(PATIENCE)?;
        Ok(sizes.send(incident.batches().flatten().count())?)
    });
    let recorder = recorder.on(Trigger::new("step", MS)).window(10 * MS);
    let rig = Rig::with(Config::cuda(), |it| it.flight_recorder(recorder));
    step(&rig, 2 * MS);
    assert_eq!(seen.recv_timeout(PATIENCE), Ok(2));
    (0..10_000).for_each(|_| rig.run("later", 10 * US));
    assert_eq!(rig.finish().len(), 10_002);
    let waited = rig.profiler.wait_for_incidents(MS);
    assert_eq!(waited.unwrap_err().kind(), ErrorKind::TimedOut);
    release.send(()).unwrap();
    assert_eq!(seen.recv_timeout(PATIENCE), Ok(2));
}

#[test]
fn the_recorder_reports_what_is_left_and_ends_with_its_profiler() {
    let (recorder, reports) = recorder();
    let rig = Rig::with(Config::cuda(), |it| {
        it.flight_recorder(recorder.at_most_every(HOUR))
    });
    step(&rig, 8 * MS);
    reports.recv_timeout(PATIENCE).unwrap();
    step(&rig, 8 * MS);
    let sim = rig.sim.clone();
    drop(rig);
    assert_eq!(reports.recv_timeout(PATIENCE).unwrap().culprits.len(), 1);
    eventually(|| sim.counts().live_objects() == 0);
}

#[test]
fn bad_triggers_are_refused() {
    let trigger = Trigger::new("a > b", 1_500 * US);
    assert_eq!(trigger.to_string().parse(), Ok(trigger.clone()));
    assert_eq!(" a > b > 1.5ms\n".parse(), Ok(trigger));
    for text in ["step", ">5ms", "step>5", "step>-1s"] {
        let error = text.parse::<Trigger>().unwrap_err();
        assert!(error.to_string().contains(text), "{error}");
    }
    let builder = Profiler::builder(&Rig::new(Config::cuda()).context);
    let refused = builder
        .flight_recorder(FlightRecorder::new(|_| Ok(())))
        .build();
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidArgument);
}
