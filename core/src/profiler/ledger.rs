//! The one way by which a finished span reaches the statistics, the recent spans, the flight
//! recorder, each sink and the program.

use std::time::Duration;

use super::flight::Culprits;
use super::inbox::Inboxes;
use super::recent::Recent;
use super::record::Attachments;
use super::stats::Statistics;
use super::{Limits, Record, Shared};

/// Records that wait to be taken get a stream's worth of room for each of up to this many streams.
const STREAMS_WITH_ROOM: usize = 8;
/// The lanes are looked over after this many records, and one more for each lane.
const REVIEW_EVERY: usize = 128;

pub(super) struct Ledger {
    pub(super) statistics: Statistics,
    pub(super) recent: Recent,
    pub(super) culprits: Culprits,
    pub(super) inboxes: Inboxes,
    streams: usize,
    until_review: usize,
}

impl Ledger {
    pub(super) fn new(keep_recent: Duration, limits: &Limits) -> Self {
        Self {
            statistics: Statistics::default(),
            recent: Recent::new(keep_recent, limits.recent_spans),
            culprits: Culprits::default(),
            inboxes: Inboxes::default(),
            streams: 1,
            until_review: 0,
        }
    }

    /// Moves `records` to everything that is due them, and returns how many there were.
    ///
    /// Attachments that are discarded go to `garbage`, to be dropped under no lock. If the caller
    /// `is_collecting`, there is room besides for all that the streams had pending.
    pub(super) fn deliver(
        &mut self,
        shared: &Shared,
        records: &mut Vec<Record>,
        is_collecting: bool,
        garbage: &mut Vec<Attachments>,
    ) -> u64 {
        if self.until_review == 0 {
            self.review(shared);
        }
        let extra = if is_collecting { self.streams } else { 0 };
        let streams = self.streams.min(STREAMS_WITH_ROOM) + extra;
        let room = shared.limits.pending_spans.saturating_mul(streams);

        let delivered = records.len();
        for record in &*records {
            self.statistics.add(record);
            self.culprits.consider(record, &mut self.recent);
            self.recent.add(record);
        }
        self.inboxes.add(records, room, garbage);
        self.until_review = self.until_review.saturating_sub(delivered);
        delivered as u64
    }

    /// Lets go of what no later record can affect.
    fn review(&mut self, shared: &Shared) {
        // The time comes first: a lane that is empty after it can only begin spans after it.
        let now = shared.host().now();
        let registry = shared.registry.lock();
        let starts = registry.lanes.iter().map(|lane| lane.earliest_start());
        let starts = starts.chain(shared.graphs().map(|graphs| graphs.earliest_start()));
        self.statistics.settle_until(starts.fold(now, Ord::min));
        self.streams = registry.most_lanes.max(1);
        self.until_review = REVIEW_EVERY.min(shared.limits.pending_spans) + registry.lanes.len();
        drop(registry);
        self.recent.expire(now);
    }
}
