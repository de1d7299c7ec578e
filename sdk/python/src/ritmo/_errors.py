"""Why a call gave no result."""

import grpc


class RitmoError(Exception):
    """Ritmo did not do what was asked. From a paced call, it means that nothing was sent."""


class RefusedError(RitmoError):
    """No permit could be had within the wait."""

    def __init__(self, message: str, retry_after: float = 0, reason: str = "budget") -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """The estimated wait, in seconds."""
        self.reason = reason
        """What the wait is for, such as `budget`, `throttled` or `paused`."""


class UnavailableError(RitmoError):
    """No coordinator could serve the call."""


class InvalidError(RitmoError):
    """The input is at fault. The message starts with the field."""


class ConflictError(RitmoError):
    """A key belongs to a job with other content."""


class NotFoundError(RitmoError):
    """There is no such account or job."""


class DeniedError(RitmoError):
    """The API key is missing or wrong, or may not do this."""


class FullError(RitmoError):
    """The account's backlog or Redis is full."""


_KINDS: dict[grpc.StatusCode, type[RitmoError]] = {
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    # A call that its caller cancels is never read again, so this is a broken connection.
    grpc.StatusCode.CANCELLED: UnavailableError,
    grpc.StatusCode.INVALID_ARGUMENT: InvalidError,
    grpc.StatusCode.ALREADY_EXISTS: ConflictError,
    grpc.StatusCode.NOT_FOUND: NotFoundError,
    grpc.StatusCode.UNAUTHENTICATED: DeniedError,
    grpc.StatusCode.PERMISSION_DENIED: DeniedError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: FullError,
}


def closed() -> RitmoError:
    return RitmoError("the client has been closed")


def error_of(code: grpc.StatusCode, details: str | None) -> RitmoError:
    if code == grpc.StatusCode.OUT_OF_RANGE:
        return InvalidError("messages: take more than the 4 MiB of one call")
    message = details or code.name
    was_reset = code == grpc.StatusCode.INTERNAL and "RST_STREAM" in message
    return (UnavailableError if was_reset else _KINDS.get(code, RitmoError))(message)
