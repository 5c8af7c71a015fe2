use std::sync::Arc;
use std::time::Duration;

use gputick_core::Timestamp;
use slotmap::SlotMap;

use super::capture::{Capture, CaptureId};
use super::clock_kernel::ClockKernels;
use super::context::ContextState;
use super::device_clock::DeviceClock;
use super::event::{EventState, Recording};
use super::gpu::Gpu;
use super::host_slew::HostSlew;
use super::scheduler::Scheduler;
use super::stream::StreamState;
use super::{ContextId, EventId, StreamId};
use crate::fault::Faults;
use crate::{Config, Counts, Probes, Work};

/// Everything that changes, behind the driver's one lock.
pub(crate) struct State {
    pub(crate) now: Timestamp,
    pub(crate) scheduler: Scheduler,
    pub(crate) faults: Faults,
    pub(crate) counts: Counts,
    pub(crate) broken_captures: u64,
    pub(crate) stale_uses: u64,
    pub(super) gpus: Vec<Gpu>,
    pub(super) contexts: SlotMap<ContextId, ContextState>,
    pub(super) streams: SlotMap<StreamId, StreamState>,
    pub(super) events: SlotMap<EventId, EventState>,
    pub(super) captures: SlotMap<CaptureId, Capture>,
    pub(super) clock_kernels: ClockKernels,
    pub(super) next_launch_id: u32,
    pub(super) graph_ids: u64,
    random: fastrand::Rng,
}

/// Where a stream or an event lives. It outlasts the context, which may be destroyed under them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Home {
    pub(super) device: u32,
    pub(super) context: ContextId,
}

impl State {
    pub(super) fn new(config: &Config, slew: &Arc<HostSlew>, now: Timestamp) -> Self {
        let mut random = fastrand::Rng::with_seed(config.seed);
        Self {
            now,
            scheduler: Scheduler::default(),
            faults: Faults::default(),
            counts: Counts::default(),
            broken_captures: 0,
            stale_uses: 0,
            gpus: (0..config.devices)
                .map(|_| DeviceClock::new(config, Arc::clone(slew), now, random.i64(0..1 << 50)))
                .map(|clock| Gpu::new(config, now, clock))
                .collect(),
            contexts: SlotMap::default(),
            streams: SlotMap::default(),
            events: SlotMap::default(),
            captures: SlotMap::default(),
            clock_kernels: ClockKernels::default(),
            next_launch_id: 0,
            graph_ids: 0,
            random,
        }
    }

    pub(crate) fn gpu(&mut self, device: u32) -> &mut Gpu {
        self.gpus
            .get_mut(device as usize)
            .unwrap_or_else(|| panic!("there is no simulated device {device}"))
    }

    /// Changes the counts of a device, and those of the whole machine.
    pub(super) fn count(&mut self, device: u32, change: impl Fn(&mut Counts)) {
        change(&mut self.counts);
        change(&mut self.gpu(device).counts);
    }

    pub(super) fn jittered(&mut self, base: Duration, jitter: Duration) -> Duration {
        base.saturating_add(Duration::from_nanos(
            self.random.u64(0..=jitter.as_nanos() as u64),
        ))
    }

    pub(crate) fn lose_device(&mut self, device: u32) {
        self.gpu(device);
        for context in self.contexts.values_mut() {
            if context.device == device {
                context.faults.push(Work::instant(self.now));
            }
        }
    }

    pub(crate) fn probes(&mut self, device: u32) -> Probes {
        self.gpu(device);
        let is_probe = |stream: &StreamState| stream.home.device == device && stream.is_probe();
        let is_base = |event: &&EventState| match event.recording {
            Recording::On { stream, .. } => self.streams.get(stream).is_some_and(is_probe),
            Recording::Never | Recording::Captured(_) => false,
        };
        Probes {
            streams: self.streams.values().filter(|it| is_probe(it)).count(),
            events: self.events.values().filter(is_base).count(),
        }
    }
}
