"""Builds deploy/Dockerfile with buildah, which needs root but no engine.

Nothing is pulled: this machine's own compilers stand in for the builder image, and the runtime
image is `scratch`.
"""

import json
import os
import socket
from pathlib import Path
from threading import Thread

from checkout import awkward_checkout
from host import ROOT, Host, eventually, fetch, run

# Under target/, so that cargo's work is kept from one run to the next.
CACHE = ROOT / "target/image"
CA_ROOTS = "/etc/ssl/certs/ca-certificates.crt"


def serve_dns(address: str) -> None:
    """Answers every question for an IPv4 address with its own."""
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((address, 53))
        while True:
            query, asker = server.recvfrom(512)
            found = query.endswith(b"\0\1\0\1")
            header = query[:2] + bytes([0x81, 0x80, 0, 1, 0, found, 0, 0, 0, 0])
            record = bytes.fromhex("c00c 0001 0001 0000003c 0004") + socket.inet_aton(address)
            server.sendto(header + query[12:] + record * found, asker)


def test_the_image_builds_from_any_checkout_and_its_binary_runs_as_non_root(host: Host) -> None:
    assert os.geteuid() == 0, "buildah needs root here; PYTEST_ADDOPTS='-k \"not image\"' skips it"
    CACHE.mkdir(parents=True, exist_ok=True)
    env = os.environ | {"BUILDAH_ISOLATION": "chroot", "TMPDIR": str(CACHE)}
    storage = f"--storage-driver vfs --root {host.folder}/root --runroot {host.folder}/run".split()

    def buildah(*words: str | Path) -> str:
        return run("nice", "buildah", *storage, *words, env=env).strip()

    toolchain = run("rustc", "--print", "sysroot").strip()
    cargo_home = os.environ.get("CARGO_HOME", str(Path.home() / ".cargo"))
    builder = buildah("from", "scratch")
    buildah("copy", builder, CA_ROOTS, CA_ROOTS)
    settings = [
        f"PATH={toolchain}/bin:/usr/bin",
        f"CARGO_HOME={cargo_home}",
        "CARGO_NET_OFFLINE=true",
    ]
    buildah("config", *(f"--env={setting}" for setting in settings), builder)
    root = Path(buildah("mount", builder))
    for folder in ("bin", "lib", "lib64"):
        (root / folder).symlink_to(f"usr/{folder}")
    (root / "tmp").mkdir()
    buildah("commit", builder, "builder")

    checkout = awkward_checkout(host.folder / "checkout")
    lent = [*Path("/usr").glob("[bil]*"), "/etc/alternatives", toolchain]
    buildah(
        *("build", "--pull-never", "--tag=ritmo", f"--file={checkout}/deploy/Dockerfile"),
        *("--build-arg=BUILDER=localhost/builder", "--build-arg=RUNTIME=scratch"),
        f"--build-arg=PROFILE={os.environ.get('PROFILE', 'release')}",
        *(f"--volume={folder}:{folder}:ro" for folder in lent if folder != Path("/usr/local")),
        f"--volume={cargo_home}:{cargo_home}",
        checkout,
    )

    container = buildah("from", "--pull-never", "ritmo")
    root = Path(buildah("mount", container))
    assert "BEGIN CERTIFICATE" in (root / CA_ROOTS[1:]).read_text()
    print(f"The binary has {(root / 'usr/local/bin/ritmo').stat().st_size / 1e6:.1f} MB")

    # Redis is found through DNS, which is what a static binary is most likely to get wrong.
    redis, address = host.address("redis"), host.address("image")
    host.start("redis", "redis-server", "--bind", redis, "--appendonly", "yes")
    Thread(target=serve_dns, args=[redis], daemon=True).start()
    (host.folder / "resolv.conf").write_text(f"nameserver {redis}\n")
    entrypoint = json.loads(buildah("inspect", container))["OCIv1"]["config"]["Entrypoint"]
    host.start(
        "ritmo",
        *("buildah", *storage, "run"),
        f"--volume={host.folder}/resolv.conf:/etc/resolv.conf:ro",
        "--env=RITMO_REDIS__URL=redis://redis:6379",
        f"--env=RITMO_COORDINATOR__LISTEN={address}:7420",
        f"--env=RITMO_TELEMETRY__LISTEN={address}:7422",
        *(container, "--", *entrypoint, "coordinator"),
        env=env,
    )
    eventually("readiness", lambda: fetch(f"http://{address}:7422/readyz")[0] == 200)
    # The kernel's own word on who holds the port.
    listener = run("ss", "--no-header", "-lte", "src", f"{address}:7420")
    assert "uid:65532" in listener
