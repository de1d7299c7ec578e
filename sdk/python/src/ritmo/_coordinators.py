"""The connections to the coordinators, and the one way in which every call fails over."""

import json
import os
import random
import time
import weakref
from asyncio import AbstractEventLoop
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import grpc
from opentelemetry import trace

from ._errors import InvalidError, RitmoError, UnavailableError, closed, error_of

Metadata = tuple[tuple[str, str], ...]

# How long a call goes on trying while no coordinator serves it. It outlasts a restart.
_PATIENCE = 5.0
_ROUND_GAP = 0.1
_CHANNEL = [
    # A name may stand for many coordinators, and each new call takes the next.
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Despite its name, this is the limit on connecting.
    ("grpc.min_reconnect_backoff_ms", 2000),
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 2000),
    ("grpc.http2.ping_timeout_ms", 2000),
    ("grpc.http2.max_pings_without_data", 0),
]


@dataclass(frozen=True)
class Tls:
    """PEM texts: the roots to trust, and a client certificate with its key."""

    ca: bytes | None = None
    cert: bytes | None = None
    key: bytes | None = field(default=None, repr=False)


def traceparent() -> str:
    """The W3C `traceparent` of the current OpenTelemetry span, or nothing."""
    span = trace.get_current_span().get_span_context()
    if not span.is_valid:
        return ""
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags & 1:02x}"


class Coordinator:
    """One of the configured URLs. It connects on first use, so it can be made before a fork."""

    def __init__(self, url: str, tls: Tls | None) -> None:
        try:
            parts = urlsplit(url.strip())
            port = {"http": 80, "https": 443}[parts.scheme] if parts.port is None else parts.port
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError
        except (KeyError, ValueError):
            raise InvalidError("urls: each must look like http://host:7420") from None
        if tls and parts.scheme != "https":
            raise InvalidError("urls: must start with https:// when TLS is set up")
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        self._target = f"dns:///{host}:{port}"
        self._tls = (tls or Tls()) if parts.scheme == "https" else None
        self.url = f"{parts.scheme}://{host}:{port}"
        self._channel: grpc.Channel | None = None
        self._channels_of_loops: dict[AbstractEventLoop, grpc.aio.Channel] = {}

    @property
    def channel(self) -> grpc.Channel:
        self._channel = channel = self._channel or self._open(grpc)
        return channel

    @property
    def has_channel(self) -> bool:
        return bool(self._channel or self._channels_of_loops)

    def channel_of(self, loop: AbstractEventLoop) -> grpc.aio.Channel:
        channels = self._channels_of_loops
        if loop not in channels:
            for ended in filter(lambda it: it.is_closed(), list(channels)):
                channels.pop(ended, None)
            channels[loop] = self._open(grpc.aio)
        return channels[loop]

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()

    async def close_for(self, loop: AbstractEventLoop) -> None:
        if channel := self._channels_of_loops.pop(loop, None):
            await channel.close(None)

    def _open(self, api: ModuleType) -> Any:
        _connected.add(self)
        if not self._tls:
            return api.insecure_channel(self._target, _CHANNEL)
        credentials = grpc.ssl_channel_credentials(self._tls.ca, self._tls.key, self._tls.cert)
        return api.secure_channel(self._target, credentials, _CHANNEL)


_connected: weakref.WeakSet[Coordinator] = weakref.WeakSet()
_inherited: list[Coordinator] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        after_in_child=lambda: _inherited.extend(it for it in _connected if it.has_channel)
    )


def is_forked() -> bool:
    """Whether the parent had a channel open. A call here would hang, or break the parent's."""
    return bool(_inherited)


class Coordinators:
    def __init__(
        self, urls: str | Sequence[str] | None, api_key: str | None, tls: Tls | None
    ) -> None:
        if urls is None:
            urls = os.environ.get("RITMO_COORDINATOR__URLS") or "http://127.0.0.1:7420"
        listed = urls.split(",") if isinstance(urls, str) else urls
        self.all = [Coordinator(url, tls) for url in listed]
        if not self.all:
            raise InvalidError("urls: is empty")
        # Replicas that share their settings start at different coordinators.
        self.current = random.choice(self.all)
        key = (api_key or os.environ.get("RITMO_CLIENT__API_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise InvalidError("api_key: holds a character that no header can carry")
        self.credentials = (("authorization", f"Bearer {key}"),) if key else ()
        self.is_closed = False

    def metadata(self) -> Metadata:
        parent = traceparent()
        return (*self.credentials, ("traceparent", parent)) if parent else self.credentials

    def leave(self, coordinator: Coordinator) -> None:
        """Moves on from a coordinator that has failed."""
        if self.current is coordinator:
            self.current = self.all[(self.all.index(coordinator) + 1) % len(self.all)]


class Failover:
    """The tries of one call, on one coordinator after another."""

    def __init__(self, coordinators: Coordinators) -> None:
        self._coordinators = coordinators
        self._failures = 0
        self._failing_since = float("inf")

    def next(self) -> Coordinator:
        if self._coordinators.is_closed:
            raise closed()
        if is_forked():
            raise RitmoError(
                "gRPC does not survive a fork, and this process's parent was connected to Ritmo: "
                "make the first call after the fork, or close the client before it"
            )
        self._began, self._coordinator = time.monotonic(), self._coordinators.current
        return self._coordinator

    def pause_after(self, failure: grpc.RpcError | RitmoError) -> float:
        """How long to wait before the next try. It raises if there is to be none."""
        if isinstance(failure, grpc.RpcError):
            failure = error_of(failure.code(), failure.details())
        if not isinstance(failure, UnavailableError):
            raise failure from None
        self._coordinators.leave(self._coordinator)
        now = time.monotonic()
        had_worked = now - self._began > _PATIENCE
        self._failing_since = now if had_worked else min(now, self._failing_since)
        self._failures += 1
        if self._failures % len(self._coordinators.all):
            return 0
        if now - self._failing_since > _PATIENCE:
            cause = f"{self._coordinator.url}: {failure}"
            raise UnavailableError(f"no coordinator can serve the call; {cause}") from None
        return _ROUND_GAP
