//! Finding the vendor's library, and attaching by a bare handle.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::{fs, ptr};

use gputick::{Context, Profiler, Result, Stream, TimingEvent};

use crate::fixture::{Gpu, at_least, millis, records};
use crate::{child, vendor};

/// The files in this process that may be a vendor's library, or the simulated one.
fn mapped_libraries(backend: &str) -> BTreeSet<String> {
    let stem = vendor::library_names(backend).0;
    let names = [
        format!("/{stem}."),
        format!("/{stem}-"),
        format!("simulated_{backend}."),
    ];
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let paths = maps
        .lines()
        .filter_map(|line| Some(&line[line.find('/')?..]));
    paths
        .filter(|path| names.iter().any(|name| path.contains(name)))
        .map(str::to_owned)
        .collect()
}

#[test]
#[ignore = "needs a GPU"]
fn a_copy_of_the_library_that_is_already_loaded_is_the_one_that_is_used() -> Result<()> {
    if let Some(copy) = child::role() {
        // SAFETY: it is the vendor's library.
        std::mem::forget(unsafe { gputick_driver::Library::open(&[copy.clone().into()]) }?);
        let gpu = Gpu::open()?;
        gpu.mark()?.wait()?;
        assert_eq!(
            mapped_libraries(gpu.context.domain().device().backend),
            [copy].into()
        );
        return Ok(());
    }
    let backend = Gpu::open()?.context.domain().device().backend;
    let folder = tempfile::tempdir().unwrap();
    let name = format!("{}-1a2b3c4d.so.9", vendor::library_names(backend).0);
    let copy = folder.path().canonicalize().unwrap().join(name);
    fs::copy(mapped_libraries(backend).first().unwrap(), &copy).unwrap();
    let mut command = child::again(copy.to_str().unwrap());
    // A linked program has its library before it can load another, unless the loader is told.
    if cfg!(any(feature = "cuda", feature = "hip")) {
        command.env("LD_PRELOAD", &copy);
    }
    child::assert_succeeds(&mut command);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_bare_handle_leads_to_its_own_device_and_keeps_its_owner_only_while_it_is_used() -> Result<()> {
    let gpu = Gpu::open()?;
    let devices =
        gputick::Backends::built_in().devices_of(gpu.context.domain().device().backend)?;
    let (raw, owner) = (
        vendor::raw_stream(&gpu.stream),
        Arc::new(gpu.stream.clone()),
    );
    // SAFETY: the owner keeps the stream alive.
    let (context, stream) = unsafe {
        gputick::attach_stream(
            &devices[devices.len() - 1],
            ptr::without_provenance_mut(raw),
            owner.clone(),
        )
    }?;
    assert!(Arc::ptr_eq(context.domain(), gpu.context.domain()));
    let profiler = Profiler::new(&context)?;
    let track = profiler.track("theirs", &stream)?;
    let span = track.span("spin");
    stream.spin(millis(1))?;
    span.end();
    assert!(records(&profiler)?[0].timing.duration() >= at_least(millis(1)));
    assert_eq!(Arc::strong_count(&owner), 2);
    drop((track, profiler, stream));
    assert_eq!(Arc::strong_count(&owner), 1);
    Ok(())
}
