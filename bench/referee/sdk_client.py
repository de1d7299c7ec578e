"""One replica on the Python SDK, kept backlogged on every token. It prints each status but 200.

Usage: python sdk_client.py httpx|requests|asyncio COORDINATORS URL TOKENS
"""

import asyncio
import os
import sys
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import requests
from ritmo import AsyncRitmo, Pacing, Ritmo
from ritmo.httpx import AsyncPacedTransport, PacedTransport
from ritmo.requests import PacedAdapter

CALLERS = 3
KIND, URLS, URL, TOKENS = sys.argv[1:]
ritmo, async_ritmo = Ritmo(URLS), AsyncRitmo(URLS)
inner, async_inner = httpx.HTTPTransport(), httpx.AsyncHTTPTransport()


def message(token: str) -> dict[str, Any]:
    return {
        "url": f"{URL}/v1/wa/messages",
        "headers": {"authorization": f"Bearer {token}", "x-instance-id": "i"},
        "json": {"recipient": "5511900000000", "text": uuid.uuid4().hex},
        "timeout": 60,
    }


def note(status: int) -> None:
    if status != 200:
        print(status, flush=True)


def block(token: str, pacing: Pacing) -> None:
    session = requests.Session()
    session.mount(URL, PacedAdapter(ritmo, pacing))
    client = httpx.Client(transport=PacedTransport(ritmo, pacing, inner))
    while True:
        note((session if KIND == "requests" else client).post(**message(token)).status_code)


async def caller(token: str) -> None:
    pacing = Pacing("zapster", token, max_wait=120)
    if KIND != "asyncio":
        await asyncio.to_thread(block, token, pacing)
    client = httpx.AsyncClient(transport=AsyncPacedTransport(async_ritmo, pacing, async_inner))
    while True:
        note((await client.post(**message(token))).status_code)


async def main() -> None:
    tokens = [f"token-{n}" for n in range(int(TOKENS))] * CALLERS
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(len(tokens)))
    print("started", flush=True)
    try:
        await asyncio.gather(*map(caller, tokens))
    finally:
        # The other threads never end, so an error would go unseen.
        traceback.print_exc()
        os._exit(1)


asyncio.run(main())
