import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from host import ROOT, Host
from kubernetes import Cluster

# Containers name the program `ritmo`, as in the image.
os.environ["PATH"] = (
    f"{os.environ.get('CARGO_TARGET_DIR', ROOT / 'target')}/debug:{os.environ['PATH']}"
)


def new_host() -> Iterator[Host]:
    # Not pytest's folder, whose path is too long for a Unix socket.
    host = Host(Path(tempfile.mkdtemp(prefix="ritmo-")))
    yield host
    host.close()
    shutil.rmtree(host.folder)


host = pytest.fixture(new_host, name="host")
module_host = pytest.fixture(new_host, name="module_host", scope="module")


@pytest.fixture(scope="module")
def cluster(module_host: Host) -> Cluster:
    return Cluster(module_host)
