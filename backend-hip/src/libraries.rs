//! Finding ROCm's runtime and its compiler. Timing works without the compiler.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gputick_core::Result;
use gputick_driver::Library;

/// The runtime. The name without a version comes first, since it serves releases yet to come.
pub(crate) fn runtime() -> Result<Library> {
    let mut names: Vec<PathBuf> = vec!["libamdhip64.so".into()];
    names.extend(
        (5..=8)
            .rev()
            .map(|major| format!("libamdhip64.so.{major}").into()),
    );
    // ROCm's installer does not always tell the loader about its folder.
    let root = std::env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into());
    names.extend(std::path::absolute(
        Path::new(&root).join("lib/libamdhip64.so"),
    ));
    // SAFETY: these are ROCm's own libraries, whose initializers are safe to run at any time.
    unsafe { Library::find("libamdhip64", &names) }
}

/// The file of the runtime in this process, such as `/opt/rocm/lib/libamdhip64.so.6`.
fn runtime_path() -> Option<&'static Path> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: the function is not called. On success `dladdr` fills `info`, with a name that lives
    // as long as the runtime, which is never unloaded.
    let name = unsafe {
        let function: *const c_void = runtime().ok()?.function("hipGetDeviceCount").ok()?;
        (libc::dladdr(function, info.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(info.assume_init().dli_fname))?
    };
    Some(Path::new(OsStr::from_bytes(name.to_bytes())))
}

/// Up to ROCm 5 hiprtc is part of the runtime. Since then it is a library of the same version, so the
/// runtime's own folder is tried first.
pub(crate) fn compiler() -> Option<Library> {
    let runtime = runtime_path()?;
    let name = runtime.file_name()?.to_str()?.replace("amdhip64", "hiprtc");
    let paths = [
        runtime.into(),
        runtime.with_file_name(&name),
        name.into(),
        "libhiprtc.so".into(),
    ];
    // SAFETY: these are ROCm's own libraries, and the function is not called.
    paths.into_iter().find_map(|path| unsafe {
        let library = Library::open(&[path]).ok()?;
        library
            .function::<usize>("hiprtcCreateProgram")
            .is_ok()
            .then_some(library)
    })
}
