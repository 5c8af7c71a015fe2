"""The profiler, with what it adds for Python: models, graphs, sinks and the interpreter's exit."""

import atexit
import sys
import warnings
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from . import _graphs, _native
from ._modules import Instrumentation
from ._native import Collector, Record, Track, Twin
from ._snapshot import Snapshot

if TYPE_CHECKING:
    from typing_extensions import Self

_EXIT_TIMEOUT = 5.0


class Profiler(_native.Profiler):
    """Times spans of GPU work, and keeps statistics of them. It touches no GPU until first used.

    >>> stream = gputick.device("mock").context().create_stream()
    >>> profiler = gputick.Profiler()
    >>> with profiler.track("main", stream).span("work"):
    ...     stream.spin(120e-6)
    >>> [record.label for record in profiler.wait(1.0)]
    ['work']

    Keywords, with lengths in seconds:
        sampling: "all", "off", `Rate(0.05)` or `Budget(0.01)`, or as text, "budget:1%".
        always_time: labels that are never sampled out.
        seed: makes the sampling repeat.
        keep_recent: how long to keep records for `recent`.
        stamp_graphs: time the spans inside a graph's capture, in every replay.
        flight_recorder: a `FlightRecorder`.
        ignore_environment: keep the GPUTICK_* variables from overriding these.
    """

    def __init__(self, **settings: Any) -> None:
        self._collectors: list[Collector] = []
        _live.add(self)

    def snapshot(self) -> Snapshot:
        """The statistics of all spans that have finished."""
        return Snapshot(self._snapshot(since_last=False))

    def snapshot_since_last(self) -> Snapshot:
        """The statistics since this was last called."""
        return Snapshot(self._snapshot(since_last=True))

    def instrument(
        self, model: Any, depth: int | None = 2, *, track: Track | None = None
    ) -> Instrumentation:
        """Puts a span on the forward pass of `model`, and of its modules down to `depth`.

        Depth 0 is the model alone, and None is every module. The spans follow PyTorch's current
        stream, unless a `track` is given. Code that torch.compile traces gets none, so a compiled
        module is timed as a whole. Remove the spans before you drop the model, or its memory waits
        for the garbage collector.
        """
        return Instrumentation(model, depth, id(self), self.span if track is None else track.span)

    def time_graph(
        self, graph: Any, label: str = "graph", *, detail: Literal["nodes", "spans"] = "nodes"
    ) -> None:
        """Times the replays of a captured `torch.cuda.CUDAGraph(keep_graph=True)`.

        Go on calling `graph.replay()`. A replay that sampling chooses gives a record for each span
        of the capture and, unless `detail` is "spans", for each kernel, copy and memset. Call this
        while the graph's device is the current one.
        """
        _graphs.time_graph(graph, lambda handle: Twin(self, handle, label, detail))

    def add_sink(self, sink: Callable[[list[Record]], object], interval: float = 0.1) -> None:
        """Has a thread call `sink` with the new records, every `interval` seconds.

        It gets each record once, whoever else collects. An exception is printed, and it goes on.
        """
        self._collectors.append(Collector(self, sink, interval))

    def close(self, timeout: float = _EXIT_TIMEOUT) -> None:
        """Gives the sinks the spans that have ended and stops them, and lets dumps finish.

        It warns of spans that the GPU has not finished after `timeout` seconds. Leaving a `with`
        block does this, and so do dropping the profiler and the interpreter's exit.
        """
        left = 0
        while self._collectors:
            # One wait for the GPU is enough.
            left = max(left, self._collectors.pop().stop(0.0 if left else timeout))
        self._wait_for_dumps(timeout)
        if left:
            message = f"{left} spans did not reach the sinks in time"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing() and hasattr(self, "_collectors"):
            self.close()


_live: "weakref.WeakSet[Profiler]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    try:
        for profiler in list(_live):
            profiler.close()
    finally:
        _native.end_callbacks()
