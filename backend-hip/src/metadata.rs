//! A code object's kernels and their parameters, read by comgr, ROCm's code object manager.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use std::sync::LazyLock;

use gputick_driver::text;

use crate::companion::functions;

const DATA_KIND_EXECUTABLE: c_int = 8;

/// Any of comgr's handles, each of which is a struct of one integer.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Handle(u64);

functions!(Comgr {
    amd_comgr_create_data: fn(c_int, *mut Handle);
    amd_comgr_set_data: fn(Handle, usize, *const c_char);
    amd_comgr_release_data: fn(Handle);
    amd_comgr_get_data_metadata: fn(Handle, *mut Handle);
    amd_comgr_metadata_lookup: fn(Handle, *const c_char, *mut Handle);
    amd_comgr_get_metadata_list_size: fn(Handle, *mut usize);
    amd_comgr_index_list_metadata: fn(Handle, usize, *mut Handle);
    amd_comgr_get_metadata_string: fn(Handle, *mut usize, *mut c_char);
    amd_comgr_destroy_metadata: fn(Handle);
});

static COMGR: LazyLock<Option<Comgr>> =
    LazyLock::new(|| Comgr::find([3, 2].map(|major| format!("libamd_comgr.so.{major}"))));

/// The sizes of each kernel's parameters, by its name.
pub(crate) type Signatures = BTreeMap<String, Vec<usize>>;

/// `None` without comgr, and for a bundle of code objects for several architectures.
pub(crate) fn signatures(code: &[u8]) -> Option<Signatures> {
    let comgr = COMGR.as_ref().filter(|_| code.starts_with(b"\x7fELF"))?;
    let mut data = Handle::default();
    // SAFETY: the outputs are valid, comgr copies the code, and `data` outlives its metadata.
    unsafe {
        succeeded((comgr.amd_comgr_create_data)(
            DATA_KIND_EXECUTABLE,
            &raw mut data,
        ))?;
        let signatures = succeeded((comgr.amd_comgr_set_data)(
            data,
            code.len(),
            code.as_ptr().cast(),
        ))
        .and_then(|()| Node::new(comgr, |out| (comgr.amd_comgr_get_data_metadata)(data, out)))
        .and_then(|root| {
            root.get(c"amdhsa.kernels")?
                .items()?
                .iter()
                .map(signature)
                .collect()
        });
        (comgr.amd_comgr_release_data)(data);
        signatures
    }
}

fn signature(kernel: &Node<'_>) -> Option<(String, Vec<usize>)> {
    let mut sizes = Vec::new();
    for parameter in kernel
        .get(c".args")
        .map_or(Some(Vec::new()), |list| list.items())?
    {
        // The runtime supplies the hidden ones.
        if !parameter.get(c".value_kind")?.text()?.starts_with("hidden") {
            sizes.push(parameter.get(c".size")?.text()?.parse().ok()?);
        }
    }
    Some((kernel.get(c".name")?.text()?, sizes))
}

fn succeeded(status: c_int) -> Option<()> {
    (status == 0).then_some(())
}

/// A map, a list or a string in the metadata.
struct Node<'comgr>(&'comgr Comgr, Handle);

impl<'comgr> Node<'comgr> {
    fn new(comgr: &'comgr Comgr, call: impl FnOnce(*mut Handle) -> c_int) -> Option<Self> {
        let mut handle = Handle::default();
        succeeded(call(&raw mut handle)).map(|()| Self(comgr, handle))
    }

    fn get(&self, key: &CStr) -> Option<Self> {
        let &Self(comgr, map) = self;
        // SAFETY: the node is live, the key ends in NUL, and the output is valid.
        Self::new(comgr, |out| unsafe {
            (comgr.amd_comgr_metadata_lookup)(map, key.as_ptr(), out)
        })
    }

    fn items(&self) -> Option<Vec<Self>> {
        let (&Self(comgr, list), mut count) = (self, 0);
        // SAFETY: the node is live, and the outputs are valid.
        unsafe {
            succeeded((comgr.amd_comgr_get_metadata_list_size)(
                list,
                &raw mut count,
            ))?;
            let item = |at| {
                Self::new(comgr, |out| {
                    (comgr.amd_comgr_index_list_metadata)(list, at, out)
                })
            };
            (0..count).map(item).collect()
        }
    }

    fn text(&self) -> Option<String> {
        let (read, mut length) = (self.0.amd_comgr_get_metadata_string, 0);
        // SAFETY: the node is live, and the buffer is as long as comgr asks.
        unsafe {
            succeeded(read(self.1, &raw mut length, ptr::null_mut()))?;
            let mut bytes = vec![0_u8; length];
            succeeded(read(self.1, &raw mut length, bytes.as_mut_ptr().cast()))?;
            Some(text(&bytes))
        }
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        // SAFETY: the node is ours, and this is its last use.
        unsafe { (self.0.amd_comgr_destroy_metadata)(self.1) };
    }
}
