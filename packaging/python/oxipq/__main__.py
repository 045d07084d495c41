"""Says which library each installed driver's calls reach, and which settings are in force.

Exits with 0 if every driver that can be switched is on oxipq, 1 if one is not or a setting has a
mistake, and 3 if none is installed.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from oxipq import _CTYPES_MODULE, _DRIVERS, _settings
from oxipq._switch import oxipq_version

IMPLEMENTATIONS = {"psycopg": "python", "psycopg_c": "c", "psycopg_binary": "binary"}
UNSWITCHABLE = {
    "adbc_driver_postgresql": "its libpq is linked in statically",
    "asyncpg": "it uses no libpq",
    "pg8000": "it uses no libpq",
}
BINDING = re.compile(r"binding file (.+) \[\d+\] to (.+) \[\d+\]: normal symbol `((?:PQ|lo_)\w+)'")
IMPORT = """
import importlib, sys
if sys.argv[1].startswith(("psycopg.", "psycopg_")):
    import psycopg
for name in sys.argv[1:]:
    print(importlib.import_module(name).__file__)
"""


def observe(modules: list[str]) -> set[str]:
    """Imports a driver in a new process, and reads from the loader's log where its calls lead."""
    with tempfile.TemporaryDirectory() as directory:
        env = {
            **os.environ,
            "PSYCOPG_IMPL": IMPLEMENTATIONS.get(package_of(modules), ""),
            "LD_BIND_NOW": "1",
            "LD_DEBUG": "bindings",
            "LD_DEBUG_OUTPUT": f"{directory}/log",
        }
        command = [sys.executable, "-c", IMPORT, *modules]
        with subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as child:
            files, errors = child.communicate()
        if child.returncode != 0:
            last_line = errors.strip().rpartition("\n")[2]
            raise ImportError(last_line or f"exit status {child.returncode}")
        sys.stderr.write(errors)
        log = "".join(map(read_log, Path(directory).glob(f"log.{child.pid}")))

    # A later binding replaces one of an attempt that was undone.
    bindings = BINDING.findall(log)
    if modules == [_CTYPES_MODULE]:
        # The log gives a lookup by handle as the library's own.
        return set({symbol: library for _, library, symbol in bindings}.values())
    latest = {(file, symbol): library for file, library, symbol in bindings}
    return {library for (file, _), library in latest.items() if file in files.splitlines()}


def read_log(file: Path) -> str:
    return os.fsdecode(file.read_bytes())


def package_of(modules: list[str]) -> str:
    return modules[0].partition(".")[0]


def report(modules: list[str]) -> tuple[bool, str]:
    """Whether the driver is on oxipq, and the words for it."""
    try:
        libraries = sorted({os.path.realpath(library) for library in observe(modules)})
    except ImportError as error:
        return False, f"does not import: {error}"
    if not libraries:
        return False, "not on oxipq: the loader bound none of its calls to a shared libpq"
    if len(libraries) > 1:
        return False, f"split between {' and '.join(libraries)}"
    (library,) = libraries
    if version := version_at(library):
        return True, f"oxipq {version}, {library}"
    return False, f"not on oxipq: {library}"


def version_at(library: str) -> str | None:
    try:
        return oxipq_version(ctypes.CDLL(library))
    except (OSError, AttributeError):
        # It needs its driver in order to load, or is no whole libpq. Neither is true of oxipq.
        return None


def main() -> int:
    parser = argparse.ArgumentParser("python -m oxipq", description=__doc__)
    parser.add_argument(
        "program", nargs="?", default="", help="apply the settings file's sections for this program"
    )
    program = os.path.basename(parser.parse_args().program)
    outcomes = []
    for driver, modules in _DRIVERS.items():
        if find_spec(package_of(modules)):
            is_on_oxipq, words = report(modules)
            outcomes.append(is_on_oxipq)
            print(f"{driver}: {words}", flush=True)
    for package, reason in UNSWITCHABLE.items():
        if find_spec(package):
            print(f"{package}: cannot be switched: {reason}")
    if not outcomes:
        print("Neither psycopg nor psycopg2 is installed.")
    are_valid, lines = _settings.report(program)
    sys.stdout.flush()
    sys.stdout.buffer.write(os.fsencode(f"\n{lines}"))
    if not are_valid or not all(outcomes):
        return 1
    return 0 if outcomes else 3


if __name__ == "__main__":
    sys.exit(main())
