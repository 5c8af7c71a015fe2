//! What tests can ask of a library beyond the vendor's calls. None of this counts as a call.

use std::ffi::{CStr, c_int};
use std::sync::atomic::Ordering::Relaxed;

use gputick_mock::{Call, Fault};

use crate::{Handle, Machine};

/// Exports the [`Machine`]'s controls, which tests look up at run time.
#[macro_export]
macro_rules! export_controls {
    ($MACHINE:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn simulated_count(name: *const std::ffi::c_char, device: i32) -> u64 {
            // SAFETY: the name ends in NUL.
            $MACHINE.count(unsafe { std::ffi::CStr::from_ptr(name) }, device)
        }

        #[unsafe(no_mangle)]
        extern "C" fn simulated_fail_call(nth: u64, status: i32) {
            $MACHINE.fail_call(nth, status);
        }

        #[unsafe(no_mangle)]
        extern "C" fn simulated_misread(nth: u64, millis: f32) {
            $MACHINE.misread(nth, millis);
        }

        #[unsafe(no_mangle)]
        extern "C" fn simulated_lose_device(device: u32) {
            $MACHINE.lose_device(device);
        }

        #[unsafe(no_mangle)]
        extern "C" fn simulated_last_marker(stream: $crate::Handle) -> u64 {
            $MACHINE.last_marker(stream).unwrap_or(0)
        }
    };
}

impl Machine {
    /// A count by its name, for one device or, if `device` is negative, for all.
    ///
    /// # Panics
    /// If there is no such count.
    pub fn count(&self, name: &CStr, device: c_int) -> u64 {
        let simulator = &self.simulator;
        let counts = || match u32::try_from(device) {
            Ok(device) => simulator.device_counts(device),
            Err(_) => simulator.counts(),
        };
        match name.to_bytes() {
            b"calls" => self.turnstile.calls.load(Relaxed),
            b"refused_destroys" => self.turnstile.refused_destroys.load(Relaxed),
            b"device_calls" => counts().total_calls(),
            b"synchronizations" => counts().calls(Call::Synchronize),
            b"kernels" => counts().kernels,
            b"contexts_created" => counts().contexts.created,
            b"events_created" => counts().events.created,
            b"live_streams" => counts().streams.live,
            b"live_events" => counts().events.live,
            b"live_allocations" => self.heap.lock().len() as u64,
            b"live_modules" => self.modules.lock().len() as u64,
            b"probe_streams" => simulator.probes(device as u32).streams as u64,
            b"base_events" => simulator.probes(device as u32).events as u64,
            b"unflushed_markers" => self.rocm.lock().unflushed_markers(),
            b"fences" => self.rocm.lock().fences,
            b"broken_captures" => simulator.broken_captures(),
            _ => panic!("the simulated driver has no count {name:?}"),
        }
    }

    /// Makes the `nth` call from now fail with `status`, and have no effect. Zero fails none.
    pub fn fail_call(&self, nth: u64, status: c_int) {
        let turnstile = &self.turnstile;
        turnstile.failing_status.store(status, Relaxed);
        turnstile
            .failing_call
            .store(turnstile.calls.load(Relaxed) + nth, Relaxed);
    }

    /// Makes every `nth` elapsed time from now read `millis`.
    pub fn misread(&self, nth: u64, millis: f32) {
        self.simulator.inject(Fault::reading(millis).every(nth));
    }

    /// Faults every context of a device.
    pub fn lose_device(&self, device: u32) {
        self.simulator.lose_device(device);
    }

    /// The true time of a stream's latest event record, in nanoseconds of the monotonic clock.
    pub fn last_marker(&self, stream: Handle) -> Option<u64> {
        let marker = self.driver().last_marker(self.stream(stream).ok()?)?;
        Some(marker.interval()?.end.as_nanos())
    }
}
