"""Runs programs, and containers' commands, as local processes on loopback."""

import json
import os
import random
import re
import subprocess
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parents[2]
T = TypeVar("T")


def run(*command: str | Path, stdin: str = "", env: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        command, check=False, input=stdin, env=env, capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def eventually(what: str, attempt: Callable[[], T], seconds: float = 120) -> T:
    """Polls until `attempt` gives something true."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = attempt()
            assert result, f"got {result!r}"
            return result
        except (AssertionError, OSError) as error:
            assert time.monotonic() < deadline, f"gave up waiting for {what}: {error}"
        time.sleep(0.3)


def fetch(
    url: str, headers: dict[str, str] | None = None, body: bytes | None = None
) -> tuple[int, bytes]:
    assert (urlsplit(url).hostname or "").startswith("127."), f"{url} is not on loopback"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, body, headers or {}), timeout=60) as answer:
            return answer.status, answer.read()
    except HTTPError as error:
        return error.code, error.read()


def fetch_json(url: str) -> Any:
    status, body = fetch(url)
    assert status == 200, f"{url} gave {status}: {body!r}"
    return json.loads(body)


@dataclass
class Container:
    """What an orchestrator would run. `mounts` maps paths inside it to local folders."""

    name: str
    address: str
    command: list[str]
    env: dict[str, str]
    mounts: dict[str, Path]


class Host:
    """Gives each name a loopback address of its own, so that ports stay as they were rendered."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._network = f"127.{random.randint(1, 254)}.{random.randint(0, 255)}"
        self._addresses: dict[str, str] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def address(self, name: str) -> str:
        return self._addresses.setdefault(name, f"{self._network}.{len(self._addresses) + 1}")

    def start(self, name: str, *command: str | Path, env: dict[str, str] | None = None) -> None:
        with (self.folder / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(
                command,
                env=env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def start_container(self, container: Container) -> None:
        command, env = self._localize(container)
        if command[0] == "redis-server":
            command += ["--bind", container.address]
        self.start(container.name, *command, env=env)

    def execute(self, container: Container, *command: str) -> str:
        """Runs a command in the container's environment, or else its own, to the end."""
        own, env = self._localize(container)
        return run("timeout", "120", *(command or own), env=env)

    def is_guarded(self, container: Container) -> bool:
        """Asks `ritmo check`, which binds nothing, whether 0.0.0.0 as rendered would be allowed."""
        unmoved = replace(container, name=f"{container.name}-check", address="0.0.0.0")
        findings = json.loads(self.execute(unmoved, "sh", "-c", "ritmo check --json || true"))
        details = [finding["detail"] for finding in findings["findings"]]
        return {"guarded by API keys" in said for said in details if "0.0.0.0" in said} == {True}

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def stop(self, name: str, signal: int = 15) -> int:
        process = self._processes.pop(name)
        if process.poll() is None:
            os.killpg(process.pid, signal)
        return process.wait(timeout=90)

    def close(self) -> None:
        for name in reversed(list(self._processes)):
            self.stop(name, signal=9)
            print(f"--- {name}\n{self.log(name)[-1500:]}")

    def _localize(self, container: Container) -> tuple[list[str], dict[str, str]]:
        """Moves addresses to loopback and paths to the mounts, and changes nothing else."""
        mounts = dict(container.mounts)

        def local(text: str) -> str:
            text = re.sub(
                r"(?<=[/@,])[a-z][\w.-]*(?=:\d+)", lambda host: self.address(host[0]), text
            )
            text = text.replace("0.0.0.0", container.address)
            paths = "|".join(map(re.escape, mounts)) or "(?!)"
            return re.sub(rf"(?<![\w.])({paths})\b", lambda path: str(mounts[path[0]]), text)

        if config := container.env.get("RITMO_CONFIG"):
            copy = self.folder / f"{container.name}.toml"
            copy.write_text(local(Path(local(config)).read_text()))
        env = {name: local(value) for name, value in container.env.items()}
        if config:
            env["RITMO_CONFIG"] = str(copy)
        env["PATH"] = os.environ["PATH"]
        return [local(word) for word in container.command], env
