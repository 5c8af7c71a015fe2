"""Times the same kernels with `gputick bench`, CUPTI and Triton's `do_bench`, and prints tables.

It needs an NVIDIA GPU, nvcc, CuPy, PyTorch and Triton. It exits with 1 if gputick misses a target.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import cupy
import numpy
import torch
import triton
import triton.testing

Launch = Callable[[], None]
Report = dict[str, Any]

CUPTI_LAUNCHES = 31


@dataclass(frozen=True)
class Floats:
    """A buffer argument."""

    count: int


@dataclass(frozen=True)
class Case:
    label: str
    kernel: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: tuple[Floats | numpy.unsignedinteger, ...]


def spin(nanos: int) -> Case:
    return Case(f"{nanos // 1000:,} µs", "spin", (1,), (1,), (Floats(2), numpy.uint64(nanos)))


def vector_add(count: int) -> Case:
    arguments = (Floats(count), Floats(count), Floats(count), numpy.uint32(count))
    return Case(f"vector add, {count:,}", "vector_add", (count // 256,), (256,), arguments)


def reduction(count: int) -> Case:
    blocks = min(count // 1024, 2048)
    arguments = (Floats(count), Floats(blocks), numpy.uint32(count))
    return Case(f"reduction, {count:,}", "reduce", (blocks,), (256,), arguments)


def matmul(side: int) -> Case:
    matrix = Floats(side * side)
    arguments = (matrix, matrix, matrix, numpy.uint32(side))
    return Case(f"matrix product, {side:,}²", "matmul", (side // 16,) * 2, (16, 16), arguments)


SPINS = [spin(micros * 1000) for micros in (1, 2, 10, 100, 1000, 10_000)]
KERNELS = [
    Case("empty", "empty", (1,), (1,), ()),
    *map(vector_add, (1 << 12, 1 << 20, 1 << 26)),
    *map(reduction, (1 << 12, 1 << 20, 1 << 26)),
    *map(matmul, (64, 512, 2048)),
]


def compile_kernels(folder: Path) -> Path:
    source, cubin = Path(__file__).with_name("kernels.cu"), folder / "kernels.cubin"
    subprocess.run(["nvcc", "-cubin", "-arch=native", source, "-o", cubin], check=True)
    return cubin


def random_floats(count: int) -> Any:
    return cupy.from_dlpack(torch.empty(count, device="cuda").uniform_(0.5, 1))


class Timers:
    """The three timers, on one cubin. Times are medians, in nanoseconds."""

    def __init__(self, gputick: Path, cubin: Path) -> None:
        self.command = [str(gputick.resolve()), "bench", str(cubin), "--backend", "cuda", "--json"]
        self.module = cupy.RawModule(path=str(cubin))
        evict_bytes = 4 * torch.cuda.get_device_properties(0).L2_cache_size
        evict = Case("", "evict", (evict_bytes // 4096,), (256,), (Floats(evict_bytes // 4),))
        # A flush also lets the host get ahead of the device. When warm, a spin does that.
        self.prepare = {"cold": self.bind(evict)[0], "warm": self.bind(spin(70_000))[0]}

    def bind(self, case: Case) -> tuple[Launch, list[Any]]:
        """A launch of `case`, and its arguments."""
        values = [
            random_floats(value.count) if isinstance(value, Floats) else value
            for value in case.arguments
        ]
        kernel = self.module.get_function(case.kernel)
        return lambda: kernel(case.grid, case.block, tuple(values)), values

    def gputick(self, case: Case, mode: str) -> Report:
        torch.cuda.synchronize()
        options = ["--kernel", case.kernel, "--mode", mode]
        for name, size in (("--grid", case.grid), ("--block", case.block)):
            options += [name, ",".join(map(str, size))]
        for value in case.arguments:
            if isinstance(value, Floats):
                options += ["--arg", f"buf:{4 * value.count}"]
            else:
                options += ["--arg", f"u{8 * value.itemsize}:{value}"]
        report: Report = json.loads(subprocess.check_output(self.command + options))
        return report

    def in_kernel(self, case: Case) -> float:
        launch, (measured, _) = self.bind(case)
        readings = []
        for _ in range(11):
            launch()
            readings.append(int(measured.view("uint64")[0]))
        return statistics.median(readings)

    def do_bench(self, launch: Launch, mode: str) -> float:
        """Cold is `do_bench` as it comes. It has no warm mode, so for that its flush is replaced."""
        driver = triton.runtime.driver.active
        clear = driver.clear_cache if mode == "cold" else lambda _: self.prepare[mode]()
        with mock.patch.object(driver, "clear_cache", clear):
            return 1e6 * float(triton.testing.do_bench(launch, return_mode="median"))

    def cupti(self, case: Case, prepare: Launch) -> float:
        """CUPTI's kernel activity records, through PyTorch's profiler."""
        launch, _ = self.bind(case)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(CUPTI_LAUNCHES):
                prepare()
                launch()
            torch.cuda.synchronize()
        events = profile.profiler.kineto_results.events()
        # The profiler demangles, so a template's instance is known by the template's name.
        ours = [e for e in events if e.name() == case.kernel or e.name().startswith("void tiled<")]
        return float(statistics.median(e.duration_ns() for e in ours))


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] + ["---:"] * (len(header) - 1), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def micros(nanos: float, sign: str = "") -> str:
    return f"{nanos / 1000:{sign},.2f}"


def compare_spins(timers: Timers, reports: list[Report]) -> bool:
    """Whether every net time is within 0.25 µs or 0.5% of the kernel's own clock."""
    rows, on_target = [], True
    for case in SPINS:
        truth, report = timers.in_kernel(case), timers.gputick(case, "warm")
        reports.append(report)
        launch, _ = timers.bind(case)
        times = [report["net_ns"], *(timers.do_bench(launch, mode) for mode in ("warm", "cold"))]
        on_target &= abs(times[0] - truth) <= max(250, 0.005 * truth)
        errors = [micros(each - truth, "+") for each in times]
        rows.append([case.label, micros(truth), micros(times[0]), *errors])
    header = ["Spin", "In-kernel", "gputick net", "Its error"]
    print_table("Spin kernels, µs", [*header, "`do_bench` error, warm", "and cold"], rows)
    return on_target


def compare_kernels(timers: Timers, reports: list[Report]) -> None:
    rows: dict[str, list[list[str]]] = {"warm": [], "cold": []}
    nets = {}
    for mode, table in rows.items():
        for case in KERNELS:
            reports.append(report := timers.gputick(case, mode))
            nets[mode, case.label] = report["net_ns"]
            do_bench = timers.do_bench(timers.bind(case)[0], mode)
            table.append([case.label, *map(micros, (report["raw_ns"], do_bench, report["net_ns"]))])

    # CUPTI goes last, since it stays attached and slows later launches.
    driver = triton.runtime.driver.active
    cache = driver.get_empty_cache_for_benchmark()
    for mode, table in rows.items():
        header = ["Kernel", "gputick raw", "`do_bench`", "gputick net", "CUPTI", "CUPTI − net"]
        for case, row in zip(KERNELS, table, strict=True):
            cupti = timers.cupti(case, timers.prepare[mode])
            row += [micros(cupti), micros(cupti - nets[mode, case.label], "+")]
            if mode == "cold":
                row.append(micros(timers.cupti(case, lambda: driver.clear_cache(cache))))
        if mode == "cold":
            header.append("CUPTI after `do_bench`'s flush")
        print_table(f"Kernels, {mode}, µs", header, table)


def show_cuptis_own_cost(timers: Timers) -> None:
    """Tracing itself slows a kernel of very many blocks, as a pair of events shows."""
    case = vector_add(1 << 26)
    launch, _ = timers.bind(case)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
        traced = timers.do_bench(launch, "warm")
    print(f"\nWhile CUPTI traces, warm `do_bench` gives {micros(traced)} µs for {case.label}.")


def time_do_bench(timers: Timers) -> float:
    """The milliseconds that `do_bench` takes over a 10 µs kernel, once it has run before."""
    launch, _ = timers.bind(spin(10_000))
    timers.do_bench(launch, "cold")
    began = time.perf_counter()
    timers.do_bench(launch, "cold")
    return 1000 * (time.perf_counter() - began)


def compare_waits(reports: list[Report], do_bench_millis: float) -> bool:
    """Whether every kernel of up to 100 µs had a precise result within 25 ms."""
    short = [report for report in reports if report["net_ns"] <= 101_000]
    rows = []
    for mode in ("warm", "cold"):
        waits = [report["elapsed_ns"] / 1e6 for report in short if report["mode"] == mode]
        figures = (f"{pick(waits):.1f}" for pick in (min, statistics.median, max))
        rows.append([f"gputick, {mode}, {len(waits)} kernels", *figures])
    rows.append(["`do_bench`, a 10 µs spin", "", f"{do_bench_millis:.1f}", ""])
    title = "Time to a result for kernels of up to 100 µs, ms"
    print_table(title, ["Timer", "Least", "Median", "Most"], rows)
    return all(report["stop"] == "precise" and report["elapsed_ns"] <= 25e6 for report in short)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gputick", type=Path, help="the binary")
    parser.add_argument("--reports", type=Path, help="write gputick's reports to this JSON file")
    options = parser.parse_args()

    reports: list[Report] = []
    with tempfile.TemporaryDirectory() as folder:
        timers = Timers(options.gputick, compile_kernels(Path(folder)))
        print(
            f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}, Triton {triton.__version__}"
        )
        do_bench_millis = time_do_bench(timers)
        exact = compare_spins(timers, reports)
        compare_kernels(timers, reports)
        show_cuptis_own_cost(timers)
        quick = compare_waits(reports, do_bench_millis)
    if options.reports:
        options.reports.write_text(json.dumps(reports))
    print(f"\nSpins within 0.25 µs or 0.5%: {exact}. Precise within 25 ms: {quick}.")
    return 0 if exact and quick else 1


if __name__ == "__main__":
    sys.exit(main())
