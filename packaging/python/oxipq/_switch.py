"""Makes the name by which a driver asks for libpq lead to oxipq.

The dynamic loader gives a name to the first loaded library that has it as its soname. So oxipq is
loaded ahead of the driver, and the driver's own libpq is never opened. oxipq stays out of the
global scope, where it would take over some of the calls that other copies of libpq make to
themselves.
"""

from __future__ import annotations

import _ctypes
import contextlib
import ctypes
import itertools
import os
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from importlib.util import find_spec

from oxipq import _CTYPES_MODULE, _elf

SONAME = "libpq.so.5"
LIBRARY = os.path.join(os.path.dirname(__file__), SONAME)

_alias_numbers = itertools.count(1)


class CannotSwitch(Exception):
    """Says why the driver is better left on its own libpq."""


def switch(modules: list[str]) -> None:
    """Puts all of a driver's modules on oxipq, or raises and leaves them all as they were."""
    with contextlib.ExitStack() as undo:
        if modules == [_CTYPES_MODULE]:
            name = SONAME
            _claim(name, undo)
        else:
            name = _switch_extensions(modules, undo)
        undo.pop_all()
    is_psycopg_3 = modules[0].startswith(("psycopg.", "psycopg_"))
    if is_psycopg_3 and (misc := sys.modules.get("psycopg.pq.misc")):
        # This is how psycopg, and programs that use its pgconn_ptr, find libpq for ctypes. Its own
        # search looks only at the system's files.
        vars(misc)["find_libpq_full_path"] = lambda: name


def oxipq_version(library: ctypes.CDLL) -> str | None:
    """None for any other libpq."""
    # The string does not parse, so this reads no file and opens no socket.
    start = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("PQconnectStart", library))
    ask = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p, ctypes.c_char_p)
    connection = start(b"=")
    version: bytes | None = ask(("PQparameterStatus", library))(connection, b"oxipq_version")
    library["PQfinish"](ctypes.c_void_p(connection))
    return version.decode() if version else None


def _switch_extensions(modules: list[str], undo: contextlib.ExitStack) -> str:
    """Returns the name by which they ask for libpq."""
    # The global scope comes before an extension's own dependencies.
    program = ctypes.CDLL(None)
    if hasattr(program, "PQconnectStart") and not oxipq_version(program):
        raise CannotSwitch("another libpq is in the process's global scope")

    files = [spec.origin for spec in map(find_spec, modules) if spec and spec.origin]
    names = {name for file in files for name in _elf.needed(file) if _is_libpq(name)}
    if len(names) != 1:
        raise CannotSwitch("it is not linked to one shared libpq")
    (name,) = names
    _claim(name, undo)
    # This binds every function now, so one that oxipq lacks is found while all can be undone.
    for file in files:
        _load(file, undo)
    return name


def _is_libpq(name: str) -> bool:
    """The second form is how wheels rename the copy that they bundle."""
    return fnmatch(name, "libpq.so.5*") or fnmatch(name, "libpq-*.so.5*")


def _claim(name: str, undo: contextlib.ExitStack) -> None:
    try:
        holder = _load(name, undo, os.RTLD_NOLOAD)
    except OSError:
        _load(LIBRARY, undo)
        if name != SONAME:
            with _in_memory(_elf.alias(name, LIBRARY)) as path:
                _load(path, undo)
    else:
        # Whoever loaded it may exchange connections with the driver, so they must share a library.
        if not oxipq_version(holder):
            raise CannotSwitch(f"another {name} was loaded first")


def _load(path: str, undo: contextlib.ExitStack, mode: int = 0) -> ctypes.CDLL:
    library = ctypes.CDLL(path, mode | os.RTLD_NOW | os.RTLD_LOCAL)
    undo.callback(_ctypes.dlclose, library._handle)
    return library


@contextlib.contextmanager
def _in_memory(contents: bytes) -> Iterator[str]:
    """The path of a file that needs no writable directory."""
    # Portable builds of Python lack os.memfd_create.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"oxipq", 1)  # MFD_CLOEXEC
    if descriptor < 0:
        raise CannotSwitch(f"memfd_create: {os.strerror(ctypes.get_errno())}")
    try:
        os.write(descriptor, contents)
        # The loader knows a library by its path for good, and descriptors are reused, so each path
        # is spelt differently. With the thread's id in it, a debugger cannot take it for its own.
        thread = os.path.basename(os.path.realpath("/proc/thread-self"))
        yield f"/proc/self/task/{thread}/fd/{'./' * next(_alias_numbers)}{descriptor}"
    finally:
        os.close(descriptor)
