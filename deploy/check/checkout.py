"""The least convenient checkout that a user may have."""

import os
from pathlib import Path

from host import ROOT, run

OWNER = 1000


def awkward_checkout(folder: Path) -> Path:
    """Copies the working tree as Windows would write it, for a user whose umask is 077."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in names.strip("\0").split("\0"):
        source, copy = ROOT / name, folder / name
        if not os.path.lexists(source):
            continue
        content = bytes(source.readlink()) if source.is_symlink() else source.read_bytes()
        if b"\0" not in content:
            content = content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
        # So that cargo builds again only what has changed.
        os.utime(copy, (source.lstat().st_mtime,) * 2)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)
        if os.geteuid() == 0:
            os.chown(path, OWNER, OWNER)
    return folder
