"""Fetches a package from conda-forge on first use. As a command, prints the package's prefix."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def fetch(package: str) -> Path | None:
    """The prefix of a package such as "rust=1.89", or None if there is no installer to get it."""
    prefix = _cache_directory() / package.replace("=", "-")
    if (prefix / "complete").exists():
        return prefix
    installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if installer is None:
        return None
    print(f"Installing {package} from conda-forge into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge", package]
    subprocess.run(command, stdout=sys.stderr, check=True, umask=0o022)
    (prefix / "complete").touch()
    return prefix


def _cache_directory() -> Path:
    # Under root the server runs as another user, who cannot read root's home.
    if os.geteuid() == 0:
        return Path("/var/cache/oxipq")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "oxipq"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: conda_forge.py NAME=VERSION")
    print(fetch(sys.argv[1]) or sys.exit(f"{sys.argv[1]} needs micromamba, mamba or conda"))
