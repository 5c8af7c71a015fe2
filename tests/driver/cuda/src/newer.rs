//! The calls that older drivers lack, and that programs therefore look up at run time.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use gputick_simulated_driver::{Handle, Machine, Out, Result, Status, exports, put};

use crate::{MACHINE, cuEventElapsedTime, version};

exports! {
    MACHINE as machine;
    cuCtxGetId(context: Handle, out: Out<u64>) => {
        machine.driver().other_call(machine.context(context)?, None)?;
        put(out, context.0)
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

/// The function that `name` meant in CUDA `wanted`.
pub(crate) fn find(name: &CStr, wanted: c_int) -> Result<*const c_void> {
    let newest_first = [
        (
            c"cuEventElapsedTime",
            12_080,
            cuEventElapsedTime_v2 as *const c_void,
        ),
        (c"cuFuncGetParamInfo", 12_040, cuFuncGetParamInfo as _),
        (
            c"cuModuleEnumerateFunctions",
            12_040,
            cuModuleEnumerateFunctions as _,
        ),
        (
            c"cuModuleGetFunctionCount",
            12_040,
            cuModuleGetFunctionCount as _,
        ),
        (c"cuFuncGetName", 12_030, cuFuncGetName as _),
        (c"cuCtxGetId", 12_000, cuCtxGetId as _),
        (c"cuEventElapsedTime", 2_000, cuEventElapsedTime as _),
    ];
    if wanted > version() {
        return Err(Status::INVALID_VALUE);
    }
    let found = newest_first
        .into_iter()
        .find(|&(known, since, _)| known == name && since <= wanted);
    found
        .map(|(_, _, function)| function)
        .ok_or(Machine::NOT_FOUND)
}
