"""The two ways to wait, which are all that `Ritmo` and `AsyncRitmo` differ in.

Every call is written once, as a coroutine. Under `Blocking` it never suspends, so `finish` runs it
to its end with no event loop.
"""

import asyncio
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import grpc

from ._coordinators import Coordinator, Metadata
from ._errors import closed

T = TypeVar("T")
R = TypeVar("R")


class Waiting(Protocol):
    async def sleep(self, seconds: float) -> None: ...

    async def result(self, future: Future[T]) -> T: ...

    async def reply(
        self, method: "grpc.UnaryUnaryMultiCallable[R, T]", request: R, metadata: Metadata
    ) -> T: ...

    def channel(self, coordinator: Coordinator) -> Any:
        """The channel of the streams that `read` takes."""

    async def read(self, stream: Any) -> Any:
        """A stream's next response, or something false at its end."""


def finish(call: Coroutine[Any, Any, T]) -> T:
    try:
        call.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking call was suspended")


class Blocking:
    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251 (no event loop runs this)

    async def result(self, future: Future[T]) -> T:
        return future.result()

    async def reply(
        self, method: "grpc.UnaryUnaryMultiCallable[R, T]", request: R, metadata: Metadata
    ) -> T:
        return method(request, metadata=metadata)

    def channel(self, coordinator: Coordinator) -> Any:
        return coordinator.channel

    async def read(self, stream: Any) -> Any:
        return next(stream, None)


class Suspending:
    """Only streams belong to an event loop, so one client serves any number of loops."""

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def result(self, future: Future[T]) -> T:
        return await asyncio.wrap_future(future)

    async def reply(
        self, method: "grpc.UnaryUnaryMultiCallable[R, T]", request: R, metadata: Metadata
    ) -> T:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            # The loop of a caller that has left may be closed.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(ended.set)

        call = method.future(request, metadata=metadata)
        call.add_done_callback(wake)
        await ended.wait()
        return call.result()

    def channel(self, coordinator: Coordinator) -> Any:
        return coordinator.channel_of(asyncio.get_running_loop())

    async def read(self, stream: Any) -> Any:
        try:
            return await stream.read()
        except asyncio.CancelledError:
            # This is also how gRPC ends the streams of a channel that is closed.
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise closed() from None
