"""When GPU work was submitted, started and ended: for PyTorch, Triton and CuPy.

Start from `Profiler` to time a running program, or from `bench` and `compare` to time kernels.
Lengths that you give are in seconds. Those that you get are in nanoseconds, and end in `_ns`.
"""

from ._bench import bench, compare, do_bench
from ._errors import (
    DeviceLostError,
    Error,
    ForkedError,
    InvalidArgumentError,
    NoDeviceError,
    TimedOutError,
    UnsupportedError,
)
from ._modules import Instrumentation
from ._native import VERSION as __version__
from ._native import (
    Comparison,
    Context,
    Device,
    FlightRecorder,
    Incident,
    Measurement,
    Record,
    Span,
    Stream,
    TraceWriter,
    Track,
    UnfinishedSpan,
    device,
    devices,
)
from ._profiler import Profiler
from ._sampling import Budget, Rate
from ._snapshot import Snapshot
from ._timeline import merge_traces

__all__ = [
    "Budget",
    "Comparison",
    "Context",
    "Device",
    "DeviceLostError",
    "Error",
    "FlightRecorder",
    "ForkedError",
    "Incident",
    "Instrumentation",
    "InvalidArgumentError",
    "Measurement",
    "NoDeviceError",
    "Profiler",
    "Rate",
    "Record",
    "Snapshot",
    "Span",
    "Stream",
    "TimedOutError",
    "TraceWriter",
    "Track",
    "UnfinishedSpan",
    "UnsupportedError",
    "__version__",
    "bench",
    "compare",
    "device",
    "devices",
    "do_bench",
    "merge_traces",
]
