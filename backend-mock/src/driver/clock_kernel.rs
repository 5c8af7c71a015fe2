//! Kernels that read the device's clock and store to the host's memory, as stamps do.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use gputick_core::Timestamp;
use gputick_core::backend::graph::Dependency;

use super::access::Access;
use super::scheduler::Command;
use super::state::Home;
use super::{Action, Driver, Graph, GraphNode, Result, StreamId};
use crate::{Call, Work};

/// The code of such a kernel. The driver runs it under its lock, once its time has come.
pub trait ClockKernel: Send + Sync {
    /// Runs it, with the clock at `nanos`.
    fn run(&self, nanos: u64, launch_id: u32);

    /// How long it then runs on.
    fn linger(&self) -> Duration {
        Duration::ZERO
    }
}

impl fmt::Debug for dyn ClockKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ClockKernel")
    }
}

struct Launched {
    kernel: Arc<dyn ClockKernel>,
    launch_id: u32,
    home: Home,
    /// A replay under way keeps its graph's owners alive.
    _graph: Option<Arc<Graph>>,
}

/// The clock kernels that have yet to run.
#[derive(Default)]
pub(super) struct ClockKernels {
    /// By start, and then in the order of launching.
    due: BTreeMap<(Timestamp, u64), Launched>,
    /// Those whose start is not known yet.
    held: Vec<(Work, u64, Launched)>,
    launches: u64,
}

impl Driver {
    /// Runs the clock kernels that are due, which in real time waits for somebody to look. Looking
    /// takes a moment, so that a loop of looks makes progress. It is not counted as a call.
    pub fn poll_memory(&self) {
        self.state().charge(Duration::from_nanos(50));
    }

    /// Enqueues a clock kernel, or adds it to the stream's capture with `dependency`.
    pub fn launch_clock_kernel(
        &self,
        stream: StreamId,
        kernel: Arc<dyn ClockKernel>,
        dependency: Dependency,
    ) -> Result<()> {
        let mut access = self.enter_to_enqueue(Call::Launch, stream)?;
        if let Some(capture) = access.capture_for_command(stream)? {
            let node = GraphNode::new(Action::Clock(kernel));
            access.capture_node(capture, stream, node, dependency);
        } else {
            let command = access.clock_command(&*kernel);
            let work = access.enqueue(stream, command, None);
            access.schedule_clock_kernel(stream, &kernel, 0, &work, None);
        }
        Ok(())
    }
}

impl Access<'_> {
    /// With the H100's delays this takes 950 ns, or 450 ns where the dispatch is hidden.
    pub(super) fn clock_command(&self, kernel: &dyn ClockKernel) -> Command {
        let marker = self.driver.config.delays.marker;
        Command {
            lead: marker * 10 / 32,
            length: marker * 9 / 32 + kernel.linger(),
            latch: None,
        }
    }

    pub(super) fn schedule_clock_kernel(
        &mut self,
        stream: StreamId,
        kernel: &Arc<dyn ClockKernel>,
        launch_id: u32,
        work: &Work,
        graph: Option<&Arc<Graph>>,
    ) {
        let launched = Launched {
            kernel: Arc::clone(kernel),
            launch_id,
            home: self.streams[stream].home,
            _graph: graph.cloned(),
        };
        let kernels = &mut self.clock_kernels;
        kernels.launches += 1;
        kernels.add(work.clone(), kernels.launches, launched);
    }

    pub(super) fn run_clock_kernels(&mut self) {
        for (work, number, launched) in std::mem::take(&mut self.clock_kernels.held) {
            self.clock_kernels.add(work, number, launched);
        }
        let now = self.now;
        while let Some(next) = self.clock_kernels.due.first_entry()
            && next.key().0 <= now
        {
            let ((start, _), launched) = next.remove_entry();
            let fault = self.fault_time(launched.home.context);
            if fault.is_ok_and(|fault| fault.is_none_or(|fault| start < fault)) {
                let nanos = self.gpu(launched.home.device).clock.counter_nanos(start);
                launched.kernel.run(nanos, launched.launch_id);
            }
        }
    }
}

impl ClockKernels {
    fn add(&mut self, work: Work, number: u64, launched: Launched) {
        match work.interval() {
            Some(interval) => drop(self.due.insert((interval.start, number), launched)),
            None => self.held.push((work, number, launched)),
        }
    }
}
