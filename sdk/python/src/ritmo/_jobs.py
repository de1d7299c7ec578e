"""The outbox's messages, jobs and events as plain values."""

import json
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from typing import Literal, cast

from google.protobuf.timestamp_pb2 import Timestamp

from ._errors import InvalidError
from ._input import text_of
from ._words import Priority, wire_priority, word
from .v1 import events_pb2, job_pb2, outbox_pb2

JobState = Literal["queued", "sending", "sent", "failed", "unknown", "cancelled", "expired"]


@dataclass(frozen=True)
class Message:
    """One WhatsApp message. It needs `text`, `media_url` or `extra`."""

    to: str = field(repr=False)
    """A number with its country code, or a group."""
    text: str = field(default="", repr=False)
    _: KW_ONLY
    media_url: str = field(default="", repr=False)
    key: str = ""
    """One key gives one job, so a call with a key is safe to repeat."""
    priority: Priority = "normal"
    not_before: datetime | None = None
    expires_at: datetime | None = None
    extra: Mapping[str, object] | None = field(default=None, repr=False)
    """The provider's own fields, merged into the request's body."""


@dataclass(frozen=True)
class Queued:
    """A message is durable."""

    id: str
    already_there: bool
    """Its key already had this job."""


@dataclass(frozen=True)
class Job:
    id: str
    account: str
    batch: str
    key: str
    to: str = field(repr=False)
    text: str = field(repr=False)
    state: JobState
    message_id: str | None
    """This, the HTTP status and the error code are the provider's, from the latest attempt."""
    status: int | None
    code: str | None
    created_at: datetime | None
    updated_at: datetime | None
    delivered_at: datetime | None
    """This and the next two come from the provider's receipts."""
    read_at: datetime | None
    undeliverable_at: datetime | None


@dataclass(frozen=True)
class Event:
    cursor: str
    """Give it as `after` to go on from here."""
    type: str
    """Such as `job.sent`, `job.failed` or `account.halted`."""
    timestamp: datetime | None
    account: str
    job_id: str | None
    job: Job | None
    """The job as it is now, unless it has gone."""
    reason: str | None
    """Why the account was halted."""
    missed: int
    """How many events before this one had passed the retention unread."""


def _datetime_of(time: Timestamp) -> datetime | None:
    return time.ToDatetime(UTC) if time.seconds else None


def _timestamp_of(name: str, time: datetime | None) -> Timestamp | None:
    if time is None:
        return None
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise InvalidError(f"{name}: must be a datetime with a time zone")
    stamp = Timestamp()
    stamp.FromDatetime(time)
    return stamp


def _json_of(extra: Mapping[str, object] | None) -> str:
    try:
        return json.dumps(dict(extra)) if extra else ""
    except (TypeError, ValueError):
        raise InvalidError("extra: must be a mapping of JSON values") from None


def enqueue_request(
    account: str, messages: Iterable[Message], batch: str
) -> outbox_pb2.EnqueueRequest:
    """A message with no key gets a random one, so that failing over never queues it twice."""
    request = outbox_pb2.EnqueueRequest(
        account=text_of("account", account), batch=text_of("batch", batch)
    )
    for message in messages:
        request.messages.add(
            to=text_of("to", message.to),
            text=text_of("text", message.text),
            media_url=text_of("media_url", message.media_url),
            key=text_of("key", message.key) or uuid.uuid4().hex,
            priority=wire_priority(message.priority),
            not_before=_timestamp_of("not_before", message.not_before),
            expires_at=_timestamp_of("expires_at", message.expires_at),
            extra_json=_json_of(message.extra),
        )
    return request


def has_ended(job: job_pb2.Job) -> bool:
    return job.state not in (job_pb2.JOB_STATE_QUEUED, job_pb2.JOB_STATE_SENDING)


def job_of(job: job_pb2.Job) -> Job:
    latest = job.attempts[-1] if job.attempts else job_pb2.Attempt()
    return Job(
        id=job.id,
        account=job.account,
        batch=job.batch,
        key=job.message.key,
        to=job.message.to,
        text=job.message.text,
        state=cast(JobState, word(job_pb2.JobState.DESCRIPTOR, job.state)),
        message_id=latest.message_id or None,
        status=latest.status or None,
        code=latest.code or None,
        created_at=_datetime_of(job.created_at),
        updated_at=_datetime_of(job.updated_at),
        delivered_at=_datetime_of(job.delivered_at),
        read_at=_datetime_of(job.read_at),
        undeliverable_at=_datetime_of(job.undeliverable_at),
    )


def event_of(event: events_pb2.Event) -> Event:
    return Event(
        cursor=event.cursor,
        type=word(events_pb2.EventType.DESCRIPTOR, event.type).replace("_", ".", 1),
        timestamp=_datetime_of(event.timestamp),
        account=event.account,
        job_id=event.job_id or None,
        job=job_of(event.job) if event.HasField("job") else None,
        reason=event.reason or None,
        missed=event.missed,
    )
