//! The conformance suite, on every device of the backend.

use gputick::conformance::{Status, Suite};
use gputick::{AnyContext, AnyDevice, Backends, Context, Device, Result, Stream};

use crate::fixture::Gpu;
use crate::vendor;

#[test]
#[ignore = "needs a GPU"]
fn the_backend_conforms() -> Result<()> {
    let Gpu { context, .. } = &Gpu::open()?;
    let devices = Backends::built_in().devices_of(context.domain().device().backend)?;
    let report = Suite::new(&devices)
        .with_default_stream(|context| Ok(vendor::default_streams(context)[0].clone()))
        .with_second_context(second_context)
        .with_thread_state(|| vendor::current(context))
        .run();
    println!("{report}");
    report.assert_passed();

    let mut expected = Vec::new();
    if context.create_stream()?.graphs().is_err() {
        expected.extend(["graph-capture", "graph-owner", "graph-stamps", "graph-twin"]);
    }
    if devices.len() == 1 {
        expected.extend(["two-devices", "one-timeline"]);
    }
    assert_eq!(report.names(Status::Skip), expected);
    Ok(())
}

/// On CUDA, a context that lasts as long as the process. HIP has only further handles.
fn second_context(device: &AnyDevice) -> Result<AnyContext> {
    let context = device.context()?;
    #[cfg(feature = "gputick-cuda")]
    if let Ok(primary) = context.native() {
        return Ok(AnyContext::new(
            crate::cuda::create_context(primary).unwrap(),
        ));
    }
    Ok(context)
}
