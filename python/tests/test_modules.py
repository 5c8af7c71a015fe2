"""Spans on a model's modules. These need PyTorch, but no GPU."""

import copy
import inspect
import pickle
from collections.abc import Callable
from typing import Any

import pytest

from gputick import Profiler, Track

torch = pytest.importorskip("torch")
nn = torch.nn
Parents = Callable[[], dict[str, str | None]]


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear, self.relu = nn.Linear(4, 4), nn.ReLU()

    def forward(self, x: Any) -> Any:
        return self.relu(self.linear(x))


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer() for _ in range(2))
        self.head = nn.Linear(4, 1)

    def forward(self, x: Any, scale: float = 1.0) -> Any:
        for layer in self.layers:
            x = layer(x)
        return self.head(x) * scale


X = torch.ones(2, 4)


@pytest.fixture(autouse=True)
def _forget_compiled_code() -> None:
    torch.compiler.reset()


def test_modules_are_timed_to_a_depth_until_removed(
    profiler: Profiler, track: Track, parents: Parents
) -> None:
    model = Model()
    expected, attributes = model(X, scale=2), set(vars(model))
    with profiler.instrument(model, depth=1, track=track):
        assert torch.equal(model(X, scale=2), expected)
        assert list(inspect.signature(model.forward).parameters) == ["x", "scale"]
    assert parents() == {"Model": None, "layers.0": "Model", "layers.1": "Model", "head": "Model"}
    model(X)
    assert (parents(), set(vars(model))) == ({}, attributes)
    assert len(profiler.instrument(model, depth=None, track=track).labels) == 8
    assert profiler.instrument(model.layers, depth=0, track=track).labels == ["0", "1"]
    with pytest.raises(ValueError, match="no forward"):
        profiler.instrument(nn.ModuleList())


def test_an_exception_abandons_the_spans_round_it(profiler: Profiler, track: Track) -> None:
    profiler.instrument(model := Model(), track=track)
    with pytest.raises(RuntimeError, match="shapes"):
        model(torch.ones(2, 5))
    assert (profiler.wait(60), profiler.counts()["abandoned"]) == ([], 3)


def test_instrumenting_again_times_nothing_twice(profiler: Profiler, track: Track) -> None:
    model = Model()
    model.head = torch.compile(model.head, backend="eager")
    for _ in range(3):
        profiler.instrument(model, depth=1, track=track)
    model(X)
    assert len(profiler.wait(60)) == 4


def test_instrumentations_can_be_removed_in_any_order(
    profiler: Profiler, track: Track, parents: Parents
) -> None:
    model = Model()
    for each in [profiler.instrument(model, depth, track=track) for depth in (0, 1)]:
        each.remove()
    model(X)
    assert parents() == {}


def test_a_copy_uses_its_own_weights(profiler: Profiler, track: Track) -> None:
    profiler.instrument(model := Model(), depth=None, track=track)
    for other in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        other.head.bias.data += 1
        assert torch.allclose(other(X), model(X) + 1)
    replica = model.head._replicate_for_data_parallel()
    replica.weight, replica.bias = model.head.weight.data, model.head.bias.data + 1
    assert torch.allclose(replica(X), model.head(X) + 1)


def test_compiling_an_instrumented_model_gives_one_graph_and_no_spans(
    profiler: Profiler, track: Track, parents: Parents
) -> None:
    model = Model()
    expected = model(X)
    profiler.instrument(model, depth=None, track=track)
    assert torch.equal(torch.compile(model, backend="eager", fullgraph=True)(X), expected)
    assert parents() == {}


def test_a_compiled_module_is_timed_as_a_whole(
    profiler: Profiler, track: Track, parents: Parents
) -> None:
    model = Model()
    expected = model(X)
    model.layers[0] = torch.compile(model.layers[0], backend="eager", fullgraph=True)
    model.layers[1].compile(backend="eager", fullgraph=True)
    with profiler.instrument(model, depth=None, track=track):
        assert torch.equal(model(X), expected)
    assert set(parents()) == {"Model", "layers.0", "layers.1", "head"}
    assert torch.equal(model(X), expected)


def test_many_kinds_of_module_can_be_compiled_apart(profiler: Profiler, track: Track) -> None:
    for number in range(12):
        source = f"class Scale(nn.Module):\n def forward(self, x): return x * {number}"
        exec(source, names := {"nn": nn, "__name__": __name__})
        profiler.instrument(module := names["Scale"](), track=track)
        assert torch.equal(torch.compile(module, backend="eager", fullgraph=True)(X), X * number)
