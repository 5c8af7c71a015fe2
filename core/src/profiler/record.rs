use std::any::Any;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::labels::{Name, Series};
use super::stats::PathId;
use super::value::Values;
use super::{HostThread, Replay, TrackInfo, Value};
use crate::backend::{DeviceInfo, Timestamp};
use crate::recorder::Timing;

/// What the profiler's [hooks](super::ProfilerBuilder::attach) gave when a span began.
pub(super) type Attachments = Arc<[Box<dyn Any + Send + Sync>]>;

/// Names a timed span. It is unique within its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct SpanId(NonZeroU64);

impl SpanId {
    /// The id as a number, which is never zero.
    pub fn get(self) -> u64 {
        self.0.get()
    }

    /// The id that lies `count` further on in its block.
    pub(super) fn plus(self, count: u64) -> Self {
        Self(self.0.saturating_add(count))
    }

    /// A supply of ids that reserves `size` at a time, so that threads seldom meet.
    pub(super) fn block(size: u64) -> SpanIds {
        SpanIds { size, left: 0..0 }
    }
}

pub(super) struct SpanIds {
    size: u64,
    left: Range<u64>,
}

impl SpanIds {
    pub(super) fn take(&mut self) -> SpanId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = self.left.next().unwrap_or_else(|| {
            let first = NEXT.fetch_add(self.size, Ordering::Relaxed);
            self.left = first + 1..first + self.size;
            first
        });
        SpanId(NonZeroU64::MIN.saturating_add(id))
    }
}

/// A finished span. With the `serde` feature it serializes, without its attachments.
#[derive(Clone, Debug)]
pub struct Record {
    /// When it was submitted, started and ended.
    pub timing: Timing,
    /// When the host had ended it, and so had enqueued all of its work.
    pub host_end: Timestamp,
    /// For at least this much of its duration, the stream had work to do.
    ///
    /// If that is nearly all of a slow span, the GPU was slow. If it is little, the host was late
    /// with some of the work, or with ending the span.
    pub proven_work: Duration,
    /// The stream had work from this time until the span's end. It can lie before the span's start,
    /// but not before the start of the outermost span on the stream.
    pub proven_since: Timestamp,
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
    /// The replay of a graph that it is part of.
    pub replay: Option<Replay>,
    pub(super) series: Arc<Series>,
    /// Its name, where that is not its series'.
    pub(super) own_name: Option<Arc<Name>>,
    pub(super) parent_path: PathId,
    /// The weighted durations of its children on the same stream, in nanoseconds.
    pub(super) in_children: u64,
    /// How many spans of its series had been sampled out when it began. They enter the statistics
    /// with it, so that both count toward the same period.
    pub(super) sampled_out_before: u64,
    pub(super) values: Values,
    pub(super) attachments: Option<Attachments>,
}

impl Record {
    /// The record of a span that the calling thread begins now, with no parent and no values.
    pub(super) fn new(series: &Arc<Series>, id: SpanId, timing: Timing) -> Self {
        Self {
            timing,
            host_end: timing.submit,
            proven_work: Duration::ZERO,
            proven_since: timing.end,
            id,
            parent: None,
            weight: 1.0,
            thread: HostThread::current(),
            is_timestamp: false,
            replay: None,
            series: Arc::clone(series),
            own_name: None,
            parent_path: PathId::ROOT,
            in_children: 0,
            sampled_out_before: series.sampled_out.get(),
            values: Values::default(),
            attachments: None,
        }
    }

    fn name(&self) -> &Name {
        self.own_name.as_deref().unwrap_or(&self.series.name)
    }

    /// The label that it was begun with.
    pub fn label(&self) -> &str {
        &self.name().label
    }

    /// The track that it ran on.
    pub fn track(&self) -> &TrackInfo {
        &self.name().track
    }

    /// The device that it ran on, which says whether the times are simulated.
    pub fn device(&self) -> &DeviceInfo {
        &self.track().device
    }

    /// The values that were set on it, in the order in which their keys first came.
    pub fn values(&self) -> &[(&'static str, Value)] {
        self.values.own()
    }

    /// The values that its ancestors had when it began, such as a request's id, but for keys that
    /// it set itself.
    pub fn inherited_values(&self) -> &[(&'static str, Value)] {
        self.values.inherited()
    }

    /// The value of `key`, its own or inherited.
    pub fn value(&self, key: &str) -> Option<&Value> {
        let mut values = self.values().iter().chain(self.inherited_values());
        values.find_map(|(known, value)| (*known == key).then_some(value))
    }

    /// What a [hook](super::ProfilerBuilder::attach) of type `T` gave when it began.
    pub fn attachment<T: Any>(&self) -> Option<&T> {
        let mut attachments = self.attachments.as_deref()?.iter();
        attachments.find_map(|attachment| attachment.downcast_ref())
    }

    /// A copy for keeping. An attachment may hold something open, such as a request's span.
    pub(super) fn without_attachments(&self) -> Self {
        Self {
            attachments: None,
            ..self.clone()
        }
    }
}

/// `duration` in nanoseconds, for as many spans as `weight` stands for.
pub(super) fn weighted(duration: Duration, weight: f32) -> u64 {
    let nanos = duration.as_nanos() as u64;
    if weight > 1.0 {
        (nanos as f64 * f64::from(weight)) as u64
    } else {
        nanos
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Record {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;
        type Map<'a> = std::collections::BTreeMap<&'a str, &'a Value>;
        fn map<'a>(values: &'a [(&'static str, Value)]) -> Map<'a> {
            values.iter().map(|(key, value)| (*key, value)).collect()
        }

        let mut record = serializer.serialize_struct("Record", 16)?;
        record.serialize_field("label", self.label())?;
        record.serialize_field("track", &self.track().name)?;
        record.serialize_field("device", self.device())?;
        record.serialize_field("id", &self.id)?;
        record.serialize_field("parent", &self.parent)?;
        record.serialize_field("timing", &self.timing)?;
        record.serialize_field("host_end", &self.host_end)?;
        record.serialize_field("proven_work_ns", &(self.proven_work.as_nanos() as u64))?;
        record.serialize_field("proven_since", &self.proven_since)?;
        record.serialize_field("weight", &self.weight)?;
        record.serialize_field("thread_id", &self.thread.id())?;
        record.serialize_field("thread_name", &self.thread.name())?;
        record.serialize_field("is_timestamp", &self.is_timestamp)?;
        record.serialize_field("replay", &self.replay)?;
        record.serialize_field("values", &map(self.values()))?;
        record.serialize_field("inherited_values", &map(self.inherited_values()))?;
        record.end()
    }
}
