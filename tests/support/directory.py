"""An OpenLDAP server on loopback."""

import base64
import contextlib
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cluster import free_port
from support.listener import wait_until_listening
from support.project import output_of, require_command

SUFFIX = "o=test"

# The LDIF backend is built in, and this much schema saves looking for the distribution's.
CONFIGURATION = """
attributetype (2.5.4.10 NAME 'o' SUP name)
objectclass (2.5.6.4 NAME 'organization' STRUCTURAL MUST o)
objectclass (2.5.6.14 NAME 'device' STRUCTURAL MUST cn MAY description)
database ldif
suffix {suffix}
directory {data}
"""


@contextlib.contextmanager
def slapd(directory: Path, descriptions: Mapping[str, Sequence[str]]) -> Iterator[int]:
    """Serves an entry `cn=NAME,o=test` for each name, and yields the port."""
    configuration, data, entries = (directory / name for name in ["slapd.conf", "data", "ldif"])
    data.mkdir()
    configuration.write_text(CONFIGURATION.format(suffix=SUFFIX, data=data))
    entries.write_text(_as_ldif(descriptions))
    output_of(require_command("slapadd"), "-f", configuration, "-l", entries)

    port = free_port()
    listen = ["-h", f"ldap://127.0.0.1:{port}", "-d", "0"]
    command = ["setpriv", "--pdeathsig=KILL", str(require_command("slapd"))]
    with subprocess.Popen([*command, "-f", str(configuration), *listen]) as process:
        try:
            wait_until_listening(process, port)
            yield port
        finally:
            process.kill()


def _as_ldif(descriptions: Mapping[str, Sequence[str]]) -> str:
    lines = [f"dn: {SUFFIX}", "objectClass: organization", "o: test"]
    for name, values in descriptions.items():
        lines += ["", f"dn: cn={name},{SUFFIX}", "objectClass: device", f"cn: {name}"]
        lines += [f"description:: {base64.b64encode(value.encode()).decode()}" for value in values]
    return "\n".join(lines) + "\n"
