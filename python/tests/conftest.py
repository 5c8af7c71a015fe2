"""The tests run on the device that GPUTICK_BACKEND names, or else on the mock."""

import contextlib
import os
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import pytest

import gputick

BACKEND = os.environ.get("GPUTICK_BACKEND", "mock")


@pytest.fixture
def stream() -> gputick.Stream:
    return gputick.device(BACKEND).context().create_stream()


@pytest.fixture
def mock_stream() -> gputick.Stream:
    """For figures that must be exact."""
    return gputick.device("mock").context().create_stream()


@pytest.fixture
def driver_stream(stream: gputick.Stream) -> gputick.Stream:
    if BACKEND == "mock":
        pytest.skip("needs a GPU or the simulated driver")
    return stream


@pytest.fixture
def profiler() -> Iterator[gputick.Profiler]:
    with gputick.Profiler() as profiler:
        yield profiler


@pytest.fixture
def track(profiler: gputick.Profiler, stream: gputick.Stream) -> gputick.Track:
    return profiler.track("main", stream)


@pytest.fixture
def parents(profiler: gputick.Profiler) -> Callable[[], dict[str, str | None]]:
    """Gives the label of each span's parent, by the span's label."""

    def read() -> dict[str, str | None]:
        records = profiler.wait(60)
        labels = {record.id: record.label for record in records}
        return {it.label: it.parent and labels.get(it.parent, "(not timed)") for it in records}

    return read


@pytest.fixture
def run_program() -> Callable[..., str]:
    """The output of a program that has a `stream` and a `profiler`. It must end cleanly."""

    def run(program: str, **environment: str) -> str:
        start = (
            "import gputick, os, sys\n"
            f"stream = gputick.device({BACKEND!r}).context().create_stream()\n"
            "profiler = gputick.Profiler()\n"
        )
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c"]
        done = subprocess.run(
            [*command, start + textwrap.dedent(program)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


@pytest.fixture
def fake_torch(driver_stream: gputick.Stream, monkeypatch: pytest.MonkeyPatch) -> Any:
    """What gputick uses of PyTorch. Its current stream is the handle in `current`."""
    torch = SimpleNamespace(current=0, version=SimpleNamespace(hip=None))
    if BACKEND.startswith("hip"):
        torch.version.hip = "6.3"
    torch.cuda = SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: True,
        device=lambda _: contextlib.nullcontext(),
        init=lambda: None,
        _is_in_bad_fork=lambda: False,
        device_count=lambda: 2,
        current_device=lambda: 0,
        current_stream=lambda: SimpleNamespace(
            cuda_stream=torch.current, device=SimpleNamespace(index=0)
        ),
    )
    torch._C = SimpleNamespace(
        _cuda_getDevice=lambda: 0, _cuda_getCurrentRawStream=lambda _: torch.current
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    return torch
