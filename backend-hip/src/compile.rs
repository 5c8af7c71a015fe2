use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::LazyLock;

use gputick_core::{Error, ErrorKind, Result};
use gputick_driver::{Library, text};
use parking_lot::Mutex;

const OPERATION: &str = "compile a module";
const HIPRTC_ERROR_COMPILATION: c_int = 6;

type Program = *mut c_void;
type Text = *const c_char;
type Create =
    unsafe extern "C" fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, *const Text) -> c_int;
type Get<T> = unsafe extern "C" fn(Program, *mut T) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;

/// Locked because ROCm 5.2 fails or crashes when two threads compile at once.
static HIPRTC: LazyLock<Mutex<Option<Library>>> =
    LazyLock::new(|| crate::libraries::compiler().into());

/// Compiles HIP C++ into a code object, for the current device unless `options` name an architecture.
/// ROCm 5.2 crashes on one that it does not know.
pub(crate) fn compile(source: &CStr, options: &[&CStr]) -> Result<Vec<u8>> {
    let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let locked = HIPRTC.lock();
    let rtc = locked.as_ref().ok_or_else(|| {
        Error::new(ErrorKind::Unsupported, OPERATION).with_detail("ROCm's hiprtc is not installed")
    })?;
    let (mut program, name, none) = (ptr::null_mut(), c"module.hip".as_ptr(), ptr::null());
    // SAFETY: the signatures are the header's, the strings end in NUL, the program is used only
    // between its creation and its destruction, and each buffer is as long as hiprtc asks.
    unsafe {
        let create: Create = rtc.function("hiprtcCreateProgram")?;
        let compile: Compile = rtc.function("hiprtcCompileProgram")?;
        let destroy: Destroy = rtc.function("hiprtcDestroyProgram")?;
        check(create(
            &raw mut program,
            source.as_ptr(),
            name,
            0,
            none,
            none,
        ))?;
        let read = |getter: &str| {
            let size: Get<usize> = rtc.function(&format!("{getter}Size"))?;
            let mut length = 0;
            check(size(program, &raw mut length))?;
            let mut bytes = vec![0; length + 1];
            check(rtc.function::<Get<u8>>(getter)?(
                program,
                bytes.as_mut_ptr(),
            ))?;
            bytes.pop();
            Ok(bytes)
        };
        let code = match check(compile(program, options.len() as c_int, options.as_ptr())) {
            Ok(()) => read("hiprtcGetCode"),
            Err(error) => match read("hiprtcGetProgramLog") {
                Ok(log) => Err(error.with_detail(text(&log).trim())),
                Err(_) => Err(error),
            },
        };
        destroy(&raw mut program);
        code
    }
}

fn check(status: c_int) -> Result<()> {
    let (kind, name) = match status {
        0 => return Ok(()),
        HIPRTC_ERROR_COMPILATION => (ErrorKind::InvalidArgument, "HIPRTC_ERROR_COMPILATION"),
        _ => (ErrorKind::Driver, "hiprtcResult"),
    };
    Err(Error::new(kind, OPERATION).with_vendor(status, name))
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;

    use super::*;
    use crate::metadata;

    const GFX90A: &[&CStr] = &[c"--gpu-architecture=gfx90a"];

    #[test]
    #[ignore = "needs ROCm"]
    fn the_kernels_compile_for_gfx90a_with_the_parameters_that_they_are_given() {
        let sizes = |source: &str| {
            let code = compile(&CString::new(source).unwrap(), GFX90A).unwrap();
            gputick_driver::ModuleImage::new(&code).unwrap();
            let signatures = metadata::signatures(&code).unwrap();
            signatures.into_values().collect::<Vec<_>>()
        };
        // By name: flush, gate and spin; then three stamps and the clock's reader.
        assert_eq!(
            sizes(include_str!("abilities.hip")),
            [&[8][..], &[8; 3], &[8]]
        );
        assert_eq!(
            sizes(include_str!("stamps.hip")),
            [&[8; 6][..], &[8; 6], &[8; 6], &[8]]
        );
    }

    #[test]
    #[ignore = "needs ROCm"]
    fn threads_may_compile_at_once() {
        let together = std::sync::Barrier::new(4);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    together.wait();
                    let code = compile(c"extern \"C\" __global__ void idle() {}", GFX90A).unwrap();
                    assert!(metadata::signatures(&code).unwrap().contains_key("idle"));
                });
            }
        });
    }

    #[test]
    #[ignore = "needs ROCm"]
    fn a_compile_error_carries_the_log() {
        let error = compile(c"__global__ void broken() { undeclared(); }", GFX90A).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.to_string().contains("undeclared"), "{error}");
    }
}
