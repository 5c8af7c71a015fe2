use std::ffi::CStr;

use gputick_core::{Error, ErrorKind, Result};

const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// The bytes of a module, in the form that drivers take: with a final NUL in place of a length.
#[derive(Debug)]
pub struct ModuleImage(Vec<u8>);

impl ModuleImage {
    /// Copies `bytes`.
    ///
    /// # Errors
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) if they are empty or their header shows that
    /// they were cut short. A driver would trust it, and read past their end.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let fault = match declared_length(bytes) {
            _ if bytes.is_empty() => "it is empty",
            Some(length) if length <= bytes.len() as u64 => {
                return Ok(Self([bytes, &[0]].concat()));
            }
            _ => "it is shorter than its header says",
        };
        Err(Error::new(ErrorKind::InvalidArgument, "load a module").with_detail(fault))
    }

    /// The bytes and a final NUL.
    pub fn with_nul(&self) -> &[u8] {
        &self.0
    }

    /// The image as source text, unless it is binary. Text may end in NULs of its own.
    pub fn as_text(&self) -> Option<&CStr> {
        let text = CStr::from_bytes_until_nul(&self.0).ok()?;
        let rest = &self.0[text.count_bytes()..];
        rest.iter().all(|&byte| byte == 0).then_some(text)
    }
}

/// How far the header of a binary image says that it reaches; `None` if the header itself is cut.
fn declared_length(bytes: &[u8]) -> Option<u64> {
    let field = |at: usize, width: usize| {
        let digits = bytes.get(at..)?.get(..width)?.iter().rev();
        Some(digits.fold(0, |value, &byte| value << 8 | u64::from(byte)))
    };
    let table_end =
        |start, entry| field(start, 8)?.checked_add(field(entry, 2)? * field(entry + 2, 2)?);
    match bytes {
        // 64-bit ELF ends with its program and section tables.
        [0x7f, b'E', b'L', b'F', ..] => Some(table_end(32, 54)?.max(table_end(40, 58)?)),
        // A fat binary gives the lengths of its header and of the rest.
        [0x50, 0xed, 0x55, 0xba, ..] => field(6, 2)?.checked_add(field(8, 8)?),
        // A compressed bundle gives its length from version 2, and in 64 bits from version 3.
        [b'C', b'C', b'O', b'B', _, 0, ..] => match field(4, 2)? {
            2 => field(8, 4),
            3 => field(8, 8),
            _ => Some(0),
        },
        // Each entry of a bundle is a code object's offset and length, a name's length, and the name.
        _ if bytes.starts_with(BUNDLE_MAGIC) => {
            let (mut entry, mut end) = (BUNDLE_MAGIC.len() + 8, 0);
            for _ in 0..field(BUNDLE_MAGIC.len(), 8)? {
                end = end.max(field(entry, 8)?.checked_add(field(entry + 8, 8)?)?);
                let name = usize::try_from(field(entry + 16, 8)?).ok()?;
                entry = (entry + 24).checked_add(name)?;
            }
            Some(end.max(entry as u64))
        }
        _ => Some(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_cut_anywhere_is_refused() {
        let mut elf = [0; 192];
        elf[..4].copy_from_slice(b"\x7fELF");
        (elf[40], elf[58], elf[60]) = (64, 64, 2);
        let mut fat = [0; 192];
        fat[..9].copy_from_slice(&[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0, 176]);
        let mut bundle = [0; 192];
        bundle[..24].copy_from_slice(BUNDLE_MAGIC);
        (bundle[24], bundle[48], bundle[60], bundle[68]) = (2, 4, 128, 64);
        let mut compressed = [0; 192];
        compressed[..9].copy_from_slice(b"CCOB\x02\0\x01\0\xc0");
        for (whole, magic) in [(elf, 4), (fat, 4), (bundle, 24), (compressed, 6)] {
            assert_eq!(ModuleImage::new(&whole).unwrap().as_text(), None);
            for length in (magic..whole.len()).chain([0]) {
                let error = ModuleImage::new(&whole[..length]).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            }
        }
    }

    #[test]
    fn text_is_text_with_or_without_final_nuls() {
        for bytes in [&b"text\r\n"[..], b"text\r\n\0", b"text\r\n\0\0"] {
            let image = ModuleImage::new(bytes).unwrap();
            assert_eq!(image.as_text(), Some(c"text\r\n"));
        }
    }
}
