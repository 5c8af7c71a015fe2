use std::any::Any;
use std::num::NonZeroU64;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::labels::Series;
use super::{HostThread, TrackInfo, Value};
use crate::backend::DeviceInfo;
use crate::recorder::Timing;

/// What the profiler's [hooks](super::ProfilerBuilder::attach) gave when a span began.
pub(super) type Attachments = Arc<[Box<dyn Any + Send + Sync>]>;

/// Names a timed span. It is unique within its profiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpanId(pub(super) NonZeroU64);

impl SpanId {
    /// The id as a number, which is never zero.
    pub fn get(self) -> u64 {
        self.0.get()
    }
}

/// A finished span.
#[derive(Clone, Debug)]
pub struct Record {
    /// When it was submitted, started and ended.
    pub timing: Timing,
    /// Its id.
    pub id: SpanId,
    /// The span that it was nested in. A parent is usually delivered after its children.
    pub parent: Option<SpanId>,
    /// How many spans it stands for: one over the chance with which it was sampled.
    pub weight: f32,
    /// The thread that began it.
    pub thread: HostThread,
    /// It is a single marker, from [`Track::timestamp`](super::Track::timestamp).
    pub is_timestamp: bool,
    pub(super) series: Arc<Series>,
    pub(super) values: SmallVec<[(&'static str, Value); 3]>,
    pub(super) attachments: Option<Attachments>,
}

impl Record {
    /// The label that it was begun with.
    pub fn label(&self) -> &str {
        &self.series.label
    }

    /// The track that it ran on.
    pub fn track(&self) -> &TrackInfo {
        &self.series.track
    }

    /// The device that it ran on, which says whether the times are simulated.
    pub fn device(&self) -> &DeviceInfo {
        &self.track().device
    }

    /// The values that were set on it, in the order in which their keys first came.
    pub fn values(&self) -> &[(&'static str, Value)] {
        &self.values
    }

    /// What a [hook](super::ProfilerBuilder::attach) of type `T` gave when it began.
    pub fn attachment<T: Any>(&self) -> Option<&T> {
        let mut attachments = self.attachments.as_deref()?.iter();
        attachments.find_map(|attachment| attachment.downcast_ref())
    }
}

/// The spans that one [`collect`](super::Profiler::collect) delivered, in stream order within each
/// track. Dropping it hands its memory back for the next.
#[derive(Debug)]
pub struct Records<'a> {
    pub(super) records: Vec<Record>,
    pub(super) home: &'a Mutex<Vec<Record>>,
}

impl Deref for Records<'_> {
    type Target = [Record];

    fn deref(&self) -> &[Record] {
        &self.records
    }
}

impl Drop for Records<'_> {
    fn drop(&mut self) {
        self.records.clear();
        if let Some(mut home) = self.home.try_lock()
            && home.capacity() < self.records.capacity()
        {
            std::mem::swap(&mut *home, &mut self.records);
        }
    }
}

impl<'a> IntoIterator for &'a Records<'_> {
    type Item = &'a Record;
    type IntoIter = std::slice::Iter<'a, Record>;

    fn into_iter(self) -> Self::IntoIter {
        self.records.iter()
    }
}

impl<'a> IntoIterator for Records<'a> {
    type Item = Record;
    type IntoIter = IntoRecords<'a>;

    fn into_iter(mut self) -> IntoRecords<'a> {
        self.records.reverse();
        IntoRecords { reversed: self }
    }
}

/// Moves the records out of [`Records`].
#[derive(Debug)]
pub struct IntoRecords<'a> {
    reversed: Records<'a>,
}

impl Iterator for IntoRecords<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        self.reversed.records.pop()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.reversed.len(), Some(self.reversed.len()))
    }
}

impl ExactSizeIterator for IntoRecords<'_> {}
