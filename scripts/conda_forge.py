"""Fetches a package from conda-forge on first use. As a command, prints the package's prefix."""

import argparse
import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


def fetch(*packages: str, platform: str | None = None) -> Path | None:
    """The prefix of packages such as "rust=1.89", or None if there is no installer to get them.

    A platform, such as "linux-aarch64", takes the place of this machine's.
    """
    name = "+".join([*packages, platform] if platform else packages)
    prefix = _cache_directory() / name.replace("=", "-")
    if (prefix / "complete").exists():
        return prefix
    installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if installer is None:
        return None
    prefix.parent.mkdir(parents=True, exist_ok=True)
    prefix.parent.chmod(0o755)
    # Suites that run side by side may want the same packages.
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            print(f"Installing {name} from conda-forge into {prefix}", file=sys.stderr)
            _install(installer, prefix, packages, platform)
    return prefix


def _install(installer: str, prefix: Path, packages: Sequence[str], platform: str | None) -> None:
    shutil.rmtree(prefix, ignore_errors=True)
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge", *packages]
    env = {**os.environ, "CONDA_SUBDIR": platform} if platform else None
    subprocess.run(command, env=env, stdout=sys.stderr, check=True, umask=0o022)
    (prefix / "complete").touch()


def _cache_directory() -> Path:
    # Under root the server runs as another user, who cannot read root's home.
    if os.geteuid() == 0:
        return Path("/var/cache/oxipq")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "oxipq"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="+", metavar="NAME=VERSION")
    parser.add_argument("--platform", help="another than this machine's, such as linux-aarch64")
    wanted = parser.parse_args()
    found = fetch(*wanted.packages, platform=wanted.platform)
    print(found or sys.exit(f"{wanted.packages[0]} needs micromamba, mamba or conda"))
