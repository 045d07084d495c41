"""Reads what capi-tests/connection/options.c prints, and writes the files that it reads."""

from pathlib import Path

from support.program import Run

SETTLED = r"\"min_protocol_version\" is greater than \"max_protocol_version\"\n"
"""The error with which the `string` scenario stops a connection that has nothing else wrong."""


def shown(run: Run) -> dict[str, str]:
    """Each `label: "text"` line, with the text still escaped. NULL values are left out."""
    pairs = (line.split(": ", 1) for line in run.stdout.splitlines())
    return {label: text[1:-1] for label, text in pairs if text != "NULL"}


def save(path: Path, contents: str | bytes) -> Path:
    """Writes a file that only its owner can read."""
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    path.chmod(0o600)
    return path


def with_byte_order_mark(text: str, encoding: str) -> bytes:
    """The text as a Windows editor saves it."""
    return ("\ufeff" + text.replace("\n", "\r\n")).encode(encoding)
