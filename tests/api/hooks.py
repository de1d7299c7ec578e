"""What schemathesis runs before each call."""

import os
from contextlib import suppress
from typing import Any

import schemathesis


@schemathesis.hook
def before_call(context: Any, case: Any, kwargs: Any) -> None:
    # Ritmo calls a webhook's address, so a made-up one must never reach it.
    if isinstance(case.body, dict) and isinstance(case.body.get("url"), str):
        case.body["url"] = os.environ["WEBHOOK_URL"]
    # A job that is not due would keep the answer back for the whole wait.
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        if 0 < float(case.query["wait"]) <= 3600:
            case.query["wait"] = 0.01
