"""A span on each module of a PyTorch model.

A module's `forward` is wrapped. Hooks would cost more than the span, are not told of exceptions,
and switch off PyTorch's fused paths.
"""

import functools
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ._errors import of_kind
from ._native import Span

if TYPE_CHECKING:
    from typing_extensions import Self

_REPLICATE = "_replicate_for_data_parallel"

_profiler_of: "weakref.WeakKeyDictionary[Callable[..., Any], int]" = weakref.WeakKeyDictionary()
"""The id of each wrapper's profiler."""


class Instrumentation:
    """The spans that `Profiler.instrument` put on a model. Leaving a `with` block removes them."""

    labels: list[str]
    """The label of each module that has a span."""

    def __init__(
        self, model: Any, depth: int | None, profiler: int, span: Callable[[str], Span]
    ) -> None:
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(model, torch.nn.Module):
            raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
        if depth is not None and depth < 0:
            raise of_kind("InvalidArgument", f"the depth must be 0 or more, not {depth}")
        self.labels = []
        self._undo: list[Callable[[], None]] = []
        for path, module in _modules_of(model, "", depth, set()):
            label = path or type(getattr(module, "_orig_mod", module)).__name__
            self.labels.append(label)
            self._undo.append(_wrap(module, label, profiler, span))
        if not self.labels:
            raise of_kind("InvalidArgument", "the model is TorchScript, or has no forward to time")

    def remove(self) -> None:
        """Takes the spans off the model."""
        while self._undo:
            self._undo.pop()()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _modules_of(
    module: Any, path: str, depth: int | None, seen: set[int]
) -> Iterator[tuple[str, Any]]:
    """The modules to time, by path. A container that is never called does not count as a level."""
    if id(module) in seen:
        return
    seen.add(id(module))
    torch = sys.modules["torch"]
    if isinstance(module, torch.jit.ScriptModule):
        return
    if "forward" in vars(module) or type(module).forward is not torch.nn.Module.forward:
        yield path, module
        if depth == 0 or hasattr(module, "_orig_mod") or _is_compiled_in_place(module):
            return
        depth = None if depth is None else depth - 1
    for name, child in module.named_children():
        yield from _modules_of(child, f"{path}.{name}" if path else name, depth, seen)


def _is_compiled_in_place(module: Any) -> bool:
    return getattr(module, "_compiled_call_impl", None) is not None


def _wrap(
    module: Any, label: str, profiler: int, span: Callable[[str], Span]
) -> Callable[[], None]:
    """Puts `module`'s calls in spans, and returns what undoes that."""
    attributes = vars(module)
    name = "_compiled_call_impl" if _is_compiled_in_place(module) else "forward"
    previous, current = attributes.get(name), _unwrapped(getattr(module, name), profiler)
    is_method = isinstance(current, types.MethodType) and current.__self__ is module
    inner = current.__func__ if is_method else _call
    is_compiling = sys.modules["torch"].compiler.is_compiling
    # Someone may wrap the wrapper, which then has to stay and must do nothing.
    is_removed = False

    def timed(target: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or is_removed:
            return inner(target, *args, **kwargs)
        with span(label):
            return inner(target, *args, **kwargs)

    _profiler_of[timed] = profiler
    module_class: type = type(module)
    timed.__code__ = _code_for(module_class, timed.__code__)
    # Either way a deep copy of the model calls its own modules, which a closure would not.
    wrapper: Callable[..., Any]
    if is_method:
        wrapper = types.MethodType(functools.wraps(inner)(timed), module)
        attributes[_REPLICATE] = types.MethodType(_replicate_for_data_parallel, module)
    else:
        wrapper = functools.update_wrapper(functools.partial(timed, current), current)
    attributes[name] = wrapper

    def undo() -> None:
        nonlocal is_removed
        is_removed = True
        if attributes.get(name) is not wrapper:
            return
        if previous is None:
            del attributes[name]
            attributes.pop(_REPLICATE, None)
        else:
            attributes[name] = previous

    return undo


def _unwrapped(method: Any, profiler: int) -> Any:
    """`method` without a wrapper of this profiler's, so that no call is timed twice."""
    function = getattr(method, "__func__", None) or getattr(method, "func", None)
    if not isinstance(function, types.FunctionType) or _profiler_of.get(function) != profiler:
        return method
    if isinstance(method, functools.partial):
        return method.args[0]
    return types.MethodType(vars(function)["__wrapped__"], method.__self__)


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


@functools.lru_cache(maxsize=1024)
def _code_for(module_class: type, code: types.CodeType) -> types.CodeType:
    """A copy of the wrapper's code for each class, since torch.compile compiles one only 8 ways."""
    return code.replace(co_name=f"timed_{module_class.__name__}")


def _replicate_for_data_parallel(module: Any) -> Any:
    """`nn.DataParallel` copies a module's attributes, so the copy's methods must be bound anew."""
    replica = getattr(type(module), _REPLICATE)(module)
    for name in ("forward", _REPLICATE):
        if getattr(method := vars(replica).get(name), "__self__", None) is module:
            vars(replica)[name] = types.MethodType(method.__func__, replica)
    return replica
