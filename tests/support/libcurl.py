"""A libcurl newer than Debian's, from conda-forge."""

import shutil
from pathlib import Path

from postgres import cache_directory
from support.project import missing, output_of

RECENT_VERSION = "8.23.0"
PACKAGE = f"libcurl={RECENT_VERSION}"


def recent_libcurl() -> Path:
    """The directory that holds it and the libraries that it needs, fetched on first use."""
    prefix = cache_directory() / PACKAGE.replace("=", "-")
    if not (prefix / "complete").exists():
        installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
        if installer is None:
            missing(f"micromamba, mamba or conda, to fetch {PACKAGE}")
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        output_of(installer, "create", "--yes", "--quiet", "--prefix", prefix, *channel, PACKAGE)
        (prefix / "complete").touch()
    return prefix / "lib"
