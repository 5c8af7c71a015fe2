"""Spans as decorators."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from ._native import Span


def decorate(function: Callable[..., Any], new_span: Callable[[], Span]) -> Any:
    """Puts each run of `function` in a span. A generator's or coroutine's lasts until it ends."""

    def plain(*args: Any, **kwargs: Any) -> Any:
        with new_span():
            return function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with new_span():
            return (yield from function(*args, **kwargs))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with new_span():
            return await function(*args, **kwargs)

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        # There is no `yield from` here, so what is sent or thrown in is passed on by hand.
        with new_span():
            inner = function(*args, **kwargs)
            step = inner.asend(None)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    step = inner.asend((yield item))
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    step = inner.athrow(error)

    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(function.__func__, new_span))
    if not callable(function):
        raise TypeError(f"a span decorates a function, not {type(function).__name__}")
    if inspect.isgeneratorfunction(function):
        return functools.wraps(function)(generator)
    if inspect.iscoroutinefunction(function):
        return functools.wraps(function)(coroutine)
    if inspect.isasyncgenfunction(function):
        return functools.wraps(function)(async_generator)
    return functools.wraps(function)(plain)
