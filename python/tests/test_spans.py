import asyncio
import inspect
import numbers
from collections.abc import AsyncGenerator, Generator

import pytest

import gputick
from gputick import Profiler, Stream, Track


def test_a_span_gives_its_works_time(mock_stream: Stream, profiler: Profiler) -> None:
    with profiler.track("main", mock_stream).span("work") as span:
        mock_stream.spin(120e-6)
        span_id = span.id
    [record] = profiler.wait(1.0)
    assert (record.label, record.track, record.device) == ("work", "main", "mock:0")
    assert (record.id, record.parent, record.weight, record.simulated) == (span_id, None, 1, True)
    assert 120_000 <= record.duration_ns < 130_000
    assert record.submit_ns + record.queue_delay_ns == record.start_ns
    assert record.start_ns + record.duration_ns == record.end_ns


def test_values_keep_their_types(track: Track, profiler: Profiler) -> None:
    @numbers.Integral.register
    class NumpyLike:
        def __int__(self) -> int:
            return 7

    values = {"label": "注意", "warm": True, "offset": -3, "bytes": 2**64 - 1, "share": 0.5}
    with track.span("step", **values) as span, track.span("child"):
        span.set(batch=NumpyLike())
    child, step = profiler.wait(60)
    assert repr(step.values) == repr(values | {"batch": 7})
    assert child.inherited_values["label"] == "注意"


def test_a_value_that_might_wait_for_the_gpu_is_refused(track: Track) -> None:
    class Tensor:
        def __float__(self) -> float:
            raise AssertionError("this would wait for the GPU")

    with pytest.raises(TypeError, match=r'"loss".*Tensor'):
        track.span("step", loss=Tensor())


@pytest.mark.parametrize("error", [KeyError("mine"), KeyboardInterrupt()])
def test_an_exception_abandons_the_span_and_passes_on(
    track: Track, profiler: Profiler, error: BaseException
) -> None:
    with pytest.raises(type(error)) as caught, track.span("step"):
        raise error
    assert caught.value is error
    assert profiler.wait(60) == []
    assert profiler.counts()["abandoned"] == 1


def test_next_shares_a_boundary(track: Track, stream: Stream, profiler: Profiler) -> None:
    with track.span("attention") as span:
        stream.spin(1e-3)
        span.next("mlp", layer=3)
        with track.span("gemm"):
            stream.spin(1e-3)
    records = {record.label: record for record in profiler.wait(60)}
    assert records["attention"].end_ns == records["mlp"].start_ns
    assert (records["mlp"].values, records["gemm"].parent) == ({"layer": 3}, records["mlp"].id)


def test_a_span_can_be_used_again_but_not_inside_itself(track: Track, profiler: Profiler) -> None:
    span = track.span("step")
    for _ in range(2):
        with span, pytest.raises(gputick.InvalidArgumentError, match="already open"):
            span.__enter__()
    assert len(profiler.wait(60)) == 2


def test_a_decorator_times_each_call_and_keeps_the_function(
    track: Track, profiler: Profiler
) -> None:
    @track.span("countdown", kind="test")
    def countdown(left: int) -> int:
        """Its own docstring."""
        return left and countdown(left - 1) + 1

    assert (countdown(2), countdown.__doc__) == (2, "Its own docstring.")
    inner, middle, outer = profiler.wait(60)
    assert (inner.parent, middle.parent, outer.values) == (middle.id, outer.id, {"kind": "test"})


def test_a_decorator_covers_a_generator_or_coroutine_to_its_end(
    mock_stream: Stream, profiler: Profiler
) -> None:
    span = profiler.track("main", mock_stream).span("whole")

    @span
    def generator() -> Generator[None, float, None]:
        mock_stream.spin((yield))

    @span
    async def tokens() -> AsyncGenerator[str, float]:
        try:
            mock_stream.spin((yield "first"))
            yield "second"
        except KeyError:
            yield "caught"

    @span
    async def coroutine() -> list[str]:
        it = tokens()
        said = [await anext(it), await it.asend(1e-3), await it.athrow(KeyError())]
        return said + [more async for more in it]

    next(running := generator())
    with pytest.raises(StopIteration):
        running.send(1e-3)
    assert inspect.iscoroutinefunction(coroutine)
    assert asyncio.run(coroutine()) == ["first", "second", "caught"]
    assert [record.duration_ns >= 1_000_000 for record in profiler.wait(60)] == [True] * 3


def test_sampling_counts_every_span_and_weighs_the_timed(stream: Stream) -> None:
    profiler = Profiler(sampling=gputick.Rate(0.25), always_time={"step"}, seed=1)
    track = profiler.track("main", stream)
    for label in ["gemm"] * 400 + ["step"] * 10:
        with track.span(label):
            pass
    weights = [round(it.weight) for it in profiler.wait(60)]
    assert (set(weights), weights.count(1)) == ({1, 4}, 10)
    assert 60 < weights.count(4) < 140
    profiler.set_sampling("off")
    with track.span("gemm") as span:
        assert span.id is None
    assert profiler.counts()["begun"] == 410


@pytest.mark.parametrize("sampling", ["sometimes", gputick.Rate(2), gputick.Budget(0)])
def test_bad_sampling_is_refused_at_once(sampling: str) -> None:
    with pytest.raises(gputick.InvalidArgumentError):
        Profiler(sampling=sampling)


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
def test_a_bad_length_is_refused(stream: Stream, seconds: float) -> None:
    with pytest.raises(ValueError, match="seconds"):
        stream.spin(seconds)


def test_a_wait_that_times_out_loses_nothing(mock_stream: Stream, profiler: Profiler) -> None:
    with profiler.track("main", mock_stream).span("slow"):
        mock_stream.spin(3)
    with pytest.raises(TimeoutError) as caught:
        profiler.wait(0.1)
    assert caught.value.kind == "TimedOut"
    assert [span.label for span in profiler.unfinished()] == ["slow"]
    assert len(profiler.wait()) == 1


def test_a_profiler_with_no_track_has_nothing_to_say(profiler: Profiler) -> None:
    assert profiler.collect() == profiler.wait(1) == profiler.recent() == []
    assert (profiler.snapshot().rows, profiler.last_error()) == ([], None)


def test_a_decorator_keeps_static_and_class_methods(track: Track, profiler: Profiler) -> None:
    class Model:
        @track.span("static")
        @staticmethod
        def double(number: int) -> int:
            return 2 * number

        @track.span("class")
        @classmethod
        def name(cls) -> str:
            return cls.__name__

    assert (Model().double(2), Model().name(), len(profiler.wait(60))) == (4, "Model", 2)
