//! CUPTI's kernel tracing, switched on and off. Its records are thrown away unread, unless their
//! times are asked for.

#![allow(dead_code, reason = "each benchmark uses a part")]

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use libloading::Library;

use crate::report::Outcome;

/// `CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL`.
const KERNELS: u32 = 10;
const BUFFER_BYTES: usize = 1 << 20;

static TRACED_BYTES: AtomicUsize = AtomicUsize::new(0);
/// The start and end of each kernel, while those are wanted.
static KERNEL_TIMES: Mutex<Option<Vec<[u64; 2]>>> = Mutex::new(None);
static NEXT_RECORD: OnceLock<NextRecord> = OnceLock::new();

/// The fields with which every version of `CUpti_ActivityKernel` begins.
#[repr(C)]
struct KernelRecord {
    kind: u32,
    configuration: [u32; 3],
    start_and_end: [u64; 2],
}

type NextRecord = unsafe extern "C" fn(*mut u8, usize, *mut *const KernelRecord) -> u32;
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
    if let (Some(times), Some(next)) = (&mut *KERNEL_TIMES.lock().unwrap(), NEXT_RECORD.get()) {
        let mut record = std::ptr::null();
        // SAFETY: the buffer holds `used` bytes of records, each of which begins with its kind.
        unsafe {
            while next(buffer, used, &raw mut record) == 0 {
                if (*record).kind == KERNELS {
                    times.push((*record).start_and_end);
                }
            }
        }
    }
    // SAFETY: this is a buffer from `request`, which CUPTI has finished with.
    unsafe { libc::free(buffer.cast()) };
}

pub(crate) struct Cupti(&'static Library);

impl Cupti {
    /// Loads `libcupti.so` from the library path, for the rest of the process.
    pub(crate) fn load() -> Outcome<Self> {
        // SAFETY: the library's initializers are sound, and the calls have these signatures.
        unsafe {
            let library: &Library = Box::leak(Box::new(Library::new("libcupti.so")?));
            let register = library.get::<unsafe extern "C" fn(Request, Complete) -> u32>(
                b"cuptiActivityRegisterCallbacks",
            )?;
            let next_record = *library.get(b"cuptiActivityGetNextRecord")?;
            NEXT_RECORD.get_or_init(|| next_record);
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

    /// The nanoseconds of each kernel that `work` runs and waits for, in the order of their starts.
    pub(crate) fn kernel_times(&self, work: impl FnOnce() -> Outcome) -> Outcome<Vec<f64>> {
        self.flush();
        *KERNEL_TIMES.lock().unwrap() = Some(Vec::new());
        work()?;
        self.flush();
        let mut times = KERNEL_TIMES.lock().unwrap().take().unwrap_or_default();
        times.sort_unstable();
        Ok(times
            .iter()
            .map(|[start, end]| (end - start) as f64)
            .collect())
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
