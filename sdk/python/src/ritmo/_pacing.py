"""One paced call: its permits, its reports, and when it may go again."""

import hashlib
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Generic, Protocol, TypeVar

from ._errors import InvalidError, RefusedError, RitmoError
from ._exchange import Grant, Report
from ._input import text_of
from ._words import Priority, wire_priority
from .v1 import permits_pb2 as wire

T = TypeVar("T")

# How much of a body a coordinator reads.
BODY_BYTES = 4096
# Permits that may go stale once the wait is used up.
_LATE_TRIES = 3
# The headers that a coordinator reads in every answer. In one that may be throttled, a provider's
# rules may name any.
_REPORTED = re.compile(r"date|age|retry-after|(x-)?rate-?limit.*", re.IGNORECASE)
# These can hold a token or a session, and so never go to a coordinator.
_PRIVATE = re.compile(r"authorization|(content-)?location|link|set-cookie", re.IGNORECASE)


@dataclass(frozen=True)
class Pacing:
    """Whose budget the requests spend, and how they wait."""

    provider: str
    token: str | None = field(repr=False)
    """With no `Bearer`. Only its SHA-256 leaves the process. `None` is for requests with none."""
    _: KW_ONLY
    budget: str = ""
    """A name that joins tokens which the provider counts together."""
    priority: Priority = "normal"
    max_wait: float = 30
    """The longest wait for permits, in seconds, over all tries. The most is 3600."""
    cost: int = 1
    """How many requests the provider counts each one as."""
    instance: str | None = None
    """The instance that the requests are for, where the provider counts each by itself."""
    scopes: Mapping[str, str | int | None] = field(default_factory=dict, repr=False)
    """The request's key in each of the provider's scopes, such as `{"chat": recipient}`."""

    def __post_init__(self) -> None:
        token = text_of("token", self.token).strip()
        if self.token is not None and not token:
            raise InvalidError("token: is missing")
        # It would be another budget than the one that the rest of the fleet spends.
        if token.lower().startswith("bearer "):
            raise InvalidError("token: must be given without `Bearer`")
        if not (isinstance(self.max_wait, int | float) and 0 <= self.max_wait <= 3600):
            raise InvalidError("max_wait: must be from 0 to 3600 seconds")
        if not (isinstance(self.cost, int) and 1 <= self.cost < 2**32):
            raise InvalidError("cost: must be a whole number from 1")
        wire_priority(self.priority)

    @cached_property
    def _request(self) -> wire.AcquireRequest:
        instance = None if self.instance is None else text_of("instance", self.instance)
        budget = wire.Budget(provider=text_of("provider", self.provider), instance=instance)
        token = text_of("token", self.token).strip()
        fingerprint = token and hashlib.sha256(token.encode()).hexdigest()
        if self.budget:
            budget.name, budget.for_token_fingerprint = text_of("budget", self.budget), fingerprint
        elif fingerprint:
            budget.token_fingerprint = fingerprint
        else:
            budget.anonymous = True
        priority = wire_priority(self.priority)
        scopes = {name: text_of(f"scopes.{name}", key) for name, key in self.scopes.items()}
        return wire.AcquireRequest(
            budget=budget, priority=priority, cost=self.cost, scopes=scopes, will_report=True
        )


def pacing_of(request: T, pacing: Pacing | Callable[[T], Pacing]) -> Pacing:
    return pacing if isinstance(pacing, Pacing) else pacing(request)


def unless_failed(response: T | Exception) -> T:
    """An answer whose body breaks off is reported all the same, and its error is raised after."""
    if isinstance(response, Exception):
        raise response
    return response


class _HasItems(Protocol):
    def items(self) -> Iterable[tuple[str, str]]: ...


@dataclass(slots=True)
class Answer(Generic[T]):
    """The provider's answer to one request."""

    value: T
    """What the paced call returns."""
    status: int
    headers: Iterable[tuple[str, str]] | _HasItems = ()
    """Pairs, or a mapping of any library."""
    body: bytes = b""
    """It is looked at only if `Permit.needs_body` says so."""


class Permit:
    """Leave to make one request now. A client that cannot tell when it writes calls no method."""

    def __init__(self, grant: Grant, call: "PacedCall") -> None:
        self._grant, self._call = grant, call
        self._may_be_written, self._went_stale = True, False
        self._written_at: float | None = None

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() < self._grant.stale_at

    def needs_body(self, status: int) -> bool:
        """Whether an answer with this status may be a refusal that only its body explains."""
        return status >= 400 or self._grant.success_may_throttle

    def connecting(self) -> None:
        """Promises that nothing is written before `writing`, so a failure frees the permit."""
        self._may_be_written = self._written_at is not None

    def writing(self) -> None:
        """Call it just before the first byte. If it raises, write nothing and let that pass."""
        if self._written_at is None:
            self._check()
            self._written_at, self._may_be_written = time.monotonic(), True

    @property
    def _needs_renewal(self) -> bool:
        return self._written_at is None and not self.is_fresh

    def _replace(self, grant: Grant) -> Report:
        stale, self._grant = self._grant, grant
        return Report.unused(stale.id)

    def _check(self) -> None:
        self._went_stale = not self.is_fresh
        if self._went_stale:
            raise RitmoError("the permit went stale")

    def _report(self, answer: Answer[T] | None = None) -> Report:
        fields = wire.ReportRequest(permit_id=self._grant.id)
        if answer:
            fields.status = answer.status
            headers = answer.headers
            for name, value in headers.items() if hasattr(headers, "items") else headers:
                is_plain = len(value) <= 1024 and value.isascii() and len(fields.headers) < 128
                is_read = _REPORTED.fullmatch(name) or self.needs_body(answer.status)
                if is_plain and is_read and not _PRIVATE.fullmatch(name):
                    fields.headers.add(name=name, value=value)
            if self.needs_body(answer.status):
                fields.body = answer.body[:BODY_BYTES]
        elif self._may_be_written and not self._went_stale:
            fields.no_answer = True
        else:
            fields.unused = True
        return Report(fields, self._written_at, time.monotonic())


class PacedCall:
    """The wait of one call, over all its tries."""

    def __init__(self, pacing: Pacing) -> None:
        self.request, self.give_up = pacing._request, time.monotonic() + pacing.max_wait
        self._late_tries = 0

    @property
    def is_late(self) -> bool:
        return time.monotonic() >= self.give_up

    def note_stale(self) -> None:
        self._late_tries += self.is_late

    def check_tries(self) -> None:
        if self._late_tries > _LATE_TRIES:
            raise RefusedError("every permit went stale before the request could be written")

    def renewal(self) -> tuple[wire.AcquireRequest, float]:
        """The ask of a call whose handshake outlasted its permit, and when to give that up.

        It has had its turn, and holds a connection that the server will not keep open for long.
        """
        request = wire.AcquireRequest()
        request.CopyFrom(self.request)
        request.priority = wire.PRIORITY_URGENT
        return request, time.monotonic() + 2
