"""Asks the library about the settings, which it alone reads: see src/capi/launchers.rs."""

from __future__ import annotations

import _ctypes
import ctypes
import os

LIBRARY = os.path.join(os.path.dirname(__file__), "libpq.so.5")


def is_disabled() -> bool:
    """Without a file to read, the library is not loaded for this."""
    file = os.environ.get("OXIPQ_CONFIG", "").strip() or "/etc/oxipq.conf"
    return os.path.exists(file) and _ask("oxipq_disabled")[0] == 1


def report(program: str) -> tuple[bool, str]:
    """Whether the settings are free of mistakes, and the lines that list them."""
    try:
        status, text = _ask(f"oxipq_settings {program}")
    except (OSError, ValueError) as error:
        return False, f"error: could not read the settings: {error}\n"
    return status == 0, text


def _ask(request: str) -> tuple[int, str]:
    """Unloads the library again, so that a process which stands aside does not keep it."""
    library = ctypes.CDLL(LIBRARY, os.RTLD_NOW | os.RTLD_LOCAL)
    try:
        library.PQparameterStatus.restype = ctypes.c_void_p
        answer = library.PQparameterStatus(None, os.fsencode(request))
        if not answer:
            raise ValueError("the library gave no answer about its settings")
        status, _, text = os.fsdecode(ctypes.string_at(answer)).partition("\n")
        library.PQfreemem(ctypes.c_void_p(answer))
    finally:
        _ctypes.dlclose(library._handle)
    if int(status) > 1:
        raise ValueError(text.strip())
    return int(status), text
