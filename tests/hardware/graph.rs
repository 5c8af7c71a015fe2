//! A program's own graph capture and replay, on either vendor.

#![cfg_attr(
    not(any(feature = "cuda", feature = "hip")),
    allow(unused, clippy::unused_self)
)]

use std::ffi::c_void;
use std::ptr::null_mut;

use gputick::AnyStream;

/// Returns `$cuda` or `$hip`, each written for `$raw` as the stream's handle and `$sys` as the
/// vendor's bindings.
macro_rules! on_vendor {
    ($stream:expr, $raw:ident, $sys:ident, $cuda:expr, $hip:expr $(,)?) => {{
        #[cfg(feature = "cuda")]
        if let Ok(stream) = $stream.native::<gputick::cuda::CudaStream>() {
            use gputick::cuda::cust::sys as $sys;
            let ($raw, _entered) = (stream.as_raw(), stream.context().enter().unwrap());
            // SAFETY: the stream and the graphs are live, and the outputs are valid.
            return unsafe { $cuda };
        }
        #[cfg(feature = "hip")]
        if let Ok(stream) = $stream.native::<gputick::hip::HipStream>() {
            use gputick::hip::sys as $sys;
            let ($raw, _entered) = (stream.as_raw(), stream.context().enter().unwrap());
            // SAFETY: as above.
            return unsafe { $hip };
        }
        panic!("{}", crate::vendor::UNKNOWN)
    }};
}

/// A capture that was not broken.
pub(crate) struct Graph {
    raw: *mut c_void,
    stream: AnyStream,
}

impl Graph {
    /// Captures `stream` in global mode while `during` runs. A broken capture gives `None`.
    pub(crate) fn capture(stream: &AnyStream, during: impl FnOnce()) -> Option<Self> {
        assert_eq!(begin_capture(stream), 0);
        during();
        let mut raw = null_mut();
        let survived = end_capture(stream, &raw mut raw) == 0;
        survived.then(|| Self {
            raw,
            stream: stream.clone(),
        })
    }

    pub(crate) fn nodes(&self) -> usize {
        let mut count = 0;
        assert_eq!(self.count_nodes(&raw mut count), 0);
        count
    }

    /// Launches the graph on the stream that it was captured from.
    pub(crate) fn replay(&self) {
        assert_eq!(self.launch(), [0; 3]);
    }

    fn count_nodes(&self, count: *mut usize) -> u32 {
        on_vendor!(
            self.stream,
            _raw,
            sys,
            sys::cuGraphGetNodes(self.raw.cast(), null_mut(), count) as u32,
            sys::hipGraphGetNodes(self.raw.cast(), null_mut(), count) as u32,
        )
    }

    fn launch(&self) -> [u32; 3] {
        let mut ready: *mut c_void = null_mut();
        on_vendor!(
            self.stream,
            raw,
            sys,
            [
                sys::cuGraphInstantiateWithFlags((&raw mut ready).cast(), self.raw.cast(), 0)
                    as u32,
                sys::cuGraphLaunch(ready.cast(), raw) as u32,
                // The driver frees a graph that is running once it has finished.
                sys::cuGraphExecDestroy(ready.cast()) as u32,
            ],
            [
                sys::hipGraphInstantiate(
                    (&raw mut ready).cast(),
                    self.raw.cast(),
                    null_mut(),
                    null_mut(),
                    0
                ) as u32,
                sys::hipGraphLaunch(ready.cast(), raw) as u32,
                sys::hipGraphExecDestroy(ready.cast()) as u32,
            ],
        )
    }

    fn destroy(&self) -> u32 {
        on_vendor!(
            self.stream,
            _raw,
            sys,
            sys::cuGraphDestroy(self.raw.cast()) as u32,
            sys::hipGraphDestroy(self.raw.cast()) as u32,
        )
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        assert_eq!(self.destroy(), 0);
    }
}

fn begin_capture(stream: &AnyStream) -> u32 {
    on_vendor!(
        stream,
        raw,
        sys,
        sys::cuStreamBeginCapture_v2(raw, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)
            as u32,
        sys::hipStreamBeginCapture(raw, sys::hipStreamCaptureMode::hipStreamCaptureModeGlobal)
            as u32,
    )
}

fn end_capture(stream: &AnyStream, graph: *mut *mut c_void) -> u32 {
    on_vendor!(
        stream,
        raw,
        sys,
        sys::cuStreamEndCapture(raw, graph.cast()) as u32,
        sys::hipStreamEndCapture(raw, graph.cast()) as u32,
    )
}
