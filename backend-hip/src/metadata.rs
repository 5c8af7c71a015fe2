//! A code object's kernels and their parameters. The runtime cannot list them, but the compiler
//! leaves them in an ELF note, as a `MessagePack` map.

use std::collections::BTreeMap;

use elf::ElfBytes;
use elf::endian::LittleEndian;
use elf::note::Note;
use rmpv::Value;

const METADATA_NOTE: u64 = 32;

/// The sizes of each kernel's parameters, by its name. A bundle of code objects gives `None`.
pub(crate) fn signatures(code: &[u8]) -> Option<BTreeMap<String, Vec<usize>>> {
    let file = ElfBytes::<LittleEndian>::minimal_parse(code).ok()?;
    let section = file.section_header_by_name(".note").ok()??;
    let mut kernels = Vec::new();
    // Code that was linked from several files has a note for each.
    for note in file.section_data_as_notes(&section).ok()? {
        if let Note::Unknown(mut note) = note
            && note.n_type == METADATA_NOTE
        {
            let metadata = rmpv::decode::read_value(&mut note.desc).ok()?;
            kernels.extend(metadata["amdhsa.kernels"].as_array()?.iter().map(signature));
        }
    }
    (!kernels.is_empty()).then(|| kernels.into_iter().collect())?
}

fn signature(kernel: &Value) -> Option<(String, Vec<usize>)> {
    let mut sizes = Vec::new();
    for parameter in kernel[".args"].as_array().into_iter().flatten() {
        // The runtime supplies the hidden ones.
        if !parameter[".value_kind"].as_str()?.starts_with("hidden") {
            sizes.push(parameter[".size"].as_u64()? as usize);
        }
    }
    Some((kernel[".name"].as_str()?.to_owned(), sizes))
}
