//! Green contexts. Their streams work as the primary context's, but the older call that asks for a
//! stream's context names another. Nothing is partitioned.

use std::ffi::{c_int, c_uint};
use std::sync::Mutex;

use gputick_simulated_driver::{Handle, Out, exports, put};

use crate::MACHINE;

/// Each green stream, with its context.
static STREAMS: Mutex<Vec<(Handle, Handle)>> = Mutex::new(Vec::new());

exports! {
    MACHINE as machine;
    cuDeviceGetDevResource(device: c_int, _resource: Handle, _kind: c_uint) => machine.device(device).map(drop);
    cuDevSmResourceSplitByCount(_parts: Handle, count: Out<c_uint>, _whole: Handle, _rest: Handle, _flags: c_uint, _size: c_uint) =>
        put(count, 1);
    cuDevResourceGenerateDesc(out: Out<Handle>, resources: Handle, _count: c_uint) => put(out, resources);
    cuGreenCtxCreate(out: Out<Handle>, _description: Handle, device: c_int, _flags: c_uint) =>
        put(out, Handle::of(machine.driver().create_context(machine.device(device)?)?));
    cuGreenCtxStreamCreate(out: Out<Handle>, green: Handle, _flags: c_uint, _priority: c_int) => {
        let driver = machine.driver();
        let primary = driver.retain_primary(driver.context_device(machine.context(green)?)?)?;
        let stream = Handle::of(driver.create_stream(primary, false)?);
        STREAMS.lock().unwrap().push((stream, green));
        put(out, stream)
    };
}

pub(crate) fn context_of(stream: Handle) -> Option<Handle> {
    let streams = STREAMS.lock().unwrap();
    streams
        .iter()
        .find(|(green, _)| *green == stream)
        .map(|&(_, context)| context)
}
