"""Other libraries' streams, through stand-ins that have the same attributes."""

import gc
import sys
import weakref
from types import SimpleNamespace
from typing import Any

import pytest

import gputick
from gputick import Profiler, Stream


class Foreign:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.stream.handle


@pytest.mark.parametrize("kind", ["handle", "protocol", "torch", "cupy"])
def test_each_kind_of_stream_is_timed(
    kind: str, driver_stream: Stream, fake_torch: Any, monkeypatch: pytest.MonkeyPatch
) -> None:
    runtime = SimpleNamespace(is_hip=bool(fake_torch.version.hip))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    fake_torch.current = driver_stream.handle
    foreign = {
        "handle": driver_stream.handle,
        "protocol": Foreign(driver_stream),
        "torch": fake_torch.cuda.current_stream(),
        "cupy": SimpleNamespace(ptr=driver_stream.handle, device_id=0),
    }
    profiler = Profiler()
    with profiler.track("main", foreign[kind]).span("work"):
        driver_stream.spin(2e-3)
    [record] = profiler.wait(60)
    assert record.duration_ns > 1_900_000


def test_a_track_keeps_its_stream_alive_and_no_longer(driver_stream: Stream) -> None:
    foreign = Foreign(driver_stream)
    alive = weakref.ref(foreign)
    track = Profiler().track("main", foreign)
    del foreign
    gc.collect()
    assert alive() is not None
    del track
    gc.collect()
    assert alive() is None


def test_a_profilers_span_follows_the_current_stream(
    driver_stream: Stream, fake_torch: Any, profiler: Profiler
) -> None:
    with profiler.span("step"):
        fake_torch.current = driver_stream.handle
        with profiler.span("copy"):
            driver_stream.spin(2e-3)
    records = {record.label: record for record in profiler.wait(60)}
    assert records["step"].track == "default stream"
    assert records["copy"].track == f"stream {driver_stream.handle:#x}"
    assert records["copy"].parent == records["step"].id
    assert records["copy"].duration_ns > 1_900_000


def test_a_profilers_span_without_pytorch_says_what_to_use(
    profiler: Profiler, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    with pytest.raises(gputick.NoDeviceError, match=r"Profiler\.track"), profiler.span("step"):
        pass
    with Profiler(sampling="off").span("step") as span:
        assert span.id is None


@pytest.mark.parametrize("stream", ["cuda", True, 1.5, object()])
def test_what_is_no_stream_is_refused(profiler: Profiler, stream: object) -> None:
    with pytest.raises(TypeError, match="a stream must be"):
        profiler.track("main", stream)


def test_a_device_that_is_not_there_is_named() -> None:
    with pytest.raises(gputick.NoDeviceError, match="mock:9"):
        gputick.device("mock:9")
