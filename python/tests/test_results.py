import json
import queue
import sys
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import pytest

import gputick
from gputick import Profiler, Record, Stream, Track


def steps(track: Track, stream: Stream, *seconds: float) -> None:
    for length in seconds:
        with track.span("step"), track.span("<gemm>"):
            stream.spin(length)


def test_a_snapshot_is_a_table_and_rows(track: Track, stream: Stream, profiler: Profiler) -> None:
    steps(track, stream, 1e-4, 2e-4)
    total = sum(it.duration_ns for it in profiler.wait(60) if it.label == "<gemm>")
    snapshot = profiler.snapshot_since_last()
    row = snapshot.row("main", "<gemm>")
    assert (row["count"], row["total_ns"], row["total_basis"]) == (2, total, "exact")
    assert [(it["label"], it["depth"]) for it in snapshot.paths] == [("step", 0), ("<gemm>", 1)]
    assert "<gemm>" in str(snapshot)
    assert "<gemm>" in snapshot.tree()
    assert "&lt;gemm&gt;" in snapshot._repr_html_()
    assert not any(row["count"] for row in profiler.snapshot_since_last().rows)
    with pytest.raises(KeyError):
        snapshot.row("main", "absent")


def test_a_snapshot_goes_into_pandas(track: Track, stream: Stream, profiler: Profiler) -> None:
    pytest.importorskip("pandas")
    assert profiler.snapshot().to_pandas()["total_ns"].empty
    steps(track, stream, 1e-4, 2e-4)
    total = sum(it.duration_ns for it in profiler.wait(60))
    frame = profiler.snapshot().to_pandas()
    assert sorted(frame["label"]) == ["<gemm>", "step"]
    assert frame["total_ns"].sum() == total


def test_each_sink_gets_each_record_once(stream: Stream) -> None:
    early: list[Record] = []
    late: list[Record] = []
    with Profiler() as profiler:
        profiler.add_sink(early.extend)
        track = profiler.track("main", stream)
        profiler.add_sink(late.extend, interval=60)
        steps(track, stream, *[1e-5] * 50)
        profiler.wait(60)
        steps(track, stream, *[1e-5] * 50)
    assert len({it.id for it in early}) == len(early) == len(late) == 200


def test_a_sinks_exception_is_reported_and_the_sink_goes_on(
    track: Track, stream: Stream, profiler: Profiler, monkeypatch: pytest.MonkeyPatch
) -> None:
    reports: queue.Queue[BaseException] = queue.Queue()
    monkeypatch.setattr(sys, "unraisablehook", lambda report: reports.put(report.exc_value))
    profiler.add_sink(lambda _: 1 / 0, interval=1e-3)
    for _ in range(2):
        with track.span("step"):
            pass
        stream.synchronize()
        assert isinstance(reports.get(timeout=60), ZeroDivisionError)


def test_closing_warns_of_spans_that_it_could_not_wait_for(mock_stream: Stream) -> None:
    profiler = Profiler()
    profiler.add_sink(print, interval=60)
    steps(profiler.track("main", mock_stream), mock_stream, 3600)
    with pytest.warns(RuntimeWarning, match="2 spans"):
        profiler.close(0.01)


def test_a_trace_holds_recent_records(stream: Stream, tmp_path: Path) -> None:
    profiler = Profiler(keep_recent=600)
    steps(profiler.track("main", stream), stream, 1e-4)
    profiler.wait(60)
    with gputick.TraceWriter(tmp_path / "run.pftrace") as trace:
        trace.write(profiler.recent())
    assert b"<gemm>" in (tmp_path / "run.pftrace").read_bytes()
    with pytest.raises(ValueError, match="closed"):
        trace.write([])
    with pytest.raises(FileNotFoundError, match="absent"):
        gputick.TraceWriter(tmp_path / "absent" / "run.pftrace")


def test_pytorchs_trace_is_moved_to_gputicks_clock(tmp_path: Path) -> None:
    ours, theirs, both = (tmp_path / name for name in ("a.pftrace", "b.json", "both.zip"))
    gputick.TraceWriter(ours).close()
    before, wall, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
    trace = {"baseTimeNanoseconds": wall - 5_000, "traceEvents": [{"ts": 5}, {"ph": "M"}]}
    theirs.write_text(json.dumps(trace))
    gputick.merge_traces(ours, theirs, both)
    with zipfile.ZipFile(both) as merged:
        assert merged.read("gputick.pftrace") == ours.read_bytes()
        moved = json.loads(merged.read("torch.json"))["traceEvents"][0]["ts"] * 1e3
    assert before - 100_000 < moved < after + 100_000


def test_the_flight_recorder_calls_a_function_with_the_culprit(mock_stream: Stream) -> None:
    incidents: list[gputick.Incident] = []
    recorder = gputick.FlightRecorder({"step": 5e-3}, incidents.append)
    with Profiler(flight_recorder=recorder) as profiler:
        steps(profiler.track("main", mock_stream), mock_stream, 1e-3, 8e-3)
    assert len(profiler.collect()) == 4
    [incident] = incidents
    [culprit] = incident.culprits
    assert (culprit.label, round(culprit.duration_ns / 1e6)) == ("step", 8)
    assert len(incident.records) == 4


def test_the_flight_recorder_writes_a_trace(mock_stream: Stream, tmp_path: Path) -> None:
    with Profiler(flight_recorder=gputick.FlightRecorder({"step": 5e-3}, tmp_path)) as profiler:
        steps(profiler.track("main", mock_stream), mock_stream, 8e-3)
        profiler.wait(60)
    [dump] = tmp_path.glob("*.pftrace")
    assert b"<gemm>" in dump.read_bytes()


def test_the_environment_sets_sampling(run_program: Callable[..., str]) -> None:
    program = """
        for profiler in profiler, gputick.Profiler(ignore_environment=True):
            with profiler.track("main", stream).span("step"):
                pass
            print(len(profiler.wait(60)))
    """
    assert run_program(program, GPUTICK_SAMPLING="off").split() == ["0", "1"]


def test_the_environment_sets_a_flight_recorder(
    run_program: Callable[..., str], tmp_path: Path
) -> None:
    program = """
        with profiler.track("main", stream).span("step"):
            stream.spin(8e-3)
        stream.synchronize()
    """
    run_program(program, GPUTICK_RECORDER=f"step>5ms,folder={tmp_path}")
    assert any(b"step" in dump.read_bytes() for dump in tmp_path.glob("*.pftrace"))


@pytest.mark.parametrize("variable", ["GPUTICK_SAMPLING", "GPUTICK_RECORDER"])
def test_a_bad_variable_is_named_at_once(variable: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv(variable, "sometimes")
    with pytest.raises(gputick.InvalidArgumentError, match=variable):
        Profiler()


def test_rows_have_the_same_columns_whatever_was_timed(stream: Stream) -> None:
    columns = set()
    for sampling in "all", "rate:0.000001":
        profiler = Profiler(sampling=sampling, seed=1)
        steps(profiler.track("main", stream), stream, 1e-4)
        profiler.wait(60)
        columns |= {tuple(row) for row in profiler.snapshot().rows}
    assert len(columns) == 1


def test_a_function_that_would_never_run_is_refused(profiler: Profiler, stream: Stream) -> None:
    async def later(*_: object) -> None:
        pass

    for take in profiler.add_sink, lambda it: gputick.FlightRecorder({"step": 1}, it):
        with pytest.raises(TypeError, match="not async"):
            take(later)
    with pytest.raises(TypeError, match="not async"):
        gputick.bench(later, stream=stream)


def test_dropping_a_profiler_closes_it(stream: Stream, tmp_path: Path) -> None:
    got: list[Record] = []
    profilers = [Profiler(flight_recorder=gputick.FlightRecorder({"step": 5e-3}, tmp_path))]
    profilers.append(Profiler())
    profilers[1].add_sink(got.extend, interval=60)
    while profilers:
        steps(profilers.pop().track("main", stream), stream, 50e-3)
    assert (len(got), len(list(tmp_path.glob("*.pftrace")))) == (2, 1)
