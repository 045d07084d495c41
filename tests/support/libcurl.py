"""A libcurl newer than Debian's, from conda-forge."""

from pathlib import Path

import conda_forge
from support.project import missing

RECENT_VERSION = "8.23.0"
PACKAGE = f"libcurl={RECENT_VERSION}"


def recent_libcurl() -> Path:
    """The directory that holds it and the libraries that it needs, fetched on first use."""
    prefix = conda_forge.fetch(PACKAGE) or missing(f"micromamba, mamba or conda, for {PACKAGE}")
    return prefix / "lib"
