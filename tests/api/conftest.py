"""A sandbox and a `ritmo up`, on loopback, in which every provider is that sandbox."""

import json
import os
import subprocess
import time
import tomllib
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).parents[2]
RITMO = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug/ritmo"
BUILT_IN = ROOT / "crates/core/src/provider/built_in"
PROVIDERS = {name for f in BUILT_IN.iterdir() for name in tomllib.loads(f.read_text())["providers"]}
KEY = "the-admin-key"


def call(url: str, body: Any = None, key: str = KEY) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Authorization": f"Bearer {key}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return json.load(answer)


@contextmanager
def serve(log: Path, service: str, last_words: str, *words: str | Path) -> Iterator[str]:
    """Runs `ritmo` until it has logged `last_words`, and gives the URL of one of its services."""
    with log.open("w") as file:
        process = subprocess.Popen([RITMO, *words], stderr=file, env={"PATH": os.environ["PATH"]})
    try:
        deadline = time.monotonic() + 60
        while f'"message":"{last_words}"' not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        events = map(json.loads, log.read_text().splitlines())
        yield next(f"http://{e['address']}" for e in events if e.get("service") == service)
        assert process.poll() is None and "panicked" not in log.read_text(), log.read_text()
    finally:
        process.terminate()
        process.wait()


@pytest.fixture
def sandbox(tmp_path: Path) -> Iterator[str]:
    words = ("sandbox", "--listen", "127.0.0.1:0", "--limit", "100/1s")
    with serve(tmp_path / "sandbox.log", "sandbox", "listening", *words) as url:
        yield url


@pytest.fixture
def api(tmp_path: Path, sandbox: str) -> Iterator[str]:
    token, config = tmp_path / "token", tmp_path / "ritmo.toml"
    token.write_text("shop-token")
    lines = [
        *(f'{it}.listen = "127.0.0.1:0"' for it in ("coordinator", "proxy", "api", "telemetry")),
        *(
            f'providers.{name} = {{ base_url = "{sandbox}", limits = ["100/1s"] }}'
            for name in PROVIDERS
        ),
        f'auth.keys.admin = {{ key = "{KEY}", roles = ["admin"] }}',
        f'accounts.shop = {{ provider = "zapster", instance = "i", token_file = "{token}" }}',
    ]
    config.write_text("\n".join(lines))
    words = ("up", "--config", config, "--data-dir", tmp_path / "data")
    with serve(tmp_path / "ritmo.log", "api", "ready", *words) as url:
        yield url
