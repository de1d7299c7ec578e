"""pywa, a client of the real Cloud API, reads the webhooks of the sandbox's Meta."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import Queue
from typing import Any

from conftest import call
from pywa.client import WhatsApp
from pywa.errors import MessageUndeliverable
from pywa.handlers import MessageStatusHandler
from pywa.types.message_status import MessageStatus


def test_pywa_reads_each_status(sandbox: str) -> None:
    # With no token it can call nobody.
    client = WhatsApp(phone_id="100", server=None, verify_token="any", validate_updates=False)
    statuses: Queue[MessageStatus[Any]] = Queue()
    client.add_handlers(MessageStatusHandler(lambda _, status: statuses.put(status)))

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(client.webhook_update_handler(body)[1])
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        call(f"{sandbox}/_change", {"receipts": [f"http://127.0.0.1:{server.server_port}/"]})
        for text, stages in [("Hi", "sent delivered read"), ("#undeliverable", "sent failed")]:
            message = {"messaging_product": "whatsapp", "to": "+5511999999999"}
            more = {"text": {"body": text}, "biz_opaque_callback_data": "shop-1/1"}
            sent = call(f"{sandbox}/v25.0/100/messages", message | more)["messages"][0]["id"]
            for stage in stages.split():
                status = statuses.get(timeout=30)
                assert (status.id, status.status.value, status.tracker) == (sent, stage, "shop-1/1")
                assert status.from_user.wa_id == "5511999999999"
                assert isinstance(status.error, MessageUndeliverable) == (stage == "failed")
        server.shutdown()
