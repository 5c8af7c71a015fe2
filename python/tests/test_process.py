"""gputick as a guest in a process: import, Ctrl-C, fork and exit."""

import subprocess
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

import pytest

import gputick

Run = Callable[..., str]


def test_importing_and_making_a_profiler_loads_no_driver_and_starts_no_thread() -> None:
    program = """
import gputick, os, sys
gputick.Profiler().snapshot()
libraries = open("/proc/self/maps").read()
assert not any(name in libraries for name in ("libcuda", "libamdhip", "gputick_simulated"))
assert len(os.listdir("/proc/self/task")) == 1 and not {"torch", "numpy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_exit_gives_the_sinks_what_is_pending(run_program: Run) -> None:
    program = """
        profiler.add_sink(lambda records: print(*(it.label for it in records)), interval=60)
        track = profiler.track("main", stream)
        for _ in range(100):
            with track.span("step"):
                stream.spin(1e-3)
    """
    assert run_program(program).split() == ["step"] * 100


def test_exit_is_clean_with_open_spans_and_busy_daemons(run_program: Run) -> None:
    program = """
        import threading
        track, busy = profiler.track("main", stream), threading.Event()
        def serve():
            while True:
                with track.span("step"):
                    stream.spin(1e-4)
                profiler.wait(60)
                busy.set()
        def tokens():
            with track.span("never ends"):
                yield
        next(suspended := tokens())
        threading.Thread(target=serve, daemon=True).start()
        busy.wait()
    """
    assert run_program(program) == ""


def test_a_forked_child_times_nothing_and_leaves_its_parent_alone(run_program: Run) -> None:
    program = """
        import signal
        got = []
        profiler.add_sink(got.extend, interval=1e-3)
        track = profiler.track("main", stream)
        for _ in range(20):
            with track.span("parent"):
                stream.spin(1e-4)
                if os.fork() == 0:
                    signal.alarm(60)
                    with track.span("child"):
                        pass
                    assert profiler.collect() == []
                    try:
                        stream.spin(0)
                    except gputick.ForkedError:
                        sys.exit(0)
                    sys.exit(1)
            assert os.wait()[1] == 0
        profiler.close(60)
        print(*(it.label for it in got))
    """
    assert run_program(program).split() == ["parent"] * 20


@pytest.mark.parametrize(
    "call",
    [
        "profiler.wait()",
        "stream.synchronize()",
        "profiler.close(600)",
        "gputick.bench(lambda: stream.spin(5), stream=stream)",
    ],
)
def test_a_blocking_call_lets_threads_run_and_answers_ctrl_c(
    run_program: Run, driver_stream: gputick.Stream, call: str
) -> None:
    program = f"""
        import signal, threading
        profiler.add_sink(print)
        with profiler.track("main", stream).span("slow"):
            stream.spin(200)
        try:
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            {call}
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        os._exit(0)
    """
    assert run_program(program) == "interrupted\n"


def test_the_command_is_installed() -> None:
    command = Path(sysconfig.get_path("scripts"), "gputick")
    run = subprocess.run([command, "--version"], capture_output=True, text=True, timeout=120)
    assert run.stdout.split() == ["gputick", gputick.__version__]
    assert subprocess.run([command, "nonsense"], capture_output=True, timeout=120).returncode == 2


@pytest.mark.parametrize(
    "start",
    [
        "profiler.add_sink(for_ever, interval=1e-3)",
        "Thread(target=lambda: gputick.bench(for_ever, stream=stream), daemon=True).start()",
    ],
)
def test_exit_is_clean_while_gputick_is_calling_the_program(run_program: Run, start: str) -> None:
    program = f"""
        import time, warnings
        from threading import Event, Thread
        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)
        def for_ever(*_):
            while True:
                called.set()
                time.sleep(1e-3)
        called, sys.slow_exit = Event(), SlowExit()
        {start}
        with profiler.track("main", stream).span("step"):
            pass
        stream.synchronize()
        called.wait()
        warnings.simplefilter("ignore")
        profiler.close(0)
    """
    assert run_program(program) == ""


def test_a_profiler_that_was_unused_before_a_fork_feeds_the_childs_sinks(run_program: Run) -> None:
    program = """
        profiler.add_sink(lambda records: print(records[0].label))
        if os.fork() == 0:
            stream = gputick.device("mock").context().create_stream()
            with profiler.track("main", stream).span("child"):
                pass
            sys.exit()
        assert os.wait()[1] == 0
    """
    assert run_program(program) == "child\n"
