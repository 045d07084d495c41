"""Settings files at the default path, and the reports of `oxipq-run --settings`."""

import os
from pathlib import Path

from support.project import require_command


def as_default(file: Path) -> list[str | Path]:
    """A command that starts its arguments in a namespace where /etc/oxipq.conf leads to `file`."""
    script = """
        mkdir -p "$0.etc"; mount --rbind /etc "$0.etc"; mount -t tmpfs -o mode=755 etc /etc
        ln -s "$0.etc"/* /etc; ln -sf "$0" /etc/oxipq.conf; exec "$@"
    """
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare: list[str | Path] = [
        require_command("unshare"),
        *as_root,
        "--mount",
        "--propagation=private",
    ]
    return [*unshare, "/bin/sh", "-ec", script, file]


def listed(report: str) -> dict[str, tuple[str, str]]:
    """The value and the origin of each name. A section's line has the heading in its name."""
    lines = (line.rpartition(" # ") for line in report.splitlines())
    pairs = ((*text.split(" = ", 1), origin) for text, _, origin in lines if text)
    return {name: (value.rstrip(), origin) for name, value, origin in pairs}


def mistakes(report: str) -> list[str]:
    return [line.removeprefix("error: ") for line in report.splitlines() if line[:7] == "error: "]
