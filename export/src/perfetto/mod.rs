//! Traces in Perfetto's protobuf format, for <https://ui.perfetto.dev>.
//!
//! ```
//! # use std::time::Duration;
//! # use gputick_core::{Context, Profiler};
//! use gputick_export::perfetto::TraceWriter;
//!
//! # let context = gputick_mock::Simulator::default().context(0)?;
//! # let stream = context.create_stream()?;
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("run.pftrace");
//! let mut trace = TraceWriter::create(&path)?;
//! let profiler = Profiler::new(&context)?;
//! let track = profiler.track("decode", &stream)?;
//!
//! let span = track.span("attention");
//! stream.launch(Duration::from_micros(80))?;
//! span.end();
//!
//! trace.write(&profiler.wait(Duration::from_secs(1))?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod clocks;
mod dependencies;
mod dumps;
mod proto;
mod replays;
mod sequence;
mod setting;
mod starvation;
mod subtrack;
mod tracks;

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::path::{Path, PathBuf};

use gputick_core::backend::Process;
use gputick_core::profiler::Value;
use gputick_core::{Record, Timestamp};

use self::dependencies::{Arrows, Dependencies};
pub use self::dumps::TraceFolder;
use self::proto::{Annotated, Declaration};
use self::replays::Drawn;
use self::sequence::{Argument, Category, Event, Sequence};
pub use self::setting::{RECORDER_VARIABLE, RecorderSetting};
use self::subtrack::Slice;
use self::tracks::Tracks;
use crate::{Entry, Export};

/// Packets are handed to the writer in pieces of about this size.
const CHUNK: usize = 1 << 16;

/// Streams a trace to a writer, in bounded memory.
///
/// The trace is whole after each [`write`](Self::write), so there is nothing to finish, and one that
/// is cut short anywhere still opens. The writer needs no buffer of its own.
pub struct TraceWriter<W> {
    output: W,
    /// A forked child shares the file, and would garble it with the same ids and numbers of names.
    owner: Process,
    /// For error messages.
    path: Option<PathBuf>,
    /// A failed write may have left half a packet, after which nothing could be read.
    failure: Option<io::Error>,
    sequence: Sequence,
    tracks: Tracks,
    dependencies: Dependencies,
    batches: u64,
    /// When the graph whose launch was drawn last was launched.
    last_launch: Option<Timestamp>,
}

impl TraceWriter<File> {
    /// Starts a trace in a file, in place of any that is there.
    ///
    /// # Errors
    /// When the file cannot be made or written. This and later errors name it.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let file = File::create(path).map_err(|error| explain(Some(path), &error))?;
        Self::start(file, Some(path.into()))
    }
}

impl<W: Write> TraceWriter<W> {
    /// Starts a trace in `output`.
    ///
    /// # Errors
    /// When `output` fails.
    pub fn new(output: W) -> io::Result<Self> {
        Self::start(output, None)
    }

    fn start(output: W, path: Option<PathBuf>) -> io::Result<Self> {
        let mut sequence = Sequence::new();
        sequence.declare(Declaration {
            clock_snapshot: Some(clocks::snapshot()),
            ..Default::default()
        });
        let mut trace = Self {
            output,
            owner: Process::current(),
            path,
            failure: None,
            tracks: Tracks::new(&mut sequence),
            sequence,
            dependencies: Dependencies::default(),
            batches: 0,
            last_launch: None,
        };
        trace.drain()?;
        Ok(trace)
    }

    /// Adds records or commands, and flushes the writer. It **blocks** if that does.
    ///
    /// Any order will do, but where a stream starved shows only for records in their order of delivery.
    ///
    /// # Errors
    /// When the writer fails, as on a full disk. The trace ends there, and every later call fails
    /// in the same way. In a forked child it fails and writes nothing: make a new trace there.
    pub fn write(&mut self, batch: &[impl Export]) -> io::Result<()> {
        self.owner
            .check("write a trace")
            .map_err(io::Error::other)?;
        let plan = self.dependencies.plan(batch, &mut self.sequence);
        self.batches += 1;
        let drawn = replays::lay_out(batch);
        let mut placed = Vec::with_capacity(batch.len());
        for drawn in &drawn {
            let track = self.place(&batch[drawn.index].entry(), drawn);
            placed.push((self.slice(drawn).order(drawn.index), drawn, track));
            self.drain_if_full()?;
        }
        for work in batch {
            self.encode_gaps(&work.entry());
            self.drain_if_full()?;
        }
        placed.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        for (_, drawn, track) in placed {
            let mut work = batch[drawn.index].entry();
            work.timing = &drawn.timing;
            self.encode(&work, track, plan.get(&work.id));
            self.drain_if_full()?;
        }
        self.drain()
    }

    /// Gives the writer back.
    pub fn into_inner(self) -> W {
        self.output
    }

    fn slice(&self, drawn: &Drawn) -> Slice {
        let (start, end, batch) = (drawn.timing.start, drawn.timing.end, self.batches);
        Slice { start, end, batch }
    }

    fn place(&mut self, work: &Entry<'_>, drawn: &Drawn) -> u64 {
        let branch =
            (drawn.branch > 0).then(|| format!("{}: branch {}", work.track, drawn.branch + 1));
        let (track, slice) = (branch.as_deref().unwrap_or(work.track), self.slice(drawn));
        self.tracks
            .place(&Entry { track, ..*work }, slice, &mut self.sequence)
    }

    /// Only a command has `arrows`.
    fn encode(&mut self, work: &Entry<'_>, track: u64, arrows: Option<&Arrows>) {
        let sequence = &mut self.sequence;
        let name = sequence.name(work.label);
        // All of a replay has one launch, which is drawn to its outermost slice.
        let launch = Some(work.timing.submit);
        let is_drawn =
            work.replay.is_some() && mem::replace(&mut self.last_launch, launch) == launch;
        let submission = (work.queue_delay().is_some() && !is_drawn).then(|| sequence.new_id());
        if let Some(arrow) = submission {
            let thread = self.tracks.thread(work.thread, sequence);
            sequence
                .event(thread, work.timing.submit)
                .named(Category::Submit, name)
                .arrows_out(&[arrow])
                .write(proto::TYPE_INSTANT);
        }

        let mut begin = sequence.event(track, work.timing.start);
        begin
            .named(Category::Gpu, name)
            .arrows_in(submission.as_slice());
        if let Some(arrows) = arrows {
            begin
                .arrows_in(&arrows.incoming)
                .arrows_out(&arrows.outgoing);
            if !arrows.undrawn.is_empty() {
                let ids = Annotated::String(format!("{:?}", arrows.undrawn));
                begin.argument(Argument::AlsoAfter, ids);
            }
            self.dependencies.remember(work.id, track, work.timing.end);
        }
        add_arguments(&mut begin, work);
        begin.write(proto::TYPE_SLICE_BEGIN);

        sequence
            .event(track, work.timing.end)
            .write(proto::TYPE_SLICE_END);
    }

    fn encode_gaps(&mut self, work: &Entry<'_>) {
        let sequence = &mut self.sequence;
        if let Some((track, gaps)) = self.tracks.gaps(work, sequence) {
            let name = sequence.name("no proven work");
            for gap in gaps {
                let mut begin = sequence.event(track, gap.start);
                begin
                    .named(Category::Starved, name)
                    .write(proto::TYPE_SLICE_BEGIN);
                sequence.event(track, gap.end).write(proto::TYPE_SLICE_END);
            }
        }
    }

    /// Marks the start of a span that took too long, on a track where it is easy to find.
    fn point_out(&mut self, culprit: &Record) {
        let track = self.tracks.culprits(&mut self.sequence);
        let name = self.sequence.name(culprit.label());
        let mut mark = self.sequence.event(track, culprit.timing.start);
        mark.argument(Argument::Id, Annotated::Uint(culprit.id.get()));
        mark.named(Category::Culprit, name)
            .write(proto::TYPE_INSTANT);
    }

    fn drain_if_full(&mut self) -> io::Result<()> {
        if self.sequence.bytes.len() < CHUNK {
            return Ok(());
        }
        self.drain()
    }

    fn drain(&mut self) -> io::Result<()> {
        if self.failure.is_none() {
            let written = self.output.write_all(&self.sequence.bytes);
            if let Err(error) = written.and_then(|()| self.output.flush()) {
                self.failure = Some(explain(self.path.as_deref(), &error));
            }
        }
        self.sequence.bytes.clear();
        match &self.failure {
            Some(error) => Err(io::Error::new(error.kind(), error.to_string())),
            None => Ok(()),
        }
    }
}

impl<W> fmt::Debug for TraceWriter<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TraceWriter")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

fn add_arguments(event: &mut Event<'_>, work: &Entry<'_>) {
    let timing = work.timing;
    let nanos = |duration: std::time::Duration| Annotated::Uint(duration.as_nanos() as u64);
    event.argument(Argument::Id, Annotated::Uint(work.id));
    event.argument(Argument::Uncertainty, nanos(timing.uncertainty));
    if let Some(delay) = work.queue_delay() {
        event.argument(Argument::QueueDelay, nanos(delay));
    }
    if let Some(replay) = work.replay {
        event.argument(Argument::Replay, Annotated::Uint(replay.number));
    }
    if let Some(duration) = work.distinct_duration() {
        event.argument(Argument::Duration, nanos(duration));
    }
    if let Some(progress) = work.progress {
        event.argument(Argument::HostDuration, nanos(progress.host_duration));
        event.argument(Argument::ProvenWork, nanos(progress.proven_work));
    }
    if let Some(parent) = work.parent() {
        event.argument(Argument::Parent, Annotated::Uint(parent));
    }
    if work.weight > 1.0 {
        event.argument(Argument::Weight, Annotated::Double(work.weight.into()));
    }
    for (flag, is_set) in [
        (Argument::Simulated, work.device.simulated),
        (Argument::SharedStart, timing.shared_start),
        (
            Argument::MayBeLate,
            work.replay.is_some_and(|it| it.may_be_late),
        ),
        (Argument::FromEnqueue, timing.from_enqueue),
    ] {
        if is_set {
            event.argument(flag, Annotated::Bool(true));
        }
    }
    for (key, value) in work.all_values() {
        let value = match value {
            Value::Unsigned(number) => Annotated::Uint(*number),
            Value::Signed(number) => Annotated::Int(*number),
            Value::Float(number) => Annotated::Double(*number),
            Value::Bool(truth) => Annotated::Bool(*truth),
            Value::Text(text) => Annotated::String(text.to_string()),
        };
        event.value(key, value);
    }
}

#[expect(
    clippy::unnecessary_debug_formatting,
    reason = "it escapes control characters"
)]
fn explain(path: Option<&Path>, error: &io::Error) -> io::Error {
    let message = match path {
        Some(path) => format!("cannot write the trace to {path:?}: {error}"),
        None => format!("cannot write the trace: {error}"),
    };
    io::Error::new(error.kind(), message)
}
