"""Ritmo's Python SDK. `ritmo.httpx` and `ritmo.requests` pace those libraries."""

from ._client import AsyncRitmo, Ritmo
from ._coordinators import Tls
from ._errors import (
    ConflictError,
    DeniedError,
    FullError,
    InvalidError,
    NotFoundError,
    RefusedError,
    RitmoError,
    UnavailableError,
)
from ._jobs import Event, Job, JobState, Message, Queued
from ._pacing import Answer, Pacing, Permit
from ._words import Priority

__all__ = [
    "Answer",
    "AsyncRitmo",
    "ConflictError",
    "DeniedError",
    "Event",
    "FullError",
    "InvalidError",
    "Job",
    "JobState",
    "Message",
    "NotFoundError",
    "Pacing",
    "Permit",
    "Priority",
    "Queued",
    "RefusedError",
    "Ritmo",
    "RitmoError",
    "Tls",
    "UnavailableError",
]
