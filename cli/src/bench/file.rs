use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;

const MAX_BYTES: u64 = 1 << 30;

/// A user's device code.
pub(super) struct KernelFile {
    pub(super) path: PathBuf,
    pub(super) image: Vec<u8>,
}

impl KernelFile {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let image =
            read_bounded(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            path: path.to_owned(),
            image: plain(image),
        })
    }

    /// Triton gives each kernel a fixed block size and marks its pointers in a way that nvcc does
    /// not. Its cubins hold their PTX, unless line information was turned off.
    pub(super) fn is_from_triton(&self) -> bool {
        [".reqntid", ".ptr .global .align 1"]
            .iter()
            .all(|mark| memchr::memmem::find(&self.image, mark.as_bytes()).is_some())
    }
}

fn read_bounded(path: &Path) -> Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let length = file.metadata()?.len();
    // A pipe or a device tells no length.
    let fits = length <= MAX_BYTES
        && file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_BYTES;
    ensure!(fits, "it is larger than 1 GiB");
    Ok(bytes)
}

/// Text as compilers take it: without the byte order mark or the UTF-16 of Windows tools.
fn plain(mut bytes: Vec<u8>) -> Vec<u8> {
    if let Some((encoding, _)) = Encoding::for_bom(&bytes) {
        bytes = encoding.decode(&bytes).0.into_owned().into();
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marked_text_becomes_plain_and_binaries_stay() {
        for marked in [&b"\xef\xbb\xbfa\r\n"[..], b"\xff\xfea\0\r\0\n\0", b"a\r\n"] {
            assert_eq!(plain(marked.into()), b"a\r\n");
        }
        assert_eq!(plain(b"\x7fELF\xff\0".into()), b"\x7fELF\xff\0");
    }
}
