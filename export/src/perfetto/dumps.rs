//! Writes a flight recorder's incidents as traces, in limited disk space.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use foldhash::HashSet;
use gputick_core::Record;
use gputick_core::profiler::Incident;

use super::TraceWriter;

const PREFIX: &str = "gputick-incident-";
const SUFFIX: &str = ".pftrace";
/// One trace may take this part of the space, so that a large one does not push all others out.
const LEAST_TRACES: u64 = 4;

/// A folder of traces, one for each incident. The oldest are deleted to make room.
///
/// A [`RecorderSetting`](super::RecorderSetting) sets one up. Use it directly to do more at an
/// incident than write the trace:
///
/// ```
/// # use gputick_core::profiler::FlightRecorder;
/// # use gputick_export::perfetto::TraceFolder;
/// # let path = tempfile::tempdir()?;
/// let folder = TraceFolder::create(&path, 100 << 20)?;
/// let recorder = FlightRecorder::new(move |incident| {
///     eprintln!("a slow step is in {}", folder.write(incident)?.display());
///     Ok(())
/// });
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TraceFolder {
    path: PathBuf,
    max_bytes: u64,
}

impl TraceFolder {
    /// Makes the folder if it is not there. Its traces will take at most `max_bytes`, counting those
    /// of earlier runs. No other file is counted or deleted.
    ///
    /// # Errors
    /// When the folder cannot be made, or written in. The error names it.
    pub fn create(path: impl AsRef<Path>, max_bytes: u64) -> io::Result<Self> {
        let given = path.as_ref();
        let prepare = || {
            // The program may change its working folder later.
            let path = std::path::absolute(given)?;
            fs::create_dir_all(&path)?;
            // A mistake should show now, and not at the first incident.
            tempfile::tempfile_in(&path)?;
            Ok(Self { path, max_bytes })
        };
        prepare().map_err(|error| super::explain(Some(given), &error))
    }

    /// **Blocks** to write `incident` to a new file, and gives that file's path. A trace that would
    /// take over a quarter of the space leaves out its oldest spans, but never a culprit.
    ///
    /// # Errors
    /// When the file cannot be written, as on a full disk. What was written of it still opens.
    pub fn write(&self, incident: &Incident) -> io::Result<PathBuf> {
        static WRITTEN: AtomicU64 = AtomicU64::new(0);
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let (process, number) = (std::process::id(), WRITTEN.fetch_add(1, Ordering::Relaxed));
        let name = format!(
            "{PREFIX}{}-{process}-{number:04}{SUFFIX}",
            time.replace(':', "")
        );
        let (path, room) = (self.path.join(name), self.max_bytes / LEAST_TRACES);
        let explain = |error| super::explain(Some(&path), &error);
        self.shrink_to(self.max_bytes - room).map_err(explain)?;

        let all: usize = incident.batches().map(<[Record]>::len).sum();
        let mut kept = all;
        loop {
            let file = File::create(&path).map_err(explain)?;
            let trace = TraceWriter::start(Limited { file, room }, Some(path.clone()));
            match trace.and_then(|trace| write_incident(trace, incident, all - kept)) {
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge && kept > 0 => kept /= 2,
                written => return written.map(|()| path),
            }
        }
    }

    /// Deletes the oldest traces until the rest take at most `max_bytes`.
    fn shrink_to(&self, max_bytes: u64) -> io::Result<()> {
        // Someone may have cleared the traces away, and the folder with them.
        fs::create_dir_all(&self.path)?;
        let mut traces = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(PREFIX)
                && name.ends_with(SUFFIX)
                && let Ok(file) = entry.metadata()
            {
                traces.push((name, file.len()));
            }
        }
        // Names begin with the time.
        traces.sort_unstable();
        let mut total = 0;
        for (name, bytes) in traces.into_iter().rev() {
            total += bytes;
            if total > max_bytes
                && let Err(error) = fs::remove_file(self.path.join(name))
                // Another process that shares the folder may have been quicker.
                && error.kind() != io::ErrorKind::NotFound
            {
                return Err(error);
            }
        }
        Ok(())
    }
}

/// Writes all of `incident` but for its first `omit` spans, of which it keeps only the culprits.
fn write_incident(
    mut trace: TraceWriter<Limited>,
    incident: &Incident,
    mut omit: usize,
) -> io::Result<()> {
    let culprits = || incident.culprits.iter().chain(&incident.unfinished);
    culprits().for_each(|culprit| trace.point_out(culprit));
    let ids: HashSet<_> = culprits().map(|culprit| culprit.id).collect();
    for batch in incident.batches() {
        let (old, new) = batch.split_at(omit.min(batch.len()));
        omit -= old.len();
        for culprit in old.iter().filter(|record| ids.contains(&record.id)) {
            trace.write(std::slice::from_ref(culprit))?;
        }
        trace.write(new)?;
    }
    Ok(())
}

/// A file that refuses to grow past its room.
struct Limited {
    file: File,
    room: u64,
}

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() as u64 > self.room {
            let why = "it needs over a quarter of the disk space that traces may take";
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
        }
        let written = self.file.write(bytes)?;
        self.room -= written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
