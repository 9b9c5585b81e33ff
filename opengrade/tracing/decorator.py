"""Wrapping a function, coroutine or generator so that each call is a span.

The wrapper is of the same sort as the function, since web frameworks look at that.
"""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from functools import partial, wraps
from typing import Any, TypeGuard

from opengrade.tracing.block import Scope
from opengrade.tracing.record import UNSET
from opengrade.tracing.traced_call import Call, Capture, signature_of


def traced(function: Any, begin: Callable[[], Scope], capture: Capture) -> Any:
    """`begin` starts a step, and gives the scope in which it is the current one."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(traced(function.__func__, begin, capture))
    signature = signature_of(function, capture.redact)

    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        call = Call(begin(), capture)
        call.add_input(signature, args, kwargs)
        return call

    body = function if inspect.isroutine(function) else getattr(function, "func", function.__call__)
    wrap = next(wrap for fits, wrap in _WRAPPERS if fits(body))
    return wraps(function)(wrap(function, start))


def _wrap_function(function: Any, start: Callable[..., Call]) -> Any:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = start(args, kwargs)
        try:
            with call:
                result = function(*args, **kwargs)
        except BaseException as error:
            call.end(UNSET, error)
            raise
        if inspect.iscoroutine(result):
            return _wrap_coroutine(lambda: result, lambda *_: call)()
        return _returned(call, result)

    return wrapper


def _wrap_coroutine(function: Any, start: Callable[..., Call]) -> Any:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = start(args, kwargs)
        try:
            with call:
                result = await function(*args, **kwargs)
        except BaseException as error:
            call.end(UNSET, error)
            raise
        return _returned(call, result)

    return wrapper


def _returned(call: Call, result: Any) -> Any:
    """A call that hands on a stream ends when the stream does."""
    if _is_unread(result):
        return _stream(call, result)
    if inspect.isasyncgen(result):
        return _wrap_async_generator(lambda: result, lambda *_: call)()
    if not _follow_body(call, result):
        call.end(result)
    return result


def _follow_body(call: Call, response: Any) -> bool:
    """Keep the call current while a web framework reads the stream in its response, if it has one.

    The chunks may be framed as events, so they are not taken as the output.
    """
    fields = getattr(response, "__dict__", {})
    if inspect.isasyncgen(body := fields.get("body_iterator")):  # Starlette, FastAPI
        response.body_iterator = _wrap_async_generator(lambda: body, lambda *_: call)()
    elif "_status_code" in fields and _is_unread(body := fields.get("response")):  # Flask
        response.response = _stream(call, body)
    else:
        return False
    call.add_output(response)
    return True


def _is_unread(value: Any) -> TypeGuard[Generator[Any, Any, Any]]:
    return inspect.isgenerator(value) and inspect.getgeneratorstate(value) == inspect.GEN_CREATED


def _wrap_generator(function: Any, start: Callable[..., Call]) -> Any:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        stream = function(*args, **kwargs)
        return (yield from _stream(start(args, kwargs), stream))

    return wrapper


def _stream(call: Call, stream: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    resume: Callable[[], Any] = stream.__next__
    failure = None
    try:
        while True:
            with call:
                chunk = resume()
            call.add_chunk(chunk)
            try:
                resume = partial(stream.send, (yield chunk))
            except BaseException as thrown:  # a close too: the generator decides what it means
                resume = partial(stream.throw, thrown)
    except StopIteration as stop:
        return stop.value
    except BaseException as error:
        failure = error
        raise
    finally:
        call.end_stream(failure)


def _wrap_async_generator(function: Any, start: Callable[..., Call]) -> Any:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        stream = function(*args, **kwargs)
        call, resume, failure = start(args, kwargs), stream.__anext__, None
        try:
            while True:
                with call:
                    chunk = await resume()
                call.add_chunk(chunk)
                try:
                    resume = partial(stream.asend, (yield chunk))
                except GeneratorExit:
                    with call:
                        await stream.aclose()
                    raise
                except BaseException as thrown:
                    resume = partial(stream.athrow, thrown)
        except StopAsyncIteration:
            return
        except BaseException as error:
            failure = error
            raise
        finally:
            call.end_stream(failure)

    return wrapper


_WRAPPERS: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
    (inspect.isasyncgenfunction, _wrap_async_generator),
    (inspect.isgeneratorfunction, _wrap_generator),
    (inspect.iscoroutinefunction, _wrap_coroutine),
    (callable, _wrap_function),
]
