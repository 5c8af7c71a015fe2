"""Timing kernels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from ._errors import of_kind
from ._native import Bench, Comparison, Measurement

if TYPE_CHECKING:
    from typing_extensions import Unpack

Work = Callable[[], object]
Mode = Literal["warm", "cold", "back-to-back"]


class BenchSettings(TypedDict, total=False):
    """The keywords that `bench` and `compare` share."""

    stream: Any
    mode: Mode
    precision: float
    confidence: float
    warm_up: float
    time_limit: float
    launch_limit: float
    samples: int


def bench(
    fn: Work,
    *,
    name: str | None = None,
    setup: Work | None = None,
    bytes: float | None = None,
    operations: float | None = None,
    **settings: "Unpack[BenchSettings]",
) -> Measurement:
    """Times the GPU work that one call of `fn` enqueues. An exception of `fn` passes on unchanged.

    `fn` is called many times, and must not wait for the GPU. `setup` enqueues untimed work before
    each sample. `bytes` and `operations` are those of one call, and give rates in the report.

    Keywords, with lengths in seconds:
        stream: where `fn` enqueues; by default PyTorch's or CuPy's current stream.
        mode: "warm", "cold" (the L2 cache is flushed first) or "back-to-back".
        precision: stop once the interval is within this share of the time; 1% or 50 ns by default.
        confidence: that of the interval; 0.95 by default.
        warm_up: how long to run untimed at first; 0.002 by default.
        time_limit: stop sampling after this long; 2 by default.
        launch_limit: fail if one call's work takes this long; 30 by default.
        samples: take exactly this many, as the ranks of a collective must.
    """
    counts = _whole("bytes", bytes), _whole("operations", operations)
    return Bench(**settings).measure((name or _name_of(fn), fn, setup, *counts))


def compare(
    candidates: Mapping[str, Work] | Iterable[Work],
    *,
    setup: Work | None = None,
    bytes: float | None = None,
    operations: float | None = None,
    race: bool = True,
    **settings: "Unpack[BenchSettings]",
) -> Comparison:
    """Times functions in turns, and ranks them. The keywords are those of `bench`.

    One that raises is reported under its name, and the rest are ranked. One that has clearly lost
    is not sampled further, unless `race` is false.
    """
    if not isinstance(candidates, Mapping):
        candidates = {f"{index}: {_name_of(fn)}": fn for index, fn in enumerate(candidates)}
    counts = _whole("bytes", bytes), _whole("operations", operations)
    works = [(str(name), fn, setup, *counts) for name, fn in candidates.items()]
    return Bench(race=race, **settings).compare(works)


def do_bench(
    fn: Work,
    warmup: float = 1,
    rep: float = 6,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: Literal["min", "max", "mean", "median", "all"] = "mean",
    *,
    mode: Mode = "cold",
    stream: Any = None,
) -> Any:
    """Stands in for `triton.testing.do_bench`, as in `triton.autotune(do_bench=gputick.do_bench)`.

    All times are in milliseconds. It stops as soon as the time is precise, so `rep` is a limit.
    Like Triton's it flushes the L2 cache before each sample, unless `mode` is "warm".

    It returns a float, or a list for several `quantiles` or for the `return_mode` "all".
    """
    shares = {"min": 0.0, "median": 0.5, "max": 1.0}
    if return_mode not in (*shares, "mean", "all"):
        raise of_kind("InvalidArgument", f"the return_mode {return_mode!r} is unknown")
    tensors = list(() if grad_to_none is None else grad_to_none)

    def work() -> None:
        for tensor in tensors:
            tensor.grad = None
        fn()

    measurement = bench(work, stream=stream, mode=mode, warm_up=warmup / 1e3, time_limit=rep / 1e3)
    if quantiles is not None:
        times = [measurement.quantile_ns(share) / 1e6 for share in quantiles]
        return times[0] if len(times) == 1 else times
    if return_mode == "all":
        return [sample / 1e6 for sample in measurement.samples_ns]
    if return_mode == "mean":
        return measurement.mean_ns / 1e6
    return measurement.quantile_ns(shares[return_mode]) / 1e6


def _name_of(fn: Work) -> str:
    return str(getattr(fn, "__name__", type(fn).__name__))


def _whole(name: str, count: float | None) -> int | None:
    if count is not None and not 0 <= count < 2**64:
        raise of_kind("InvalidArgument", f"{name} must be from 0 to 2**64, not {count}")
    return None if count is None else round(count)
