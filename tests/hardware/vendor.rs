//! What a program does to the driver behind gputick's back, on either vendor.
//!
//! The calls are looked up by name, so that these tests need no SDK and serve both ways of binding.

use std::sync::{Arc, OnceLock};

use gputick::compute::OnGpu;
use gputick::{AnyContext, AnyStream, Context};
use gputick_driver::Library;

use crate::graph::Graph;

/// Calls a function of a backend's library with arguments of exactly its types, and gives its status.
macro_rules! call {
    (@type $argument:expr) => { _ };
    ($backend:expr, $name:expr $(, $argument:expr)* $(,)?) => {
        $crate::vendor::library($backend)
            .function::<unsafe extern "C" fn($($crate::vendor::call!(@type $argument)),*) -> i32>($name)
            .unwrap()($($argument),*)
    };
}
pub(crate) use call;

/// The library of a backend that has been opened.
pub(crate) fn library(backend: &str) -> &'static Library {
    static LIBRARIES: [OnceLock<Library>; 2] = [const { OnceLock::new() }; 2];
    let (stem, name) = library_names(backend);
    // SAFETY: it is loaded already.
    let find = || unsafe { Library::find(stem, &[name.into()]) }.unwrap();
    LIBRARIES[usize::from(backend == "cuda")].get_or_init(find)
}

pub(crate) fn library_names(backend: &str) -> (&'static str, &'static str) {
    match backend {
        "cuda" => ("libcuda", "libcuda.so.1"),
        "hip" => ("libamdhip64", "libamdhip64.so"),
        _ => panic!("this test needs the cuda or the hip backend"),
    }
}

/// The thread's current context on CUDA, and its current device on HIP.
pub(crate) fn current(context: &AnyContext) -> usize {
    let backend = context.domain().device().backend;
    let name = if backend == "cuda" {
        "cuCtxGetCurrent"
    } else {
        "hipGetDevice"
    };
    let mut current = 0_usize;
    // SAFETY: the output is valid, and large enough for either.
    assert_eq!(unsafe { call!(backend, name, &raw mut current) }, 0);
    current
}

/// The legacy and the per-thread default stream of the shared context on `context`'s device.
pub(crate) fn default_streams(context: &AnyContext) -> [AnyStream; 2] {
    let device = gputick::device(&context.domain().device().to_string()).unwrap();
    [0, 2].map(std::ptr::without_provenance_mut).map(|raw| {
        // SAFETY: the default streams are always there.
        unsafe { gputick::attach_stream(&device, raw, Arc::new(())) }
            .unwrap()
            .1
    })
}

/// Captures `stream` in global mode while `during` runs, and says whether the capture survived.
pub(crate) fn capture(stream: &AnyStream, during: impl FnOnce()) -> bool {
    Graph::capture(stream, during).is_some()
}

/// Runs `calls` with `context` current on this thread.
pub(crate) fn with_current<T>(context: &AnyContext, calls: impl FnOnce() -> T) -> T {
    let _entered = context.on_gpu().unwrap().enter("test").unwrap();
    calls()
}

/// The driver's handle for a stream.
pub(crate) fn raw_stream(stream: &AnyStream) -> usize {
    stream.on_gpu().unwrap().as_raw().0.addr()
}
