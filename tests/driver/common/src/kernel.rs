//! The kernels that the libraries can run, each written again for the host and found by its name.
//!
//! A kernel that is added to a backend, a test or an example needs a line in [`Emulation::of`].

use std::ffi::c_void;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gputick_core::backend::graph::{Dependency, StampForm};
use gputick_mock::Kernel;
use gputick_mock::driver::{Latch, StreamId};

use crate::memory::Region;
use crate::{Machine, Result, Vendor};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Emulation {
    /// `()`
    Idle,
    /// `(ticks)`
    Spin,
    /// `(slot, ticket, ticks)`
    Gate,
    /// `(address)`
    Flush,
    /// The six words of a stamp.
    Stamp(StampForm),
    /// `(header)`
    ReadClock,
    /// `(words, amount)`
    AddToWords,
    /// `(floats)`
    DoubleFloats,
}

impl Emulation {
    pub(crate) fn of(name: &str) -> Option<Self> {
        Some(match name {
            "gputick_spin" => Self::Spin,
            "gputick_gate" => Self::Gate,
            "gputick_flush" => Self::Flush,
            "gputick_plain_stamp" | "gputick_overlapping_stamp" => Self::Stamp(StampForm::Plain),
            "gputick_deferred_stamp" => Self::Stamp(StampForm::Deferred),
            "gputick_publishing_stamp" => Self::Stamp(StampForm::Publishing(0)),
            "gputick_read_clock" => Self::ReadClock,
            "idle" => Self::Idle,
            "add" => Self::AddToWords,
            "double_each" => Self::DoubleFloats,
            _ => return None,
        })
    }
}

/// What a kernel does when it reaches outside its memory.
const FAULT: Kernel = Kernel::Faulting(Duration::from_micros(1));

impl Machine {
    /// The step of the clock that kernels read.
    pub fn kernel_tick_nanos(&self) -> u64 {
        match self.vendor {
            Vendor::Cuda => 1,
            // gfx90a's, which is what the device says that it is.
            Vendor::Hip => 40,
        }
    }

    /// Enqueues a kernel of `threads` threads.
    ///
    /// # Safety
    /// `arguments` point to what the kernel takes.
    pub(crate) unsafe fn emulate(
        &self,
        emulation: Emulation,
        stream: StreamId,
        threads: usize,
        arguments: *const *const c_void,
    ) -> Result<()> {
        // SAFETY: the kernel has an argument of that size at each index that is read below.
        let long = |index| unsafe { (*arguments.add(index)).cast::<u64>().read_unaligned() };
        // SAFETY: as above.
        let word = |index| unsafe { (*arguments.add(index)).cast::<u32>().read_unaligned() };
        let ticks =
            |index| Duration::from_nanos(long(index).saturating_mul(self.kernel_tick_nanos()));
        let kernel = match emulation {
            Emulation::Idle => Kernel::Fixed(Duration::ZERO),
            Emulation::Spin => Kernel::Spin(ticks(0)),
            Emulation::Gate => match self.array::<u64>(long(0), 2) {
                Some(slot) => {
                    let latch = Arc::new(GateSlot {
                        slot,
                        ticket: long(1),
                    });
                    return self.driver().gate(stream, ticks(2), latch).map(drop);
                }
                None => FAULT,
            },
            Emulation::Flush => self
                .array::<u128>(long(0), threads)
                .map_or(FAULT, |_| Kernel::FlushL2),
            Emulation::Stamp(form) => {
                let stamp = Arc::new(self.stamp(form, std::array::from_fn(long))?);
                return self
                    .driver()
                    .launch_clock_kernel(stream, stamp, Dependency::Full);
            }
            Emulation::ReadClock => {
                let read = Arc::new(self.read_clock(long(0))?);
                return self
                    .driver()
                    .launch_clock_kernel(stream, read, Dependency::Full);
            }
            Emulation::AddToWords => {
                let amount = word(1);
                return self.map_words(stream, long(0), threads, move |word| {
                    word.wrapping_add(amount)
                });
            }
            Emulation::DoubleFloats => {
                let double = |bits| (2.0 * f32::from_bits(bits)).to_bits();
                return self.map_words(stream, long(0), threads, double);
            }
        };
        self.driver().launch(stream, kernel).map(drop)
    }

    /// Enqueues a kernel in which each thread changes one word.
    fn map_words(
        &self,
        stream: StreamId,
        address: u64,
        count: usize,
        change: impl Fn(u32) -> u32 + Send + Sync + 'static,
    ) -> Result<()> {
        let Some(words) = self.array::<u32>(address, count) else {
            self.abort_on_fault();
            return self.driver().launch(stream, FAULT).map(drop);
        };
        // Each word is read and written.
        let bytes = 2 * (count * size_of::<u32>()) as u64;
        self.driver().launch(
            stream,
            Kernel::Read {
                buffer: address,
                bytes,
            },
        )?;
        self.take_effect(stream, move || {
            // SAFETY: the region holds that many aligned words, which the program gave to this kernel.
            for word in unsafe { slice::from_raw_parts_mut(words.start::<u32>(), count) } {
                *word = change(*word);
            }
        })
    }

    fn array<T>(&self, address: u64, count: usize) -> Option<Region> {
        let region = self
            .region(address, count.checked_mul(size_of::<T>())?)
            .ok()?;
        region.start::<T>().is_aligned().then_some(region)
    }
}

/// The two words through which a gate and the host talk.
struct GateSlot {
    slot: Region,
    ticket: u64,
}

impl GateSlot {
    fn words(&self) -> &[AtomicU64; 2] {
        // SAFETY: the region holds two aligned words, which the host uses only atomically.
        unsafe { &*self.slot.start() }
    }
}

impl Latch for GateSlot {
    fn is_open(&self) -> bool {
        self.words()[0].load(Ordering::Acquire) >= self.ticket
    }

    fn time_out(&self) {
        self.words()[1].store(self.ticket, Ordering::Release);
    }
}
