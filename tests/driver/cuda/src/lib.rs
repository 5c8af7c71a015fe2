//! A `libcuda.so.1` with two simulated GPUs behind it. It exports the calls that gputick makes, and
//! those that its tests and examples make through cust.

mod graph;
mod green;
mod names;
mod newer;

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use gputick_simulated_driver::{
    Handle, Launch, Machine, Out, Result, Status, Vendor, export_controls, exports, put, put_text,
    thread,
};

static MACHINE: LazyLock<Machine> = LazyLock::new(|| Machine::start(Vendor::Cuda));
static STARTED: AtomicBool = AtomicBool::new(false);

export_controls!(MACHINE);

// The driver and its devices.
exports! {
    MACHINE as machine;
    cuInit(_flags: c_uint) => machine.device_count().map(|_| STARTED.store(true, Ordering::Relaxed));
    cuDriverGetVersion(out: Out<c_int>) => put(out, version());
    cuDeviceGetCount(out: Out<c_int>) => put(out, started()?.device_count()?);
    cuDeviceGet(out: Out<c_int>, ordinal: c_int) => put(out, started()?.device(ordinal)? as c_int);
    cuDeviceGetAttribute(out: Out<c_int>, which: c_int, device: c_int) => put(out, attribute(which, device)?);
    cuThreadExchangeStreamCaptureMode(mode: Option<&mut c_int>) => thread::exchange_capture_mode(mode);
}

// Contexts.
exports! {
    MACHINE as machine;
    cuDevicePrimaryCtxRetain(out: Out<Handle>, device: c_int) =>
        put(out, Handle::of(machine.driver().retain_primary(started()?.device(device)?)?));
    cuDevicePrimaryCtxRelease_v2(device: c_int) => {
        let primary = machine.driver().primary(machine.device(device)?);
        machine.close(primary.ok_or(Machine::INVALID_CONTEXT)?, false)
    };
    cuDevicePrimaryCtxReset_v2(device: c_int) => machine.reset(device);
    cuDevicePrimaryCtxSetFlags_v2(device: c_int, _flags: c_uint) => machine.device(device).map(drop);
    cuDevicePrimaryCtxGetState(device: c_int, flags: Out<c_uint>, active: Out<c_int>) => {
        put(flags, 0)?;
        put(active, machine.driver().primary(machine.device(device)?).is_some().into())
    };
    cuCtxCreate_v2(out: Out<Handle>, _flags: c_uint, device: c_int) => {
        let context = Handle::of(machine.driver().create_context(started()?.device(device)?)?);
        thread::push_context(context)?;
        put(out, context)
    };
    cuCtxDestroy_v2(context: Handle) => {
        machine.close(machine.context(context)?, true)?;
        if thread::context() == context {
            thread::pop_context();
        }
        Ok(())
    };
    cuCtxGetCurrent(out: Out<Handle>) => started().and_then(|_| put(out, thread::context()));
    cuCtxSetCurrent(context: Handle) => {
        if context != Handle::NULL {
            machine.context(context)?;
        }
        thread::pop_context();
        if context == Handle::NULL { Ok(()) } else { thread::push_context(context) }
    };
    cuCtxPushCurrent_v2(context: Handle) => machine.context(context).and_then(|_| thread::push_context(context));
    cuCtxPopCurrent_v2(out: Out<Handle>) => {
        machine.current()?;
        let popped = thread::pop_context();
        if out.is_some() { put(out, popped) } else { Ok(()) }
    };
    cuCtxGetDevice(out: Out<c_int>) => put(out, machine.driver().context_device(machine.current()?)? as c_int);
    cuCtxSynchronize() => machine.driver().synchronize_context(machine.current()?);
}

// Streams and events.
exports! {
    MACHINE as machine;
    cuStreamCreate(out: Out<Handle>, flags: c_uint) => machine.create_stream(out, flags);
    cuStreamCreateWithPriority(out: Out<Handle>, flags: c_uint, _priority: c_int) => machine.create_stream(out, flags);
    cuStreamDestroy_v2(stream: Handle) => machine.destroy_stream(stream);
    cuStreamGetCtx(stream: Handle, out: Out<Handle>) =>
        put(out, green::context_of(stream).unwrap_or(Handle::of(machine.stream_context(stream)?)));
    cuStreamGetFlags(stream: Handle, out: Out<c_uint>) => put(out, machine.stream_flags(stream)?);
    cuStreamQuery(stream: Handle) => machine.query_stream(stream);
    cuStreamSynchronize(stream: Handle) => machine.synchronize_stream(stream);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint) => machine.wait_event(stream, event, flags);

    cuEventCreate(out: Out<Handle>, flags: c_uint) => machine.create_event(out, flags);
    cuEventDestroy_v2(event: Handle) => machine.driver().destroy_event(event.key()?);
    cuEventRecord(event: Handle, stream: Handle) => machine.record(event, stream);
    cuEventQuery(event: Handle) => machine.query_event(event);
    cuEventSynchronize(event: Handle) => machine.synchronize_event(event);
    cuEventElapsedTime(out: Out<f32>, start: Handle, end: Handle) => put(out, machine.elapsed(start, end)?);

    cuStreamIsCapturing(stream: Handle, out: Out<c_int>) => put(out, machine.capture_status(stream)?);
}

// Memory and modules.
exports! {
    MACHINE as machine;
    cuMemAlloc_v2(out: Out<u64>, bytes: usize) => machine.allocate(out, bytes);
    cuMemAllocHost_v2(out: Out<u64>, bytes: usize) => machine.allocate(out, bytes);
    cuMemHostAlloc(out: Out<u64>, bytes: usize, _flags: c_uint) => machine.allocate(out, bytes);
    cuMemHostGetDevicePointer_v2(out: Out<u64>, address: u64, _flags: c_uint) => machine.device_pointer(out, address);
    cuMemFree_v2(address: u64) => machine.free(address);
    cuMemHostUnregister(address: u64) => machine.free(address);
    cuMemFreeHost(address: u64) => machine.free(address);
    cuMemsetD8_v2(to: u64, byte: u8, bytes: usize) => machine.fill(to, byte, bytes, Handle::NULL);
    cuModuleUnload(module: Handle) => machine.unload_module(module);
    cuFuncGetAttribute(out: Out<c_int>, _which: c_int, function: Handle) =>
        machine.function_name(function).and_then(|_| put(out, 48 << 10));
    cuFuncSetAttribute(function: Handle, _which: c_int, value: c_int) => {
        machine.function_name(function)?;
        if value as c_uint <= Launch::MAX_SHARED_BYTES { Ok(()) } else { Err(Status::INVALID_VALUE) }
    };
}

// Calls that take strings and buffers.
exports! {
    MACHINE as machine;
    cuDeviceGetName(buffer: *mut c_char, capacity: c_int, device: c_int) =>
        // SAFETY: as the vendor's header asks of the caller.
        unsafe { put_text(buffer, capacity, machine.device_name(device)?) };
    cuDeviceGetPCIBusId(buffer: *mut c_char, capacity: c_int, device: c_int) =>
        // SAFETY: as above.
        unsafe { put_text(buffer, capacity, &machine.pci_address(device)?) };
    cuMemHostRegister_v2(memory: *mut u8, bytes: usize, _flags: c_uint) =>
        // SAFETY: as above.
        unsafe { machine.register(memory, bytes) };
    cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: Handle) =>
        // SAFETY: as above.
        unsafe { machine.upload(to, from, bytes, stream) };
    cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: usize, stream: Handle) =>
        // SAFETY: as above.
        unsafe { machine.download(to, from, bytes, stream) };
    cuMemcpyHtoD_v2(to: u64, from: *const u8, bytes: usize) =>
        // SAFETY: as above.
        unsafe { machine.upload(to, from, bytes, Handle::NULL) }.and_then(|()| machine.synchronize_stream(Handle::NULL));
    cuMemcpyDtoH_v2(to: *mut u8, from: u64, bytes: usize) =>
        // SAFETY: as above.
        unsafe { machine.download(to, from, bytes, Handle::NULL) }.and_then(|()| machine.synchronize_stream(Handle::NULL));
    cuModuleLoadData(out: Out<Handle>, image: *const c_char) =>
        // SAFETY: as above.
        unsafe { machine.load_module(out, image, |_| {}) };
    cuModuleLoadDataEx(out: Out<Handle>, image: *const c_char, count: c_uint, options: *const c_int, values: *const *mut c_char) =>
        // SAFETY: as above.
        unsafe { machine.load_module(out, image, |log| put_log(log, count, options, values)) };
    cuModuleGetFunction(out: Out<Handle>, module: Handle, name: *const c_char) =>
        // SAFETY: as above.
        unsafe { machine.find_function(out, module, name) };
    cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
        stream: Handle, arguments: *const *const c_void, _extra: Handle
    ) => {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        // SAFETY: as above.
        unsafe { machine.launch(Launch { function, grid, block, shared_bytes, stream, arguments }) }
    };
}

fn version() -> c_int {
    if MACHINE.age.is_recent() {
        13_000
    } else {
        11_080
    }
}

fn started() -> Result<&'static Machine> {
    let started = STARTED.load(Ordering::Relaxed);
    started.then_some(&*MACHINE).ok_or(Machine::NOT_INITIALIZED)
}

fn attribute(which: c_int, device: c_int) -> Result<c_int> {
    const L2_CACHE_SIZE: c_int = 38;
    const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
    const COMPUTE_CAPABILITY_MINOR: c_int = 76;
    const MEMORY_POOLS_SUPPORTED: c_int = 115;
    started()?.device(device)?;
    match which {
        L2_CACHE_SIZE => Ok(MACHINE.l2_bytes()),
        COMPUTE_CAPABILITY_MAJOR => Ok(9),
        COMPUTE_CAPABILITY_MINOR | MEMORY_POOLS_SUPPORTED => Ok(0),
        _ => Err(Status::INVALID_VALUE),
    }
}

/// Fills the error log, if the options give one.
///
/// # Safety
/// There are `count` options and values, as `cuModuleLoadDataEx` takes them.
unsafe fn put_log(log: &str, count: c_uint, options: *const c_int, values: *const *mut c_char) {
    const ERROR_LOG_BUFFER: c_int = 5;
    const ERROR_LOG_BUFFER_SIZE: c_int = 6;
    // SAFETY: the caller vouches for both arrays, and for the buffer that they describe.
    unsafe {
        let value_of = |option| {
            let index = (0..count as usize).find(|&index| *options.add(index) == option)?;
            Some(*values.add(index))
        };
        if let (Some(buffer), Some(size)) =
            (value_of(ERROR_LOG_BUFFER), value_of(ERROR_LOG_BUFFER_SIZE))
        {
            let _ = put_text(buffer, size.addr() as c_int, log);
        }
    }
}
