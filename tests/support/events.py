"""Reads what OXIPQ_LOG has written."""

import json
from pathlib import Path
from typing import Any


def parse_events(log: str | bytes, event: str | None = None) -> list[dict[str, Any]]:
    """Every line must be a JSON object in UTF-8. `event` keeps only those of one kind."""
    *lines, rest = (log.decode() if isinstance(log, bytes) else log).split("\n")
    assert rest == ""
    return [line for line in map(json.loads, lines) if event in (None, line["event"])]


def events_so_far(log: Path, event: str | None = None) -> list[dict[str, Any]]:
    """For a log that a program is still writing."""
    text = log.read_bytes() if log.exists() else b""
    return parse_events(text[: text.rfind(b"\n") + 1], event)
