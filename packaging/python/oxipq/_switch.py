"""Makes the name by which a driver asks for libpq lead to oxipq.

The dynamic loader gives a name to the first loaded library that has it as its soname. So an alias,
an empty library that has that soname and is linked to oxipq, is loaded ahead of the driver, and the
driver's own libpq is never loaded. oxipq's own soname is private, so that it takes no name whose
library has other defaults. It stays out of the global scope, where it would take over some of the
calls that other copies of libpq make to themselves.
"""

from __future__ import annotations

import _ctypes
import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from importlib.util import find_spec

from oxipq import _CTYPES_MODULE, _displaced, _elf
from oxipq._displaced import CannotSwitch, Defaults
from oxipq._settings import LIBRARY

SONAME = "libpq.so.5"
PRIVATE_SONAME = "liboxipq.5"


def switch(modules: list[str]) -> None:
    """Puts all of a driver's modules on oxipq, or raises and leaves them all as they were."""
    with contextlib.ExitStack() as undo:
        if modules == [_CTYPES_MODULE]:
            name = SONAME
            _claim(name, name, undo)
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
    users = {name: file for file in files for name in _elf.SharedObject(file).needed()}
    names = list(filter(_is_libpq, users))
    if len(names) != 1:
        raise CannotSwitch("it is not linked to one shared libpq")
    (name,) = names
    _claim(name, users[name], undo)
    # This binds every function now, so one that oxipq lacks is found while all can be undone.
    for file in files:
        _load(file, undo)
    return name


def _is_libpq(name: str) -> bool:
    return fnmatch(name, "libpq.so.5*") or _is_bundled(name)


def _is_bundled(name: str) -> bool:
    """This is how wheels rename the copy that they bundle."""
    return fnmatch(name, "libpq-*.so.5*")


def _claim(name: str, user: str, undo: contextlib.ExitStack) -> None:
    """`user` is what the driver loads: its extension, or libpq itself."""
    if holder := _loaded(name):
        # Whoever loaded it may exchange connections with the driver, so they must share a library.
        if not oxipq_version(holder):
            raise CannotSwitch(f"another {name} was loaded first")
        return
    library = _load(LIBRARY, undo)
    if not _loaded(PRIVATE_SONAME):
        # oxipq-run has put its own library in the place of ours, and will do so for the driver.
        return

    if _is_bundled(name):
        library = _instance_with(_displaced.of_a_bundled_copy(name, user), library, undo)
        _alias(name, library, undo)
        # Programs pass psycopg2's pgconn_ptr to libpq.so.5 through ctypes.
        with contextlib.suppress(CannotSwitch):
            if not _loaded(SONAME) and _adopts(library, _displaced.of_the_system()):
                _alias(SONAME, library, undo)
    else:
        if not library.oxipq_knows_platform() and _loads_unaided(user):
            raise CannotSwitch("this distribution's default directories are not known")
        _alias(name, _instance_with(_displaced.of_the_system(), library, undo), undo)


def _instance_with(
    defaults: Defaults, library: ctypes.CDLL, undo: contextlib.ExitStack
) -> ctypes.CDLL:
    """The library or, if an earlier driver has given that other defaults, a copy of it."""
    if _adopts(library, defaults):
        return library
    # The loader would take the same file for the same library.
    with open(LIBRARY, "rb") as file, _in_memory(file.read()) as path:
        copy = _load(path, undo)
    _adopts(copy, defaults)
    return copy


def _adopts(library: ctypes.CDLL, defaults: Defaults) -> bool:
    error = ctypes.c_char_p()
    outcome: int = library.oxipq_adopt_defaults(*defaults, ctypes.byref(error))
    if outcome < 0:
        reason = os.fsdecode(error.value or b"out of memory").strip()
        library.PQfreemem(error)
        raise CannotSwitch(reason)
    return outcome == 1


def _alias(name: str, library: ctypes.CDLL, undo: contextlib.ExitStack) -> None:
    with _in_memory(_elf.alias(name, library._name, like=LIBRARY)) as path:
        _load(path, undo)


def _loads_unaided(path: str) -> bool:
    try:
        ctypes.CDLL(path)
    except OSError:
        return False
    return True


def _loaded(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return None


def _load(path: str, undo: contextlib.ExitStack) -> ctypes.CDLL:
    library = ctypes.CDLL(path, os.RTLD_NOW | os.RTLD_LOCAL)
    undo.callback(_ctypes.dlclose, library._handle)
    return library


@contextlib.contextmanager
def _in_memory(contents: bytes) -> Iterator[str]:
    """The path of a file that needs no writable directory."""
    # Portable builds of Python lack os.memfd_create.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"oxipq", 1)  # MFD_CLOEXEC
    if descriptor < 0:
        raise CannotSwitch(f"memfd_create: {os.strerror(ctypes.get_errno())}")
    with open(descriptor, "wb") as file:
        file.write(contents)
        file.flush()
        # With the thread's id in the path, a debugger cannot take it for its own.
        thread = os.path.basename(os.path.realpath("/proc/thread-self"))
        directory = f"/proc/self/task/{thread}/fd/"
        # The loader knows a library by its path for good, and descriptors are reused. Only the
        # loader can say which spellings are taken, since this module may be imported anew.
        while _loaded(f"{directory}{descriptor}"):
            directory += "./"
        yield f"{directory}{descriptor}"
