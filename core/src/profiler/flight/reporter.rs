//! Finds the culprits, and reports them on the recorder's thread.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::task::Wake;
use std::thread;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{FlightRecorder, Incident, IncidentCounts};
use crate::backend::{Error, ErrorKind, Result, Timestamp};
use crate::profiler::labels::Series;
use crate::profiler::recent::Recent;
use crate::profiler::{
    Activity, Profiler, Record, Shared, SpanId, Subscription, Unfinished, UnfinishedSpan,
};

/// How often the recorder's thread looks for culprits while spans are pending.
const INTERVAL: Duration = Duration::from_millis(20);
/// A span that is only a little late is worth more once it has finished, so it gets this long.
const GRACE: Duration = Duration::from_millis(100);
const MOST_CULPRITS: usize = 1 << 10;

/// The unfinished spans of the triggers' labels, each with the time at which it is overdue.
///
/// They are kept apart from their lanes, since a hung GPU can leave a lane locked for ever.
#[derive(Default)]
pub(in crate::profiler) struct Suspects(Mutex<HashMap<SpanId, (Timestamp, UnfinishedSpan)>>);

impl Suspects {
    pub(in crate::profiler) fn note_begun(&self, record: &Record) {
        if let Some(deadline) = record.series.deadline {
            let overdue_at = record.timing.submit + deadline + GRACE;
            let span = UnfinishedSpan::new(record, None, false);
            self.0.lock().insert(record.id, (overdue_at, span));
        }
    }

    pub(in crate::profiler) fn note_values(&self, record: &Record) {
        if let Some((_, span)) = self.0.lock().get_mut(&record.id) {
            *span = UnfinishedSpan::new(record, None, false);
        }
    }

    pub(in crate::profiler) fn note_finished(&self, series: &Series, id: SpanId) {
        if series.deadline.is_some() {
            self.0.lock().remove(&id);
        }
    }

    fn take_overdue(&self, now: Timestamp) -> HashMap<SpanId, UnfinishedSpan> {
        let mut suspects = self.0.lock();
        let overdue = suspects.extract_if(|_, (overdue_at, _)| *overdue_at <= now);
        overdue.map(|(id, (_, span))| (id, span)).collect()
    }
}

/// The finished spans that took too long and are not yet reported, and the recorder's progress.
#[derive(Default)]
pub(in crate::profiler) struct Culprits {
    /// Each with its number among the recent spans.
    waiting: Vec<(u64, Record)>,
    pub(super) counts: IncidentCounts,
    /// How often a report was asked for, if there is a recorder, and the last request it answered.
    requests: Option<u64>,
    answered: u64,
}

impl Culprits {
    /// Keeps `record` if it is a culprit. It is about to be added to `recent`.
    pub(in crate::profiler) fn consider(&mut self, record: &Record, recent: &mut Recent) {
        let deadline = record.series.deadline;
        if deadline.is_some_and(|it| record.timing.duration() > it)
            && self.waiting.len() < MOST_CULPRITS
        {
            self.waiting
                .push((recent.next_number(), record.without_attachments()));
            recent.held_at.get_or_insert(record.timing.start);
        }
    }

    pub(super) fn request_report(&mut self) -> Option<u64> {
        *self.requests.as_mut()? += 1;
        self.requests
    }

    pub(super) fn has_answered(&self, request: u64) -> bool {
        self.answered >= request
    }
}

/// Wakes the recorder's thread, or cuts its next sleep short.
struct Alarm(SyncSender<()>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        // It fails only if the thread is due to wake already, or has ended.
        let _ = self.0.try_send(());
    }
}

impl FlightRecorder {
    pub(in crate::profiler) fn start(self, profiler: &Profiler) -> Result<()> {
        const OPERATION: &str = "start a flight recorder";
        if self.triggers.is_empty() {
            return Err(Error::new(ErrorKind::InvalidArgument, OPERATION)
                .with_detail("it has no trigger, so add one with `on`"));
        }
        profiler.shared.ledger.lock().culprits.requests = Some(0);
        let (alarm, alarms) = mpsc::sync_channel(1);
        let subscription = Subscription::new(profiler, Arc::new(Alarm(alarm)).into());
        let builder = thread::Builder::new().name("gputick-flight".into());
        let spawned = builder.spawn(move || self.run(&subscription, &alarms));
        spawned
            .map(drop)
            .map_err(|cause| Error::new(ErrorKind::LimitReached, OPERATION).with_source(cause))
    }

    fn run(mut self, subscription: &Subscription, alarms: &Receiver<()>) {
        let shared = &*subscription.shared;
        let mut next_incident = Timestamp::ZERO;
        loop {
            let activity = subscription.activity();
            let ledger = shared.ledger.lock();
            let (request, answered) = (
                ledger.culprits.requests.unwrap_or(0),
                ledger.culprits.answered,
            );
            drop(ledger);
            // The time comes first, so that a span is overdue only if it was unfinished after it.
            let now = shared.host().now();
            subscription.read_back();

            if (now >= next_incident || request > answered || activity == Activity::Over)
                && let Some(incident) = take_incident(shared, now)
            {
                next_incident = now + self.spacing;
                self.report(&incident, shared);
            }
            let mut ledger = shared.ledger.lock();
            ledger.culprits.answered = request;
            let has_culprits = !ledger.culprits.waiting.is_empty();
            drop(ledger);

            let nap = match activity {
                Activity::Over => return,
                Activity::Idle if !has_culprits && shared.suspects.0.lock().is_empty() => {
                    Duration::MAX
                }
                _ => INTERVAL,
            };
            // Woken or not, there is the same to do.
            let _ = alarms.recv_timeout(nap);
        }
    }

    fn report(&mut self, incident: &Incident, shared: &Shared) {
        let handled = catch_unwind(AssertUnwindSafe(|| (self.handler)(incident)));
        match handled.unwrap_or_else(|_| Err("the recorder's function panicked".into())) {
            Ok(()) => shared.ledger.lock().culprits.counts.reported += 1,
            Err(cause) => {
                let error = Error::new(ErrorKind::WorkFailed, "report an incident");
                let error = error.with_detail(cause.to_string()).with_source(cause);
                let replaced = shared.last_error.lock().replace(error);
                drop(replaced);
                shared.ledger.lock().culprits.counts.failed += 1;
            }
        }
    }
}

fn take_incident(shared: &Shared, now: Timestamp) -> Option<Incident> {
    let (unfinished, mut besides) = take_stuck(shared, now);
    let mut ledger = shared.ledger.lock();
    if ledger.culprits.waiting.is_empty() && unfinished.is_empty() {
        return None;
    }
    let culprits = mem::take(&mut ledger.culprits.waiting);
    let first = ledger.recent.held_at.take().unwrap_or(now);
    let starts = unfinished.iter().map(|span| span.timing.start);
    let window = ledger.recent.window(starts.fold(first, Ord::min));
    drop(ledger);

    let outside = culprits
        .iter()
        .filter(|(number, it)| !window.has(*number, it));
    besides.extend(outside.map(|(_, record)| record.clone()));
    Some(Incident {
        at: now,
        culprits: culprits.into_iter().map(|(_, record)| record).collect(),
        unfinished,
        window,
        besides,
    })
}

/// The spans that are overdue, oldest first, and if there are any, the others that are running.
fn take_stuck(shared: &Shared, now: Timestamp) -> (Vec<Record>, Vec<Record>) {
    // Nothing is read back during a pause, so nothing is known to be unfinished.
    let overdue = (!shared.is_paused()).then(|| shared.suspects.take_overdue(now));
    let Some(mut overdue) = overdue.filter(|overdue| !overdue.is_empty()) else {
        return Default::default();
    };
    let mut running = Vec::new();
    for span in Unfinished::of(shared, MOST_CULPRITS).spans {
        match overdue.get_mut(&span.id) {
            // The lane knows its start and its values too.
            Some(known) => *known = span,
            None if span.start.is_some() => running.push(span.until(now)),
            None => {}
        }
    }
    let mut overdue: Vec<_> = overdue.into_values().map(|span| span.until(now)).collect();
    overdue.sort_unstable_by_key(|span| (span.timing.submit, span.id));
    (overdue, running)
}
