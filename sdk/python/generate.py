"""The build's hook, which makes src/ritmo/v1 from ../../proto."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Generate(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A source archive holds the generated code, and no proto/.
        if Path(self.root, "PKG-INFO").exists():
            return
        proto, source = Path(self.root).parents[1] / "proto", Path(self.root, "src")
        shutil.rmtree(source / "ritmo/v1", ignore_errors=True)
        outputs = [f"--{kind}_out={source}" for kind in ("python", "grpc_python")]
        outputs += [f"--{kind}_out=quiet:{source}" for kind in ("mypy", "mypy_grpc")]
        generator = [sys.executable, "-m", "grpc_tools.protoc", f"-I{proto}"]
        subprocess.run([*generator, *outputs, *sorted(proto.glob("ritmo/v1/*.proto"))], check=True)
        (source / "ritmo/v1/__init__.py").touch()
