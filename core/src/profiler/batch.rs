//! The buffer that collections deliver into.

use std::ops::Deref;

use parking_lot::Mutex;

use super::Record;
use super::record::Attachments;

/// Records that are overwritten by each collection in turn.
#[derive(Debug, Default)]
pub(super) struct Batch {
    /// Those past `len` are spare, and have no extras.
    records: Vec<Record>,
    len: usize,
    has_extras: bool,
    /// The attachments of lost spans, which are dropped with those of the records.
    pub(super) orphans: Vec<Attachments>,
}

impl Batch {
    #[inline]
    pub(super) fn push_from(&mut self, source: &mut Record) {
        if self.len == self.records.len() {
            self.records.push(Record::blank(&source.series));
        }
        self.has_extras |= source.has_extras();
        self.records[self.len].take_from(source);
        self.len += 1;
    }

    fn clear(&mut self) {
        if std::mem::take(&mut self.has_extras) {
            self.records[..self.len]
                .iter_mut()
                .for_each(Record::clear_extras);
        }
        self.orphans.clear();
        self.len = 0;
    }
}

/// The spans that one [`collect`](super::Profiler::collect) delivered, in the order in which they
/// ended on each stream. Dropping it hands its memory back for the next.
#[derive(Debug)]
pub struct Records<'a> {
    batch: Batch,
    home: &'a Mutex<Batch>,
}

impl<'a> Records<'a> {
    pub(super) fn new(batch: Batch, home: &'a Mutex<Batch>) -> Self {
        Self { batch, home }
    }
}

impl Deref for Records<'_> {
    type Target = [Record];

    fn deref(&self) -> &[Record] {
        &self.batch.records[..self.batch.len]
    }
}

impl Drop for Records<'_> {
    fn drop(&mut self) {
        self.batch.clear();
        if let Some(mut home) = self.home.try_lock()
            && home.records.len() < self.batch.records.len()
        {
            std::mem::swap(&mut *home, &mut self.batch);
        }
    }
}

impl<'a> IntoIterator for &'a Records<'_> {
    type Item = &'a Record;
    type IntoIter = std::slice::Iter<'a, Record>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a> IntoIterator for Records<'a> {
    type Item = Record;
    type IntoIter = IntoRecords<'a>;

    fn into_iter(self) -> IntoRecords<'a> {
        IntoRecords {
            left: 0..self.len(),
            records: self,
        }
    }
}

/// Yields a copy of each of some [`Records`].
#[derive(Debug)]
pub struct IntoRecords<'a> {
    records: Records<'a>,
    left: std::ops::Range<usize>,
}

impl Iterator for IntoRecords<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        Some(self.records[self.left.next()?].clone())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl ExactSizeIterator for IntoRecords<'_> {}
