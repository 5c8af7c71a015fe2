//! The calls that both vendors have, and the handles that they take.

use std::ffi::{c_char, c_int, c_uint, c_void};

macro_rules! raw_handles {
    ($($Name:ident: $what:literal,)*) => {$(
        #[doc = concat!("The driver's handle for ", $what, ".")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub struct $Name(pub *mut c_void);

        // SAFETY: only the driver follows the pointer, and it lets any thread use any handle.
        unsafe impl Send for $Name {}
        // SAFETY: as above.
        unsafe impl Sync for $Name {}
    )*};
}

raw_handles! {
    RawContext: "a context, which is null on a driver that has only devices",
    RawStream: "a stream",
    RawEvent: "an event",
    RawModule: "a module",
    RawFunction: "a kernel",
}

impl RawStream {
    /// The stream that is ordered with every blocking stream of the current context.
    pub const LEGACY: Self = Self(std::ptr::null_mut());
    /// The calling thread's own default stream.
    pub const PER_THREAD: Self = Self(std::ptr::without_provenance_mut(2));

    /// Whether this is 0, 1 or 2, which name a default stream of whichever context is current.
    pub fn is_default(self) -> bool {
        self <= Self::PER_THREAD
    }
}

crate::calls! {
    /// The calls that both vendors have. Each backend's [`table!`](crate::table) gives the vendor's
    /// name for each, and the vendor's documentation of that function is its safety contract.
    pub struct Calls {
        version(version: *mut c_int);
        exchange_capture_mode(mode: *mut c_int);

        device_count(count: *mut c_int);
        device_get(device: *mut c_int, ordinal: c_int);
        device_name(name: *mut c_char, capacity: c_int, device: c_int);
        device_pci_address(address: *mut c_char, capacity: c_int, device: c_int);
        device_attribute(value: *mut c_int, attribute: c_int, device: c_int);

        stream_create(stream: *mut RawStream, flags: c_uint);
        stream_destroy(stream: RawStream);
        stream_is_capturing(stream: RawStream, status: *mut c_int);
        stream_synchronize(stream: RawStream);
        stream_wait_event(stream: RawStream, event: RawEvent, flags: c_uint);

        event_create(event: *mut RawEvent, flags: c_uint);
        event_destroy(event: RawEvent);
        event_record(event: RawEvent, stream: RawStream);
        event_query(event: RawEvent);
        event_elapsed(millis: *mut f32, start: RawEvent, end: RawEvent);

        module_unload(module: RawModule);
        module_function(function: *mut RawFunction, module: RawModule, name: *const c_char);
        launch(
            function: RawFunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
            block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
            stream: RawStream, arguments: *mut *mut c_void, extra: *mut *mut c_void
        );

        allocate(address: *mut u64, bytes: usize);
        free(address: u64);
        host_register(memory: *mut c_void, bytes: usize, flags: c_uint);
        host_unregister(memory: *mut c_void);
        host_device_address(address: *mut u64, memory: *mut c_void, flags: c_uint);
        upload(to: u64, from: *const c_void, bytes: usize, stream: RawStream);
        download(to: *mut c_void, from: u64, bytes: usize, stream: RawStream);
    }
}
