//! The run-time compiler. Its "code object" is the source text again, which is what modules load.

use std::ffi::{CStr, c_char, c_int};

use gputick_simulated_driver::{Age, Handle, Out, Vendor, check_source, put, put_text};

const INVALID_INPUT: c_int = 3;
const COMPILATION_FAILED: c_int = 6;

struct Program {
    source: String,
    log: String,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcCreateProgram(
    out: Out<Box<Program>>,
    source: *const c_char,
    _name: *const c_char,
    _header_count: c_int,
    _headers: Handle,
    _header_names: Handle,
) -> c_int {
    // SAFETY: the source ends in NUL.
    let source = unsafe { CStr::from_ptr(source) }
        .to_string_lossy()
        .into_owned();
    code(put(
        out,
        Box::new(Program {
            source,
            log: String::new(),
        }),
    ))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcCompileProgram(
    program: &mut Program,
    option_count: c_int,
    _options: Handle,
) -> c_int {
    // Given no architecture, ROCm 6.3's asks a library that only developers' installations have.
    if option_count == 0 && crate::MACHINE.age == Age::Current {
        program.log = "libamdhip64.so: cannot open shared object file".into();
        return COMPILATION_FAILED;
    }
    program.log = check_source(Vendor::Hip, &program.source)
        .err()
        .unwrap_or_default();
    if program.log.is_empty() {
        0
    } else {
        COMPILATION_FAILED
    }
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetProgramLogSize(program: &Program, out: Out<usize>) -> c_int {
    code(put(out, program.log.len() + 1))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcGetProgramLog(program: &Program, buffer: *mut c_char) -> c_int {
    // SAFETY: the buffer has the size that the caller was told.
    code(unsafe { put_text(buffer, program.log.len() as c_int + 1, &program.log) })
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetCodeSize(program: &Program, out: Out<usize>) -> c_int {
    code(put(out, program.source.len() + 1))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hiprtcGetCode(program: &Program, buffer: *mut c_char) -> c_int {
    // SAFETY: the buffer has the size that the caller was told.
    code(unsafe { put_text(buffer, program.source.len() as c_int + 1, &program.source) })
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcDestroyProgram(program: &mut Option<Box<Program>>) -> c_int {
    program.take().map_or(INVALID_INPUT, |_| 0)
}

fn code(outcome: gputick_simulated_driver::Result<()>) -> c_int {
    outcome.map_or(INVALID_INPUT, |()| 0)
}
