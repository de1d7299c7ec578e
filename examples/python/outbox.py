"""Queues a message, waits for its result, and finds it among the account's events."""

import asyncio
import os

from ritmo import AsyncRitmo, Message


async def main() -> None:
    async with AsyncRitmo() as ritmo:
        message = Message(os.environ["RECIPIENT"], "Hello from Python's outbox", key="order-1043")
        queued = await ritmo.send("shop", message)
        print(queued.id, "is", (await ritmo.wait(queued.id)).state)

        async for event in ritmo.events("shop"):
            print(event.type, event.job_id)
            if event.job_id == queued.id:
                break


asyncio.run(main())
