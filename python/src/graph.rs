//! Graphs that gputick launches for PyTorch. `gputick._graphs` says how.

use gputick::compute::GpuGraph;
use gputick::profiler::Detail;
use gputick::{Error, ErrorKind};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::convert::{exception, invalid};
use crate::profiler::Profiler;
use crate::track::Track;

const OPERATION: &str = "time a graph";

/// Two copies of a graph, of which one is timed.
#[pyclass(frozen, module = "gputick._native")]
pub(crate) struct Twin {
    /// This lock is only taken without the GIL.
    twin: Mutex<gputick::profiler::Twin>,
    profiler: Py<Profiler>,
}

fn current_track(profiler: &Bound<'_, Profiler>) -> PyResult<Py<Track>> {
    let track = profiler.get().current_track(profiler.py())?;
    track.ok_or_else(|| exception(Error::new(ErrorKind::Forked, OPERATION)))
}

#[pymethods]
impl Twin {
    /// Copies the graph whose handle is given, and then empties it.
    #[new]
    fn new(
        profiler: Bound<'_, Profiler>,
        handle: usize,
        label: &str,
        detail: &str,
    ) -> PyResult<Self> {
        let detail = match detail {
            "nodes" => Detail::Nodes,
            "spans" => Detail::Spans,
            other => {
                return Err(invalid(
                    OPERATION,
                    format!("the detail {other:?} is not \"nodes\" or \"spans\""),
                ));
            }
        };
        let track = current_track(&profiler)?;
        let Track { inner, context, .. } = track.get();
        let twin = profiler.py().detach(|| {
            // SAFETY: the caller holds PyTorch's graph, which owns the handle, until this returns.
            let graph = unsafe {
                GpuGraph::from_raw(context, std::ptr::with_exposed_provenance_mut(handle))
            }?;
            let twin = inner.twin(label, &graph, detail)?;
            graph.clear().map(|()| twin)
        });
        Ok(Self {
            twin: Mutex::new(twin.map_err(exception)?),
            profiler: profiler.unbind(),
        })
    }

    /// Enqueues a replay on PyTorch's current stream.
    fn launch(&self, py: Python<'_>) -> PyResult<()> {
        let track = current_track(self.profiler.bind(py))?;
        let Track { inner, nesting, .. } = track.get();
        let parent = nesting.parent(py)?;
        let launched = py.detach(|| self.twin.lock().launch_on(inner, parent));
        launched.map(drop).map_err(exception)
    }
}
