use std::ffi::{CStr, c_char};
use std::thread;

use gputick::{AnyContext, AnyStream, Context, Result, Timestamp};

use crate::fixture::millis;
use crate::vendor::{self, raw_stream};

/// The controls of a simulated library. They are looked up, so that this binary starts on real
/// drivers too.
#[derive(Clone, Copy)]
pub(crate) struct Driver {
    backend: &'static str,
}

impl Driver {
    /// The library behind `context`, if it is the simulated one.
    pub(crate) fn find(context: &AnyContext) -> Option<Self> {
        let backend = context.domain().device().backend;
        // SAFETY: the function is not called.
        let control = unsafe { vendor::library(backend).function::<usize>("simulated_count") };
        control.is_ok().then_some(Self { backend })
    }

    pub(super) fn of(context: &AnyContext) -> Self {
        Self::find(context).expect("this test needs the simulated driver; run tests/simulated.sh")
    }

    /// One of the library's functions.
    ///
    /// # Safety
    /// `F` is a pointer to a function of that one's signature.
    pub(super) unsafe fn function<F: Copy>(self, name: &CStr) -> F {
        // SAFETY: the caller vouches for the type.
        unsafe { vendor::library(self.backend).function(name.to_str().unwrap()) }.unwrap()
    }

    /// A count for one device. The names are in `tests/driver/common/src/control.rs`.
    pub(super) fn count_on(self, device: i32, name: &CStr) -> u64 {
        type Count = unsafe extern "C" fn(*const c_char, i32) -> u64;
        // SAFETY: that is its signature, and the name ends in NUL.
        unsafe { self.function::<Count>(c"simulated_count")(name.as_ptr(), device) }
    }

    pub(super) fn count(self, name: &CStr) -> u64 {
        self.count_on(-1, name)
    }

    /// How many calls the library has had. A forked child may ask.
    pub(crate) fn calls(self) -> u64 {
        self.count(c"calls")
    }

    /// Makes the `nth` call from now fail. Zero fails none.
    pub(super) fn fail_call(self, nth: u64, status: i32) {
        // SAFETY: that is its signature.
        unsafe { self.function::<extern "C" fn(u64, i32)>(c"simulated_fail_call")(nth, status) }
    }

    /// Makes every `nth` elapsed time read `millis`.
    pub(super) fn misread(self, nth: u64, millis: f32) {
        // SAFETY: that is its signature.
        unsafe { self.function::<extern "C" fn(u64, f32)>(c"simulated_misread")(nth, millis) }
    }

    pub(super) fn lose_device(self, device: u32) {
        // SAFETY: that is its signature.
        unsafe { self.function::<extern "C" fn(u32)>(c"simulated_lose_device")(device) }
    }

    /// The true time of the latest marker on a stream that was created.
    pub(super) fn last_marker(self, stream: &AnyStream) -> Timestamp {
        // SAFETY: that is its signature.
        let ask = unsafe { self.function::<extern "C" fn(usize) -> u64>(c"simulated_last_marker") };
        Timestamp::from_nanos(ask(raw_stream(stream)))
    }

    /// The number of streams and events on `context`'s GPU, once dropped streams have been destroyed.
    pub(super) fn live_handles(self, context: &AnyContext) -> Result<u64> {
        // HIP's backend destroys a stream that was dropped while busy only when another is made.
        thread::sleep(millis(1));
        drop(context.create_stream()?);
        let device = context.domain().device().ordinal as i32;
        Ok(self.count_on(device, c"live_streams") + self.count_on(device, c"live_events"))
    }
}
