use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::LazyLock;

use gputick_core::{Error, ErrorKind, Result};
use gputick_driver::text;
use parking_lot::Mutex;

use crate::companion::{functions, runtime_path};

const OPERATION: &str = "compile a module";
const HIPRTC_ERROR_COMPILATION: c_int = 6;

type Program = *mut c_void;
type Strings = *const *const c_char;

functions!(Hiprtc {
    hiprtcCreateProgram: fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings);
    hiprtcCompileProgram: fn(Program, c_int, Strings);
    hiprtcGetProgramLogSize: fn(Program, *mut usize);
    hiprtcGetProgramLog: fn(Program, *mut c_char);
    hiprtcGetCodeSize: fn(Program, *mut usize);
    hiprtcGetCode: fn(Program, *mut c_char);
    hiprtcDestroyProgram: fn(*mut Program);
});

/// Up to ROCm 5 hiprtc is part of the runtime; since then it is a library of the same version.
static HIPRTC: LazyLock<Option<Hiprtc>> = LazyLock::new(|| {
    let runtime = runtime_path()?.file_name()?.to_str()?;
    Hiprtc::find([runtime.to_owned(), runtime.replace("amdhip64", "hiprtc")])
});

/// ROCm 5.2 fails or crashes when two threads compile at once.
static COMPILING: Mutex<()> = Mutex::new(());

/// Compiles HIP C++ into a code object, for the current device unless `options` name an architecture.
/// ROCm 5.2 crashes on one that it does not know.
pub(crate) fn compile(source: &CStr, options: &[&CStr]) -> Result<Vec<u8>> {
    let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let rtc = HIPRTC.as_ref().ok_or_else(|| {
        Error::new(ErrorKind::Unsupported, OPERATION).with_detail("ROCm's hiprtc is not installed")
    })?;
    let (mut program, name, none) = (ptr::null_mut(), c"module.hip".as_ptr(), ptr::null());
    let _alone = COMPILING.lock();
    // SAFETY: the strings end in NUL, the program is used only between its creation and its
    // destruction, each buffer is as long as hiprtc asks, and no other compile of ours is running.
    unsafe {
        check((rtc.hiprtcCreateProgram)(
            &raw mut program,
            source.as_ptr(),
            name,
            0,
            none,
            none,
        ))?;
        let read = |size: unsafe extern "C" fn(_, _) -> _,
                    fill: unsafe extern "C" fn(_, _) -> _| {
            let mut length = 0;
            check(size(program, &raw mut length))?;
            let mut bytes = vec![0_u8; length + 1];
            check(fill(program, bytes.as_mut_ptr().cast::<c_char>()))?;
            bytes.pop();
            Ok(bytes)
        };
        let compiled =
            (rtc.hiprtcCompileProgram)(program, options.len() as c_int, options.as_ptr());
        let code = match check(compiled) {
            Ok(()) => read(rtc.hiprtcGetCodeSize, rtc.hiprtcGetCode),
            Err(error) => match read(rtc.hiprtcGetProgramLogSize, rtc.hiprtcGetProgramLog) {
                Ok(log) => Err(error.with_detail(text(&log).trim())),
                Err(_) => Err(error),
            },
        };
        (rtc.hiprtcDestroyProgram)(&raw mut program);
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
        let code = compile(
            &CString::new(include_str!("abilities.hip")).unwrap(),
            GFX90A,
        )
        .unwrap();
        let signatures = metadata::signatures(&code).unwrap();
        let sizes =
            ["gputick_spin", "gputick_gate", "gputick_flush"].map(|name| &*signatures[name]);
        assert_eq!(sizes, [&[8][..], &[8, 8, 8], &[8]]);
        gputick_driver::ModuleImage::new(&code).unwrap();
    }

    #[test]
    #[ignore = "needs ROCm"]
    fn so_do_the_stamp_kernels() {
        let code = compile(&CString::new(include_str!("stamps.hip")).unwrap(), GFX90A).unwrap();
        let signatures = metadata::signatures(&code).unwrap();
        assert_eq!(signatures["gputick_stamp"], [8; 6]);
        assert_eq!(signatures["gputick_read_clock"], [8]);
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
