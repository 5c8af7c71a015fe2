//! The stamp kernels, written again for the host from the layout that core describes.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gputick_core::backend::graph::StampLayout;
use gputick_mock::driver::ClockKernel;

use crate::memory::Region;
use crate::{Machine, Result};

const WORD: u64 = size_of::<u64>() as u64;

/// Words of memory that a kernel was given.
struct Words(Region, usize);

impl Words {
    fn get(&self) -> &[AtomicU64] {
        // SAFETY: the region holds that many aligned words, which the host uses only atomically.
        unsafe { std::slice::from_raw_parts(self.0.start(), self.1) }
    }

    fn store(&self, (word, value): (usize, u64)) {
        self.get()[word].store(value, Ordering::Release);
    }
}

pub(crate) struct Stamp {
    layout: StampLayout,
    log: Words,
    all_runs: Words,
    own_runs: Words,
    index: u32,
    first_run: u64,
    linger: Duration,
    tick_nanos: u64,
}

impl ClockKernel for Stamp {
    fn run(&self, nanos: u64, launch_id: u32) {
        let own_runs = &self.own_runs.get()[0];
        own_runs.fetch_max(self.first_run, Ordering::Relaxed);
        let position = self.all_runs.get()[0].fetch_add(1, Ordering::Relaxed);
        let run = own_runs.fetch_add(1, Ordering::Relaxed);
        for store in self
            .layout
            .announcement(position, self.index, run, launch_id)
        {
            self.log.store(store);
        }
        self.log
            .store(self.layout.reading(position, nanos / self.tick_nanos));
    }

    fn linger(&self) -> Duration {
        self.linger
    }
}

pub(crate) struct ReadClock {
    header: Words,
    tick_nanos: u64,
    step: u64,
}

impl ClockKernel for ReadClock {
    fn run(&self, nanos: u64, _: u32) {
        self.header.store((StampLayout::CLOCK_STEP, self.step));
        self.header
            .store((StampLayout::CLOCK_VALUE, nanos / self.tick_nanos));
    }
}

impl Machine {
    pub(crate) fn stamp(&self, arguments: [u64; 6]) -> Result<Stamp> {
        let [
            ring,
            all_runs,
            own_runs,
            own_runs_on_host,
            first_run,
            settings,
        ] = arguments;
        let (linger, entry_bits, index) =
            (settings >> 32, settings >> 24 & 0xff, settings & 0xff_ffff);
        let layout = StampLayout::new(entry_bits as u32, index as u32 + 1);
        let log = ring - WORD * StampLayout::RING as u64;
        assert_eq!(
            own_runs_on_host,
            log + WORD * layout.runs_word(index as u32) as u64
        );
        Ok(Stamp {
            layout,
            log: self.words(log, layout.words())?,
            all_runs: self.words(all_runs, 1)?,
            own_runs: self.words(own_runs, 1)?,
            index: index as u32,
            first_run,
            linger: Duration::from_nanos(linger * self.kernel_tick_nanos()),
            tick_nanos: self.kernel_tick_nanos(),
        })
    }

    pub(crate) fn read_clock(&self, header: u64) -> Result<ReadClock> {
        let tick_nanos = self.kernel_tick_nanos();
        Ok(ReadClock {
            header: self.words(header, StampLayout::RING)?,
            tick_nanos,
            step: (self.simulator.config().tick.as_nanos() as u64).div_ceil(tick_nanos),
        })
    }

    fn words(&self, address: u64, count: usize) -> Result<Words> {
        // The simulator runs a kernel only when it is looked at, and stamps are read with no call.
        static WATCHING: Once = Once::new();
        WATCHING.call_once(|| {
            let simulator = self.simulator.clone();
            std::thread::spawn(move || {
                loop {
                    simulator.driver().poll_memory();
                    std::thread::sleep(Duration::from_micros(20));
                }
            });
        });
        Ok(Words(self.region(address, count * WORD as usize)?, count))
    }
}
