//! CUPTI's kernel tracing, switched on and off. Its records are thrown away unread.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};

use libloading::Library;

use crate::report::Outcome;

/// `CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL`.
const KERNELS: u32 = 10;
const BUFFER_BYTES: usize = 1 << 20;

static TRACED_BYTES: AtomicUsize = AtomicUsize::new(0);

type Request = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type Complete = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);

unsafe extern "C" fn request(buffer: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    // SAFETY: CUPTI passes three valid outputs.
    unsafe {
        (*buffer, *size, *max_records) = (libc::malloc(BUFFER_BYTES).cast(), BUFFER_BYTES, 0);
    };
}

unsafe extern "C" fn complete(_: *mut c_void, _: u32, buffer: *mut u8, _: usize, used: usize) {
    TRACED_BYTES.fetch_add(used, Ordering::Relaxed);
    // SAFETY: this is a buffer from `request`, which CUPTI has finished with.
    unsafe { libc::free(buffer.cast()) };
}

pub(crate) struct Cupti(&'static Library);

impl Cupti {
    /// Loads `libcupti.so` from the library path, for the rest of the process.
    pub(crate) fn load() -> Outcome<Self> {
        // SAFETY: the library's initializers are sound, and the call has this signature.
        unsafe {
            let library: &Library = Box::leak(Box::new(Library::new("libcupti.so")?));
            let register = library.get::<unsafe extern "C" fn(Request, Complete) -> u32>(
                b"cuptiActivityRegisterCallbacks",
            )?;
            match register(request, complete) {
                0 => Ok(Self(library)),
                status => Err(format!("CUPTI status {status}").into()),
            }
        }
    }

    pub(crate) fn start(&self) {
        self.call(b"cuptiActivityEnable", KERNELS);
    }

    pub(crate) fn flush(&self) {
        self.call(b"cuptiActivityFlushAll", 0);
    }

    pub(crate) fn stop(&self) {
        self.call(b"cuptiActivityDisable", KERNELS);
        assert!(
            TRACED_BYTES.swap(0, Ordering::Relaxed) > 0,
            "CUPTI traced nothing"
        );
    }

    fn call(&self, name: &[u8], argument: u32) {
        // SAFETY: each of the three calls takes one 32-bit integer and returns a status.
        let status = unsafe {
            self.0
                .get::<unsafe extern "C" fn(u32) -> u32>(name)
                .unwrap()(argument)
        };
        assert_eq!(status, 0);
    }
}
