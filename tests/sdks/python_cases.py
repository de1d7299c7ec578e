"""What only the Python SDK can get wrong. sdks.test.mjs runs it, with a fleet and a provider."""

import asyncio
import io
import multiprocessing
import os
import subprocess
import sys
import threading
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any

import requests
from ritmo import (
    Answer,
    AsyncRitmo,
    InvalidError,
    Message,
    Pacing,
    Permit,
    RefusedError,
    Ritmo,
    RitmoError,
)
from ritmo._words import word
from ritmo.requests import PacedAdapter
from ritmo.v1.permits_pb2 import Cause

URL, TO = os.environ["PROVIDER_URL"], "+55 11 99999-0001"
WRONG: Any = object()
# It takes the hour's one permit, and gives it back unused.
FORKED_JOB = """
import os, ritmo
client = ritmo.Ritmo()
if os.fork():
    os.wait()
else:
    try:
        client.pace(ritmo.Pacing("hourly", "forked"), lambda permit: permit.connecting() or 1 / 0)
    finally:
        os._exit(0)
"""


def refused(_: Permit) -> Answer[str]:
    """Its report is a call of its own."""
    return Answer("refused", 400)


async def refused_async(permit: Permit) -> Answer[str]:
    return refused(permit)


class Cases(unittest.TestCase):
    def setUp(self) -> None:
        self.ritmo, self.pacing = self.enterContext(Ritmo()), Pacing("zapster", self.id())
        self.session = self.enterContext(requests.Session())
        self.session.mount(URL, PacedAdapter(self.ritmo, self.pacing))

    def job_for_tomorrow(self) -> str:
        tomorrow = datetime.now(UTC) + timedelta(days=1)
        return self.ritmo.send("a1", Message(TO, "later", not_before=tomorrow)).id

    def test_a_child_of_a_process_that_has_called_is_told_why_it_cannot(self) -> None:
        def call() -> None:
            for ritmo in (self.ritmo, Ritmo()):
                self.assertRaisesRegex(RitmoError, "fork", ritmo.pace, self.pacing, refused)

        self.ritmo.pace(self.pacing, refused)
        child = multiprocessing.get_context("fork").Process(target=call, daemon=True)
        child.start()
        child.join(30)
        self.assertEqual(child.exitcode, 0)
        self.assertEqual(self.ritmo.pace(self.pacing, refused), "refused")

    def test_a_forked_job_that_exits_at_once_has_reported(self) -> None:
        subprocess.run([sys.executable, "-c", FORKED_JOB], check=True, timeout=60)
        self.assertEqual(self.ritmo.pace(Pacing("hourly", "forked"), refused), "refused")

    def test_the_headers_of_an_answer_may_be_a_mapping(self) -> None:
        def throttled(_: Permit) -> Answer[str]:
            return Answer("throttled", 429, {"Retry-After": "600"})

        self.assertEqual(self.ritmo.pace(self.pacing, throttled), "throttled")
        with self.assertRaises(RefusedError) as refusal:
            self.ritmo.pace(self.pacing, throttled)
        self.assertGreater(refusal.exception.retry_after, 500)

    def test_one_client_serves_event_loops_in_turn_and_side_by_side(self) -> None:
        ritmo = AsyncRitmo()

        async def work() -> tuple[str, str]:
            job = await ritmo.wait((await ritmo.send("a0", Message(TO, "loop"))).id, timeout=30)
            return job.state, await ritmo.pace(self.pacing, refused_async)

        with ThreadPoolExecutor(2) as threads:
            results = list(threads.map(lambda _: asyncio.run(work()), range(4)))
        self.assertEqual(results, [("sent", "refused")] * 4)

    def test_a_wait_ends_at_its_timeout_and_when_its_client_is_closed(self) -> None:
        job = self.job_for_tomorrow()
        self.assertRaises(TimeoutError, self.ritmo.wait, job, timeout=0.2)
        threading.Timer(0.2, self.ritmo.close).start()
        self.assertRaisesRegex(RitmoError, "closed", self.ritmo.wait, job, timeout=30)

    def test_so_does_one_under_asyncio_and_it_can_be_cancelled(self) -> None:
        async def wait(job: str) -> None:
            ritmo = AsyncRitmo()
            waits = [asyncio.create_task(ritmo.wait(job, timeout=it)) for it in (0.2, 30, 30)]
            await asyncio.wait(waits[:1])
            waits[1].cancel()
            await ritmo.close()
            ends = await asyncio.gather(*waits, return_exceptions=True)
            self.assertEqual(
                list(map(type, ends)), [TimeoutError, asyncio.CancelledError, RitmoError]
            )

        asyncio.run(wait(self.job_for_tomorrow()))

    def test_requests_sends_a_file_again_after_a_redirect(self) -> None:
        answer = self.session.post(URL, data=io.BytesIO(b"moved file"), timeout=30)
        self.assertEqual((answer.text, len(answer.history)), ("sent", 1))

    def test_requests_leaves_a_refusal_its_raw_body_and_its_cookies(self) -> None:
        answer = self.session.post(URL, data="invalid", stream=True, timeout=30)
        self.assertEqual((answer.raw.read(), self.session.cookies["a"]), (b"not a message", "b"))

    def test_a_request_with_no_key_in_a_scope_is_outside_it(self) -> None:
        pacing = Pacing("chats", self.id(), scopes={"chat": None})
        self.assertEqual([self.ritmo.pace(pacing, refused) for _ in range(2)], ["refused"] * 2)

    def test_a_word_that_only_a_newer_coordinator_knows_is_unspecified(self) -> None:
        self.assertEqual(
            [word(Cause.DESCRIPTOR, it) for it in (5, 999)], ["no_worker", "unspecified"]
        )

    def test_bad_input_is_an_invalid_error_that_starts_with_its_field(self) -> None:
        calls: list[tuple[str, Callable[[], object]]] = [
            ("token", lambda: Pacing("zapster", "Bearer abc")),
            ("token", lambda: Pacing("zapster", WRONG)),
            ("max_wait", lambda: Pacing("zapster", "a", max_wait=WRONG)),
            ("cost", lambda: Pacing("zapster", "a", cost=WRONG)),
            ("instance", lambda: self.ritmo.pace(Pacing("meta", "a", instance=WRONG), refused)),
            ("key", lambda: self.ritmo.send("a0", Message(TO, "a", key=WRONG))),
            ("text", lambda: self.ritmo.send("a0", Message(TO, "\ud83d"))),
            ("not_before", lambda: self.ritmo.send("a0", Message(TO, "a", not_before=WRONG))),
            ("extra", lambda: self.ritmo.send("a0", Message(TO, extra={"a": WRONG}))),
            ("messages", lambda: self.ritmo.send_many("a0", [Message(TO, "é" * 2500)] * 1000)),
        ]
        for field, call in calls:
            self.assertRaisesRegex(InvalidError, f"^{field}: ", call)


unittest.main()
