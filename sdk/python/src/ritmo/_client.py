"""The client for code that blocks."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Self, TypeVar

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

T = TypeVar("T")


class Ritmo:
    """A handle on a fleet of coordinators. Make one for the process, and share it among threads.

    `urls` and `api_key` default to `RITMO_COORDINATOR__URLS` and `RITMO_CLIENT__API_KEY`.
    It connects on first use, and that must come after any fork.
    """

    def __init__(
        self,
        urls: str | Sequence[str] | None = None,
        *,
        api_key: str | None = None,
        tls: Tls | None = None,
    ) -> None:
        self._coordinators = Coordinators(urls, api_key, tls)
        self._exchange = Exchange(self._coordinators)

    def pace(self, pacing: Pacing, attempt: Callable[[Permit], Answer[T]]) -> T:
        """Paces any client. `attempt` makes one request, with no retry and no redirect.

        It runs again only after a stale permit, or an answer that asks for a wait.
        """
        call = PacedCall(pacing)
        throttled: Answer[T] | None = None
        while True:
            try:
                call.check_tries()
                permit = Permit(self._ask(call.request, call.give_up), call)
            except RitmoError:
                # The provider's own words may show that no wait will help.
                if throttled:
                    return throttled.value
                raise
            try:
                permit._check()
                answer = attempt(permit)
            except BaseException as error:
                self._exchange.report(permit._report())
                if not (permit._went_stale and isinstance(error, Exception)):
                    raise
                call.note_stale()
                continue
            if not self._is_throttled(permit, answer) or call.is_late:
                return answer.value
            throttled = answer

    def send(self, account: str, message: Message, *, batch: str = "") -> Queued:
        """Queues a message for an account, and returns once it is durable."""
        return self.send_many(account, [message], batch=batch)[0]

    def send_many(
        self, account: str, messages: Iterable[Message], *, batch: str = ""
    ) -> list[Queued]:
        """Queues up to 1,000 messages, or none if one is invalid."""
        request, metadata = enqueue_request(account, messages, batch), self._coordinators.metadata()
        return queued_of(
            self._call(lambda it: OutboxStub(it.channel).Enqueue(request, metadata=metadata))
        )

    def job(self, job_id: str) -> Job:
        """A job as it is now."""
        request, metadata = GetRequest(job_id=job_id), self._coordinators.metadata()
        return job_of(
            self._call(lambda it: OutboxStub(it.channel).Get(request, metadata=metadata)).job
        )

    def wait(self, job_id: str, *, timeout: float | None = None) -> Job:
        """Waits until a job is neither queued nor sending, or raises `TimeoutError`."""
        request, metadata = WatchRequest(job_id=job_id), self._coordinators.metadata()
        give_up = None if timeout is None else time.monotonic() + timeout

        def watch(coordinator: Coordinator) -> Job:
            left = give_up and max(0, give_up - time.monotonic())
            try:
                outbox = OutboxStub(coordinator.channel)
                for update in outbox.Watch(request, metadata=metadata, timeout=left):
                    if has_ended(update.job):
                        return job_of(update.job)
            except grpc.RpcError:
                if give_up and time.monotonic() >= give_up:
                    raise TimeoutError("the job has not ended") from None
                raise
            raise UnavailableError("the coordinator is stopping")

        return self._call(watch)

    def events(self, account: str, *, after: str = "") -> Iterator[Event]:
        """An account's events after a cursor, for ever: from the oldest, or with `now` the next."""
        request = FollowRequest(account=account, after=after)
        failover = Failover(self._coordinators)
        while True:
            events = EventsStub(failover.next().channel)
            pages = events.Follow(request, metadata=self._coordinators.metadata())
            try:
                for page in pages:
                    request.after = page.cursor
                    failover.note_success()
                    yield from map(event_of, page.events)
                raise UnavailableError("the coordinator is stopping")
            except (grpc.RpcError, UnavailableError) as failure:
                time.sleep(failover.pause_after(failure))
            finally:
                pages.cancel()

    def close(self) -> None:
        """Delivers the last reports and disconnects. A process that exits normally need not."""
        self._exchange.flush()
        for coordinator in self._coordinators.all:
            coordinator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _writing(self, permit: Permit) -> None:
        """`Permit.writing` for a client that would close its connection if that raised."""
        if permit._needs_renewal:
            with suppress(RitmoError):
                self._exchange.report(permit._replace(self._ask(*permit._call.renewal())))
        permit.writing()

    def _call(self, attempt: Callable[[Coordinator], T]) -> T:
        failover = Failover(self._coordinators)
        while True:
            try:
                return attempt(failover.next())
            except (grpc.RpcError, UnavailableError) as failure:
                time.sleep(failover.pause_after(failure))

    def _ask(self, request: AcquireRequest, give_up: float) -> Grant:
        def ask(coordinator: Coordinator) -> Grant:
            asked = self._exchange.ask(coordinator, request, give_up)
            try:
                return asked.result()
            except BaseException:
                self._exchange.withdraw(asked)
                raise

        return self._call(ask)

    def _is_throttled(self, permit: Permit, answer: Answer[T]) -> bool:
        """Reports an answer. Only the coordinator knows how to read one."""
        report = permit._report(answer)
        if not permit.needs_body(answer.status):
            self._exchange.report(report)
            return False
        metadata = self._coordinators.metadata()
        try:
            return self._call(
                lambda it: PermitsStub(it.channel).Report(report.request(), metadata=metadata)
            ).throttled
        except RitmoError:
            return False
