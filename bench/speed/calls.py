"""calls.mjs for the Python SDK.

Usage: python calls.py threads|asyncio COORDINATORS CALLERS SECONDS
"""

import asyncio
import json
import os
import sys
import threading
import time

from ritmo import Answer, AsyncRitmo, Pacing, Permit, Ritmo

WARM_UP = 2
KIND, URLS, CALLERS, SECONDS = sys.argv[1:]
PACING = Pacing("zapster", "token")
done = [0] * int(CALLERS)


def nothing(permit: Permit) -> Answer[None]:
    permit.writing()
    return Answer(None, 200)


async def nothing_async(permit: Permit) -> Answer[None]:
    return nothing(permit)


def caller(ritmo: Ritmo, n: int) -> None:
    while True:
        ritmo.pace(PACING, nothing)
        done[n] += 1


async def caller_async(ritmo: AsyncRitmo, n: int) -> None:
    while True:
        await ritmo.pace(PACING, nothing_async)
        done[n] += 1


async def measure() -> None:
    await asyncio.sleep(WARM_UP)
    before, began = sum(done), time.monotonic()
    print("began", flush=True)
    await asyncio.sleep(int(SECONDS))
    count = sum(done) - before
    summary = {"count": count, "per_second": count / (time.monotonic() - began)}
    print("ended", json.dumps(summary), sep="\n", flush=True)
    await asyncio.Event().wait()


async def main() -> None:
    if KIND == "asyncio":
        ritmo = AsyncRitmo(URLS)
        await asyncio.gather(measure(), *(caller_async(ritmo, n) for n in range(len(done))))
    blocking = Ritmo(URLS)
    threading.excepthook = lambda _: os._exit(1)
    for n in range(len(done)):
        threading.Thread(target=caller, args=(blocking, n)).start()
    await measure()


asyncio.run(main())
