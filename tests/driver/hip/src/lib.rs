//! A `libamdhip64.so.5` with two simulated GPUs behind it. It exports the calls that gputick and
//! its tests make.

mod errors;
mod graph;
mod hiprtc;

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use gputick_simulated_driver::{
    Age, Callback, Handle, Launch, Machine, Out, Result, Status, Vendor, export_controls, exports,
    put, put_text, thread,
};

static MACHINE: LazyLock<Machine> = LazyLock::new(|| Machine::start(Vendor::Hip));

export_controls!(MACHINE);

// The runtime and its devices.
exports! {
    MACHINE as machine;
    hipRuntimeGetVersion(out: Out<c_int>) => put(out, match machine.age {
        Age::Newest => 70_300_000,
        Age::Current => 60_300_000,
        Age::Old => 50_200_000,
        Age::Early => 10_000_000,
    });
    hipGetDeviceCount(out: Out<c_int>) => put(out, machine.device_count()?);
    hipGetDevice(out: Out<c_int>) => put(out, thread::DEVICE.get());
    hipSetDevice(device: c_int) => machine.device(device).map(|_| thread::DEVICE.set(device));
    hipDeviceGetAttribute(out: Out<c_int>, which: c_int, device: c_int) => put(out, attribute(which, device)?);
    hipDeviceSynchronize() => machine.driver().synchronize_context(machine.current()?);
    hipDeviceReset() => machine.reset(thread::DEVICE.get());
    hipThreadExchangeStreamCaptureMode(mode: Option<&mut c_int>) => thread::exchange_capture_mode(mode);
}

// Streams and events.
exports! {
    MACHINE as machine;
    hipStreamCreate(out: Out<Handle>) => machine.create_stream(out, 0);
    hipStreamCreateWithFlags(out: Out<Handle>, flags: c_uint) => machine.create_stream(out, flags);
    hipStreamCreateWithPriority(out: Out<Handle>, flags: c_uint, priority: c_int) =>
        if priority < 0 { machine.create_priority_stream(out) } else { machine.create_stream(out, flags) };
    hipStreamAddCallback(stream: Handle, callback: Callback, data: *mut c_void, _flags: c_uint) =>
        machine.add_callback(stream, callback, data);
    hipStreamDestroy(stream: Handle) => machine.destroy_stream(stream);
    hipStreamGetFlags(stream: Handle, out: Out<c_uint>) => put(out, machine.stream_flags(stream)?);
    hipStreamQuery(stream: Handle) => machine.query_stream(stream);
    hipStreamSynchronize(stream: Handle) => machine.synchronize_stream(stream);
    hipStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint) => machine.wait_event(stream, event, flags);

    hipEventCreate(out: Out<Handle>) => machine.create_event(out, 0);
    hipEventCreateWithFlags(out: Out<Handle>, flags: c_uint) => machine.create_event(out, flags);
    hipEventDestroy(event: Handle) => machine.destroy_event(event);
    hipEventRecord(event: Handle, stream: Handle) => machine.record(event, stream);
    hipEventQuery(event: Handle) => machine.query_event(event);
    hipEventSynchronize(event: Handle) => machine.synchronize_event(event);
    hipEventElapsedTime(out: Out<f32>, start: Handle, end: Handle) => put(out, machine.elapsed(start, end)?);

    hipStreamIsCapturing(stream: Handle, out: Out<c_int>) => put(out, machine.capture_status(stream)?);
}

// Memory and modules.
exports! {
    MACHINE as machine;
    hipMalloc(out: Out<u64>, bytes: usize) => machine.allocate(out, bytes);
    hipHostGetDevicePointer(out: Out<u64>, address: u64, _flags: c_uint) => machine.device_pointer(out, address);
    hipFree(address: u64) => machine.free(address);
    hipHostUnregister(address: u64) => machine.free(address);
    hipModuleUnload(module: Handle) => machine.unload_module(module);
}

// Calls that take strings and buffers.
exports! {
    MACHINE as machine;
    hipDeviceGetName(buffer: *mut c_char, capacity: c_int, device: c_int) =>
        // SAFETY: as the vendor's header asks of the caller.
        unsafe { put_text(buffer, capacity, machine.device_name(device)?) };
    hipDeviceGetPCIBusId(buffer: *mut c_char, capacity: c_int, device: c_int) =>
        // SAFETY: as above.
        unsafe { put_text(buffer, capacity, &machine.pci_address(device)?) };
    hipGetDevicePropertiesR0600(properties: *mut c_char, device: c_int) => {
        const ARCHITECTURE_OFFSET: usize = 1_160;
        machine.device(device)?;
        // SAFETY: as above.
        unsafe { put_text(properties.add(ARCHITECTURE_OFFSET), 256, "gfx90a:sramecc+:xnack-") }
    };
    hipHostRegister(memory: *mut u8, bytes: usize, _flags: c_uint) =>
        // SAFETY: as above.
        unsafe { machine.register(memory, bytes) };
    hipMemcpyHtoDAsync(to: u64, from: *const u8, bytes: usize, stream: Handle) =>
        // SAFETY: as above.
        unsafe { machine.upload(to, from, bytes, stream) };
    hipMemcpyDtoHAsync(to: *mut u8, from: u64, bytes: usize, stream: Handle) =>
        // SAFETY: as above.
        unsafe { machine.download(to, from, bytes, stream) };
    hipModuleLoadData(out: Out<Handle>, image: *const c_char) =>
        // SAFETY: as above.
        unsafe { machine.load_module(out, image, |_| {}) };
    hipModuleGetFunction(out: Out<Handle>, module: Handle, name: *const c_char) =>
        // SAFETY: as above.
        unsafe { machine.find_function(out, module, name) };
    hipModuleLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
        stream: Handle, arguments: *const *const c_void, _extra: Handle
    ) => {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        // SAFETY: as above.
        unsafe { machine.launch(Launch { function, grid, block, shared_bytes, stream, arguments }) }
    };
}

/// Gives the device itself, or -1, in place of a status.
#[unsafe(no_mangle)]
extern "C" fn hipGetStreamDeviceId(stream: Handle) -> c_int {
    let mut device = -1;
    MACHINE.call("hipGetStreamDeviceId", || {
        device = MACHINE
            .driver()
            .context_device(MACHINE.stream_context(stream)?)? as c_int;
        Ok(())
    });
    device
}

fn attribute(which: c_int, device: c_int) -> Result<c_int> {
    const L2_CACHE_SIZE: c_int = 19;
    const COMPUTE_CAPABILITY_MAJOR: c_int = 23;
    const COMPUTE_CAPABILITY_MINOR: c_int = 61;
    const WALL_CLOCK_KILOHERTZ: c_int = 10_017;
    MACHINE.device(device)?;
    match which {
        L2_CACHE_SIZE => Ok(MACHINE.l2_bytes()),
        COMPUTE_CAPABILITY_MAJOR => Ok(9),
        COMPUTE_CAPABILITY_MINOR => Ok(0),
        WALL_CLOCK_KILOHERTZ if MACHINE.age.is_recent() => {
            Ok((1_000_000 / MACHINE.kernel_tick_nanos()) as c_int)
        }
        _ => Err(Status::INVALID_VALUE),
    }
}
