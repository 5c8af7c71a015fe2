//! The queue between the program's threads and the senders, and the count of what became of spans.
//!
//! The SDK's batch processor is not used: it sends one request at a time, keeps its losses to
//! itself, and needs a kilobyte for each span that waits.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use parking_lot::{Condvar, Mutex};

use super::settings::Batching;
use super::span::QueuedSpan;

/// By default the queue holds this many spans, besides the largest batch that it was given.
const DEFAULT_CAPACITY: usize = 1 << 17;

/// A flush gives up when the collector has accepted nothing for this long.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);

/// What became of the spans that were given to an exporter. The fields add up to their number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// Accepted by the collector.
    pub exported: u64,
    /// Waiting to be sent, or on their way.
    pub queued: u64,
    /// Not chosen by OpenTelemetry's sampler, as when their request was not.
    pub sampled_out: u64,
    /// Given up because the queue was full.
    pub dropped: u64,
    /// Given up because the collector was absent, too slow, or refused them.
    pub failed: u64,
    /// The latest cause of failed spans.
    pub last_error: Option<String>,
}

/// The spans of a request that the collector did not accept.
#[derive(Debug)]
pub(super) struct Failure {
    pub(super) spans: u64,
    pub(super) cause: String,
}

pub(super) struct Outbox {
    batching: Batching,
    state: Mutex<State>,
    wake_senders: Condvar,
    wake_flushes: Condvar,
}

/// Spans are numbered in the order in which they are queued.
#[derive(Default)]
struct State {
    waiting: VecDeque<QueuedSpan>,
    /// The number of the first waiting span.
    next: u64,
    /// The number of the first span of each request that is on its way.
    in_flight: BTreeSet<u64>,
    /// When the waiting spans are sent even if they do not fill a request.
    due: Option<Instant>,
    /// The largest batch since nothing was queued.
    largest_batch: usize,
    delivery: Delivery,
    /// The dropped and failed spans that a flush has reported.
    reported: (u64, u64),
    is_closed: bool,
}

impl Outbox {
    pub(super) fn new(batching: Batching) -> Self {
        Self {
            batching,
            state: Mutex::default(),
            wake_senders: Condvar::new(),
            wake_flushes: Condvar::new(),
        }
    }

    pub(super) fn delivery(&self) -> Delivery {
        self.state.lock().delivery.clone()
    }

    /// Queues as many of `spans` as fit.
    pub(super) fn add(&self, mut spans: Vec<QueuedSpan>, sampled_out: usize) {
        let mut state = self.state.lock();
        state.largest_batch = state.largest_batch.max(spans.len());
        let capacity = self.batching.capacity;
        let capacity = capacity.unwrap_or(DEFAULT_CAPACITY + state.largest_batch);
        let room = capacity.saturating_sub(state.delivery.queued as usize);
        let fitting = spans.len().min(room);

        state.waiting.extend(spans.drain(..fitting));
        state.delivery.queued += fitting as u64;
        state.delivery.dropped += spans.len() as u64;
        state.delivery.sampled_out += sampled_out as u64;
        if fitting > 0 && (state.due.is_none() || self.fills_request(&state)) {
            state
                .due
                .get_or_insert(Instant::now() + self.batching.delay);
            self.wake_senders.notify_all();
        }
    }

    fn fills_request(&self, state: &State) -> bool {
        state.waiting.len() >= self.batching.request_size
    }

    /// Waits for a request's worth of spans, and has `send` send them. False once it is closed.
    pub(super) fn send_next(&self, send: impl FnOnce(Vec<QueuedSpan>) -> Option<Failure>) -> bool {
        let Some((first, spans)) = self.take() else {
            return false;
        };
        let count = spans.len() as u64;
        let failure = send(spans);

        let mut state = self.state.lock();
        state.in_flight.remove(&first);
        let failed = failure.as_ref().map_or(0, |it| it.spans.min(count));
        state.delivery.queued -= count;
        state.delivery.exported += count - failed;
        state.delivery.failed += failed;
        if let Some(failure) = failure {
            state.delivery.last_error = Some(failure.cause);
        }
        if state.delivery.queued == 0 {
            state.largest_batch = 0;
            state.waiting.shrink_to(self.batching.request_size);
        }
        self.wake_flushes.notify_all();
        true
    }

    fn take(&self) -> Option<(u64, Vec<QueuedSpan>)> {
        let mut state = self.state.lock();
        loop {
            match state.due {
                _ if state.is_closed => return None,
                None => self.wake_senders.wait(&mut state),
                Some(due) if self.fills_request(&state) || due <= Instant::now() => break,
                Some(due) => _ = self.wake_senders.wait_until(&mut state, due),
            }
        }
        let count = state.waiting.len().min(self.batching.request_size);
        let spans = state.waiting.drain(..count).collect();
        if state.waiting.is_empty() {
            state.due = None;
        }
        let first = state.next;
        state.next += count as u64;
        state.in_flight.insert(first);
        Some((first, spans))
    }

    /// Waits for the spans that are queued now, and reports the losses since the last flush.
    pub(super) fn flush(&self) -> OTelSdkResult {
        let mut state = self.state.lock();
        let end = state.next + state.waiting.len() as u64;
        state.due = state.due.map(|_| Instant::now());
        self.wake_senders.notify_all();

        let mut deadline = Instant::now() + FLUSH_PATIENCE;
        while state.in_flight.first().copied().unwrap_or(state.next) < end {
            let exported = state.delivery.exported;
            let wait = self.wake_flushes.wait_until(&mut state, deadline);
            if state.delivery.exported > exported {
                deadline = Instant::now() + FLUSH_PATIENCE;
            } else if wait.timed_out() {
                return Err(OTelSdkError::Timeout(FLUSH_PATIENCE));
            }
        }
        state.report_losses()
    }

    /// Has the senders stop after their present requests.
    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.wake_senders.notify_all();
    }
}

impl State {
    fn report_losses(&mut self) -> OTelSdkResult {
        let delivery = &self.delivery;
        let before = std::mem::replace(&mut self.reported, (delivery.dropped, delivery.failed));
        let (dropped, failed) = (delivery.dropped - before.0, delivery.failed - before.1);
        let mut losses = Vec::new();
        if dropped > 0 {
            losses.push(format!("{dropped} spans were dropped: the queue was full"));
        }
        if let Some(cause) = delivery.last_error.as_ref().filter(|_| failed > 0) {
            losses.push(format!("{failed} spans were not accepted: {cause}"));
        }
        if losses.is_empty() {
            Ok(())
        } else {
            Err(OTelSdkError::InternalFailure(losses.join("; ")))
        }
    }
}
