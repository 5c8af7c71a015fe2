use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use slotmap::{Key, KeyData};

use crate::{Result, Status};

/// A pointer through which a call gives a result.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// Any opaque handle. It is a key, not an address, so a stale one is always noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub u64);

impl Handle {
    /// No object.
    pub const NULL: Self = Self(0);

    /// The handle for a key.
    pub fn of(key: impl Key) -> Self {
        Self(key.data().as_ffi())
    }

    /// The key behind a handle.
    pub fn key<K: Key>(self) -> Result<K> {
        if self == Self::NULL {
            return Err(Status::INVALID_HANDLE);
        }
        Ok(KeyData::from_ffi(self.0).into())
    }
}

/// Gives a result.
pub fn put<T>(out: Out<'_, T>, value: T) -> Result<()> {
    out.ok_or(Status::INVALID_VALUE)?.write(value);
    Ok(())
}

/// Gives as much of `text` as fits, with a final NUL.
///
/// # Safety
/// `buffer` is null, or has room for `capacity` bytes.
pub unsafe fn put_text(buffer: *mut c_char, capacity: c_int, text: &str) -> Result<()> {
    if buffer.is_null() || capacity <= 0 {
        return Err(Status::INVALID_VALUE);
    }
    let length = text.len().min(capacity as usize - 1);
    // SAFETY: the text and its NUL fit in the capacity.
    unsafe {
        buffer.copy_from_nonoverlapping(text.as_ptr().cast(), length);
        buffer.add(length).write(0);
    }
    Ok(())
}
