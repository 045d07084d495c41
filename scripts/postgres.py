"""Finds the PostgreSQL installations that serve as server and as oracle."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import conda_forge

CONDA_PACKAGE = "postgresql=18.6"
HOW_TO_GET_18 = "set PG18 to its prefix, or install micromamba, mamba or conda"


@dataclass(frozen=True)
class Installation:
    """A PostgreSQL server with its tools."""

    bindir: Path

    def tool(self, name: str) -> Path:
        return self.bindir / name

    def config(self, option: str) -> str:
        """What pg_config answers, for example to "libdir"."""
        return _output(self.tool("pg_config"), f"--{option}")

    @property
    def major(self) -> int:
        # "postgres (PostgreSQL) 15.18 (Debian ...)"
        return int(_output(self.tool("postgres"), "--version").split()[2].split(".")[0])


def postgres_18() -> Installation | None:
    """The installation that PG18 names, or else conda-forge's, fetched on first use."""
    if prefix := os.environ.get("PG18"):
        named = Installation(Path(prefix).resolve() / "bin")
        if not named.tool("postgres").exists() or named.major != 18:
            raise SystemExit(f"PG18={prefix} is not the prefix of a PostgreSQL 18 server")
        return named
    fetched = conda_forge.fetch(CONDA_PACKAGE)
    return Installation(fetched / "bin") if fetched else None


def debian_postgres() -> Installation | None:
    """The newest server from Debian's packages."""
    servers = Path("/usr/lib/postgresql").glob("*/bin/postgres")
    found = [Installation(server.parent) for server in servers]
    return max(found, key=lambda installation: installation.major, default=None)


def _output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True).strip()
