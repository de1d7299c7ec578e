"""Does what the scenarios ask with the Python SDK. drivers.mjs describes the commands.

Usage: python driver.py httpx|requests|asyncio
"""

import asyncio
import io
import json
import ssl
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import Any

import httpx
import requests
from opentelemetry import trace
from ritmo import AsyncRitmo, Event, Message, Pacing, Ritmo, RitmoError, Tls
from ritmo.httpx import AsyncPacedTransport, PacedTransport
from ritmo.requests import PacedAdapter

Fields = dict[str, Any]
KIND = sys.argv[1]
ROOTS = ssl.create_default_context()
shared, shared_async = Ritmo(), AsyncRitmo()


def settings(ask: Fields) -> Fields:
    tls = Tls(ca=ask["ca"].encode()) if "ca" in ask else None
    return {"urls": ask["urls"], "api_key": ask.get("api_key"), "tls": tls}


def pacing(ask: Fields) -> Pacing | Callable[[Any], Pacing]:
    same = Pacing(
        ask["provider"], ask["token"], max_wait=ask["max_wait"], instance=ask.get("instance")
    )

    def scoped(request: Any) -> Pacing:
        body = request.body if KIND == "requests" else request.content
        return replace(same, scopes={"chat": body.decode()})

    return scoped if ask.get("scoped") else same


def message(ask: Fields) -> Message:
    return Message(ask["to"], ask["text"], key=ask["key"])


def shown(events: list[Event]) -> Fields:
    keys = [{"cursor": it.cursor, "type": it.type, "key": it.job and it.job.key} for it in events]
    return {"events": keys}


def run(ask: Fields) -> Fields:
    ritmo = Ritmo(**settings(ask)) if "urls" in ask else shared
    match ask["command"]:
        case "call" if KIND == "requests":
            with requests.Session() as session:
                session.mount(ask["url"], PacedAdapter(ritmo, pacing(ask)))
                answer = session.post(ask["url"], data=io.BytesIO(ask["text"].encode()))
            return {"status": answer.status_code, "body": answer.text}
        case "call":
            transport = PacedTransport(ritmo, pacing(ask), httpx.HTTPTransport(ROOTS))
            with httpx.Client(transport=transport, timeout=60) as client:
                response = client.post(ask["url"], content=iter([ask["text"].encode()]))
            assert response.elapsed
            return {"status": response.status_code, "body": response.text}
        case "send":
            queued = ritmo.send(ask["account"], message(ask))
            return {"job": queued.id, "already_there": queued.already_there}
        case "wait":
            job = ritmo.wait(ask["job"], timeout=60)
            return {"state": job.state, "message_id": job.message_id}
    return shown(list(islice(ritmo.events(ask["account"], after=ask["after"]), ask["count"])))


async def run_async(ask: Fields) -> Fields:
    ritmo = AsyncRitmo(**settings(ask)) if "urls" in ask else shared_async
    match ask["command"]:
        case "call":
            transport = AsyncPacedTransport(ritmo, pacing(ask), httpx.AsyncHTTPTransport(ROOTS))
            client = httpx.AsyncClient(transport=transport, timeout=60)
            async with client, asyncio.timeout(ask.get("leave_after")):
                response = await client.post(ask["url"], content=ask["text"])
            return {"status": response.status_code, "body": response.text}
        case "send":
            queued = await ritmo.send(ask["account"], message(ask))
            return {"job": queued.id, "already_there": queued.already_there}
        case "wait":
            job = await ritmo.wait(ask["job"], timeout=60)
            return {"state": job.state, "message_id": job.message_id}
    following = ritmo.events(ask["account"], after=ask["after"])
    return shown([await anext(following) for _ in range(ask["count"])])


async def answer(ask: Fields) -> None:
    span = trace.SpanContext(int(ask.get("trace_id", "0"), 16), 1, True, trace.TraceFlags(1))
    try:
        with trace.use_span(trace.NonRecordingSpan(span)):
            result = await (run_async(ask) if KIND == "asyncio" else asyncio.to_thread(run, ask))
    except Exception as error:  # noqa: BLE001 (the scenario judges it)
        kind = type(error).__name__ if isinstance(error, RitmoError) else "other"
        result = {"error": kind, "message": str(error)}
        result["retry_after"] = getattr(error, "retry_after", None)
    print(json.dumps({"id": ask["id"], **result}), flush=True)


async def main() -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    async with asyncio.TaskGroup() as tasks:
        while line := await asyncio.to_thread(sys.stdin.readline):
            tasks.create_task(answer(json.loads(line)))


asyncio.run(main())
