//! The spans that finished lately. They are kept in shared chunks, so that a reader takes a
//! million of them by reference, and copies or writes them while the profiler goes on.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::Record;
use crate::backend::Timestamp;

const CHUNK: usize = 256;
/// Expiry can run inside a span call, so it takes only this many chunks at a time.
const EXPIRED_AT_ONCE: usize = 4;

type Chunk = Arc<Vec<Record>>;

pub(super) struct Recent {
    length: Duration,
    limit: usize,
    /// Each with the latest end in it. All but the last are full.
    chunks: VecDeque<(Chunk, Timestamp)>,
    spare: Vec<Chunk>,
    /// How many records have been added, and how many of those have left the chunks.
    added: u64,
    removed: u64,
    /// The window reaches back from this time, in place of the present, until it is reported.
    pub(super) held_at: Option<Timestamp>,
}

impl Recent {
    pub(super) fn new(length: Duration, limit: usize) -> Self {
        Self {
            length,
            limit: if length.is_zero() { 0 } else { limit },
            chunks: VecDeque::new(),
            spare: Vec::new(),
            added: 0,
            removed: 0,
            held_at: None,
        }
    }

    /// The number that the next record will have in a [`Window`].
    pub(super) fn next_number(&self) -> u64 {
        self.added
    }

    pub(super) fn add(&mut self, record: &Record) {
        if self.limit == 0 {
            return;
        }
        if self.added.is_multiple_of(CHUNK as u64) {
            if self.first_within_limit() >= self.removed + CHUNK as u64 {
                self.remove_oldest();
            }
            let chunk = self.spare.pop();
            let chunk = chunk.unwrap_or_else(|| Arc::new(Vec::with_capacity(CHUNK)));
            self.chunks.push_back((chunk, Timestamp::ZERO));
        }
        if let Some((chunk, latest)) = self.chunks.back_mut() {
            Arc::make_mut(chunk).push(record.without_attachments());
            *latest = record.timing.end.max(*latest);
        }
        self.added += 1;
    }

    fn first_within_limit(&self) -> u64 {
        self.added.saturating_sub(self.limit as u64)
    }

    fn remove_oldest(&mut self) {
        if let Some((mut chunk, _)) = self.chunks.pop_front() {
            self.removed += CHUNK as u64;
            if let Some(records) = Arc::get_mut(&mut chunk) {
                records.clear();
                self.spare.push(chunk);
            }
        }
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        let since = self.held_at.unwrap_or(now) - self.length;
        for _ in 0..EXPIRED_AT_ONCE {
            if self.chunks.len() > 1 && self.chunks[0].1 < since {
                self.remove_oldest();
            }
        }
    }

    /// The spans that ended after, or within the window's length before, `time`.
    pub(super) fn window(&self, time: Timestamp) -> Window {
        Window {
            chunks: self.chunks.iter().map(|(it, _)| Arc::clone(it)).collect(),
            first: self.removed.max(self.first_within_limit()),
            skipped: self.first_within_limit().saturating_sub(self.removed) as usize,
            end: self.added,
            since: time - self.length,
        }
    }
}

/// The recent spans at one moment.
pub(super) struct Window {
    chunks: Vec<Chunk>,
    /// The numbers of the records in it.
    first: u64,
    end: u64,
    /// Records at the front that are past the limit on their number.
    skipped: usize,
    since: Timestamp,
}

impl Window {
    /// Whether `record`, which was added with `number`, is in the window.
    pub(super) fn has(&self, number: u64, record: &Record) -> bool {
        (self.first..self.end).contains(&number) && record.timing.end >= self.since
    }

    pub(super) fn batches(&self) -> impl Iterator<Item = &[Record]> {
        let chunks = self.chunks.iter().enumerate();
        chunks.flat_map(|(index, chunk)| {
            let skipped = self.skipped.saturating_sub(index * CHUNK).min(chunk.len());
            chunk[skipped..].split(|record| record.timing.end < self.since)
        })
    }

    pub(super) fn to_vec(&self) -> Vec<Record> {
        self.batches().collect::<Vec<_>>().concat()
    }
}
