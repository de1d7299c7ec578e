"""The client for code that blocks, and the one for asyncio."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Self, TypeVar

from ._calls import Calls
from ._coordinators import Coordinators, Tls
from ._jobs import Event, Job, Message, Queued
from ._pacing import Answer, Pacing, Permit
from ._waiting import Blocking, Suspending, Waiting, finish

T = TypeVar("T")


class _Client:
    _waiting: Waiting

    def __init__(
        self,
        urls: str | Sequence[str] | None = None,
        *,
        api_key: str | None = None,
        tls: Tls | None = None,
    ) -> None:
        """`urls` and `api_key` default to `RITMO_COORDINATOR__URLS` and `RITMO_CLIENT__API_KEY`."""
        self._calls = Calls(Coordinators(urls, api_key, tls), self._waiting)


class Ritmo(_Client):
    """A handle on a fleet of coordinators. Make one for the process, and share it among threads.

    It connects on first use, and that must come after any fork.
    """

    _waiting = Blocking()

    def pace(self, pacing: Pacing, attempt: Callable[[Permit], Answer[T]]) -> T:
        """Paces any client. `attempt` makes one request, with no retry and no redirect.

        It runs again only after a stale permit, or an answer that asks for a wait.
        """

        async def blocking(permit: Permit) -> Answer[T]:
            return attempt(permit)

        try:
            return finish(self._calls.pace(pacing, blocking))
        finally:
            self._calls.exchange.await_last_report()

    def send(self, account: str, message: Message, *, batch: str = "") -> Queued:
        """Queues a message for an account, and returns once it is durable."""
        return self.send_many(account, [message], batch=batch)[0]

    def send_many(
        self, account: str, messages: Iterable[Message], *, batch: str = ""
    ) -> list[Queued]:
        """Queues up to 1,000 messages, or none if one is invalid."""
        return finish(self._calls.send_many(account, messages, batch))

    def job(self, job_id: str) -> Job:
        """A job as it is now."""
        return finish(self._calls.job(job_id))

    def wait(self, job_id: str, *, timeout: float | None = None) -> Job:
        """Waits until a job is neither queued nor sending, or raises `TimeoutError`."""
        return finish(self._calls.wait(job_id, timeout))

    def events(self, account: str, *, after: str = "") -> Iterator[Event]:
        """An account's events after a cursor, for ever: from the oldest, or with `now` the next."""
        with closing(self._calls.follow(account, after)) as pages:
            while True:
                yield from finish(pages.events())

    def close(self) -> None:
        """Delivers the last reports and ends all calls. A process that exits normally need not."""
        self._calls.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _writing(self, permit: Permit) -> None:
        finish(self._calls.writing(permit))


class AsyncRitmo(_Client):
    """`Ritmo` for asyncio, with the same methods. One serves any number of event loops."""

    _waiting = Suspending()

    async def pace(self, pacing: Pacing, attempt: Callable[[Permit], Awaitable[Answer[T]]]) -> T:
        return await self._calls.pace(pacing, attempt)

    async def send(self, account: str, message: Message, *, batch: str = "") -> Queued:
        return (await self.send_many(account, [message], batch=batch))[0]

    async def send_many(
        self, account: str, messages: Iterable[Message], *, batch: str = ""
    ) -> list[Queued]:
        return await self._calls.send_many(account, messages, batch)

    async def job(self, job_id: str) -> Job:
        return await self._calls.job(job_id)

    async def wait(self, job_id: str, *, timeout: float | None = None) -> Job:
        return await self._calls.wait(job_id, timeout)

    async def events(self, account: str, *, after: str = "") -> AsyncIterator[Event]:
        with closing(self._calls.follow(account, after)) as pages:
            while True:
                for event in await pages.events():
                    yield event

    async def close(self) -> None:
        await asyncio.to_thread(self._calls.close)
        for coordinator in self._calls.coordinators.all:
            await coordinator.close_for(asyncio.get_running_loop())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
