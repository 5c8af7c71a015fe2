//! Finding ROCm's runtime, and its other libraries. Those are opened only when they are needed, so
//! that timing works without them.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gputick_core::Result;
use gputick_driver::Library;

/// Declares a table of a library's functions, with a `find` that takes it from the first library
/// that has them all.
macro_rules! functions {
    ($table:ident { $($name:ident: fn($($type:ty),*);)* }) => {
        #[allow(non_snake_case, clippy::struct_field_names)]
        struct $table {
            $($name: unsafe extern "C" fn($($type),*) -> std::ffi::c_int,)*
        }

        impl $table {
            fn find(file_names: impl IntoIterator<Item = String>) -> Option<Self> {
                $crate::companion::open(file_names).find_map(|library| {
                    // SAFETY: the signatures are the header's.
                    Some(Self { $($name: unsafe { library.function(stringify!($name)) }.ok()?,)* })
                })
            }
        }
    };
}
pub(crate) use functions;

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
pub(crate) fn runtime_path() -> Option<&'static Path> {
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

/// Opens each library from the runtime's own folder, so that versions match, and then from wherever
/// the loader finds it.
pub(crate) fn open(file_names: impl IntoIterator<Item = String>) -> impl Iterator<Item = Library> {
    let paths = file_names.into_iter().flat_map(|name| {
        let beside = runtime_path().map(|runtime| runtime.with_file_name(&name));
        beside.into_iter().chain([name.into()])
    });
    // SAFETY: these are ROCm's own libraries, whose initializers are safe to run at any time.
    paths.filter_map(|path| unsafe { Library::open(&[path]) }.ok())
}
