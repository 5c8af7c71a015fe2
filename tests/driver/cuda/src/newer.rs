//! The calls that older drivers lack, and that programs therefore look up at run time.

use std::ffi::{c_char, c_uint};

use gputick_simulated_driver::{Handle, Out, Status, exports, put};

use crate::MACHINE;

exports! {
    MACHINE as machine;
    cuCtxGetId(context: Handle, out: Out<u64>) => {
        machine.driver().other_call(machine.context(context)?, None)?;
        put(out, context.0)
    };
    cuStreamGetCtx_v2(stream: Handle, out: Out<Handle>, green: Out<Handle>) => {
        put(green, crate::green::context_of(stream).unwrap_or(Handle::NULL))?;
        put(out, Handle::of(machine.stream_context(stream)?))
    };
    cuEventElapsedTime_v2(out: Out<f32>, start: Handle, end: Handle) => put(out, machine.elapsed(start, end)?);
    cuFuncGetName(out: Out<*const c_char>, function: Handle) => put(out, machine.function_name(function)?);
    cuFuncGetParamInfo(function: Handle, index: usize, offset: Out<usize>, size: Out<usize>) => {
        let sizes = machine.parameter_sizes(function)?;
        let wanted = *sizes.get(index).ok_or(Status::INVALID_VALUE)?;
        let end = sizes[..index].iter().fold(0, |end: usize, &size| end.next_multiple_of(size) + size);
        put(offset, end.next_multiple_of(wanted))?;
        put(size, wanted)
    };
    cuModuleGetFunctionCount(out: Out<c_uint>, module: Handle) => put(out, machine.functions(module)?.len() as c_uint);
    cuModuleEnumerateFunctions(out: *mut Handle, capacity: c_uint, module: Handle) => {
        let functions = machine.functions(module)?;
        // SAFETY: the caller has room for `capacity` handles.
        unsafe { out.copy_from(functions.as_ptr(), functions.len().min(capacity as usize)) };
        Ok(())
    };
}
