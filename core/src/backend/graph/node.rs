//! A graph's shape, and changes to it, in no vendor's terms.

use super::Stamp;

/// Tells a node from the others that are alive. It is only ever compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub u64);

/// One node, from [`Graph::nodes`](super::Graph::nodes). Others are named by their position there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// Its id.
    pub id: NodeId,
    /// What it does.
    pub kind: NodeKind,
    /// The nodes of the same graph that it waits for.
    pub inputs: Vec<(usize, Dependency)>,
    /// The [`ChildGraph`](NodeKind::ChildGraph) node that it is part of.
    pub within: Option<usize>,
}

/// What a [`Node`] does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeKind {
    /// Runs a kernel.
    Kernel {
        /// The name that the driver knows it by, if it tells.
        symbol: Option<String>,
        /// Blocks in each dimension.
        grid: [u32; 3],
        /// Threads in each dimension of a block.
        block: [u32; 3],
    },
    /// Copies memory.
    Copy {
        /// How much, if the driver tells.
        bytes: Option<u64>,
    },
    /// Fills memory.
    Memset {
        /// How much, if the driver tells.
        bytes: Option<u64>,
    },
    /// Runs the nodes that are [`within`](Node::within) it.
    ChildGraph,
    /// Only orders other nodes.
    Empty,
    /// Does something else, such as `"host function"`.
    Other(&'static str),
}

/// How a node waits for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dependency {
    /// It begins once the other has ended.
    Full,
    /// It may begin once the other kernel allows, and waits inside for that kernel's end. This is
    /// CUDA's programmatic dependent launch.
    Programmatic,
    /// In some other way. Such an edge is never moved.
    Other,
}

/// An edge between two positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The node that is waited for.
    pub from: usize,
    /// The node that waits.
    pub to: usize,
    /// How it waits.
    pub dependency: Dependency,
}

/// The kernels that stamps come as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StampForm {
    /// Does what [`Stamp`] says, once the work ahead has ended.
    Plain,
    /// The same, between programmatic edges: it lets the next kernel begin, and does its own waiting.
    Overlapping,
    /// Only stores the clock in its [own word](super::StampLayout::deferred_word), which is a
    /// quarter cheaper. That suits a graph whose replays never run at once.
    Deferred,
    /// Makes the entries of this many deferred stamps, from its own index on, with what they stored.
    Publishing(u32),
}

impl StampForm {
    /// How a stamp of this form waits for its node.
    pub(crate) fn dependency(self) -> Dependency {
        match self {
            Self::Overlapping => Dependency::Programmatic,
            _ => Dependency::Full,
        }
    }
}

/// A stamp that a [`Rewrite`] adds.
#[derive(Clone, Copy, Debug)]
pub struct StampNode {
    /// Its kernel's arguments.
    pub stamp: Stamp,
    /// Which kernel it is.
    pub form: StampForm,
    /// The child graph that it goes into.
    pub within: Option<usize>,
}

/// A change to a graph, which keeps every ordering of its nodes. Only core can make one.
///
/// The new stamps take the positions after the graph's own nodes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rewrite {
    /// The stamps to add, in this order.
    pub stamps: Vec<StampNode>,
    /// The edges to add.
    pub added: Vec<Edge>,
    /// The edges that those make redundant. A driver that cannot remove them may leave them.
    pub removed: Vec<Edge>,
}

impl Rewrite {
    pub(crate) fn new() -> Self {
        Self {
            stamps: Vec::new(),
            added: Vec::new(),
            removed: Vec::new(),
        }
    }

    /// Adds what publishes the deferred stamps, after the `last` positions of a graph of `nodes`. One
    /// kernel serves each run of neighbouring indices, which then share their first run's number.
    pub(crate) fn publish_after(&mut self, nodes: usize, mut last: Vec<usize>) {
        let deferred = self
            .stamps
            .iter_mut()
            .filter(|it| it.form == StampForm::Deferred);
        let mut deferred: Vec<_> = deferred.map(|node| &mut node.stamp).collect();
        deferred.sort_unstable_by_key(|stamp| stamp.index);
        let runs = deferred.chunk_by_mut(|one, next| one.index + 1 == next.index);
        let publishers: Vec<_> = runs
            .map(|run| {
                let first_run = run.iter().map(|stamp| stamp.first_run).max().unwrap_or(0);
                for stamp in &mut *run {
                    stamp.first_run = first_run;
                }
                StampNode {
                    stamp: *run[0],
                    form: StampForm::Publishing(run.len() as u32),
                    within: None,
                }
            })
            .collect();
        for publisher in publishers {
            let (to, dependency) = (nodes + self.stamps.len(), Dependency::Full);
            self.added.extend(last.drain(..).map(|from| Edge {
                from,
                to,
                dependency,
            }));
            self.stamps.push(publisher);
            last.push(to);
        }
    }
}
