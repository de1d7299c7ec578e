"""pywa, a client of the real Cloud API, reads the errors of the sandbox's Meta."""

import json
from urllib.error import HTTPError

import pytest
from conftest import KEY, call
from pywa import errors


def send(sandbox: str, text: str, number: str = "100", token: str = KEY) -> None:
    message = {"messaging_product": "whatsapp", "to": "+5511999999999", "text": {"body": text}}
    try:
        call(f"{sandbox}/v25.0/{number}/messages", message, token)
    except HTTPError as refusal:
        raise errors.WhatsAppError.from_dict(json.load(refusal)["error"]) from None


def test_pywa_reads_each_error(sandbox: str) -> None:
    for kind, text, token in [
        (errors.RateLimitHit, "#429", KEY),
        (errors.InvalidParameter, "#invalid", KEY),
        (errors.MessageUndeliverable, "#dead", KEY),
        (errors.ExpiredAccessToken, "Hi", "revoked"),
    ]:
        with pytest.raises(kind) as raised:
            send(sandbox, text, token=token)
        assert raised.value.details and raised.value.fbtrace_id
    with pytest.raises(errors.WhatsAppError) as unknown:
        send(sandbox, "Hi", number="missing")
    assert (unknown.value.code, unknown.value.subcode) == (100, 33)


def test_pywa_reads_the_pair_limit(sandbox: str) -> None:
    with pytest.raises(errors.TooManyMessages):
        for _ in range(46):
            send(sandbox, "Hi")
    send(sandbox, "Hi", number="200")
