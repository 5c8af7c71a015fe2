//! The baseline's file. Users keep these, so every version that was released must stay readable.
//!
//! Fields that a reader does not know are ignored. So a field may be added within a version, if a
//! reader that ignores it still gives the right verdict; any other change needs a new version.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Baseline, BaselineDevice, BaselineError, SavedResult};

const FORMAT: &str = "gputick-baseline";
const VERSION: u32 = 1;
/// Room for some hundreds of thousands of results.
const MAX_BYTES: u64 = 64 << 20;

/// What every version begins with.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "a baseline's JSON object")]
struct Header {
    format: Option<String>,
    version: Option<serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
struct Body {
    device: BaselineDevice,
    results: Vec<SavedResult>,
}

pub(super) fn save(baseline: &Baseline, path: &Path) -> io::Result<()> {
    #[derive(Serialize)]
    struct Document {
        #[serde(flatten)]
        header: Header,
        #[serde(flatten)]
        body: Body,
    }
    let mut json = serde_json::to_vec_pretty(&Document {
        header: Header {
            format: Some(FORMAT.into()),
            version: Some(VERSION.into()),
        },
        body: Body {
            device: baseline.device.clone(),
            results: baseline.results.clone(),
        },
    })?;
    json.push(b'\n');

    // What a link points to is replaced, and not the link. A device or a pipe is never replaced.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    if fs::metadata(&target).is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut file = AtomicWriteFile::open(target)?;
    file.write_all(&json)?;
    file.commit()
}

pub(super) fn load(path: &Path) -> Result<Baseline, BaselineError> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    read.map_err(|source| BaselineError::Read {
        path: path.into(),
        source,
    })?;
    parse(&bytes).map_err(|why| BaselineError::Format {
        path: path.into(),
        why,
    })
}

fn parse(bytes: &[u8]) -> Result<Baseline, String> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err("it is larger than 64 MiB".into());
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err("it is not UTF-8 text; save it with that encoding".into());
    }
    if text.trim().is_empty() {
        return Err("it is empty".into());
    }
    let header: Header = serde_json::from_str(&text).map_err(explain)?;
    if header.format.as_deref() != Some(FORMAT) {
        return Err(format!(
            "its \"format\" is not \"{FORMAT}\", so it was not saved as a baseline"
        ));
    }
    let version = header.version.ok_or("it has no \"version\"")?;
    if version.as_f64() != Some(VERSION.into()) {
        return Err(format!(
            "its \"version\" is {version}, and this release of gputick reads version {VERSION}"
        ));
    }
    let Body { device, results } = serde_json::from_str(&text).map_err(explain)?;
    Baseline::of(device, results).map_err(|error| error.to_string())
}

#[allow(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
fn explain(error: serde_json::Error) -> String {
    if error.is_data() {
        error.to_string()
    } else {
        format!("it is not valid JSON: {error}")
    }
}

/// Takes `1500.0` and `1.5e3` too, which is how other tools write a number back.
pub(super) fn nanos<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let nanos = f64::deserialize(deserializer)?;
    if !(0.0..1e18).contains(&nanos) {
        return Err(D::Error::custom(format!(
            "{nanos} is not a time in nanoseconds"
        )));
    }
    Ok(nanos.round() as u64)
}
