"""A Celery task that sends under the fleet's limit.

`celery -A tasks worker` runs it, and `python tasks.py` queues five messages and waits for them.
"""

import os

import requests
from celery import Celery
from ritmo import Pacing, Ritmo, RitmoError
from ritmo.requests import PacedAdapter

URL, TOKEN = os.environ["ZAPSTER_URL"], os.environ["ZAPSTER_TOKEN"]
QUEUE_URL = os.environ.get("QUEUE_URL", "redis://127.0.0.1:6379")

app = Celery("tasks", broker=QUEUE_URL, backend=QUEUE_URL)
# Ritmo connects on first use, so each of Celery's processes gets a connection of its own.
session = requests.Session()
session.mount(URL, PacedAdapter(Ritmo(), Pacing("zapster", TOKEN)))
session.headers["Authorization"] = f"Bearer {TOKEN}"
session.headers["X-Instance-ID"] = os.environ["ZAPSTER_INSTANCE"]


class StillThrottledError(Exception):
    """The provider asked for a longer wait than the call had."""


# After these two errors nothing was sent. After any other, the message may have arrived.
@app.task(autoretry_for=(RitmoError, StillThrottledError), retry_backoff=5, max_retries=5)
def send(recipient: str, text: str) -> str:
    message = {"recipient": recipient, "text": text}
    response = session.post(f"{URL}/v1/wa/messages", json=message, timeout=60)
    if response.status_code == 429:
        raise StillThrottledError
    response.raise_for_status()
    return response.text


if __name__ == "__main__":
    for result in [send.delay(os.environ["RECIPIENT"], f"Hello from Celery {n}") for n in range(5)]:
        print(result.get())
