//! Finding a vendor's shared library.

use std::error::Error as _;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use gputick_core::{Error, ErrorKind, Result};
use libloading::os::unix::{self, RTLD_LAZY};

const OPEN: &str = "open the GPU's driver";

/// A shared library. It is never unloaded, so its functions stay valid.
#[derive(Debug)]
pub struct Library {
    handle: ManuallyDrop<unix::Library>,
    path: PathBuf,
}

impl Library {
    /// The copy of library `stem`, such as `libcuda`, that the process has already loaded, or else
    /// the first of `names` that the loader finds. A program's handles mean nothing to a second copy.
    ///
    /// # Safety
    /// These libraries are safe to load at any time.
    pub unsafe fn find(stem: &str, names: &[PathBuf]) -> Result<Self> {
        // By name the loader finds the copy that the program is linked to, and by path any other.
        let loaded = names.iter().cloned().chain(mapped_copy(stem));
        // SAFETY: nothing new is loaded.
        let mut loaded =
            loaded.filter_map(|path| unsafe { Self::load(path, libc::RTLD_NOLOAD) }.ok());
        // SAFETY: the caller's promise is the same.
        loaded
            .next()
            .map_or_else(|| unsafe { Self::open(names) }, Ok)
    }

    /// The first of `names` that loads.
    ///
    /// # Safety
    /// These libraries are safe to load at any time.
    ///
    /// # Errors
    /// [`NoDevice`](ErrorKind::NoDevice) with the names, if none exists, or
    /// [`Driver`](ErrorKind::Driver) with the loader's reason, if one does.
    pub unsafe fn open(names: &[PathBuf]) -> Result<Self> {
        let mut broken = None;
        for name in names {
            // SAFETY: the caller's promise is the same.
            match unsafe { Self::load(name.clone(), 0) } {
                Ok(library) => return Ok(library),
                Err(reason) if is_absent(name, &reason) => {}
                Err(reason) => broken = broken.or(Some(reason)),
            }
        }
        let tried: Vec<_> = names.iter().map(|name| name.to_string_lossy()).collect();
        Err(match broken {
            Some(reason) => Error::new(ErrorKind::Driver, OPEN).with_detail(reason),
            None => Error::new(ErrorKind::NoDevice, OPEN).with_detail(format!(
                "its library is missing (tried {})",
                tried.join(", ")
            )),
        })
    }

    /// One of the library's functions.
    ///
    /// # Safety
    /// `F` is a pointer to a function of that one's signature.
    ///
    /// # Errors
    /// [`Driver`](ErrorKind::Driver) if the library lacks it.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type.
        let symbol = unsafe { self.handle.get::<F>(name) };
        symbol.map(|function| *function).map_err(|_| {
            let detail = format!("{} is too old to have {name}", self.path.display());
            Error::new(ErrorKind::Driver, OPEN).with_detail(detail)
        })
    }

    unsafe fn load(path: PathBuf, flags: i32) -> Result<Self, String> {
        // SAFETY: the caller vouches for the library.
        match unsafe { unix::Library::open(Some(&path), RTLD_LAZY | flags) } {
            Ok(handle) => Ok(Self {
                handle: ManuallyDrop::new(handle),
                path,
            }),
            Err(error) => Err(error.source().unwrap_or(&error).to_string()),
        }
    }
}

/// The loader's `reason` starts with the file at fault. That is the bare name only if its search
/// found nothing; otherwise it is the full path, or a dependency.
fn is_absent(name: &Path, reason: &str) -> bool {
    if name.is_absolute() {
        !name.exists()
    } else {
        reason.split(": ").next() == name.to_str()
    }
}

fn mapped_copy(stem: &str) -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    first_copy(&String::from_utf8_lossy(&maps), stem)
}

/// Python's wheels rename their copies, as in `libamdhip64-1a2b3c4d.so.6`.
fn first_copy(maps: &str, stem: &str) -> Option<PathBuf> {
    maps.lines().find_map(|line| {
        let path = &line[line.find('/')?..];
        let rest = path.rsplit('/').next()?.strip_prefix(stem)?;
        (rest.starts_with(['.', '-']) && rest.contains(".so")).then(|| path.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_known_under_any_version_or_hash_but_no_other_library_is() {
        let maps = "7f00-7f01 r-xp 0 08:01 1 /opt/libcuda.so/libcudart.so.12\n\
                    7f01-7f02 rw-p 0 00:00 0\n\
                    7f02-7f03 r-xp 0 08:01 2 /my venv/torch/lib/libamdhip64-1a2b.so.9\n";
        let copy = first_copy(maps, "libamdhip64");
        assert_eq!(
            copy,
            Some("/my venv/torch/lib/libamdhip64-1a2b.so.9".into())
        );
        assert_eq!(first_copy(maps, "libcuda"), None);
    }

    #[test]
    fn a_missing_function_is_named() {
        // SAFETY: the C library is loaded already, and the function is not called.
        let error = unsafe {
            let library = Library::find("libc", &[]).unwrap();
            library.function::<usize>("gputick_absent").unwrap_err()
        };
        assert!(error.to_string().contains("too old to have gputick_absent"));
    }

    #[test]
    fn a_missing_library_is_no_device_and_a_broken_one_is_a_failure() {
        let missing = ["libgputick-absent.so.1", "/absent/libgputick.so"].map(PathBuf::from);
        // SAFETY: neither exists.
        let error = unsafe { Library::find("libgputick-absent", &missing) }.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoDevice);
        assert!(
            error
                .to_string()
                .contains("libgputick-absent.so.1, /absent/libgputick.so")
        );

        let text = Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml");
        // SAFETY: it is not a library.
        let error = unsafe { Library::open(&[text]) }.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Driver);
        assert!(error.to_string().contains("Cargo.toml"), "{error}");
    }
}
