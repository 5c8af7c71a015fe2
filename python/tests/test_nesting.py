import asyncio
import contextlib
import gc
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from gputick import Profiler, Stream, Track

Parents = Callable[[], dict[str, str | None]]


def leaf(track: Track, label: str) -> None:
    with track.span(label):
        pass


def test_threads_nest_apart(track: Track, parents: Parents) -> None:
    all_open = threading.Barrier(4)

    def work(name: str) -> None:
        with track.span(name):
            all_open.wait(60)
            leaf(track, f"in {name}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))
    assert parents() == dict.fromkeys("abcd") | {f"in {name}": name for name in "abcd"}


def test_spans_nest_across_tracks_but_not_across_profilers(
    track: Track, profiler: Profiler, stream: Stream, parents: Parents
) -> None:
    with track.span("step"), Profiler().track("other", stream).span("foreign"):
        leaf(profiler.track("copies", stream), "copy")
    assert parents() == {"step": None, "copy": "step"}


def test_a_generators_span_holds_only_its_own_code(track: Track, parents: Parents) -> None:
    def tokens(name: str) -> Iterator[None]:
        with track.span(name):
            yield
            leaf(track, f"resumed {name}")
            yield

    first, second = tokens("first"), tokens("second")
    with track.span("request"):
        next(first)
        next(second)
        with track.span("consumer"):
            list(first)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(list, second).result()
    leaf(track, "after")
    assert parents() == {
        "request": None,
        "first": "request",
        "second": "request",
        "consumer": "request",
        "resumed first": "first",
        "resumed second": "second",
        "after": None,
    }


def test_a_generator_that_is_dropped_abandons_its_span(track: Track, profiler: Profiler) -> None:
    def tokens() -> Iterator[None]:
        with track.span("decode"):
            yield

    next(tokens())
    track.span("never left").__enter__()
    gc.collect()
    leaf(track, "after")
    assert [(it.label, it.parent) for it in profiler.wait(60)] == [("after", None)]
    assert profiler.counts()["abandoned"] == 2


def test_tasks_nest_apart_under_the_span_that_made_them(track: Track, parents: Parents) -> None:
    async def serve(name: str) -> None:
        with track.span(name):
            await asyncio.sleep(0)
            leaf(track, f"in {name}")
            await asyncio.to_thread(leaf, track, f"for {name}")

    async def main() -> None:
        stranger = asyncio.create_task(serve("c"))
        with track.span("batch"):
            await asyncio.gather(serve("a"), serve("b"), stranger)
            background = asyncio.create_task(serve("d"))
        await background

    with track.span("program"):
        asyncio.run(main())
    outer = {"program": None, "batch": "program", "a": "batch", "b": "batch"}
    inner = {f"{where} {name}": name for name in "abcd" for where in ("in", "for")}
    assert parents() == outer | {"c": "program", "d": "program"} | inner


def test_an_async_generators_span_does_not_leak(track: Track, parents: Parents) -> None:
    async def tokens() -> AsyncIterator[None]:
        with track.span("decode"):
            yield
            leaf(track, "step")

    async def main() -> None:
        async for _ in tokens():
            leaf(track, "send")

    asyncio.run(main())
    assert parents() == {"decode": None, "step": "decode", "send": None}


def test_a_wrapped_span_covers_the_block_that_uses_the_wrapper(
    track: Track, parents: Parents
) -> None:
    @contextlib.contextmanager
    def timed(label: str) -> Iterator[None]:
        with track.span(label):
            yield

    @contextlib.asynccontextmanager
    async def timed_async(label: str) -> AsyncIterator[None]:
        with timed(label):
            yield

    async def serve(name: str) -> None:
        async with timed_async(name):
            with contextlib.ExitStack() as stack:
                stack.enter_context(track.span(f"stacked {name}"))
                await asyncio.sleep(0)
                leaf(track, f"in {name}")

    async def main() -> None:
        await asyncio.gather(serve("a"), serve("b"))

    with timed("program"):
        asyncio.run(main())
    expected: dict[str, str | None] = {"program": None}
    for name in "ab":
        expected |= {name: "program", f"stacked {name}": name, f"in {name}": f"stacked {name}"}
    assert parents() == expected
