import json
from collections.abc import Callable
from types import SimpleNamespace

import pytest

import gputick
from gputick import Stream


class OutOfResourcesError(Exception):
    pass


def raising(error: BaseException) -> Callable[[], None]:
    def fail() -> None:
        raise error

    return fail


def test_bench_gives_the_works_own_time(mock_stream: Stream) -> None:
    def gemm() -> None:
        mock_stream.spin(100e-6)

    found = gputick.bench(
        gemm, setup=lambda: mock_stream.spin(1e-3), stream=mock_stream, samples=20, operations=2e9
    )
    assert (found.name, len(found.samples_ns), found.warnings) == ("gemm", 20, [])
    assert found.net_ns == pytest.approx(100_000, rel=0.01)
    assert found.interval_ns[0] <= found.net_ns <= found.interval_ns[1]
    assert json.loads(json.dumps(found.to_dict()))["net_ns"] == found.net_ns
    assert "gemm" in str(found)


def test_compare_ranks_the_rest_when_one_fails(mock_stream: Stream) -> None:
    error = OutOfResourcesError()
    candidates = {
        "slow": lambda: mock_stream.spin(200e-6),
        "broken": raising(error),
        "fast": lambda: mock_stream.spin(100e-6),
    }
    found = gputick.compare(candidates, stream=mock_stream)
    assert (found.fastest, list(found.measurements)) == ("fast", ["slow", "fast"])
    assert (found.failures, found.verdict("slow", "fast")) == ({"broken": error}, "slower")
    assert "broken" in str(found)
    assert "broken" in json.dumps(found.to_dict())


def test_ctrl_c_in_one_candidate_ends_the_comparison(mock_stream: Stream) -> None:
    with pytest.raises(KeyboardInterrupt):
        gputick.compare(
            [lambda: mock_stream.spin(1e-4), raising(KeyboardInterrupt())], stream=mock_stream
        )


@pytest.mark.parametrize("measure", [gputick.bench, gputick.do_bench])
def test_a_functions_exception_comes_out_unchanged(
    stream: Stream, measure: Callable[..., object]
) -> None:
    error = OutOfResourcesError()
    with pytest.raises(OutOfResourcesError) as caught:
        measure(raising(error), stream=stream)
    assert caught.value is error
    assert caught.traceback[-1].name == "fail"
    stream.synchronize()


def test_do_bench_returns_tritons_shapes_in_milliseconds(mock_stream: Stream) -> None:
    tensor = SimpleNamespace(grad="stale")

    def measure(**arguments: object) -> object:
        work = lambda: mock_stream.spin(250e-6)  # noqa: E731
        return gputick.do_bench(work, 25, 100, [tensor], stream=mock_stream, **arguments)

    time = pytest.approx(0.25, rel=0.02)
    assert [measure(), measure(quantiles=[0.5])] == [time] * 2
    assert measure(quantiles=(0.5, 0.2, 0.8)) == [time] * 3
    assert [measure(return_mode=mode) for mode in ("min", "median", "max")] == [time] * 3
    assert measure(return_mode="all")[:2] == [time] * 2
    assert tensor.grad is None


@pytest.mark.parametrize(
    "arguments", [{"return_mode": "mode"}, {"quantiles": [50]}, {"mode": "hot"}, {"rep": -1}]
)
def test_bad_settings_are_refused(mock_stream: Stream, arguments: dict[str, object]) -> None:
    with pytest.raises(gputick.InvalidArgumentError):
        gputick.do_bench(lambda: mock_stream.spin(1e-4), stream=mock_stream, **arguments)
