use std::collections::VecDeque;
use std::time::Duration;

use super::Record;
use crate::backend::Timestamp;

/// The spans that were delivered lately, for a dump on demand.
pub(super) struct Recent {
    window: Duration,
    limit: usize,
    records: VecDeque<Record>,
}

impl Recent {
    pub(super) fn new(window: Duration, limit: usize) -> Self {
        Self {
            window,
            limit: if window.is_zero() { 0 } else { limit },
            records: VecDeque::new(),
        }
    }

    pub(super) fn add(&mut self, records: &[Record], now: Timestamp) {
        let records = &records[records.len().saturating_sub(self.limit)..];
        let excess = (self.records.len() + records.len()).saturating_sub(self.limit);
        let expired = self
            .records
            .iter()
            .take_while(|old| !self.is_recent(old, now));
        self.records.drain(..excess.max(expired.count()));
        // An attachment may hold something open, such as a request's span.
        self.records.extend(records.iter().map(|record| Record {
            attachments: None,
            ..record.clone()
        }));
    }

    pub(super) fn dump(&self, now: Timestamp) -> Vec<Record> {
        let recent = self
            .records
            .iter()
            .filter(|record| self.is_recent(record, now));
        recent.cloned().collect()
    }

    fn is_recent(&self, record: &Record, now: Timestamp) -> bool {
        now - record.timing.end <= self.window
    }
}
