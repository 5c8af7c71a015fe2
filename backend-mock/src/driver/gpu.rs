use std::collections::VecDeque;
use std::time::Duration;

use gputick_core::Timestamp;

use super::ContextId;
use super::device_clock::DeviceClock;
use crate::{Config, Counts, Kernel, Memory, Work};

/// One device's hardware.
pub(crate) struct Gpu {
    pub(crate) clock: DeviceClock,
    pub(crate) speed: f64,
    pub(crate) counts: Counts,
    pub(super) primary: Option<ContextId>,
    /// The last command of each hardware queue: the normal ones, then as many of high priority.
    pub(super) queues: Vec<Work>,
    /// How many streams of each priority have been given a queue.
    assigned: [usize; 2],
    memory: Memory,
    /// The buffers in L2 and their sizes, least recently read first.
    cached: VecDeque<(u64, u64)>,
}

impl Gpu {
    pub(super) fn new(config: &Config, start: Timestamp, clock: DeviceClock) -> Self {
        Self {
            clock,
            speed: 1.0,
            counts: Counts::default(),
            primary: None,
            queues: vec![Work::instant(start); 2 * config.hardware_queues],
            assigned: [0; 2],
            memory: config.memory,
            cached: VecDeque::new(),
        }
    }

    pub(super) fn assign_queue(&mut self, high_priority: bool) -> usize {
        let (priority, count) = (usize::from(high_priority), self.queues.len() / 2);
        self.assigned[priority] += 1;
        priority * count + (self.assigned[priority] - 1) % count
    }

    /// Applies a kernel to the cache, and gives its length in unslewed host time.
    pub(super) fn run(&mut self, kernel: Kernel, now: Timestamp) -> Duration {
        match kernel {
            Kernel::Fixed(length) | Kernel::Faulting(length) => {
                time_for(length.as_nanos() as f64, self.speed)
            }
            Kernel::Spin(length) => time_for(length.as_nanos() as f64, self.clock.rate(now)),
            Kernel::Read { buffer, bytes } => {
                let rate = if self.touch(buffer, bytes) {
                    self.memory.warm_bytes_per_nano
                } else {
                    self.memory.cold_bytes_per_nano
                };
                time_for(bytes as f64, rate * self.speed)
            }
            Kernel::FlushL2 => {
                self.cached.clear();
                let rate = self.memory.cold_bytes_per_nano;
                time_for(self.memory.l2_bytes as f64, rate * self.speed)
            }
        }
    }

    /// Brings a buffer into the cache, and says whether it was there already.
    fn touch(&mut self, buffer: u64, bytes: u64) -> bool {
        let was_cached = self.cached.contains(&(buffer, bytes));
        self.cached.retain(|&(other, _)| other != buffer);
        self.cached.push_back((buffer, bytes));
        let used = |cached: &VecDeque<(u64, u64)>| -> u128 {
            cached.iter().map(|&(_, bytes)| u128::from(bytes)).sum()
        };
        while used(&self.cached) > u128::from(self.memory.l2_bytes) {
            self.cached.pop_front();
        }
        was_cached
    }
}

fn time_for(amount: f64, per_nano: f64) -> Duration {
    Duration::from_nanos((amount / per_nano).round() as u64)
}
