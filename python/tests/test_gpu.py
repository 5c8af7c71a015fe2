"""PyTorch, Triton and CuPy themselves, on a real GPU."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import pytest

import gputick
from gputick import Profiler

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
MILLISECOND = 2_000_000  # In cycles of `_sleep`, at 2 GHz.


def test_spans_follow_pytorchs_stream_and_agree_with_its_events(profiler: Profiler) -> None:
    for stream in torch.cuda.default_stream(), torch.cuda.Stream():
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        with torch.cuda.stream(stream):
            with profiler.span("first use"):
                start.record()
                end.record()
                torch.cuda._sleep(20 * MILLISECOND)
            with profiler.span("sleep"):
                start.record()
                torch.cuda._sleep(MILLISECOND)
                end.record()
        record = profiler.wait(60)[-1]
        assert record.duration_ns / 1e6 == pytest.approx(start.elapsed_time(end), abs=0.02)
        assert (record.track == "default stream") == (stream.cuda_stream == 0)


def test_cupys_streams_are_timed(profiler: Profiler) -> None:
    cupy = pytest.importorskip("cupy")
    array = cupy.ones(1 << 26)
    for stream in cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True):
        with stream:
            copy = array.copy()
            alone = gputick.bench(lambda copy=copy: cupy.copyto(copy, array), stream=stream)
            with profiler.track("cupy", stream).span("copy"):
                cupy.copyto(copy, array)
        assert profiler.wait(60)[0].duration_ns > 0.9 * alone.net_ns > 100_000


def capture(work: Callable[[], Any]) -> tuple[Any, Any]:
    graph = torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(graph):
        output = work()
    return graph, output


def noisy_step(profiler: Profiler) -> Any:
    with profiler.span("noise", layer=0):
        noise = torch.rand(1000, device="cuda")
    with profiler.span("scale"):
        return noise * 2


def draws(graph: Any, output: Any) -> list[list[float]]:
    """What replays draw, with PyTorch's own draws between them."""
    torch.manual_seed(7)
    drawn = []
    for _ in range(10):
        graph.replay()
        drawn += [output.tolist(), torch.rand(3, device="cuda").tolist()]
    return drawn


def test_spans_in_a_capture_give_a_record_for_each_replay() -> None:
    expected = draws(*capture(lambda: noisy_step(Profiler(sampling="off"))))
    profiler = Profiler(stamp_graphs=True)
    assert draws(*capture(lambda: noisy_step(profiler))) == expected
    records = profiler.wait(60)
    assert Counter(it.label for it in records) == {"noise": 10, "scale": 10}
    assert len({it.replay for it in records}) == 10
    assert all(it.values["layer"] == 0 for it in records if it.label == "noise")


@pytest.mark.parametrize("sampling", ["all", "rate:0.5", "off"])
def test_a_timed_graph_draws_the_same_numbers(sampling: str) -> None:
    expected = draws(*capture(lambda: noisy_step(Profiler(sampling="off"))))
    assert expected[0] != expected[2]
    profiler = Profiler(sampling=sampling)
    graph, output = capture(lambda: noisy_step(profiler))
    profiler.time_graph(graph)
    assert draws(graph, output) == expected
    with torch.cuda.stream(torch.cuda.Stream()):
        assert draws(graph, output) == expected
    graph.reset()
    assert type(graph) is torch.cuda.CUDAGraph


def test_a_timed_graph_names_each_kernel_under_its_span(profiler: Profiler) -> None:
    graph, _ = capture(lambda: noisy_step(profiler))
    replay = graph.replay
    replay()
    profiler.time_graph(graph, "step")
    for _ in range(3):
        replay()
    records = profiler.wait(60)
    labels = {it.id: it.label for it in records}
    kernels = [labels[it.parent] for it in records if "at::native" in it.label]
    assert Counter(kernels) == {"noise": 3, "scale": 3}
    assert Counter(labels.values())["step"] == 3


def test_a_graph_that_was_not_kept_is_refused_and_still_replays(profiler: Profiler) -> None:
    total, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total += 1
    with pytest.raises(gputick.InvalidArgumentError, match="keep_graph=True"):
        profiler.time_graph(graph)
    graph.replay()
    assert total.item() == 1


def test_tritons_autotuner_skips_a_configuration_that_cannot_launch() -> None:
    triton = pytest.importorskip("triton")
    from triton_matmul import config, launch, matmul

    good, too_large = config(64, 64, 32), config(128, 128, 256, stages=8)
    tuned = triton.autotune([too_large, good], key=[], do_bench=gputick.do_bench)(matmul)
    a = torch.randn(512, 512, device="cuda", dtype=torch.half)
    launch(tuned, a, a, product := torch.empty_like(a))
    assert torch.allclose(product, a @ a, atol=0.1, rtol=0.01)
    assert tuned.best_config == good
    assert tuned.configs_timings[too_large][0] == float("inf")


def test_a_dataloaders_forked_workers_pass_through_spans(profiler: Profiler) -> None:
    @profiler.span("collate")
    def collate(items: list[int]) -> int:
        return sum(items)

    collate([])
    loader = torch.utils.data.DataLoader(
        range(20), 1, num_workers=4, collate_fn=collate, timeout=60, multiprocessing_context="fork"
    )
    with profiler.span("epoch"):
        assert sum(loader) == 190
    assert [it.label for it in profiler.wait(60)] == ["collate", "epoch"]
