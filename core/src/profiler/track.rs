//! A stream that is being profiled, and the way of a span's beginning and end to its lane.

#![allow(
    clippy::inline_always,
    reason = "see the note on speed in the `lane` module"
)]

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::graph::TrackGraphs;
use super::labels::{Label, Name};
use super::lane::{Ending, Lane, NewSpan};
use super::open::{Open, Timed};
use super::pending::Extras;
use super::record::Attachments;
use super::registry::NamedTrack;
use super::route::Route;
use super::sampling::Dice;
use super::stats::PathId;
use super::value::Values;
use super::{Parent, Profiler, Record, Shared, Span, SpanId, SpanToken, Value, nesting};
use crate::backend::{DeviceInfo, ErrorKind, Result, Stream, Timestamp};
use crate::recorder::{Placement, Timing};

/// What a [`Track`] is called, and where it is.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrackInfo {
    /// The place of its statistics among those of its profiler's tracks, counted from zero.
    pub index: usize,
    /// The name that it was given.
    pub name: Box<str>,
    /// The device that its stream is on.
    pub device: DeviceInfo,
}

/// A stream that is being profiled, from [`Profiler::track`]. [`Profiler`] has an example.
///
/// Beginning and ending a span cannot fail and never waits for the device. What goes wrong is
/// [counted](Profiler::counts). Clones are cheap, and any thread may use one.
#[derive(Clone)]
pub struct Track(pub(super) Arc<TrackState>);

impl Track {
    pub(super) fn new<S: Stream + Clone>(
        profiler: &Profiler,
        name: &str,
        stream: &S,
    ) -> Result<Self> {
        let shared = &*profiler.shared;
        let route = Route::new(shared, stream)?;
        let device = stream.domain().device();
        let named = shared.registry.lock().track(name, device, &shared.limits);
        let info = if *named.info.name == *name {
            Arc::clone(&named.info)
        } else {
            Arc::new(TrackInfo {
                index: named.info.index,
                name: name.into(),
                device: device.clone(),
            })
        };
        Ok(Self(Arc::new(TrackState {
            graphs: TrackGraphs::new(shared, Box::new(stream.clone()))?,
            route,
            info,
            named,
            dice: shared.sampler.new_dice(),
            profiler: profiler.clone(),
        })))
    }

    /// Begins a span, which covers what is enqueued on the stream until the guard is dropped.
    ///
    /// Until then, the profiler's spans that begin on this thread are nested in it.
    #[inline]
    pub fn span(&self, label: &str) -> Span<'_> {
        Span::begin(&self.0, label)
    }

    /// Begins a span that can be stored, and ended later or on another thread.
    ///
    /// It is nested in any guard that is open on this thread, but only its own
    /// [children](SpanToken::child) are nested in it.
    pub fn start(&self, label: &str) -> SpanToken {
        SpanToken::begin(&self.0, label, self.0.parent_here())
    }

    /// As [`start`](Self::start), but nested in `parent` or in nothing, whatever guards are open.
    /// Another profiler's span is no parent.
    pub fn start_under(&self, parent: Option<Parent>, label: &str) -> SpanToken {
        let parent = parent.filter(|parent| parent.profiler == self.0.shared().id);
        SpanToken::begin(&self.0, label, parent)
    }

    /// Notes when the stream gets to this point, with one marker.
    pub fn timestamp(&self, label: &str) {
        let parent = self.0.parent_here();
        self.0.begin(label, parent.as_ref(), None, Shape::Timestamp);
    }

    /// Whether sampling is [off](super::Sampling::Off), so that spans do nothing.
    pub fn is_off(&self) -> bool {
        self.0.is_off()
    }

    /// The track's name and device.
    pub fn info(&self) -> &TrackInfo {
        &self.0.info
    }
}

impl fmt::Debug for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Track").field(self.info()).finish()
    }
}

/// Whether a span has two markers or one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Span,
    Timestamp,
}

pub(super) struct TrackState {
    /// Dropped before the route, so that it never holds the last handle to the stream.
    pub(super) graphs: TrackGraphs,
    pub(super) route: Route,
    info: Arc<TrackInfo>,
    /// Where its statistics go, which past the limit on names is under another name.
    named: Arc<NamedTrack>,
    dice: Dice,
    pub(super) profiler: Profiler,
}

impl TrackState {
    #[inline]
    pub(super) fn shared(&self) -> &Shared {
        &self.profiler.shared
    }

    #[inline]
    pub(super) fn is_off(&self) -> bool {
        self.shared().sampler.is_off()
    }

    /// The guard that a token or a timestamp is nested in if it begins now.
    pub(super) fn parent_here(&self) -> Option<Parent> {
        nesting::innermost(self.shared().id).map(|(parent, _)| parent)
    }

    /// Ends `previous` and begins a span on the same marker, unless the profiler is off.
    #[inline(always)]
    pub(super) fn begin(
        &self,
        label: &str,
        parent: Option<&Parent>,
        mut previous: Option<Ending>,
        shape: Shape,
    ) -> Option<Open> {
        let label = if self.is_off() {
            None
        } else {
            self.label(label)
        };
        let Some(label) = label else {
            self.end(previous?);
            return None;
        };
        let (shared, series) = (self.shared(), label.series);
        let tree = shared.sampler.tree_of(parent);
        let (draw, weight) = shared.sampler.decide(series, tree, &self.dice);
        let begun = if weight.is_none() && self.is_in_capture(series) {
            Err(ErrorKind::Capturing)
        } else {
            shared
                .sampler
                .count(shared, series, tree.is_none(), weight.is_some());
            match weight {
                Some(weight) => self.begin_timed(label, parent, weight, &mut previous, shape),
                None => Err(ErrorKind::NotTimed),
            }
        };
        if let Some(previous) = previous {
            self.end(previous);
        }
        let (timed, path) = match begun {
            Err(ErrorKind::Capturing) => (
                self.begin_in_capture(label, parent.copied(), shape),
                PathId::ROOT,
            ),
            begun => (begun.ok(), path_of(parent).child(series)),
        };
        Some(Open { timed, draw, path })
    }

    /// The label with the row that it is counted in. There is none in a forked child.
    #[inline(always)]
    pub(super) fn label<'a>(&'a self, text: &'a str) -> Option<Label<'a>> {
        let (shared, known) = (self.shared(), self.named.labels.get(text));
        let series = match known {
            Some(series) => series,
            None => shared
                .lock(&shared.registry)?
                .series(&self.named, text, &shared.limits),
        };
        let has_own_row = known.is_some() || *series.name.label == *text;
        Some(Label {
            text,
            series,
            has_own_row,
        })
    }

    fn has_own_row(&self, label: Label<'_>) -> bool {
        label.has_own_row && Arc::ptr_eq(&self.named.info, &self.info)
    }

    /// The name for a record of `label`, where that is not the name of its row.
    pub(super) fn own_name(&self, label: Label<'_>) -> Option<Arc<Name>> {
        let limits = &self.shared().limits;
        (!self.has_own_row(label)).then(|| Arc::new(Name::cut(label.text, &self.info, limits)))
    }

    /// Records a span's start marker. If `previous` ends on that too, it is taken.
    #[inline(always)]
    fn begin_timed(
        &self,
        label: Label<'_>,
        parent: Option<&Parent>,
        weight: f32,
        previous: &mut Option<Ending>,
        shape: Shape,
    ) -> Result<Timed, ErrorKind> {
        let shared = self.shared();
        if shared.is_inherited() {
            return Err(ErrorKind::Forked);
        }
        let Some(lane) = self.route.lane_here(shared) else {
            shared.registry.lock().count_dropped(label.series);
            return Err(ErrorKind::LimitReached);
        };
        if let Some(strayed) = previous.take_if(|ending| ending.span.lane != lane.id) {
            self.end(strayed);
        }

        let elsewhere = parent
            .and_then(Parent::certain)
            .filter(|it| it.lane != lane.id);
        let is_plain = elsewhere.is_none() && self.has_own_row(label) && shared.hooks.is_empty();
        let mut extras;
        let mut span = NewSpan {
            series: label.series,
            parent,
            weight,
            extras: None,
            is_timestamp: shape == Shape::Timestamp,
            follows: previous,
        };
        if !is_plain {
            extras = self.extras(label, elsewhere);
            span.extras = Some(&mut extras);
        }
        lane.with(
            #[inline(always)]
            |lane| lane.begin(&mut span, shared),
        )
    }

    /// What a span of `label` begins with besides, if it has a parent on another stream, say.
    #[cold]
    fn extras(&self, label: Label<'_>, elsewhere: Option<Timed>) -> Extras {
        Extras {
            own_name: self.own_name(label),
            values: elsewhere
                .and_then(|it| self.values_of(it))
                .unwrap_or_default(),
            attachments: self.run_hooks(),
            outcome: None,
        }
    }

    /// Begins the record of work that is timed without markers and at `cost`, if sampling chooses it.
    pub(super) fn begin_without_markers(
        &self,
        label: Label<'_>,
        parent: Option<Parent>,
        cost: Duration,
    ) -> Option<Record> {
        let (shared, series, parent) = (self.shared(), label.series, parent.as_ref());
        let weight = shared
            .sampler
            .choose(shared, series, shared.sampler.tree_of(parent), &self.dice)
            .1?;
        series.chosen.increment();
        shared.sampler.charge(series, cost);
        let certain = parent.and_then(Parent::certain);
        let timing = Timing::new(
            Timestamp::ZERO,
            Placement::default(),
            Placement::default(),
            false,
        );
        Some(Record {
            parent: certain.and_then(Timed::record_id),
            weight,
            own_name: self.own_name(label),
            parent_path: path_of(parent),
            values: certain
                .and_then(|parent| self.values_of(parent))
                .unwrap_or_default(),
            attachments: self.run_hooks(),
            ..Record::new(series, SpanId::block(1).take(), timing)
        })
    }

    /// The values that a child inherits from `parent`, which is on another stream.
    fn values_of(&self, parent: Timed) -> Option<Values> {
        let lane = self.shared().registry.lock().lane(parent.lane)?;
        lane.visit(|lane| lane.spans.values_for_child(parent))?
    }

    pub(super) fn run_hooks(&self) -> Option<Attachments> {
        let hooks = &self.shared().hooks;
        (!hooks.is_empty()).then(|| hooks.iter().filter_map(|hook| hook()).collect())
    }

    /// Runs `action` on a timed span's lane. It is told the reason why no marker can be recorded
    /// from this thread, if there is one. In a forked child this does nothing.
    pub(super) fn with_lane<T>(
        &self,
        span: Timed,
        action: impl FnOnce(&mut Lane, Option<ErrorKind>) -> T,
    ) -> Option<T> {
        let (lane, is_here) = self.route.lane_of(self.shared(), span.lane)?;
        Some(lane.with(|lane| action(lane, (!is_here).then_some(ErrorKind::WrongThread))))
    }

    #[inline(always)]
    pub(super) fn end(&self, ending: Ending) {
        if ending.span.is_in_capture() {
            return self.end_in_capture(ending.span, None);
        }
        self.with_lane(ending.span, |lane, obstacle| {
            lane.end(ending, obstacle, self.shared());
        });
        self.graphs.keep_up(self.shared());
    }

    pub(super) fn abandon(&self, ending: Ending) {
        if ending.span.is_in_capture() {
            return self.end_in_capture(ending.span, Some(ErrorKind::Abandoned));
        }
        self.with_lane(ending.span, |lane, _| {
            lane.end(ending, Some(ErrorKind::Abandoned), self.shared());
        });
    }

    pub(super) fn set(&self, span: Timed, key: &'static str, value: Value) {
        if span.is_in_capture() {
            return self.set_in_capture(span, key, value);
        }
        self.with_lane(span, |lane, _| {
            lane.set_value(span.slot, key, value, self.shared());
        });
    }
}

/// The path that a child of `parent` continues.
pub(super) fn path_of(parent: Option<&Parent>) -> PathId {
    let certain = parent.filter(|parent| !parent.is_doubtful);
    certain.map_or(PathId::ROOT, |parent| parent.open.path)
}
