"""Other libraries' streams. A library is used only if the program has imported it."""

import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any

from . import _native
from ._errors import of_kind
from ._native import Device, Stream


def resolve(stream: Any, device: Device | str | None = None) -> Stream:
    """`stream` as one of gputick's, which keeps it alive. None stands for the current stream."""
    if stream is None:
        stream = _current()
    if isinstance(stream, Stream):
        return stream
    handle, its_device = _describe(stream)
    if not 0 <= handle < 2**64:
        raise of_kind("InvalidArgument", f"{handle} is not a stream's handle")
    return _native.attach_stream(str(its_device or device or _default_backend()), handle, stream)


def _describe(stream: Any) -> tuple[int, str | None]:
    """The driver's handle of `stream`, and its device if it knows that."""
    if isinstance(stream, int) and not isinstance(stream, bool):
        return stream, None
    if hasattr(stream, "cuda_stream"):  # PyTorch
        index = getattr(getattr(stream, "device", None), "index", None)
        return stream.cuda_stream, None if index is None else f"{_torch_backend()}:{index}"
    if hasattr(stream, "ptr") and hasattr(stream, "device_id") and "cupy" in sys.modules:
        runtime = sys.modules["cupy"].cuda.runtime
        index = stream.device_id if stream.device_id >= 0 else runtime.getDevice()
        return stream.ptr, f"{'hip' if runtime.is_hip else 'cuda'}:{index}"
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        version, handle = protocol() if callable(protocol) else protocol
        if version != 0:
            raise of_kind("Unsupported", f"version {version} of __cuda_stream__ is unknown")
        return handle, None
    raise TypeError(
        "a stream must be gputick's, PyTorch's or CuPy's, have __cuda_stream__, or be a handle; "
        f"this is {type(stream).__name__}"
    )


def _torch_with_gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch is not None and torch.cuda.is_available() else None


def _torch_backend() -> str:
    torch = sys.modules.get("torch")
    return "hip" if torch is not None and torch.version.hip else "cuda"


def _default_backend() -> str:
    """The device of a handle that does not say: PyTorch's current one, or gputick's default."""
    if (torch := _torch_with_gpu()) is not None and torch.cuda.is_initialized():
        return f"{_torch_backend()}:{torch.cuda.current_device()}"
    return str(_native.device())


def _current() -> Any:
    """PyTorch's current stream or CuPy's, whichever is in use, or else the default stream."""
    torch, cupy = _torch_with_gpu(), sys.modules.get("cupy")
    if torch is not None and (cupy is None or torch.cuda.is_initialized()):
        return torch.cuda.current_stream()
    return 0 if cupy is None else cupy.cuda.get_current_stream()


def current_torch_stream() -> tuple[str, Stream]:
    """PyTorch's current stream, and a name for its track."""
    stream = sys.modules["torch"].cuda.current_stream()
    name = f"stream {stream.cuda_stream:#x}" if stream.cuda_stream else "default stream"
    return name, resolve(stream)


def torch_stream_key() -> Callable[[], Hashable]:
    """A quick function whose result changes with PyTorch's current stream and device.

    Its result is None in a forked child that cannot use the GPU.
    """
    torch = _torch_with_gpu()
    if torch is None:
        raise of_kind(
            "NoDevice",
            "Profiler.span follows PyTorch's current stream, and PyTorch is not imported or has no "
            "GPU; use Profiler.track(name, stream).span",
        )
    if torch.cuda._is_in_bad_fork():
        return lambda: None
    torch.cuda.init()
    # `torch.cuda.current_stream` takes longer than a whole span. Triton uses this one too.
    handle_on, device = torch._C._cuda_getCurrentRawStream, torch._C._cuda_getDevice
    if torch.cuda.device_count() == 1:
        return functools.partial(handle_on, 0)
    return lambda: (index := device(), handle_on(index))
