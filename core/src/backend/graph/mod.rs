//! The optional ability to time work inside graphs.
//!
//! Events cost too much in a graph, and each replay overwrites them. So graphs are timed by
//! *stamps*: one-thread kernels that append the device's clock to a [`StampLog`] in host memory.
//! A backend offers the driver's graph calls and that kernel, through
//! [`Stream::graphs`](super::Stream::graphs). Core decides where stamps go, and reads them.

mod log;
mod node;

use std::any::Any;
use std::sync::Arc;

pub(crate) use self::log::{Cursor, Entry, StampLease};
pub use self::log::{MappedMemory, Stamp, StampLayout, StampLog};
pub use self::node::{Dependency, Edge, Node, NodeId, NodeKind, Rewrite, StampForm, StampNode};
use super::{ClockDomain, Result};

/// A stream's graph calls. They keep [the rules of the four traits](super).
pub trait GraphStream: Send + Sync + 'static {
    /// Begins to capture the stream's work into a graph, in place of running it.
    ///
    /// # Errors
    /// When the driver refuses, as for a default stream or one that is capturing already.
    fn begin_capture(&self) -> Result<()>;

    /// Ends the capture that began on this stream.
    ///
    /// # Errors
    /// When there is none, or it was broken.
    fn end_capture(&self) -> Result<Box<dyn Graph>>;

    /// Where the stream stands in a capture, whoever began it. A broken capture counts as none.
    ///
    /// # Errors
    /// When the driver cannot tell.
    fn capture(&self) -> Result<Option<Capture>>;

    /// How many nodes the capture has so far, from all of its streams. This may walk them all.
    ///
    /// # Errors
    /// When the stream is not capturing.
    fn captured_nodes(&self) -> Result<usize>;

    /// How many captured nodes lie in a single line between `since` and the stream's next node.
    /// It is `None` if the way back forks, or misses `since`. With no `since`, it ends at a root.
    ///
    /// # Errors
    /// When the stream is not capturing.
    fn chain_length(&self, since: Option<NodeId>) -> Result<Option<usize>>;

    /// As [`Graph::keep`], for the graph that is being captured.
    ///
    /// # Errors
    /// When the stream is not capturing.
    fn keep_with_capture(&self, owner: Arc<dyn Any + Send + Sync>) -> Result<()>;

    /// Enqueues one replay.
    ///
    /// # Errors
    /// [`WrongBackend`](super::ErrorKind::WrongBackend) or a driver error.
    fn launch(&self, executable: &dyn Executable) -> Result<()>;

    /// The context's one log. The first call may **block** while it loads the kernels.
    ///
    /// # Errors
    /// When the driver refuses.
    fn stamp_log(&self) -> Result<Arc<StampLog>>;

    /// Enqueues a stamp, or captures it. Where a kernel may begin before the one ahead of it has
    /// ended, a stamp between the two lets it. A capture does not fail because nothing joins a stamp.
    ///
    /// # Errors
    /// When the driver refuses.
    fn stamp(&self, stamp: Stamp) -> Result<()>;

    /// Enqueues a kernel that waits for the device's clock to step, and then stores its
    /// [value](StampLayout::CLOCK_VALUE) and [step](StampLayout::CLOCK_STEP) in the log.
    ///
    /// # Errors
    /// When the driver refuses.
    fn read_clock(&self) -> Result<()>;
}

/// Where a stream stands in a capture, from [`GraphStream::capture`].
#[derive(Clone, Debug)]
pub struct Capture {
    /// Tells this capture from all others in the process.
    pub id: u64,
    /// The [`Graph::id`] of what it will give.
    pub graph: u64,
    /// The nodes that the stream's next node will depend on.
    pub frontier: Vec<(NodeId, NodeKind)>,
}

/// Work that was captured or built once, to be replayed many times.
pub trait Graph: Any + Send + Sync {
    /// The domain of the context that it runs in.
    fn domain(&self) -> &Arc<ClockDomain>;

    /// Tells it from other live graphs. A later graph may get the same id.
    fn id(&self) -> u64;

    /// All nodes, with those of each child graph somewhere after it. An unchanged graph always gives
    /// the same order, and so does its copy.
    ///
    /// # Errors
    /// When the driver refuses.
    fn nodes(&self) -> Result<Vec<Node>>;

    /// Makes a copy that can be changed on its own.
    ///
    /// # Errors
    /// [`Unsupported`](super::ErrorKind::Unsupported) for a graph that the driver cannot copy.
    fn duplicate(&self) -> Result<Box<dyn Graph>>;

    /// Adds stamps, and moves edges onto them. A failure part of the way loses no ordering.
    ///
    /// # Errors
    /// [`InvalidArgument`](super::ErrorKind::InvalidArgument) for a position that the graph does
    /// not have, or a driver error.
    fn rewrite(&self, rewrite: &Rewrite) -> Result<()>;

    /// Holds `owner` until the graph, its copies and their executables are gone, and have finished
    /// running. Any thread may drop it, so its drop must not call the driver.
    ///
    /// # Errors
    /// When the driver refuses.
    fn keep(&self, owner: Arc<dyn Any + Send + Sync>) -> Result<()>;

    /// Readies the graph, as it is now, for [launching](GraphStream::launch).
    ///
    /// # Errors
    /// When the driver refuses.
    fn instantiate(&self) -> Result<Box<dyn Executable>>;
}

/// A graph that is ready to launch. Dropping it does not wait, and replays under way still finish.
pub trait Executable: Any + Send + Sync {
    /// Gives later launches the parameters of `graph`, where that is quicker than instantiating it.
    /// Returns whether it did; if not, nothing has changed.
    ///
    /// # Errors
    /// [`WrongBackend`](super::ErrorKind::WrongBackend) or a driver error.
    fn update(&mut self, graph: &dyn Graph) -> Result<bool>;
}
