"""Sends five messages under the fleet's limit, on the stock gRPC library."""

import hashlib
import json
import os
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

import grpc
from ritmo.v1.permits_pb2 import AcquireRequest, Budget, ReportRequest
from ritmo.v1.permits_pb2_grpc import PermitsStub

TOKEN = os.environ["ZAPSTER_TOKEN"]
URL = urlsplit(os.environ["ZAPSTER_URL"])
HEADERS = {
    "Authorization": f"Bearer {TOKEN}",
    "X-Instance-ID": os.environ["ZAPSTER_INSTANCE"],
    "Content-Type": "application/json",
}
BUDGET = Budget(provider="zapster", token_fingerprint=hashlib.sha256(TOKEN.encode()).hexdigest())
permits = PermitsStub(grpc.insecure_channel(os.environ.get("COORDINATOR", "127.0.0.1:7420")))


def attempt(body: str) -> int | None:
    """Makes one request on one permit. Returns its status, or None if the permit went stale."""
    asked = time.monotonic()
    permit = permits.Acquire(AcquireRequest(budget=BUDGET, will_report=True)).permit
    report = ReportRequest(permit_id=permit.id, unused=True)
    connect = HTTPSConnection if URL.scheme == "https" else HTTPConnection
    try:
        with closing(connect(URL.netloc, timeout=60)) as http:
            http.connect()
            written = time.monotonic()
            if written - asked >= permit.waited_seconds + permit.fresh_seconds:
                return None
            report.no_answer = True
            http.request("POST", "/v1/wa/messages", body, HEADERS)
            answer = http.getresponse()
            report.status = answer.status
            report.written_seconds_ago = time.monotonic() - written
            for name, value in answer.getheaders():
                report.headers.add(name=name, value=value)
            return answer.status
    finally:
        try:
            permits.Report(report, timeout=5)
        except grpc.RpcError:
            print("A report was lost. That must not make a sent message look failed.")


def send(to: str, text: str) -> None:
    # A 429 has paused the whole fleet, so the next Acquire does the waiting.
    while (status := attempt(json.dumps({"recipient": to, "text": text}))) in (None, 429):
        pass
    print(f"{text}: {status}")


for n in range(5):
    send(os.environ["RECIPIENT"], f"Hello from Python {n}")
