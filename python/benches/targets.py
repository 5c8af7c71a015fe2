"""What gputick costs a Python program on a GPU, beside what it would use instead.

usage: python python/benches/targets.py [spans] [model] [autotune] [exits]

It needs PyTorch, Triton and transformers, and fails if a target is missed.
"""

import contextlib
import functools
import itertools
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

import gputick

missed: list[str] = []


def report(what: str, found: float, at_most: float | None = None) -> None:
    verdict = ""
    if at_most is not None:
        verdict = f"{'met' if found <= at_most else 'MISSED'}: at most {at_most}"
        missed.extend([what] * (found > at_most))
    print(f"{what:<66}{found:>10.3f}  {verdict}", flush=True)


def in_turns(methods: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each method's result in each round. The order is shuffled, and two rounds warm up."""
    results: dict[str, list[float]] = {name: [] for name in methods}
    order = random.Random(0)
    for _ in range(rounds + 2):
        for name in order.sample(list(methods), len(methods)):
            results[name].append(methods[name]())
    return {name: found[2:] for name, found in results.items()}


def spans() -> None:
    """Host time for each timed launch, with its read-back, less that of the bare launch."""
    launches = range(200)
    stream = torch.cuda.Stream()
    launch = functools.partial(torch.cuda._sleep, 1000)
    profiler = gputick.Profiler()
    track = profiler.track("main", stream)

    def pair() -> tuple[Any, Any]:
        return torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)

    pairs = [pair() for _ in launches]

    def bare() -> Callable[[], object]:
        for _ in launches:
            launch()
        return lambda: None

    def fresh() -> Callable[[], object]:
        made = []
        for _ in launches:
            start, end = pair()
            start.record()
            launch()
            end.record()
            made.append((start, end))
        return lambda: [start.elapsed_time(end) for start, end in made]

    def reused() -> Callable[[], object]:
        for start, end in pairs:
            start.record(stream)
            launch()
            end.record(stream)
        return lambda: [start.elapsed_time(end) for start, end in pairs]

    def ours(source: Any) -> Callable[[], object]:
        for _ in launches:
            with source.span("launch"):
                launch()
        return lambda: [record.duration_ns for record in profiler.collect()]

    def cost(submit: Callable[[], Callable[[], object]]) -> float:
        began = time.perf_counter()
        read = submit()
        submitting = time.perf_counter() - began
        stream.synchronize()
        began = time.perf_counter()
        read()
        del read
        return (submitting + time.perf_counter() - began) / len(launches) * 1e6

    methods = {"bare": bare, "a fresh event pair": fresh, "a reused event pair": reused}
    methods |= {"track.span": lambda: ours(track), "profiler.span": lambda: ours(profiler)}
    with torch.cuda.stream(stream):
        costs = in_turns({name: functools.partial(cost, it) for name, it in methods.items()}, 100)
    floor = statistics.median(costs.pop("bare"))
    added = {name: statistics.median(found) - floor for name, found in costs.items()}
    for name, micros in added.items():
        report(f"{name}, us", micros)
    for name in "track.span", "profiler.span":
        report(f"{name} / a fresh pair", added[name] / added["a fresh event pair"], 0.16)
        report(f"{name} / a reused pair", added[name] / added["a reused event pair"], 0.65)

    def untimed(source: Any) -> float:
        began = time.perf_counter()
        for _ in itertools.repeat(None, 20_000):
            with source.span("launch"):
                pass
        return (time.perf_counter() - began) / 20_000 * 1e6

    for state, sampling in ("sampled out", "rate:0.000001"), ("off", "off"):
        profiler.set_sampling(sampling)
        for name, source in ("track.span", track), ("profiler.span", profiler):
            report(
                f"{name}, {state}, us", statistics.median(untimed(source) for _ in range(9)), 0.3
            )


def seconds_for(step: Callable[[], object], steps: int) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(steps):
        step()
    torch.cuda.synchronize()
    return time.perf_counter() - began


@torch.inference_mode()  # type: ignore[untyped-decorator]
def model() -> None:
    """A Llama of 16 layers with random weights takes one token, with a span on each layer."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        hidden_size=2048, intermediate_size=5632, num_hidden_layers=16, num_attention_heads=16
    )
    with torch.device("cuda"):
        llama = LlamaForCausalLM(config).half().eval()
        token = torch.tensor([[17]])
        mask = torch.zeros(1, 1, 1, 1, dtype=torch.half)

    def step() -> Any:
        return llama(token, attention_mask=mask, use_cache=False).logits

    eager(llama, step)
    replayed(llama, step)


def eager(llama: Any, step: Callable[[], Any]) -> None:
    """The host's speed drifts by more than 1%, so bare and timed steps take turns.

    A budget is a share of all time, half of which is bare steps. So 0.5% allows the timed ones 1%.
    """
    expected = step()
    profiler = gputick.Profiler(sampling=gputick.Budget(0.01 / 2))
    with profiler.instrument(llama.model.layers, depth=0):
        assert torch.equal(step(), expected)
        wrappers = {layer: layer.forward for layer in llama.model.layers}

        def bare() -> float:
            for layer in wrappers:
                del vars(layer)["forward"]
            seconds = seconds_for(step, 1)
            for layer, wrapper in wrappers.items():
                vars(layer)["forward"] = wrapper
            return seconds

        times = in_turns({"bare": bare, "timed": lambda: seconds_for(step, 1)}, 400)
    ratios = [timed / bare for bare, timed in zip(times["bare"], times["timed"], strict=True)]
    # A mean, since only some steps are timed. Pairs that the system disturbed are left out.
    ratios = [ratio for ratio in ratios if 0.85 < ratio < 1 / 0.85]
    report("eager step, ms", statistics.median(times["bare"]) * 1e3)
    report("eager, slower by %", (statistics.geometric_mean(ratios) - 1) * 100, 1)
    report("  its standard error", statistics.stdev(ratios) / len(ratios) ** 0.5 * 100)
    print(f"  {len(ratios)} pairs; {profiler.counts()}")


def replayed(llama: Any, step: Callable[[], Any]) -> None:
    """Each way runs for long enough that its budget settles, between two runs of the bare graph."""

    def captured(profiler: gputick.Profiler | None) -> tuple[Any, Any]:
        graph = torch.cuda.CUDAGraph(keep_graph=True)
        spans = profiler.instrument(llama.model.layers, 0) if profiler else contextlib.nullcontext()
        with spans, torch.cuda.graph(graph):
            return graph, step()

    def each(graph: Any, replays: int) -> float:
        seconds_for(graph.replay, replays // 5)
        return seconds_for(graph.replay, replays) / replays

    bare, expected = captured(None)
    before = each(bare, 150)
    report("replay, ms", before * 1e3)
    ways: dict[str, Any] = {"time_graph, layers": "spans", "time_graph, kernels": "nodes"}
    for name, detail in (ways | {"stamp_graphs, which no budget can thin": None}).items():
        profiler = gputick.Profiler(sampling=gputick.Budget(0.01), stamp_graphs=detail is None)
        graph, output = captured(profiler)
        if detail:
            profiler.time_graph(graph, detail=detail)
        timed, after = each(graph, 1000 if detail else 150), each(bare, 150)
        assert torch.equal(output, expected)
        report(f"{name}, slower by %", (2 * timed / (before + after) - 1) * 100, 1)
        print(f"  {profiler.snapshot().counts}")
        before = after


def autotune() -> None:
    """Twelve tiles of a matrix product. CUPTI judges the winners, with the cache flushed too."""
    import triton
    from triton_matmul import config, launch, matmul

    tiles = [config(*tile) for tile in itertools.product((32, 64, 128), (64, 128), (32, 64))]
    a, b, out = (torch.randn(1024, 1024, device="cuda", dtype=torch.half) for _ in range(3))
    flush = torch.empty(1 << 28, device="cuda", dtype=torch.int8)

    def by_cupti() -> dict[Any, float]:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
            for tile in tiles * 50:
                flush.zero_()
                launch(matmul, a, b, out, **tile.all_kwargs())
            torch.cuda.synchronize()
        times = [it.device_time for it in trace.events() if it.name == "matmul"]
        assert len(times) == 50 * len(tiles)
        return {tile: statistics.median(times[at :: len(tiles)]) for at, tile in enumerate(tiles)}

    for tile in tiles:
        launch(matmul, a, b, out, **tile.all_kwargs())
    winners: dict[str, list[Any]] = {"triton": [], "gputick": []}

    def tune(name: str, do_bench: Any) -> float:
        tuned = triton.autotune(tiles, key=[], do_bench=do_bench)(matmul)
        seconds = seconds_for(lambda: launch(tuned, a, b, out), 1)
        winners[name].append(tuned.best_config)
        return seconds

    ours = [tune("gputick", gputick.do_bench) for _ in range(5)]
    theirs = [tune("triton", None) for _ in range(2)]
    report("autotune with Triton's do_bench, ms", min(theirs) * 1e3)
    report("autotune with gputick.do_bench, the first time, ms", ours[0] * 1e3)
    report("gputick / Triton", statistics.median(ours) / min(theirs), 0.1)
    truth = by_cupti()
    print("  CUPTI, us:", *(f"{micros:.2f}" for micros in truth.values()))
    for name, limit in ("triton", None), ("gputick", 2):
        worst = max(truth[tile] for tile in winners[name]) / min(truth.values())
        report(f"{name}'s worst winner, over CUPTI's best by %", (worst - 1) * 100, limit)


PENDING_AT_EXIT = """
import gputick, torch
profiler = gputick.Profiler()
profiler.add_sink(lambda records: print("." * len(records), end=""))
collate = profiler.span("collate")(sum)
with profiler.span("epoch"):
    torch.cuda._sleep(1000)
    assert sum(torch.utils.data.DataLoader(range(20), 2, num_workers=2, collate_fn=collate)) == 190
for _ in range(99):
    with profiler.span("step"):
        torch.cuda._sleep(2_000_000)
"""


def exits() -> None:
    """Programs that fork a DataLoader's workers, and then exit with work on the GPU."""

    def is_clean(_: int) -> bool:
        command = [sys.executable, "-c", PENDING_AT_EXIT]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        print(done.stderr, end="")
        return (done.returncode, done.stdout, done.stderr) == (0, "." * 100, "")

    with ThreadPoolExecutor(20) as pool:
        report("unclean exits, of 20", 20 - sum(pool.map(is_clean, range(20))), 0)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (spans, model, autotune, exits)}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"unknown: {', '.join(unknown)}\n{__doc__}")
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    for name in sys.argv[1:] or parts:
        parts[name]()
    sys.exit(f"missed: {'; '.join(missed)}" if missed else 0)
