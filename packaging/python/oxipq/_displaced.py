"""The defaults of the libpq that a driver would have had, which is never loaded."""

from __future__ import annotations

import contextlib
import os
from collections import namedtuple

from oxipq import _elf

# None is the platform's for a directory, and no file for OpenSSL's configuration.
Defaults = namedtuple("Defaults", "sockets configuration gssencmode openssl_conf")

# Where Debian, Red Hat and the others keep it.
SYSTEM_OPENSSL_CONFS = [
    "/usr/lib/ssl/openssl.cnf",
    "/etc/pki/tls/openssl.cnf",
    "/etc/ssl/openssl.cnf",
]


class CannotSwitch(Exception):
    """Says why the driver is better left on its own libpq."""


def of_the_system() -> Defaults:
    if _is_in_fips_mode():
        raise CannotSwitch("the system is in FIPS mode")
    return Defaults(None, None, b"prefer", _openssl_conf(SYSTEM_OPENSSL_CONFS))


def of_a_bundled_copy(name: str, extension: str) -> Defaults:
    """Both binary packages have Debian's directories everywhere, and an OpenSSL of their own."""
    files = [os.path.join(place, name) for place in _elf.SharedObject(extension).run_path()]
    file = next(filter(os.path.exists, files), None)
    if not file:
        raise CannotSwitch(f"its {name} is not on its run path")
    # The default differs between the packages, and between their releases. It follows the name of
    # its variable in the table of options. Before 12, libpq had no GSSAPI encryption.
    libpq, variable = _elf.SharedObject(file), b"PGGSSENCMODE"
    gssencmode = libpq.string_after(variable) if libpq.has_string(variable) else b"disable"
    openssl_conf = _openssl_conf([])
    return Defaults(b"/var/run/postgresql", b"/etc/postgresql-common", gssencmode, openssl_conf)


def _is_in_fips_mode() -> bool:
    """The distributions' builds of OpenSSL enter that mode at either sign, with no setting."""
    if os.environ.get("OPENSSL_FORCE_FIPS_MODE", "0") != "0":
        return True
    with contextlib.suppress(OSError), open("/proc/sys/crypto/fips_enabled", "rb") as flag:
        return flag.read(1) == b"1"
    return False


def _openssl_conf(defaults: list[str]) -> bytes | None:
    if os.environ.get("OXIPQ_OPENSSL_CONF"):
        return None
    files = [os.environ["OPENSSL_CONF"]] if "OPENSSL_CONF" in os.environ else defaults
    return next((os.fsencode(file) for file in files if os.path.exists(file)), None)
