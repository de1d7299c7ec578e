"""Every call of a client, for threads and event loops alike."""

import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing, suppress
from typing import Any, TypeVar

import grpc

from ._coordinators import Coordinator, Coordinators, Failover, is_forked
from ._errors import RitmoError, UnavailableError
from ._exchange import Exchange, Grant
from ._input import text_of
from ._jobs import Event, Job, Message, Queued, enqueue_request, event_of, has_ended, job_of
from ._pacing import Answer, PacedCall, Pacing, Permit
from ._waiting import Waiting
from .v1.events_pb2 import FollowRequest
from .v1.events_pb2_grpc import EventsStub
from .v1.outbox_pb2 import GetRequest, WatchRequest
from .v1.outbox_pb2_grpc import OutboxStub
from .v1.permits_pb2 import AcquireRequest
from .v1.permits_pb2_grpc import PermitsStub

T = TypeVar("T")
R = TypeVar("R")


class Calls:
    def __init__(self, coordinators: Coordinators, waiting: Waiting) -> None:
        self.coordinators, self.waiting = coordinators, waiting
        self.exchange = Exchange(coordinators)

    async def pace(self, pacing: Pacing, attempt: Callable[[Permit], Awaitable[Answer[T]]]) -> T:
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
                self.exchange.report(permit._report())
                if not (permit._went_stale and isinstance(error, Exception)):
                    raise
                call.note_stale()
                continue
            if not await self._is_throttled(permit, answer) or call.is_late:
                return answer.value
            throttled = answer

    async def writing(self, permit: Permit) -> None:
        """`Permit.writing` for a client that would close its connection if that raised."""
        if permit._needs_renewal:
            with suppress(RitmoError):
                self.exchange.report(permit._replace(await self._ask(*permit._call.renewal())))
        permit.writing()

    async def send_many(
        self, account: str, messages: Iterable[Message], batch: str
    ) -> list[Queued]:
        request = enqueue_request(account, messages, batch)
        response = await self._unary(lambda channel: OutboxStub(channel).Enqueue, request)
        return [Queued(job.job_id, job.already_there) for job in response.jobs]

    async def job(self, job_id: str) -> Job:
        request = GetRequest(job_id=text_of("job_id", job_id))
        return job_of((await self._unary(lambda channel: OutboxStub(channel).Get, request)).job)

    async def wait(self, job_id: str, timeout: float | None) -> Job:
        request = WatchRequest(job_id=text_of("job_id", job_id))
        watch = Responses(self, lambda channel: OutboxStub(channel).Watch, request, timeout)
        with closing(watch):
            while not has_ended(job := (await watch.next()).job):
                pass
        return job_of(job)

    def follow(self, account: str, after: str) -> "EventPages":
        request = FollowRequest(account=text_of("account", account), after=text_of("after", after))
        return EventPages(self, lambda channel: EventsStub(channel).Follow, request)

    def close(self) -> None:
        self.coordinators.is_closed = True
        if is_forked():
            return
        self.exchange.flush()
        for coordinator in self.coordinators.all:
            coordinator.close()

    async def anywhere(self, attempt: Callable[[Coordinator], Awaitable[T]]) -> T:
        """Runs `attempt` on one coordinator after another, until one of them is available."""
        failover = Failover(self.coordinators)
        while True:
            try:
                return await attempt(failover.next())
            except (grpc.RpcError, UnavailableError) as failure:
                await self.waiting.sleep(failover.pause_after(failure))

    async def _unary(
        self, method: Callable[[grpc.Channel], "grpc.UnaryUnaryMultiCallable[R, T]"], request: R
    ) -> T:
        metadata = self.coordinators.metadata()
        return await self.anywhere(
            lambda it: self.waiting.reply(method(it.channel), request, metadata)
        )

    async def _ask(self, request: AcquireRequest, give_up: float) -> Grant:
        async def ask(coordinator: Coordinator) -> Grant:
            asked = self.exchange.ask(coordinator, request, give_up)
            try:
                return await self.waiting.result(asked)
            except BaseException:
                self.exchange.withdraw(asked)
                raise

        return await self.anywhere(ask)

    async def _is_throttled(self, permit: Permit, answer: Answer[T]) -> bool:
        """Reports an answer. Only the coordinator knows how to read one."""
        report = permit._report(answer)
        if not permit.needs_body(answer.status):
            self.exchange.report(report)
            return False
        metadata = self.coordinators.metadata()
        try:
            told = await self.anywhere(
                lambda it: self.waiting.reply(
                    PermitsStub(it.channel).Report, report.request(), metadata
                )
            )
        except RitmoError:
            return False
        return told.throttled


class Responses:
    """The responses of a stream, which is opened again whenever it breaks or ends."""

    def __init__(
        self, calls: Calls, method: Callable[[Any], Any], request: Any, timeout: float | None = None
    ) -> None:
        self._calls, self._method, self._request = calls, method, request
        self._give_up = None if timeout is None else time.monotonic() + timeout
        self._stream: Any = None

    async def next(self) -> Any:
        return await self._calls.anywhere(self._read)

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.cancel()

    async def _read(self, coordinator: Coordinator) -> Any:
        waiting = self._calls.waiting
        if self._stream is None:
            left = self._give_up and max(0, self._give_up - time.monotonic())
            metadata = self._calls.coordinators.metadata()
            method = self._method(waiting.channel(coordinator))
            self._stream = method(self._request, metadata=metadata, timeout=left)
        try:
            if response := await waiting.read(self._stream):
                return response
            raise UnavailableError("the coordinator is stopping")
        except (grpc.RpcError, UnavailableError):
            self.close()
            if self._give_up and time.monotonic() >= self._give_up:
                raise TimeoutError("the job has not ended") from None
            raise


class EventPages(Responses):
    async def events(self) -> Iterable[Event]:
        page = await self.next()
        self._request.after = page.cursor
        return map(event_of, page.events)
