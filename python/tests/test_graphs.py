"""Graphs that the driver's own calls capture, behind a stand-in for PyTorch's class."""

import ctypes
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import pytest

import gputick
from gputick import Profiler, Stream


def call(name: str, *arguments: object) -> None:
    if os.environ["GPUTICK_BACKEND"].startswith("hip"):
        function = ctypes.CDLL("libamdhip64.so")["hip" + name.removesuffix("_v2")]
    else:
        function = ctypes.CDLL("libcuda.so.1")["cu" + name]
    assert function(*arguments) == 0


class NativeGraph:
    def __init__(self, stream: Stream, work: Callable[[], None]) -> None:
        self.stream = ctypes.c_void_p(stream.handle)
        self.graph, self.executable = ctypes.c_void_p(), ctypes.c_void_p()
        self.random_offset = 0
        call("StreamBeginCapture_v2", self.stream, 0)
        work()
        call("StreamEndCapture", self.stream, ctypes.byref(self.graph))
        self.instantiate()

    def raw_cuda_graph(self) -> int | None:
        return self.graph.value

    def instantiate(self) -> None:
        executable = ctypes.byref(self.executable)
        call("GraphInstantiateWithFlags", executable, self.graph, ctypes.c_uint64())

    def replay(self) -> None:
        self.random_offset += 1
        call("GraphLaunch", self.executable, self.stream)

    def nodes(self) -> int:
        call("GraphGetNodes", self.graph, None, ctypes.byref(count := ctypes.c_size_t()))
        return count.value


class Graph(NativeGraph):
    def replay(self) -> None:
        super().replay()


@pytest.fixture
def capture(driver_stream: Stream, fake_torch: Any) -> Callable[[Profiler], Graph]:
    """Captures two layers of 1 ms. The profiler is first used inside the capture."""
    fake_torch.current = driver_stream.handle
    driver_stream.spin(0)

    def layers(profiler: Profiler) -> None:
        for index in range(2):
            with profiler.span("layer", index=index):
                driver_stream.spin(1e-3)

    return lambda profiler: Graph(driver_stream, lambda: layers(profiler))


def test_spans_in_a_capture_are_timed_in_every_replay(
    capture: Callable[[Profiler], Graph], driver_stream: Stream
) -> None:
    graph = capture(profiler := Profiler(stamp_graphs=True))
    for _ in range(3):
        graph.replay()
    driver_stream.synchronize()
    records = profiler.wait(60)
    assert [it.values["index"] for it in records] == [0, 1] * 3
    assert len({it.replay for it in records}) == 3
    assert all(it.duration_ns > 900_000 for it in records)


def test_a_timed_graph_runs_its_work_once_and_keeps_its_own_replay(
    capture: Callable[[Profiler], Graph], profiler: Profiler
) -> None:
    taken_earlier = (graph := capture(profiler)).replay
    profiler.time_graph(graph, "step")
    with profiler.span("request"):
        graph.replay()
        taken_earlier()
        Graph.replay(graph)
    assert (graph.random_offset, graph.nodes()) == (3, 0)
    records = profiler.wait(60)
    labels = {it.id: it.label for it in records}
    children = Counter(labels.get(it.parent) for it in records)
    assert children == {None: 1, "request": 3, "step": 6, "layer": 6}
    with pytest.raises(gputick.InvalidArgumentError, match="already timed"):
        profiler.time_graph(graph)


def test_a_refused_graph_is_left_whole(
    capture: Callable[[Profiler], Graph], profiler: Profiler
) -> None:
    graph = capture(profiler)
    with pytest.raises(gputick.InvalidArgumentError, match="kernels"):
        profiler.time_graph(graph, detail="kernels")
    assert (type(graph), graph.nodes()) == (Graph, 2)
