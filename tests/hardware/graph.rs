//! A program's own graph capture and replay, on either vendor.

use gputick::compute::OnGpu;
use gputick::{AnyStream, Stream};

use crate::vendor::{call, raw_stream};

const GLOBAL_MODE: i32 = 0;
const NULL: usize = 0;

/// Calls CUDA's or HIP's function with the stream's context current, and gives its status.
macro_rules! on_vendor {
    ($stream:expr, $cuda:literal, $hip:literal, $($argument:expr),*) => {{
        let backend = $stream.domain().device().backend;
        let _entered = $stream.on_gpu().unwrap().context().enter("test").unwrap();
        // SAFETY: the stream and the graphs are live, and the outputs are valid.
        unsafe { call!(backend, if backend == "cuda" { $cuda } else { $hip }, $($argument),*) }
    }};
}

/// A capture that was not broken.
pub(crate) struct Graph {
    raw: usize,
    stream: AnyStream,
}

impl Graph {
    /// Captures `stream` in global mode while `during` runs. A broken capture gives `None`.
    pub(crate) fn capture(stream: &AnyStream, during: impl FnOnce()) -> Option<Self> {
        let (handle, mut raw) = (raw_stream(stream), NULL);
        assert_eq!(
            on_vendor!(
                stream,
                "cuStreamBeginCapture_v2",
                "hipStreamBeginCapture",
                handle,
                GLOBAL_MODE
            ),
            0
        );
        during();
        let ended = on_vendor!(
            stream,
            "cuStreamEndCapture",
            "hipStreamEndCapture",
            handle,
            &raw mut raw
        );
        (ended == 0).then(|| Self {
            raw,
            stream: stream.clone(),
        })
    }

    pub(crate) fn nodes(&self) -> usize {
        let mut count = 0_usize;
        assert_eq!(
            on_vendor!(
                self.stream,
                "cuGraphGetNodes",
                "hipGraphGetNodes",
                self.raw,
                NULL,
                &raw mut count
            ),
            0
        );
        count
    }

    /// Launches the graph on the stream that it was captured from.
    pub(crate) fn replay(&self) {
        let (stream, mut ready) = (&self.stream, NULL);
        let statuses = [
            on_vendor!(
                stream,
                "cuGraphInstantiateWithFlags",
                "hipGraphInstantiateWithFlags",
                &raw mut ready,
                self.raw,
                0_u64
            ),
            on_vendor!(
                stream,
                "cuGraphLaunch",
                "hipGraphLaunch",
                ready,
                raw_stream(stream)
            ),
            // The driver frees a graph that is running once it has finished.
            on_vendor!(stream, "cuGraphExecDestroy", "hipGraphExecDestroy", ready),
        ];
        assert_eq!(statuses, [0; 3]);
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        assert_eq!(
            on_vendor!(self.stream, "cuGraphDestroy", "hipGraphDestroy", self.raw),
            0
        );
    }
}
