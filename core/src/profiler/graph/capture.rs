//! What happens to a span on a stream that is being captured.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::ContextGraphs;
use super::live::{Key, LiveGraphs};
use super::outline::{Mark, Outline, OutlinedSpan};
use super::records::Template;
use crate::backend::graph::{Capture, GraphStream, StampLease};
use crate::backend::{Error, ErrorKind, Result, Stream};
use crate::profiler::labels::{Label, Series};
use crate::profiler::open::Timed;
use crate::profiler::track::{Shape, TrackState};
use crate::profiler::{Parent, Shared, SpanId, Value};

/// A track's way to graphs.
pub(in crate::profiler) struct TrackGraphs {
    pub(super) stream: Box<dyn Stream>,
    pub(super) context: Arc<ContextGraphs>,
    was_capturing: AtomicBool,
}

impl TrackGraphs {
    pub(in crate::profiler) fn new(shared: &Shared, stream: Box<dyn Stream>) -> Result<Self> {
        let clock = shared.registry.lock().clock_of(stream.domain())?;
        Ok(Self {
            stream,
            context: shared.graphs.of(&clock),
            was_capturing: AtomicBool::new(false),
        })
    }

    pub(in crate::profiler) fn keep_up(&self, shared: &Shared) {
        self.context.keep_up(shared);
    }
}

impl TrackState {
    /// Whether a span of `series` that was sampled out would begin in a capture, where sampling does
    /// not apply: a graph is captured once and replayed for ever. A timed span's marker tells.
    pub(in crate::profiler) fn is_in_capture(&self, series: &Series) -> bool {
        let (shared, graphs) = (self.shared(), &self.graphs);
        let was_capturing = graphs.was_capturing.load(Relaxed);
        let can_ask =
            was_capturing || shared.graphs.stamps_captures || !shared.sampler.is_scarce(series);
        let is_capturing = can_ask
            && !shared.is_paused()
            && !shared.is_inherited()
            && graphs.stream.is_capturing() == Ok(true);
        if was_capturing && !is_capturing {
            graphs.was_capturing.store(false, Relaxed);
        }
        is_capturing
    }

    /// Adds a span to its capture's outline, or else counts why not.
    #[cold]
    pub(in crate::profiler) fn begin_in_capture(
        &self,
        label: Label<'_>,
        parent: Option<Parent>,
        shape: Shape,
    ) -> Option<Timed> {
        self.graphs.was_capturing.store(true, Relaxed);
        let (shared, id) = (self.shared(), SpanId::block(1).take());
        shared.graphs.note_use();
        let mut template = Template::new(self, label);
        template.is_timestamp = shape == Shape::Timestamp;
        let parent = parent.and_then(|parent| Some(parent.open.timed?.id));

        let context = &self.graphs.context;
        context.make_room(shared);
        let mut live = context.live.lock();
        let begun = self.capture().and_then(|(stream, capture)| {
            let capture_id = capture.id;
            let start = self.mark(&mut live, &*stream, capture)?;
            let outline = live.outline(capture_id)?;
            outline.by_id.insert(id, outline.spans.len());
            outline.spans.push(OutlinedSpan {
                template,
                parent: parent.and_then(|parent| outline.by_id.get(&parent).copied()),
                start,
                end: None,
            });
            live.open_spans.insert(id, capture_id);
            Ok(())
        });
        if begun.is_err() || !shared.graphs.stamps_captures {
            self.count_untimed(&mut live, begun.clone().err());
        }
        drop(live);

        let span = begun.ok().map(|()| Timed::in_capture(id))?;
        if shape == Shape::Timestamp {
            self.end_in_capture(span, None);
        }
        Some(span)
    }

    /// Ends a span of a capture, or else gives it up because of `obstacle`.
    #[cold]
    pub(in crate::profiler) fn end_in_capture(&self, span: Timed, obstacle: Option<ErrorKind>) {
        let shared = self.shared();
        let Some(mut live) = shared.lock(&self.graphs.context.live) else {
            return;
        };
        let began_in = live.open_spans.remove(&span.id);
        let obstacle = obstacle.or(shared.is_paused().then_some(ErrorKind::NotTimed));
        let capture = obstacle.map_or_else(|| self.capture(), |cause| Err(not_timed(cause)));
        let ended = capture.and_then(|(stream, capture)| {
            let capture_id = began_in.filter(|&id| id == capture.id);
            let capture_id = capture_id.ok_or(not_timed(ErrorKind::Capturing))?;
            let end = self.mark(&mut live, &*stream, capture)?;
            live.outlined_span(capture_id, span.id)?.end = Some(end);
            Ok(())
        });
        if ended.is_err() && shared.graphs.stamps_captures {
            self.count_untimed(&mut live, ended.err());
        }
    }

    pub(in crate::profiler) fn set_in_capture(&self, span: Timed, key: &'static str, value: Value) {
        if let Some(mut live) = self.shared().lock(&self.graphs.context.live)
            && let Some(&capture) = live.open_spans.get(&span.id)
            && let Ok(span) = live.outlined_span(capture, span.id)
        {
            span.template.values.set(key, value);
        }
    }

    fn capture(&self) -> Result<(Box<dyn GraphStream>, Capture)> {
        let stream = self.graphs.stream.graphs()?;
        let capture = stream.capture()?.ok_or(not_timed(ErrorKind::Capturing))?;
        Ok((stream, capture))
    }

    /// Marks where the stream stands in the capture's outline, which is begun if need be.
    fn mark(
        &self,
        live: &mut LiveGraphs,
        stream: &dyn GraphStream,
        capture: Capture,
    ) -> Result<Mark> {
        let (shared, id) = (self.shared(), capture.id);
        if !live.outlines.contains_key(&id) {
            // A graph that had this handle is gone, though its executable may not be.
            live.outlines
                .retain(|_, it| it.lease.is_some() || !(it.is_gone() || it.graph == capture.graph));
        }
        let outline = match live.outlines.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let stamps = self
                    .graphs
                    .context
                    .stamps()
                    .filter(|_| shared.graphs.stamps_captures);
                let lease = stamps.map(|stamps| StampLease::new(&stamps.log));
                new.insert(Outline::new(stream, &capture, lease)?)
            }
        };
        let mark = outline.mark(stream, capture)?;
        if let Mark::Stamp(stamp) = mark {
            live.owners
                .insert(outline.stamps[stamp].index, (Key::Capture(id), stamp));
            live.wake_listeners(shared);
        }
        Ok(mark)
    }

    /// Counts a span that no replay will give a record of, unless that is a twin's.
    fn count_untimed(&self, live: &mut LiveGraphs, error: Option<Error>) {
        let shared = self.shared();
        let error = error.filter(|_| shared.graphs.stamps_captures);
        let cause = error.map_or(ErrorKind::Capturing, |error| shared.note_error(error));
        live.counts.begun += 1;
        live.counts.count_losses(cause, 1);
    }
}

impl LiveGraphs {
    fn outline(&mut self, capture: u64) -> Result<&mut Outline> {
        self.outlines
            .get_mut(&capture)
            .ok_or(not_timed(ErrorKind::Capturing))
    }

    fn outlined_span(&mut self, capture: u64, id: SpanId) -> Result<&mut OutlinedSpan> {
        let outline = self.outline(capture)?;
        let index = outline
            .by_id
            .get(&id)
            .ok_or(not_timed(ErrorKind::Capturing))?;
        Ok(&mut outline.spans[*index])
    }
}

fn not_timed(cause: ErrorKind) -> Error {
    Error::new(cause, "time a span in a capture")
}
