"""Checks `gputick bench` as an autotuner and as a regression check, and prints tables.

It needs an NVIDIA GPU, nvcc, CuPy, PyTorch and Triton. It exits with 1 if gputick misses a target.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

import numpy
import torch
from compare import Case, Floats, Report, Timers, compile_kernels, micros, print_table

TILES = (4, 8, 16, 24, 32)
WORKS = (1, 2, 3, 4)
RUNS = 20

MATRICES = [
    *("--kernel=tiled<{tile}, {work}>", "--block={tile},{tile}"),
    "--grid={n/tile/work},{n/tile/work}",
    *["--arg=buf:{4*n*n}"] * 3,
    "--arg=u32:{n}",
]
CONFIGURATIONS = [
    f"--vary={name}={','.join(map(str, values))}"
    for name, values in (("tile", TILES), ("work", WORKS))
]


def bench(timers: Timers, *options: str, **environment: str) -> Report:
    """The command's report. A failed check, with its status of 3, has one too."""
    command = [*timers.command, *options]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, env=os.environ | environment, check=False
    )
    if done.returncode != 3:
        done.check_returncode()
    report: Report = json.loads(done.stdout)
    return report


def rank(timers: Timers, sides: str, *options: str) -> list[list[Report]]:
    report = bench(timers, *MATRICES, *CONFIGURATIONS, f"--size=n={sides}", *options)
    return [ranking["candidates"] for ranking in report["rankings"]]


def race_keeps_the_winner(timers: Timers) -> bool:
    """Whether the race finds the same winner as full precision."""
    raced, full = (rank(timers, "2048", *options)[0][0] for options in ([], ["--no-race"]))
    rows = [
        [label, f"{time['elapsed_ns'] / 1e6:,.0f}", time["name"], micros(time["net_ns"])]
        for label, time in (("race", raced["measurement"]), ("full precision", full["measurement"]))
    ]
    print_table(
        "20 configurations at 2,048²", ["Method", "Took, ms", "Winner", "Its time, µs"], rows
    )
    return bool(raced["name"] == full["name"])


def tiled(side: int, tile: int, work: int) -> Case:
    matrix, blocks = Floats(side * side), -(-side // (tile * work))
    arguments = (matrix, matrix, matrix, numpy.uint32(side))
    symbol = f"_Z5tiledILi{tile}ELi{work}EEvPKfS1_Pfj"
    return Case(f"tile={tile} work={work} ", symbol, (blocks, blocks), (tile, tile), arguments)


def winners_are_cuptis(timers: Timers) -> bool:
    """Whether each winner is within 1% of the fastest by CUPTI's times."""
    sides, rows, on_target = (128, 256, 512), [], True
    for side, (winner, *_) in zip(sides, rank(timers, ",".join(map(str, sides))), strict=True):
        cases = (tiled(side, tile, work) for tile, work in product(TILES, WORKS))
        cupti = {case.label: timers.cupti(case, timers.prepare["warm"]) for case in cases}
        ours = next(label for label in cupti if label in winner["name"])
        theirs = min(cupti, key=cupti.__getitem__)
        on_target &= cupti[ours] <= 1.01 * cupti[theirs]
        took = f"{winner['measurement']['elapsed_ns'] / 1e6:.0f}"
        rows.append([f"{side}²", took, ours, micros(cupti[ours]), theirs, micros(cupti[theirs])])
    header = ["Size", "Took, ms", "gputick's winner", "By CUPTI, µs", "CUPTI's winner", "µs"]
    print_table("Winners", header, rows)
    return on_target


def baseline_holds(timers: Timers, saved: Path) -> bool:
    """Whether separate runs give no false alarm, and each catches a slower kernel.

    The kernel is a spin. Its slower twin takes 5% or 0.5 µs longer, whichever is more.
    """
    lengths = (2_000, 10_000, 100_000, 1_000_000)
    slower = [length + max(length // 20, 500) for length in lengths]

    def spins(*options: str) -> Report:
        sizes = f"--size=nanos={','.join(map(str, [*lengths, *slower]))}"
        launch = ("--kernel=spin", "--grid=1", "--block=1", "--arg=zeros:8", "--arg=u64:{nanos}")
        return bench(timers, sizes, *launch, *options)

    spins(f"--save={saved}")
    # Each slower twin is held to the time of its original.
    baseline = json.loads(saved.read_text())
    originals, twins = baseline["results"][: len(lengths)], baseline["results"][len(lengths) :]
    for original, twin in zip(originals, twins, strict=True):
        twin.update(original, name=twin["name"])
    saved.write_text(json.dumps(baseline))

    runs = [spins(f"--baseline={saved}")["baseline"]["results"] for _ in range(RUNS)]
    rows, on_target = [], True
    for index, results in enumerate(zip(*runs, strict=True)):
        changes = Counter(result["change"] for result in results)
        on_target &= changes["same" if index < len(lengths) else "slower"] == RUNS
        times = [result["net_ns"] for result in results]
        figures = map(micros, (results[0]["saved_ns"], min(times), max(times)))
        rows.append([results[0]["name"], *figures, str(dict(changes))])
    print_table(
        f"{RUNS} runs against a baseline, µs",
        ["Kernel", "Saved", "Least", "Most", "Verdicts"],
        rows,
    )
    return on_target


def names_the_cause(timers: Timers) -> bool:
    """Whether blocking launches, and another process on the GPU, each get their warning."""
    options = (*MATRICES, "--vary=tile=16", "--vary=work=1", "--size=n=2048", "--time-limit=200ms")

    def warnings(**environment: str) -> str:
        time = bench(timers, *options, **environment)["rankings"][0]["candidates"][0]["measurement"]
        print(f"{micros(time['net_ns'])} µs, {time['stop']}: {time['warnings']}")
        return " ".join(time["warnings"])

    print()
    alone, blocking = warnings(), warnings(CUDA_LAUNCH_BLOCKING="1")
    # This process keeps the GPU busy for some seconds.
    matrix = torch.ones(8192, 8192, device="cuda")
    for _ in range(200):
        torch.mm(matrix, matrix)
    shared = warnings()
    torch.cuda.synchronize()
    return not alone and "CUDA_LAUNCH_BLOCKING" in blocking and "another process" in shared


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gputick", type=Path, help="the binary")
    gputick = parser.parse_args().gputick
    with tempfile.TemporaryDirectory() as folder:
        timers = Timers(gputick, compile_kernels(Path(folder)))
        print(torch.cuda.get_device_name())
        targets = {
            "The race keeps the winner": race_keeps_the_winner(timers),
            "Causes are named": names_the_cause(timers),
            "Winners are CUPTI's": winners_are_cuptis(timers),
            "The baseline holds": baseline_holds(timers, Path(folder, "baseline.json")),
        }
    print("", *(f"{target}: {is_met}." for target, is_met in targets.items()), sep="\n")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
