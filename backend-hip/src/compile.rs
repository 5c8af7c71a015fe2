use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::LazyLock;

use gputick_core::{Context, Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::HipContext;
use crate::companion::{functions, runtime_path};
use crate::device::text;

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
    let runtime = runtime_path().file_name()?.to_str()?;
    Hiprtc::find([runtime.to_owned(), runtime.replace("amdhip64", "hiprtc")])
});

/// ROCm 5.2 fails or crashes when two threads compile at once.
static COMPILING: Mutex<()> = Mutex::new(());

/// Compiles for the device of `context`.
pub(crate) fn compile_for(context: &HipContext, source: &CStr) -> Result<Vec<u8>> {
    context.domain().check_process(OPERATION)?;
    // With no architecture given, hiprtc takes the current device's.
    let _entered = context.enter()?;
    compile(source, &[])
}

/// Compiles HIP C++ into a code object. ROCm 5.2 crashes on an architecture that it does not know.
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
