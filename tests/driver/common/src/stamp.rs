//! The stamp kernels, written again for the host from the layout that core describes.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gputick_core::backend::graph::{StampForm, StampLayout};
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
    form: StampForm,
    index: u32,
    first_run: u64,
    linger: Duration,
    tick_nanos: u64,
}

impl Stamp {
    /// Makes the entry of the stamp that comes `further` after this one.
    fn append(&self, further: u32, ticks: u64, launch_id: u32) {
        let own_runs = &self.own_runs.get()[further as usize];
        own_runs.fetch_max(self.first_run, Ordering::Relaxed);
        let position = self.all_runs.get()[0].fetch_add(1, Ordering::Relaxed);
        let run = own_runs.fetch_add(1, Ordering::Relaxed);
        for store in self
            .layout
            .announcement(position, self.index + further, run, launch_id)
        {
            self.log.store(store);
        }
        self.log.store(self.layout.reading(position, ticks));
    }
}

impl ClockKernel for Stamp {
    fn run(&self, nanos: u64, launch_id: u32) {
        let deferred = |further| &self.log.get()[self.layout.deferred_word(self.index + further)];
        match self.form {
            StampForm::Deferred => deferred(0).store(nanos / self.tick_nanos, Ordering::Release),
            StampForm::Publishing(count) => {
                for further in 0..count {
                    self.append(
                        further,
                        deferred(further).load(Ordering::Acquire),
                        launch_id,
                    );
                }
            }
            _ => self.append(0, nanos / self.tick_nanos, launch_id),
        }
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
    pub(crate) fn stamp(&self, form: StampForm, arguments: [u64; 6]) -> Result<Stamp> {
        let [
            ring,
            all_runs,
            own_runs,
            own_runs_on_host,
            first_run,
            settings,
        ] = arguments;
        let (extra, entry_bits, index) =
            (settings >> 32, settings >> 24 & 0xff, settings & 0xff_ffff);
        let (form, count, linger) = match form {
            StampForm::Publishing(_) => (StampForm::Publishing(extra as u32), extra as u32, 0),
            _ => (form, 1, extra),
        };
        let layout = StampLayout::new(entry_bits as u32, index as u32 + count);
        let log = ring - WORD * StampLayout::RING as u64;
        assert_eq!(
            own_runs_on_host,
            log + WORD * layout.runs_word(index as u32) as u64
        );
        Ok(Stamp {
            layout,
            log: self.words(log, layout.words())?,
            all_runs: self.words(all_runs, 1)?,
            own_runs: self.words(own_runs, count as usize)?,
            form,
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
