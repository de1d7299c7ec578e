"""Carries all asks and reports of a client over one stream, for threads and event loops alike.

Callers put theirs in the stream's queue, and gRPC's thread takes whatever is there. So batches grow
with the load, and no timer delays a lone ask.
"""

import atexit
import itertools
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass

import grpc

from ._coordinators import Coordinator, Coordinators, is_forked, traceparent
from ._errors import RefusedError, RitmoError, UnavailableError, closed, error_of
from ._words import word
from .v1 import permits_pb2 as wire
from .v1.permits_pb2_grpc import PermitsStub

# A stream takes no new work after this long, so that new coordinators get their share.
_LIFE = 30.0
# The most asks, and the most reports, in one message.
_BATCH = 256
_FLUSH_WITHIN = 5.0
_WRITTEN_WITHIN = 0.25
_CODES = {code.value[0]: code for code in grpc.StatusCode}


@dataclass(slots=True)
class Grant:
    """Times are those of `time.monotonic`."""

    id: str
    stale_at: float
    success_may_throttle: bool


@dataclass(slots=True)
class Report:
    """A report whose moments become ages only as it is sent."""

    fields: wire.ReportRequest
    written_at: float | None
    ended_at: float
    is_resent: bool = False

    @classmethod
    def unused(cls, permit_id: str) -> "Report":
        return cls(wire.ReportRequest(permit_id=permit_id, unused=True), None, time.monotonic())

    def request(self) -> wire.ReportRequest:
        now = time.monotonic()
        self.fields.answered_seconds_ago = now - self.ended_at
        if self.written_at is not None:
            self.fields.written_seconds_ago = now - self.written_at
        return self.fields


class Ask(Future[Grant]):
    """One wait for a permit."""

    def __init__(self, stream: "_Stream", number: int) -> None:
        super().__init__()
        self.stream, self.number, self.asked_at = stream, number, time.monotonic()


class _Stream:
    def __init__(self, exchange: "Exchange", coordinator: Coordinator) -> None:
        self.coordinator, self.retires_at = coordinator, time.monotonic() + _LIFE
        self.open: dict[int, Ask] = {}
        self.asks: list[wire.Ask] = []
        self.reports: list[Report] = []
        self.cancels: list[int] = []
        self.news = threading.Condition(exchange.lock)
        self.all_written = threading.Event()
        self.thread = threading.Thread(target=self._carry, name="ritmo", daemon=True)
        self._exchange = exchange
        # These may not have been read if the stream breaks.
        self._latest: deque[Report] = deque(maxlen=_BATCH)
        self._has_ended = False

    def _requests(self) -> Iterator[wire.ExchangeRequest]:
        while True:
            with self.news:
                while not (self.asks or self.reports or self.cancels):
                    self.all_written.set()
                    left = self.retires_at - time.monotonic()
                    if left <= 0 and not self.open:
                        self._has_ended = True
                        return
                    self.news.wait(left if left > 0 else None)
                asks, self.asks = self.asks[:_BATCH], self.asks[_BATCH:]
                reports, self.reports = self.reports[:_BATCH], self.reports[_BATCH:]
                cancels, self.cancels = ([], self.cancels) if self.asks else (self.cancels, [])
                self._latest += reports
            told = [report.request() for report in reports]
            yield wire.ExchangeRequest(asks=asks, reports=told, cancels=cancels)

    def _carry(self) -> None:
        coordinators = self._exchange.coordinators
        error: RitmoError = UnavailableError("the coordinator is stopping")
        try:
            permits = PermitsStub(self.coordinator.channel)
            for response in permits.Exchange(self._requests(), metadata=coordinators.credentials):
                with self.news:
                    answered = [(it, self.open.pop(it.id, None)) for it in response.answers]
                    if self.retires_at <= time.monotonic():
                        self.news.notify()
                for answer, ask in answered:
                    self._settle(answer, ask)
            is_clean = self._has_ended
        except grpc.RpcError as failure:
            error, is_clean = error_of(failure.code(), failure.details()), False
        except ValueError:
            error, is_clean = closed(), False
        with self.news:
            waiting, doubted = list(self.open.values()), [*self._latest, *self.reports]
            self.retires_at, self.open, self.asks, self.reports = 0, {}, [], []
            self.news.notify()
            self.all_written.set()
        if not is_clean and isinstance(error, UnavailableError):
            coordinators.leave(self.coordinator)
            for report in doubted:
                if not report.is_resent:
                    report.is_resent = True
                    self._exchange.report(report)
        for ask in waiting:
            if ask.set_running_or_notify_cancel():
                ask.set_exception(type(error)(*error.args))

    def _settle(self, answer: wire.Answer, ask: Ask | None) -> None:
        permit, refusal = answer.permit, answer.refusal
        if not (ask and ask.set_running_or_notify_cancel()):
            if permit.id:
                self._exchange.report(Report.unused(permit.id))
        elif permit.id:
            life = permit.waited_seconds + permit.fresh_seconds
            ask.set_result(Grant(permit.id, ask.asked_at + life, permit.success_may_throttle))
        elif _CODES[refusal.code] == grpc.StatusCode.RESOURCE_EXHAUSTED:
            reason = word(wire.Cause.DESCRIPTOR, refusal.cause)
            ask.set_exception(RefusedError(refusal.message, refusal.retry_seconds, reason))
        else:
            ask.set_exception(error_of(_CODES[refusal.code], refusal.message))


class Exchange:
    def __init__(self, coordinators: Coordinators) -> None:
        self.coordinators, self.lock = coordinators, threading.Lock()
        self._numbers = itertools.count(1)
        self._streams: list[_Stream] = []
        _exchanges.add(self)

    def ask(self, coordinator: Coordinator, request: wire.AcquireRequest, give_up: float) -> Ask:
        asked = wire.Ask(id=next(self._numbers), request=request, traceparent=traceparent())
        asked.request.max_wait_seconds = max(0, give_up - time.monotonic())
        with self.lock:
            stream = self._stream_to(coordinator)
            ask = stream.open[asked.id] = Ask(stream, asked.id)
            stream.asks.append(asked)
        return ask

    def withdraw(self, ask: Ask) -> None:
        """Cancels the ask of a caller that has gone, or frees the permit that it had just got."""
        with self.lock:
            if ask.stream.open.pop(ask.number, None):
                ask.stream.cancels.append(ask.number)
                ask.stream.news.notify()
        if not ask.cancel() and not ask.exception():
            self.report(Report.unused(ask.result().id))

    def report(self, report: Report) -> None:
        """A report that is lost only holds its slot for longer, so nobody is told."""
        with self.lock:
            stream = self._stream_to(self.coordinators.current)
            stream.reports.append(report)
            stream.all_written.clear()

    def await_last_report(self) -> None:
        """Unless other callers wait, this may be a process that is about to end by `os._exit`.

        RQ's do so after every job, and a report that is lost holds its slot for seconds.
        """
        for stream in self._streams[-1:]:
            if not stream.open:
                stream.all_written.wait(_WRITTEN_WITHIN)

    def flush(self) -> None:
        """Waits for the end of the streams, which a coordinator gives once it has read all."""
        give_up = time.monotonic() + _FLUSH_WITHIN
        while time.monotonic() < give_up:
            with self.lock:
                streams = [it for it in self._streams if it.thread.is_alive()]
                for stream in streams:
                    stream.retires_at = 0
                    stream.cancels += stream.open
                    waiting, stream.open = stream.open, {}
                    stream.news.notify()
                    for ask in waiting.values():
                        if ask.set_running_or_notify_cancel():
                            ask.set_exception(closed())
            if not streams:
                return
            streams[0].thread.join(give_up - time.monotonic())

    def _stream_to(self, coordinator: Coordinator) -> _Stream:
        """The stream for new work, which is woken for that. Call it with the lock held."""
        newest = self._streams[-1] if self._streams else None
        if (
            not newest
            or newest.coordinator is not coordinator
            or newest.retires_at <= time.monotonic()
        ):
            newest = _Stream(self, coordinator)
            self._streams = [*(it for it in self._streams if it.thread.is_alive()), newest]
            newest.thread.start()
        newest.news.notify()
        return newest


_exchanges: weakref.WeakSet[Exchange] = weakref.WeakSet()


@atexit.register
def _flush_all() -> None:
    for exchange in [] if is_forked() else list(_exchanges):
        exchange.flush()
