//! The one view of finished work that every exporter reads.

use std::time::Duration;

use gputick_core::profiler::{HostThread, Replay, SpanId, Value};
use gputick_core::queue::EventId;
use gputick_core::{DeviceInfo, Record, Timestamp, Timing};

/// Finished work that an exporter takes: a profiler's [`Record`], or a queue's
/// [`CommandRecord`](crate::CommandRecord).
pub trait Export: Clone + Send + 'static {
    /// What the exporters write of it.
    fn entry(&self) -> Entry<'_>;

    /// What a hook of type `T` gave when it was submitted.
    fn attachment<T: std::any::Any>(&self) -> Option<&T>;
}

/// What is exported of a span or a command.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// The span's label, or the command's name.
    pub label: &'a str,
    /// The name of the track or queue that it ran on.
    pub track: &'a str,
    /// The device that it ran on.
    pub device: &'a DeviceInfo,
    /// The thread that submitted it.
    pub thread: &'a HostThread,
    /// When it was submitted, started and ended.
    pub timing: &'a Timing,
    /// Its id, among the process's spans or commands.
    pub id: u64,
    /// How it relates to other work.
    pub kind: Kind<'a>,
    /// It is a single marker, which has a time and no duration.
    pub is_instant: bool,
    /// How many spans it stands for under sampling.
    pub weight: f32,
    /// The values that were set on it.
    pub values: &'a [(&'static str, Value)],
    /// The values of its ancestors, such as a request's id, but for keys that it set itself.
    pub inherited_values: &'a [(&'static str, Value)],
    /// Whether the host or the GPU set its pace. Only a finished span outside a graph has this.
    pub progress: Option<Progress>,
    /// The replay of a graph that it was part of.
    pub replay: Option<Replay>,
}

/// How a span's host and stream kept up with each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// When the host had ended the span.
    pub host_end: Timestamp,
    /// How long the host took, from submitting the span to ending it.
    pub host_duration: Duration,
    /// For at least this much of the span, its stream had work.
    pub proven_work: Duration,
    /// The stream had work from this time until the span's end.
    pub proven_since: Timestamp,
}

/// Where an [`Entry`] came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind<'a> {
    /// A profiler's span.
    Span {
        /// The id of the span that it was nested in.
        parent: Option<u64>,
    },
    /// A queue's command.
    Command {
        /// The ids of the commands that it was told to wait for.
        dependencies: &'a [EventId],
    },
}

impl Entry<'_> {
    /// The device's own duration, where it is not `end − start`: while the host's clock is slewed, and
    /// in a graph, where the stamps' own time is taken off.
    pub fn distinct_duration(&self) -> Option<Duration> {
        Some(self.timing.duration()).filter(|&own| own != self.timing.end - self.timing.start)
    }

    /// How long it waited for its turn, unless it is of a replay whose launch was not seen.
    pub fn queue_delay(&self) -> Option<Duration> {
        let is_known = self.replay.is_none_or(|replay| replay.launch_seen);
        is_known.then(|| self.timing.queue_delay())
    }

    /// Its own values, and then those that it inherits.
    pub fn all_values(&self) -> impl Iterator<Item = &(&'static str, Value)> {
        self.values.iter().chain(self.inherited_values)
    }

    /// The id of the span that it was nested in.
    pub fn parent(&self) -> Option<u64> {
        match self.kind {
            Kind::Span { parent } => parent,
            Kind::Command { .. } => None,
        }
    }

    /// The ids of the commands that it was told to wait for.
    pub fn dependencies(&self) -> &[EventId] {
        match self.kind {
            Kind::Span { .. } => &[],
            Kind::Command { dependencies } => dependencies,
        }
    }
}

impl Export for Record {
    fn entry(&self) -> Entry<'_> {
        let is_finished = self.value("unfinished") != Some(&Value::Bool(true));
        Entry {
            label: self.label(),
            track: &self.track().name,
            device: self.device(),
            thread: &self.thread,
            timing: &self.timing,
            id: self.id.get(),
            kind: Kind::Span {
                parent: self.parent.map(SpanId::get),
            },
            is_instant: self.is_timestamp,
            weight: self.weight,
            values: self.values(),
            inherited_values: self.inherited_values(),
            replay: self.replay,
            progress: (is_finished && self.replay.is_none()).then_some(Progress {
                host_end: self.host_end,
                host_duration: self.host_end - self.timing.submit,
                proven_work: self.proven_work,
                proven_since: self.proven_since,
            }),
        }
    }

    fn attachment<T: std::any::Any>(&self) -> Option<&T> {
        Record::attachment(self)
    }
}
