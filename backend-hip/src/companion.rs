//! ROCm's other libraries, which are opened when they are needed so that timing works without them.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libloading::Library;

/// Declares a table of a library's functions, with a `find` that takes it from the first library
/// that has them all.
macro_rules! functions {
    ($table:ident { $($name:ident: fn($($type:ty),*);)* }) => {
        #[allow(non_snake_case)]
        struct $table {
            $($name: unsafe extern "C" fn($($type),*) -> std::ffi::c_int,)*
            _library: libloading::Library,
        }

        impl $table {
            fn find(file_names: impl IntoIterator<Item = String>) -> Option<Self> {
                $crate::companion::open(file_names).find_map(|library| {
                    Some(Self {
                        // SAFETY: the signature is the header's, and the table keeps the library.
                        $($name: *unsafe { library.get(stringify!($name)) }.ok()?,)*
                        _library: library,
                    })
                })
            }
        }
    };
}
pub(crate) use functions;

/// The file of the runtime in this process, such as `/opt/rocm/lib/libamdhip64.so.6`.
pub(crate) fn runtime_path() -> &'static Path {
    let function = hip_runtime_sys::hipGetStreamDeviceId as *const c_void;
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success `dladdr` fills `info`, with a name that lives as long as the runtime does.
    let name = unsafe {
        match libc::dladdr(function, info.as_mut_ptr()) {
            0 => c"",
            _ => CStr::from_ptr(info.assume_init().dli_fname),
        }
    };
    Path::new(OsStr::from_bytes(name.to_bytes()))
}

/// Opens each library from the runtime's own folder, so that versions match, and then from wherever
/// the loader finds it.
pub(crate) fn open(file_names: impl IntoIterator<Item = String>) -> impl Iterator<Item = Library> {
    let paths = (file_names.into_iter())
        .flat_map(|name| [runtime_path().with_file_name(&name), name.into()]);
    // SAFETY: these are ROCm's own libraries, whose initializers are safe to run at any time.
    paths.filter_map(|path| unsafe { Library::new(&path) }.ok())
}
