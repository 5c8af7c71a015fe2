use std::any::Any;
use std::num::NonZeroU64;
use std::sync::Arc;

use smallvec::SmallVec;

use super::labels::Series;
use super::{HostThread, TrackInfo, Value};
use crate::backend::{DeviceInfo, Timestamp};
use crate::recorder::{Placement, Timing};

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

    /// A record to be filled in.
    pub(super) fn blank(series: &Arc<Series>) -> Self {
        let unplaced = Placement::default();
        Self {
            timing: Timing::new(Timestamp::ZERO, unplaced, unplaced, false),
            id: SpanId(NonZeroU64::MAX),
            parent: None,
            weight: 0.0,
            thread: HostThread::current(),
            is_timestamp: false,
            series: Arc::clone(series),
            values: SmallVec::new(),
            attachments: None,
        }
    }

    #[inline]
    pub(super) fn has_extras(&self) -> bool {
        self.attachments.is_some() || !self.values.is_empty()
    }

    pub(super) fn clear_extras(&mut self) {
        self.attachments = None;
        self.values.clear();
    }

    /// Moves `source` into this record, which has no extras, and leaves `source` with none.
    ///
    /// Records are overwritten and never moved whole: most of one is room for values, and a swap
    /// of the series spares its reference count.
    #[inline]
    pub(super) fn take_from(&mut self, source: &mut Self) {
        self.timing = source.timing;
        self.id = source.id;
        self.parent = source.parent;
        self.weight = source.weight;
        self.thread = source.thread;
        self.is_timestamp = source.is_timestamp;
        std::mem::swap(&mut self.series, &mut source.series);
        if source.has_extras() {
            std::mem::swap(&mut self.values, &mut source.values);
            self.attachments = source.attachments.take();
        }
    }
}
