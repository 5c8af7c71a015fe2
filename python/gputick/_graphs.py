"""Times each kernel of a `torch.cuda.CUDAGraph`.

Only PyTorch's `replay` advances its random generators, and it always launches PyTorch's own graph.
So that graph is emptied, once gputick has its copies: each replay then has PyTorch advance the
generators, and gputick launch the work.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from ._errors import of_kind
from ._native import Twin


def time_graph(graph: Any, twin_of: Callable[[int], Twin]) -> None:
    """Has `graph` replay through the twin that `twin_of` makes of its handle, and empties it."""
    if hasattr(graph, "_gputick_twin"):
        raise of_kind("InvalidArgument", "the graph is already timed")
    try:
        handle = graph.raw_cuda_graph()
    except (AttributeError, RuntimeError) as error:
        message = "capture into a torch.cuda.CUDAGraph(keep_graph=True) first, with PyTorch 2.8+"
        raise of_kind("InvalidArgument", message) from error
    graph._gputick_twin = twin_of(handle)
    graph._gputick_device = sys.modules["torch"].cuda.current_device()
    # Not an attribute of the object: that cycle would put off freeing the graph's GPU memory.
    graph.__class__ = _timed_class(graph.__class__)
    graph.instantiate()


@functools.cache
def _timed_class(original: Any) -> type:
    """`original`, with the twin's launch put just above PyTorch's C++ class.

    Every way to replay leads there, even a `graph.replay` that the program took earlier.
    """
    native: Any = [it for it in original.__mro__ if "replay" in vars(it)][-1]
    on_device = sys.modules["torch"].cuda.device

    class LaunchesTwin(native):  # type: ignore[misc]
        def replay(self) -> None:
            super().replay()
            with on_device(self._gputick_device):
                self._gputick_twin.launch()

        def reset(self) -> None:
            del self._gputick_twin, self._gputick_device
            super().reset()
            self.__class__ = original

    if native is original:
        return LaunchesTwin
    return type(native)("TimedGraph", (original, LaunchesTwin), {})  # type: ignore[no-any-return]
