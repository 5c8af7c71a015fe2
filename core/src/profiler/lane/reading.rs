//! Reads a lane's markers back, and delivers the spans that they finish.

use super::{Boundary, Lane};
use crate::profiler::pending::Placed;
use crate::profiler::{Shared, proven};
use crate::recorder::MarkerId;

/// The most markers that are read back under one hold of the lane's lock.
pub(in crate::profiler) const READ_BATCH: usize = 64;
/// A stream reads back by itself only with this many markers unread, so that the span calls of a
/// program which collects often do none of that work.
const BACKLOG: usize = 256;
/// It then tries after this many new markers, and so reads twice as fast as it records.
const READ_EVERY: MarkerId = READ_BATCH as MarkerId / 2;

impl Lane {
    /// Reads back one batch if the stream has a backlog, for a program that does not collect.
    pub(super) fn keep_up(&mut self, shared: &Shared) {
        if self.recorder.unread() >= BACKLOG && self.recorder.next_id() >= self.next_read {
            self.next_read = self.recorder.next_id() + READ_EVERY;
            self.read_back(shared, READ_BATCH, false);
        }
    }

    /// Reads back up to `limit` markers that have completed, and returns how many there were.
    ///
    /// The spans that they finish are delivered, unless the ledger is in use. They then stay here,
    /// and no more are read until they have gone, so that a snapshot never holds up a span.
    pub(in crate::profiler) fn read_back(
        &mut self,
        shared: &Shared,
        limit: usize,
        is_collecting: bool,
    ) -> usize {
        self.deliver(shared, is_collecting);
        if self.spans.has_finished() {
            return 0;
        }
        let mut read = 0;
        if limit > 0 && !self.recorder.is_idle() && !shared.is_paused() {
            self.recorder.begin_reading();
            let idle_latency = proven::idle_latency(&self.clock);
            while read < limit
                && let Some((boundary, placed)) =
                    self.recorder.read_next(|error| shared.note_error(error))
            {
                self.pass(boundary, &placed, idle_latency, shared);
                read += 1;
            }
        }
        self.deliver(shared, is_collecting);
        read
    }

    fn deliver(&mut self, shared: &Shared, is_collecting: bool) {
        if self.spans.has_finished()
            && let Some(mut ledger) = shared.ledger.try_lock()
        {
            let records = &mut self.spans.finished;
            self.counts.delivered +=
                ledger.deliver(shared, records, is_collecting, &mut self.garbage);
        }
    }

    fn pass(&mut self, boundary: Boundary, placed: &Placed, idle_latency: u64, shared: &Shared) {
        if let Some(from) = self.calibrating_from.take()
            && let Ok(placed) = placed
        {
            self.marker_cost.note_gap(placed.time - from);
        }
        let finish = |lane: &mut Self, slot| {
            let span = lane.spans.at(slot);
            shared.suspects.note_finished(&span.series, span.begun.id);
            if let Err(cause) = lane
                .spans
                .finish(slot, placed, idle_latency, &mut lane.garbage)
            {
                lane.counts.count_loss(cause);
            }
        };
        match boundary {
            Boundary::Start(slot) => self.spans.start(slot, placed),
            Boundary::End(slot) => finish(self, slot),
            Boundary::Shared { ends, starts } => {
                finish(self, ends);
                self.spans.start(starts, placed);
            }
            Boundary::Timestamp(slot) => {
                self.spans.start(slot, placed);
                finish(self, slot);
            }
            Boundary::Calibration => self.calibrating_from = placed.ok().map(|it| it.time),
        }
    }
}
