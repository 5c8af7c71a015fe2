//! Timing a graph that has been captured already.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;

use super::Detail;
use super::live::Key;
use super::records::{Launch, Template};
use super::stamped::{Output, StampedGraph};
use super::stamping::Stamping;
use crate::backend::graph::{Executable, Graph, GraphStream, NodeKind, Rewrite, StampLease};
use crate::backend::{Error, ErrorKind, Result};
use crate::profiler::track::TrackState;
use crate::profiler::{Parent, Track};

const OPERATION: &str = "time a graph";

/// A graph and a stamped copy of it, from [`Track::twin`]. Each launch runs one of the two, as the
/// profiler's sampling chooses, so a replay that is not timed costs nothing.
///
/// ```
/// # use std::time::Duration;
/// # use gputick_core::profiler::Detail;
/// # use gputick_core::{Context, Profiler, Stream};
/// # let context = gputick_mock::Simulator::default().context(0)?;
/// # let (profiler, stream) = (Profiler::new(&context)?, context.create_stream()?);
/// let track = profiler.track("decode", &stream)?;
/// stream.graphs()?.begin_capture()?;
/// stream.spin(Duration::from_micros(40))?;
/// let graph = stream.graphs()?.end_capture()?;
///
/// let mut twin = track.twin("step", &*graph, Detail::Nodes)?;
/// twin.launch()?;
/// let records = profiler.wait(Duration::from_secs(1))?;
/// assert_eq!([records[0].label(), records[1].label()], ["gputick_spin", "step"]);
/// # gputick_core::Result::<()>::Ok(())
/// ```
///
/// It needs nothing more of the graph that it was made from. Dropping it never waits, and replays
/// under way are still timed.
pub struct Twin {
    track: Track,
    label: Box<str>,
    detail: Detail,
    stream: Box<dyn GraphStream>,
    bare: Box<dyn Executable>,
    copy: StampedCopy,
    launches: u64,
}

struct StampedCopy {
    key: Key,
    graph: Box<dyn Graph>,
    /// The stamps, until they are put in. An update leaves that to the next timed launch.
    rewrite: Option<Rewrite>,
    executable: Option<Box<dyn Executable>>,
    bare_launches: Arc<AtomicU64>,
    /// What all of its stamps add to a replay.
    cost: Duration,
}

impl Track {
    /// Makes a [`Twin`] of `graph`, which is left as it is. A timed replay gives a record called
    /// `label`, with records for the `detail` nested in it. Their durations are net of the stamps.
    ///
    /// The first twin in a context **blocks** while it loads the stamp kernel and measures its cost.
    ///
    /// # Errors
    /// [`Unsupported`](ErrorKind::Unsupported) for a backend without graphs, or a graph that cannot
    /// be copied. [`InvalidArgument`](ErrorKind::InvalidArgument) for one that has stamps already.
    /// [`WrongContext`](ErrorKind::WrongContext), or a driver error.
    pub fn twin(&self, label: &str, graph: &dyn Graph, detail: Detail) -> Result<Twin> {
        let stream = self.0.graphs.stream.graphs()?;
        let mut copy = StampedCopy::new(&self.0, label, graph, detail)?;
        copy.executable()?;
        Ok(Twin {
            track: self.clone(),
            label: label.into(),
            detail,
            stream,
            bare: graph.instantiate()?,
            copy,
            launches: 0,
        })
    }

    /// Adds stamps to `graph` itself, for a program that must instantiate and launch it on its own.
    /// Every replay then gives the records that a [twin's](Self::twin) would, and pays for them.
    ///
    /// # Errors
    /// As for [`twin`](Self::twin), but that it needs no copy.
    pub fn stamp_graph(&self, label: &str, graph: &dyn Graph, detail: Detail) -> Result<()> {
        let (stamped, rewrite) = self.0.plan(label, graph, None, detail)?;
        graph.rewrite(&rewrite)?;
        self.0
            .graphs
            .context
            .live
            .lock()
            .add(self.0.shared(), stamped);
        Ok(())
    }
}

impl Twin {
    /// Enqueues a replay on the track's stream, and says whether it is timed. If so, its record is
    /// nested in any guard that is open on this thread.
    ///
    /// # Errors
    /// When the driver refuses. Nothing has then been enqueued.
    pub fn launch(&mut self) -> Result<bool> {
        self.launch_with(None, self.track.0.parent_here())
    }

    /// As [`launch`](Self::launch), but on the stream of any track of the same context, and nested in
    /// `parent` or in nothing, as by [`Track::start_under`].
    ///
    /// The records stay on the twin's own track. Order the streams, so that no two replays run at once.
    ///
    /// # Errors
    /// As for `launch`, or [`WrongContext`](ErrorKind::WrongContext).
    pub fn launch_on(&mut self, track: &Track, parent: Option<Parent>) -> Result<bool> {
        check_context(&track.0, &*self.copy.graph)?;
        let parent = parent.filter(|parent| parent.profiler == self.track.0.shared().id);
        self.launch_with(Some(&track.0), parent)
    }

    /// Makes later launches run `graph`: the same graph with other parameters, or another one.
    ///
    /// # Errors
    /// As for [`Track::twin`]. The twin is then as it was.
    pub fn update(&mut self, graph: &dyn Graph) -> Result<()> {
        let copy = StampedCopy::new(&self.track.0, &self.label, graph, self.detail)?;
        if !self.bare.update(graph)? {
            self.bare = graph.instantiate()?;
        }
        self.copy = copy;
        Ok(())
    }

    /// About how much longer a timed replay takes than a bare one, if its nodes run one after another.
    pub fn overhead(&self) -> Duration {
        self.copy.cost
    }

    fn launch_with(&mut self, other: Option<&TrackState>, parent: Option<Parent>) -> Result<bool> {
        let track = &*self.track.0;
        let (shared, context) = (track.shared(), &track.graphs.context);
        shared.domain.check_process("launch a graph")?;
        let other_stream = other
            .map(|other| other.graphs.stream.graphs())
            .transpose()?;
        let stream = other_stream.as_deref().unwrap_or(&*self.stream);
        let number = self.launches;
        self.launches += 1;

        // A launch that is captured into another graph does not run now.
        let is_captured = || other.unwrap_or(track).graphs.stream.is_capturing() == Ok(true);
        let label = (!track.is_off() && !shared.is_paused() && !is_captured())
            .then(|| track.label(&self.label));
        let Some(label) = label.flatten() else {
            return stream.launch(&*self.bare).map(|()| false);
        };
        let Some(mut whole) = track.begin_without_markers(label, parent, self.copy.cost) else {
            self.copy.bare_launches.fetch_add(1, Relaxed);
            return stream.launch(&*self.bare).map(|()| false);
        };

        context.keep_up(shared);
        let (key, bare_before) = (self.copy.key, self.copy.bare_launches.swap(0, Relaxed));
        let executable = self.copy.executable();
        whole.timing.submit = shared.host().now();
        let mut live = context.live.lock();
        live.wake_listeners(shared);
        if let Some(graph) = live.graphs.get_mut(&key) {
            graph.launches.push_back(Launch {
                whole,
                number,
                bare_before,
            });
        }
        drop(live);

        let Err(error) = executable.and_then(|executable| stream.launch(executable)) else {
            return Ok(true);
        };
        let (mut output, mut live) = (Output::default(), context.live.lock());
        if let Some(graph) = live.graphs.get_mut(&key)
            && let launch @ Some(_) = graph.launches.pop_back()
        {
            graph.lose(shared, launch, 1, shared.note_error(error), &mut output);
        }
        live.counts += output.counts;
        drop(live);
        // The program's work does not depend on its being timed.
        stream.launch(&*self.bare).map(|()| false)
    }
}

impl fmt::Debug for Twin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Twin")
            .field("label", &self.label)
            .field("detail", &self.detail)
            .finish_non_exhaustive()
    }
}

impl StampedCopy {
    fn new(track: &TrackState, label: &str, graph: &dyn Graph, detail: Detail) -> Result<Self> {
        let copy = graph.duplicate().map_err(|error| match error.kind() {
            ErrorKind::Unsupported => error.with_detail(
                "a graph that allocates memory or has conditional nodes can have no twin, so capture \
                 it with `ProfilerBuilder::stamp_graphs`, or use `Track::stamp_graph`",
            ),
            _ => error,
        })?;
        let (mut stamped, rewrite) = track.plan(label, graph, Some(&*copy), detail)?;
        let cost: i64 = stamped.plan.points.iter().map(|point| point.cost).sum();
        let bare_launches = Arc::clone(stamped.bare_launches.insert(Arc::default()));
        let (shared, context) = (track.shared(), &track.graphs.context);
        let key = context.live.lock().add(shared, stamped);
        Ok(Self {
            key,
            graph: copy,
            rewrite: Some(rewrite),
            executable: None,
            bare_launches,
            cost: Duration::from_nanos(cost as u64),
        })
    }

    fn executable(&mut self) -> Result<&dyn Executable> {
        if let Some(rewrite) = self.rewrite.take() {
            self.graph.rewrite(&rewrite)?;
            self.executable = Some(self.graph.instantiate()?);
        }
        let failed = || {
            Error::new(ErrorKind::Driver, OPERATION).with_detail("its stamps could not be put in")
        };
        self.executable.as_deref().ok_or_else(failed)
    }
}

impl TrackState {
    /// Plans the stamps of the graph that was `captured`, or of a twin's `copy` of it.
    fn plan(
        &self,
        label: &str,
        captured: &dyn Graph,
        copy: Option<&dyn Graph>,
        detail: Detail,
    ) -> Result<(StampedGraph, Rewrite)> {
        check_context(self, captured)?;
        let (shared, context) = (self.shared(), &self.graphs.context);
        let stamps = context.start()?;
        shared.graphs.note_use();
        context.make_room(shared);

        let nodes = captured.nodes()?;
        if nodes.iter().any(|node| is_stamp(&node.kind)) {
            return Err(
                Error::new(ErrorKind::InvalidArgument, OPERATION).with_detail(
                    "it has stamps already, so its work would be counted twice; capture it with \
                 `stamp_graphs` off",
                ),
            );
        }
        let live = context.live.lock();
        let outline = live
            .outlines
            .values()
            .find(|it| it.graph == captured.id() && it.lease.is_none());
        let (covers, spans) = outline.map(|it| it.covers(&nodes)).unwrap_or_default();
        drop(live);
        let lease = StampLease::new(&stamps.log);
        let cost_of = |form| stamps.cost(&context.clock, form);
        let stamping = Stamping::new(
            &nodes,
            &covers,
            detail,
            copy.is_some(),
            |form| lease.add_stamp(form),
            cost_of,
        )?;
        copy.unwrap_or(captured).keep(Arc::clone(&lease) as _)?;

        let mut templates = vec![self.template(label)?];
        for span in spans {
            let mut template = self.template(span.label())?;
            (template.values, template.is_timestamp) = (span.values, span.is_timestamp);
            templates.push(template);
        }
        let mut names = HashMap::default();
        for &node in &stamping.timed_nodes {
            templates.push(self.node_template(&nodes[node].kind, &mut names)?);
        }
        Ok((
            StampedGraph::new(shared, stamping.plan, templates, lease),
            stamping.rewrite,
        ))
    }

    fn template(&self, label: &str) -> Result<Template> {
        let label = self
            .label(label)
            .ok_or(Error::new(ErrorKind::Forked, OPERATION))?;
        Ok(Template::new(self, label))
    }

    /// `names` remembers the demangled form of each symbol.
    fn node_template<'a>(
        &self,
        kind: &'a NodeKind,
        names: &mut HashMap<&'a str, String>,
    ) -> Result<Template> {
        let extent = |[x, y, z]: &[u32; 3]| format!("{x}x{y}x{z}").into();
        let size = |bytes: &Option<u64>| bytes.iter().map(|&it| ("bytes", it.into())).collect();
        let (label, values) = match kind {
            NodeKind::Kernel {
                symbol,
                grid,
                block,
            } => {
                let symbol = symbol.as_deref().unwrap_or("kernel");
                let name = names
                    .entry(symbol)
                    .or_insert_with(|| crate::demangle(symbol));
                (
                    &**name,
                    vec![("grid", extent(grid)), ("block", extent(block))],
                )
            }
            NodeKind::Copy { bytes } => ("memcpy", size(bytes)),
            NodeKind::Memset { bytes } => ("memset", size(bytes)),
            NodeKind::Other(name) => (*name, Vec::new()),
            NodeKind::ChildGraph | NodeKind::Empty => ("node", Vec::new()),
        };
        let mut template = self.template(label)?;
        for (key, value) in values {
            template.values.set(key, value);
        }
        Ok(template)
    }
}

fn is_stamp(kind: &NodeKind) -> bool {
    matches!(kind, NodeKind::Kernel { symbol: Some(name), .. } if name.starts_with("gputick_") && name.ends_with("_stamp"))
}

fn check_context(track: &TrackState, graph: &dyn Graph) -> Result<()> {
    track.shared().domain.check_process(OPERATION)?;
    if Arc::ptr_eq(graph.domain(), track.graphs.stream.domain()) {
        Ok(())
    } else {
        Err(Error::new(ErrorKind::WrongContext, OPERATION))
    }
}
