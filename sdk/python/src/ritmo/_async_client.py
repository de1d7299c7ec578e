"""The client for asyncio."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self, TypeVar, cast

import grpc

from ._coordinators import Coordinator, Coordinators, Failover, Tls
from ._errors import RitmoError, UnavailableError
from ._exchange import Exchange, Grant
from ._jobs import (
    Event,
    Job,
    Message,
    Queued,
    enqueue_request,
    event_of,
    has_ended,
    job_of,
    queued_of,
)
from ._pacing import Answer, PacedCall, Pacing, Permit
from .v1.events_pb2 import FollowRequest
from .v1.events_pb2_grpc import EventsStub
from .v1.outbox_pb2 import GetRequest, WatchRequest
from .v1.outbox_pb2_grpc import OutboxStub
from .v1.permits_pb2 import AcquireRequest
from .v1.permits_pb2_grpc import PermitsStub

if TYPE_CHECKING:
    from .v1.events_pb2_grpc import EventsAsyncStub
    from .v1.outbox_pb2_grpc import OutboxAsyncStub
    from .v1.permits_pb2_grpc import PermitsAsyncStub

T = TypeVar("T")


def _events(coordinator: Coordinator) -> "EventsAsyncStub":
    return cast("EventsAsyncStub", EventsStub(coordinator.async_channel))


def _outbox(coordinator: Coordinator) -> "OutboxAsyncStub":
    return cast("OutboxAsyncStub", OutboxStub(coordinator.async_channel))


def _permits(coordinator: Coordinator) -> "PermitsAsyncStub":
    return cast("PermitsAsyncStub", PermitsStub(coordinator.async_channel))


class AsyncRitmo:
    """`Ritmo` for asyncio. Make one for each event loop."""

    def __init__(
        self,
        urls: str | Sequence[str] | None = None,
        *,
        api_key: str | None = None,
        tls: Tls | None = None,
    ) -> None:
        self._coordinators = Coordinators(urls, api_key, tls)
        self._exchange = Exchange(self._coordinators)

    async def pace(self, pacing: Pacing, attempt: Callable[[Permit], Awaitable[Answer[T]]]) -> T:
        """Paces any client. `attempt` makes one request, with no retry and no redirect."""
        call = PacedCall(pacing)
        throttled: Answer[T] | None = None
        while True:
            try:
                call.check_tries()
                permit = Permit(await self._ask(call.request, call.give_up), call)
            except RitmoError:
                # The provider's own words may show that no wait will help.
                if throttled:
                    return throttled.value
                raise
            try:
                permit._check()
                answer = await attempt(permit)
            except BaseException as error:
                self._exchange.report(permit._report())
                if not (permit._went_stale and isinstance(error, Exception)):
                    raise
                call.note_stale()
                continue
            if not await self._is_throttled(permit, answer) or call.is_late:
                return answer.value
            throttled = answer

    async def send(self, account: str, message: Message, *, batch: str = "") -> Queued:
        """Queues a message for an account, and returns once it is durable."""
        return (await self.send_many(account, [message], batch=batch))[0]

    async def send_many(
        self, account: str, messages: Iterable[Message], *, batch: str = ""
    ) -> list[Queued]:
        """Queues up to 1,000 messages, or none if one is invalid."""
        request, metadata = enqueue_request(account, messages, batch), self._coordinators.metadata()
        return queued_of(
            await self._call(lambda it: _outbox(it).Enqueue(request, metadata=metadata))
        )

    async def job(self, job_id: str) -> Job:
        """A job as it is now."""
        request, metadata = GetRequest(job_id=job_id), self._coordinators.metadata()
        return job_of(
            (await self._call(lambda it: _outbox(it).Get(request, metadata=metadata))).job
        )

    async def wait(self, job_id: str, *, timeout: float | None = None) -> Job:
        """Waits until a job is neither queued nor sending, or raises `TimeoutError`."""
        request, metadata = WatchRequest(job_id=job_id), self._coordinators.metadata()

        async def watch(coordinator: Coordinator) -> Job:
            updates = _outbox(coordinator).Watch(request, metadata=metadata)
            try:
                async for update in updates:
                    if has_ended(update.job):
                        return job_of(update.job)
            finally:
                updates.cancel()
            raise UnavailableError("the coordinator is stopping")

        async with asyncio.timeout(timeout):
            return await self._call(watch)

    async def events(self, account: str, *, after: str = "") -> AsyncIterator[Event]:
        """An account's events after a cursor, for ever: from the oldest, or with `now` the next."""
        request = FollowRequest(account=account, after=after)
        failover = Failover(self._coordinators)
        while True:
            events = _events(failover.next())
            pages = events.Follow(request, metadata=self._coordinators.metadata())
            try:
                async for page in pages:
                    request.after = page.cursor
                    failover.note_success()
                    for event in page.events:
                        yield event_of(event)
                raise UnavailableError("the coordinator is stopping")
            except (grpc.RpcError, UnavailableError) as failure:
                await asyncio.sleep(failover.pause_after(failure))
            finally:
                pages.cancel()

    async def close(self) -> None:
        """Delivers the last reports and disconnects. A process that exits normally need not."""
        await asyncio.to_thread(self._exchange.flush)
        for coordinator in self._coordinators.all:
            coordinator.close()
            await coordinator.close_async()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _writing(self, permit: Permit) -> None:
        """`Permit.writing` for a client that would close its connection if that raised."""
        if permit._needs_renewal:
            with suppress(RitmoError):
                self._exchange.report(permit._replace(await self._ask(*permit._call.renewal())))
        permit.writing()

    async def _call(self, attempt: Callable[[Coordinator], Awaitable[T]]) -> T:
        failover = Failover(self._coordinators)
        while True:
            try:
                return await attempt(failover.next())
            except (grpc.RpcError, UnavailableError) as failure:
                await asyncio.sleep(failover.pause_after(failure))

    async def _ask(self, request: AcquireRequest, give_up: float) -> Grant:
        async def ask(coordinator: Coordinator) -> Grant:
            asked = self._exchange.ask(coordinator, request, give_up)
            try:
                return await asyncio.wrap_future(asked)
            except BaseException:
                self._exchange.withdraw(asked)
                raise

        return await self._call(ask)

    async def _is_throttled(self, permit: Permit, answer: Answer[T]) -> bool:
        """Reports an answer. Only the coordinator knows how to read one."""
        report = permit._report(answer)
        if not permit.needs_body(answer.status):
            self._exchange.report(report)
            return False
        metadata = self._coordinators.metadata()
        try:
            told = await self._call(
                lambda it: _permits(it).Report(report.request(), metadata=metadata)
            )
            return told.throttled
        except RitmoError:
            return False
