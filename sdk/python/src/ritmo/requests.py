"""An adapter that paces a requests session.

A request waits for a permit, and goes again after a 429. Nothing else is repeated.
If it raises a `RitmoError`, nothing was sent.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from io import BytesIO
from typing import Any

from requests import PreparedRequest, RequestException, Response
from requests.adapters import DEFAULT_POOLSIZE, HTTPAdapter
from urllib3 import HTTPResponse
from urllib3.util.request import body_to_chunks

from ._client import Ritmo
from ._pacing import Answer, Pacing, Permit, pacing_of, unless_failed

_before_write: ContextVar[Callable[[], None]] = ContextVar("before_write")


@cache
def _gated(connection: Any) -> Any:
    """A class of urllib3's connections that shows the moment between connecting and writing."""

    def request(self: Any, *args: Any, **kwargs: Any) -> None:
        if self.sock is None:
            self.connect()
        _before_write.get()()
        connection.request(self, *args, **kwargs)

    if hasattr(connection, "is_gated"):
        return connection
    return type(connection.__name__, (connection,), {"request": request, "is_gated": True})


def _body_of(response: Response) -> bytes:
    """It is put back for a caller who reads `raw`. The session takes cookies from the original."""
    body, original = response.content, response.raw._original_response
    response.raw = HTTPResponse(BytesIO(body), preload_content=False, original_response=original)
    return body


class PacedAdapter(HTTPAdapter):
    """`session.mount(base_url, PacedAdapter(ritmo, Pacing("zapster", token)))`"""

    def __init__(
        self,
        ritmo: Ritmo,
        pacing: Pacing | Callable[[PreparedRequest], Pacing],
        *,
        pool_maxsize: int = DEFAULT_POOLSIZE,
    ) -> None:
        super().__init__(pool_maxsize=pool_maxsize)
        self._ritmo, self._pacing = ritmo, pacing

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        pool.ConnectionCls = _gated(pool.ConnectionCls)
        return pool

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        # The session keeps its own, whose file it rewinds for a redirect.
        held = request.copy()
        if not isinstance(held.body, bytes | str | None):
            # A file or a generator can be read only once, and after a 429 it is needed again.
            chunks = body_to_chunks(held.body, "POST", 65536).chunks or ()
            held.body = b"".join(it.encode() if isinstance(it, str) else it for it in chunks)
        send = super().send

        def attempt(permit: Permit) -> Answer[Response | Exception]:
            permit.connecting()
            _before_write.set(lambda: self._ritmo._writing(permit))
            response = send(held, *args, **kwargs)
            response.request = request
            status, headers = response.status_code, response.headers.items()
            try:
                body = _body_of(response) if permit.needs_body(status) else b""
            except RequestException as error:
                return Answer(error, status, headers)
            return Answer(response, status, headers, body)

        return unless_failed(self._ritmo.pace(pacing_of(held, self._pacing), attempt))
