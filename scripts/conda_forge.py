"""Fetches a package from conda-forge on first use. As a command, prints the package's prefix."""

import argparse
import os
import shutil
import subprocess
import sys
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
    print(f"Installing {name} from conda-forge into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge", *packages]
    env = {**os.environ, "CONDA_SUBDIR": platform} if platform else None
    subprocess.run(command, env=env, stdout=sys.stderr, check=True, umask=0o022)
    (prefix / "complete").touch()
    return prefix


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
