//! Graphs, and their replays.
//!
//! A replay holds its stream's hardware queue from its first node to its last. Inside it, each node
//! runs as soon as its inputs have ended, so branches run side by side.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use gputick_core::backend::graph::{Dependency, NodeKind};

use super::access::{Access, Target};
use super::scheduler::{Command, Prerequisites};
use super::{ClockKernel, ContextId, Driver, Result, Status, StreamId};
use crate::{Call, Dialect, Kernel, Work};

/// What a node runs.
#[derive(Clone, Debug)]
pub enum Action {
    /// Work of the program's.
    Kernel(Kernel),
    /// A kernel that reads the device's clock.
    Clock(Arc<dyn ClockKernel>),
}

/// One node of a [`Graph`].
#[derive(Clone, Debug)]
pub struct GraphNode {
    /// What the driver says that it is.
    pub kind: NodeKind,
    /// What it runs.
    pub action: Action,
    /// The positions of the nodes that it waits for. A programmatic edge hides its dispatch.
    pub inputs: Vec<(usize, Dependency)>,
}

/// Captured work. A clone is a copy that can be changed on its own.
#[derive(Clone, Default)]
pub struct Graph {
    /// Its nodes, in the order in which they were made.
    pub nodes: Vec<GraphNode>,
    /// What it keeps alive, as its copies, executables and unfinished replays do too.
    pub owners: Vec<Arc<dyn Any + Send + Sync>>,
    pub(super) records: usize,
}

impl Graph {
    /// The program's kernels, in the order of their nodes.
    pub fn kernels(&self) -> Vec<Kernel> {
        let kernel = |node: &GraphNode| match node.action {
            Action::Kernel(kernel) => Some(kernel),
            Action::Clock(_) => None,
        };
        self.nodes.iter().filter_map(kernel).collect()
    }

    /// How many event records the capture swallowed.
    pub fn records(&self) -> usize {
        self.records
    }

    /// The nodes' positions, with each after its inputs. A cycle gives `None`.
    fn order(&self) -> Option<Vec<usize>> {
        let mut outputs = vec![Vec::new(); self.nodes.len()];
        for (position, node) in self.nodes.iter().enumerate() {
            for &(input, _) in &node.inputs {
                outputs.get_mut(input)?.push(position);
            }
        }
        let mut awaited: Vec<_> = self.nodes.iter().map(|it| it.inputs.len()).collect();
        let mut order: Vec<_> = (0..awaited.len()).filter(|&it| awaited[it] == 0).collect();
        for next in 0..awaited.len() {
            for &output in &outputs[*order.get(next)?] {
                awaited[output] -= 1;
                order.extend((awaited[output] == 0).then_some(output));
            }
        }
        Some(order)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} nodes)", self.nodes.len())
    }
}

/// A graph that is ready to launch, from [`Driver::instantiate`].
#[derive(Clone, Debug)]
pub struct Executable {
    graph: Arc<Graph>,
    order: Vec<usize>,
    first_launch_id: Option<u32>,
}

impl Driver {
    /// A call that reads or changes a graph, which is counted and can fail like any other.
    pub fn touch_graph(&self, context: ContextId) -> Result<()> {
        self.enter(Call::Capture, Target::Context(context))
            .map(drop)
    }

    /// Readies a copy of `graph` for launching. This is not counted as a call.
    pub fn instantiate(&self, graph: &Graph) -> Result<Executable> {
        let order = graph.order().ok_or(Status::INVALID_VALUE)?;
        let mut access = self.state();
        let first = access.next_launch_id;
        access.next_launch_id = first.wrapping_add(order.len() as u32);
        Ok(Executable {
            graph: Arc::new(graph.clone()),
            order,
            first_launch_id: (self.config.dialect == Dialect::Cuda).then_some(first),
        })
    }

    /// Instantiates a graph and [launches](Self::launch_graph) it.
    pub fn replay(&self, stream: StreamId, graph: &Graph) -> Result<Vec<Work>> {
        self.launch_graph(stream, &self.instantiate(graph)?)
    }

    /// Enqueues a graph in one call, and gives the truth about each of its
    /// [kernels](Graph::kernels).
    pub fn launch_graph(&self, stream: StreamId, executable: &Executable) -> Result<Vec<Work>> {
        let mut access = self.enter_to_enqueue(Call::Launch, stream)?;
        access.refuse_if_capturing(stream)?;
        access.streams[stream].has_worked = true;
        let (graph, now) = (&executable.graph, access.now);
        let begun = access.enqueue(stream, Command::NOTHING, None);
        let mut works = vec![begun; graph.nodes.len()];
        let mut all = Prerequisites::new(now);
        for (rank, &position) in executable.order.iter().enumerate() {
            let node = &graph.nodes[position];
            let mut after = Prerequisites::new(now);
            after.add(&works[position]);
            for &(input, _) in &node.inputs {
                after.add(&works[input]);
            }
            let command = access.command_of(stream, node);
            let work = access.scheduler.submit(command, after, None, now);
            match &node.action {
                Action::Kernel(kernel) => access.note_fault(stream, *kernel, &work),
                Action::Clock(kernel) => {
                    let first = executable.first_launch_id;
                    let id = first.map_or(0, |first| first.wrapping_add(rank as u32));
                    access.schedule_clock_kernel(stream, kernel, id, &work, Some(graph));
                }
            }
            all.add(&work);
            works[position] = work;
        }
        let ended = access.scheduler.submit(Command::NOTHING, all, None, now);
        access.enqueue(stream, Command::NOTHING, Some(ended));
        let mut actions = graph.nodes.iter().map(|node| &node.action);
        works.retain(|_| matches!(actions.next(), Some(Action::Kernel(_))));
        Ok(works)
    }
}

impl Access<'_> {
    fn command_of(&mut self, stream: StreamId, node: &GraphNode) -> Command {
        let mut command = match &node.action {
            Action::Kernel(kernel) => self.kernel_command(stream, *kernel),
            Action::Clock(kernel) => self.clock_command(&**kernel),
        };
        if (node.inputs.iter()).any(|input| input.1 == Dependency::Programmatic) {
            command.lead = Duration::ZERO;
        }
        self.slewed(command)
    }
}

impl GraphNode {
    /// A node with no inputs, for a kernel of one thread that is named after its `action`.
    pub fn new(action: Action) -> Self {
        let name = match action {
            Action::Kernel(Kernel::Fixed(_)) => "fixed",
            Action::Kernel(Kernel::Spin(_)) => "gputick_spin",
            Action::Kernel(Kernel::Read { .. }) => "read",
            Action::Kernel(Kernel::FlushL2) => "gputick_flush",
            Action::Kernel(Kernel::Faulting(_)) => "faulting",
            Action::Clock(_) => "gputick_stamp",
        };
        Self {
            kind: NodeKind::Kernel {
                symbol: Some(name.into()),
                grid: [1; 3],
                block: [1; 3],
            },
            action,
            inputs: Vec::new(),
        }
    }
}
