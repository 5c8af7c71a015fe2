//! What HIP does its own way.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::OnceLock;
use std::time::Duration;

use gputick_core::backend::{ProcessLocal, Quirks};
use gputick_core::{ErrorKind, EventOptions, Result};
use gputick_driver::{
    Calls, Description, GpuContext, GpuDevice, GpuEvent, GpuStream, GraphVendor, RawContext,
    RawEvent, RawStream, Status, Vendor, output, relaxed, start_once,
};
use parking_lot::Mutex;

use crate::graph::KernelNames;
use crate::libraries;
use crate::table::{OwnCalls, Table};

// Attributes are asked for one by one, since `hipDeviceProp_t` changed its layout in ROCm 6.
const L2_CACHE_SIZE: c_int = 19;
const COMPUTE_CAPABILITY_MAJOR: c_int = 23;
const COMPUTE_CAPABILITY_MINOR: c_int = 61;
const WALL_CLOCK_KILOHERTZ: c_int = 10_017;
/// `hipEventDisableSystemFence`
const UNFENCED: c_uint = 0x2000_0000;

/// The slowest timestamp counter of AMD's GPUs runs at 25 MHz.
const TICK: Duration = Duration::from_nanos(40);
/// How far off the runtime can be when it converts an event's time to the host's clock.
const JITTER: Duration = Duration::from_micros(4);
/// How long a blocking wait sleeps between polls.
const POLL_PERIOD: Duration = Duration::from_micros(50);

/// The started runtime.
#[derive(Debug)]
pub(crate) struct Hip {
    table: Table,
    error_name: unsafe extern "C" fn(Status) -> *const c_char,
    stream_device: unsafe extern "C" fn(RawStream) -> c_int,
    pub(crate) kernel_names: Option<KernelNames>,
    pub(crate) version: c_int,
    /// Streams that were dropped while busy. Destroying one would wait for it.
    pub(crate) dropped_streams: Mutex<Vec<RawStream>>,
}

impl Hip {
    /// Starts the runtime. Every way into this backend passes here first.
    pub(crate) fn get(operation: &'static str) -> Result<&'static Self> {
        static HIP: OnceLock<ProcessLocal<Hip>> = OnceLock::new();

        start_once(&HIP, operation, || {
            let library = libraries::runtime()?;
            // SAFETY: the signatures are the header's, and the outputs are valid.
            let mut hip = unsafe {
                let mut hip = Self {
                    table: Table::new(&library)?,
                    error_name: library.function("hipGetErrorName")?,
                    stream_device: library.function("hipGetStreamDeviceId")?,
                    kernel_names: KernelNames::find(&library),
                    version: 0,
                    dropped_streams: Mutex::default(),
                };
                // With no GPU, only this call says so on every release.
                output(&hip, operation, |out| hip.calls().device_count(out))?;
                hip.version = output(&hip, operation, |out| hip.calls().version(out))?;
                hip
            };
            hip.table.add_optional(&library, hip.version);
            gputick_driver::refuse_calls_at_exit();
            Ok(hip)
        })
    }

    pub(crate) fn own(&self) -> &OwnCalls {
        &self.table.own
    }
}

// SAFETY: the table gives each call its function in AMD's header.
unsafe impl Vendor for Hip {
    fn backend(&self) -> &'static str {
        "hip"
    }

    fn calls(&self) -> &Calls {
        &self.table.shared
    }

    fn status_name(&self, status: Status) -> &'static str {
        match status {
            Status::NOT_READY => "hipErrorNotReady",
            Status::DEINITIALIZED => "hipErrorDeinitialized",
            // SAFETY: the call takes any code, and gives null or a static string.
            _ => unsafe {
                let name = (self.error_name)(status);
                let name = (!name.is_null()).then(|| CStr::from_ptr(name).to_str().ok());
                name.flatten().unwrap_or("hipErrorUnknown")
            },
        }
    }

    fn cause(&self, status: Status) -> Option<&'static str> {
        (status.0 == 35).then_some("the kernel's driver is too old for this ROCm")
    }

    /// The program's next `hipGetLastError` would take our failure for its own. Another error stays.
    fn clear_last_error(&self, status: Status) {
        // SAFETY: these calls have no preconditions.
        unsafe {
            if status != Status::SUCCESS && self.own().hipPeekAtLastError() == status {
                self.own().hipGetLastError();
            }
        }
    }

    fn describe(&self, device: c_int) -> Result<Description> {
        let major = GpuDevice::attribute(self, device, COMPUTE_CAPABILITY_MAJOR)?;
        let minor = GpuDevice::attribute(self, device, COMPUTE_CAPABILITY_MINOR)?;
        let mut quirks = Quirks::new(TICK);
        (quirks.jitter, quirks.follows_slew) = (JITTER, true);
        Ok(Description {
            driver_version: (self.version / 10_000_000, self.version / 100_000 % 100),
            generation: (major, minor),
            quirks,
        })
    }

    fn cache_bytes(&self, device: &GpuDevice) -> Result<usize> {
        // gfx942 and gfx950 have up to eight dies, and tell the size of one die's cache.
        let dies = if matches!(device.description().generation, (9, 4..)) {
            8
        } else {
            1
        };
        let bytes = match GpuDevice::attribute(self, device.as_raw(), L2_CACHE_SIZE)? {
            told @ 1.. => told as usize,
            // Older runtimes can say zero. This is gfx90a's, the largest of their time.
            _ => 8 << 20,
        };
        Ok(dies * bytes)
    }

    fn ticks_per_second(&self, device: &GpuDevice) -> Result<u64> {
        let told = GpuDevice::attribute(self, device.as_raw(), WALL_CLOCK_KILOHERTZ);
        Ok(match told {
            Ok(kilohertz @ 1..) => kilohertz as u64 * 1_000,
            // ROCm 5.2 cannot be asked. Up to gfx90a the rate is 25 MHz (on gfx900, 27).
            _ if device.description().generation < (9, 4) => 25_000_000,
            _ => 100_000_000,
        })
    }

    fn open(&self, _: &GpuDevice) -> Result<RawContext> {
        Ok(RawContext::default())
    }

    fn enter(&self, context: &GpuContext, operation: &'static str) -> Result<Option<c_int>> {
        let wanted = context.device().as_raw();
        // SAFETY: the output is valid.
        unsafe {
            let current = output(self, operation, |out| self.own().hipGetDevice(out))?;
            if current == wanted {
                return Ok(None);
            }
            self.own().hipSetDevice(wanted).check(self, operation)?;
            Ok(Some(current))
        }
    }

    fn leave(&self, previous_device: c_int) {
        // SAFETY: the call has no preconditions.
        self.clear_last_error(unsafe { self.own().hipSetDevice(previous_device) });
    }

    unsafe fn stream_context(&'static self, stream: RawStream) -> Result<GpuContext> {
        // SAFETY: the caller vouches for the stream.
        GpuDevice::new(self, unsafe { (self.stream_device)(stream) })?.context()
    }

    fn create_stream(&self, context: &GpuContext, for_clock: bool) -> Result<RawStream> {
        self.new_stream(context, for_clock)
    }

    unsafe fn destroy_stream(&self, stream: RawStream) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.drop_stream(stream) };
    }

    /// Every event has timing, which costs nothing here, so that none needs `hipEventQuery`.
    fn create_event(&self, context: &GpuContext, options: EventOptions) -> Result<RawEvent> {
        let create = |flags| {
            // SAFETY: the output is valid.
            context.create("create an event", |calls, out| unsafe {
                calls.event_create(out, flags)
            })
        };
        let flags = if options.fence { 0 } else { UNFENCED };
        match create(flags) {
            // ROCm 5.2 rejects the flag.
            Err(error) if error.kind() == ErrorKind::InvalidArgument => create(0),
            created => created,
        }
    }

    fn before_record(&self, stream: &GpuStream, event: &GpuEvent) -> Result<()> {
        self.bound_batch(stream)?;
        // The recorder has asked just before each marker, and the answer is not cheap.
        let is_marker = !event.state().options().fence;
        event.set_captured(!is_marker && stream.is_capturing()?);
        Ok(())
    }

    /// The runtime would read the event's last stream, which may be destroyed or capturing by now.
    fn skips_wait_for(&self, event: &GpuEvent) -> bool {
        event.is_ours() && !event.is_captured() && event.status_by_elapsed_time() == Status::SUCCESS
    }

    fn query_event(&self, event: &GpuEvent) -> Status {
        if event.is_ours() || event.state().options().timing {
            return event.status_by_elapsed_time();
        }
        // SAFETY: the event is live, and its lender vouches for its stream.
        relaxed(self, || unsafe { self.calls().event_query(event.as_raw()) })
    }

    fn wait_for_event(&self, event: &GpuEvent) -> Status {
        let blocking = event.state().options().blocking_wait;
        let pause = if blocking {
            POLL_PERIOD
        } else {
            Duration::ZERO
        };
        loop {
            match self.query_event(event) {
                Status::NOT_READY => event.context().domain().host().sleep(pause),
                status => return status,
            }
        }
    }

    fn graphs(&self) -> Option<&dyn GraphVendor> {
        self.own().hipGraphAddKernelNode.is_some().then_some(self)
    }

    fn ability_source(&self) -> &'static str {
        include_str!("abilities.hip")
    }
}
