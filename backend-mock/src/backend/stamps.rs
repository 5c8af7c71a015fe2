//! The stamp kernels, and the memory that they use.

use std::iter;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use gputick_core::Result;
use gputick_core::backend::Process;
use gputick_core::backend::graph::{MappedMemory, Stamp, StampForm, StampLayout, StampLog};

use crate::driver::{ClockKernel, Driver};

/// What one context's stamps use.
pub(super) struct Stamps {
    pub(super) log: Arc<StampLog>,
    host: Arc<[AtomicU64]>,
    all_runs: AtomicU64,
    own_runs: Box<[AtomicU64]>,
    tick: Duration,
}

impl Stamps {
    pub(super) fn new(driver: &Arc<Driver>) -> Self {
        let zeros = |count| iter::repeat_with(AtomicU64::default).take(count);
        let layout = driver.config().stamp_log;
        let host: Arc<[_]> = zeros(layout.words()).collect();
        let memory = HostMemory {
            words: Arc::clone(&host),
            driver: Arc::downgrade(driver),
            process: Process::current(),
        };
        Self {
            log: StampLog::new(layout, memory, 1_000_000_000),
            host,
            all_runs: AtomicU64::new(0),
            own_runs: zeros(layout.stamps() as usize).collect(),
            tick: driver.config().tick,
        }
    }

    fn append(&self, index: u32, first_run: u64, nanos: u64, launch_id: u32) {
        let (layout, own_runs) = (self.log.layout(), &self.own_runs[index as usize]);
        own_runs.fetch_max(first_run, Ordering::Relaxed);
        let position = self.all_runs.fetch_add(1, Ordering::Relaxed);
        let run = own_runs.fetch_add(1, Ordering::Relaxed);
        for store in layout.announcement(position, index, run, launch_id) {
            self.store(store);
        }
        self.store(layout.reading(position, nanos));
    }

    fn store(&self, (word, value): (usize, u64)) {
        self.host[word].store(value, Ordering::Release);
    }
}

struct HostMemory {
    words: Arc<[AtomicU64]>,
    driver: Weak<Driver>,
    process: Process,
}

impl MappedMemory for HostMemory {
    fn words(&self) -> Result<&[AtomicU64]> {
        self.process.check("read stamps")?;
        if let Some(driver) = self.driver.upgrade() {
            driver.poll_memory();
        }
        Ok(&self.words)
    }
}

pub(super) struct StampKernel(
    pub(super) Arc<Stamps>,
    pub(super) Stamp,
    pub(super) StampForm,
);

impl ClockKernel for StampKernel {
    fn run(&self, nanos: u64, launch_id: u32) {
        let Self(stamps, stamp, form) = self;
        let deferred = |index| &stamps.host[stamps.log.layout().deferred_word(index)];
        match *form {
            StampForm::Plain | StampForm::Overlapping => {
                stamps.append(stamp.index, stamp.first_run, nanos, launch_id);
            }
            StampForm::Deferred => deferred(stamp.index).store(nanos, Ordering::Release),
            StampForm::Publishing(count) => {
                for index in stamp.index..stamp.index + count {
                    stamps.append(
                        index,
                        stamp.first_run,
                        deferred(index).load(Ordering::Acquire),
                        launch_id,
                    );
                }
            }
        }
    }

    fn linger(&self) -> Duration {
        self.1.linger
    }
}

pub(super) struct ReadClockKernel(pub(super) Arc<Stamps>);

impl ClockKernel for ReadClockKernel {
    fn run(&self, nanos: u64, _: u32) {
        let stamps = &self.0;
        stamps.store((StampLayout::CLOCK_STEP, stamps.tick.as_nanos() as u64));
        stamps.store((StampLayout::CLOCK_VALUE, nanos));
    }
}
