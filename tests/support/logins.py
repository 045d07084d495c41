"""Drives capi-tests/connection/login.c, which tries many connection strings in one process."""

import ast
from collections.abc import Callable
from types import SimpleNamespace
from typing import Unpack

from support.program import Program, Run, Surroundings


class Logins:
    """Each method gives one outcome per connection string, with the facts that login.c prints."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def compare(
        self,
        *conninfos: str | bytes,
        how: str = "blocking",
        query: str | None = None,
        **surroundings: Unpack[Surroundings],
    ) -> list[SimpleNamespace]:
        return _outcomes(self._program.compare, conninfos, how, query, surroundings)

    def on_ours(
        self,
        *conninfos: str | bytes,
        how: str = "blocking",
        query: str | None = None,
        **surroundings: Unpack[Surroundings],
    ) -> list[SimpleNamespace]:
        return _outcomes(self._program.on_ours, conninfos, how, query, surroundings)


def _outcomes(
    run: Callable[..., Run],
    conninfos: tuple[str | bytes, ...],
    how: str,
    query: str | None,
    surroundings: Surroundings,
) -> list[SimpleNamespace]:
    stdin = b"".join((c.encode() if isinstance(c, str) else c) + b"\n" for c in conninfos)
    lines = run(how, *([query] if query else []), stdin=stdin, **surroundings).stdout.splitlines()
    assert len(lines) == len(conninfos)
    return [_parse(line) for line in lines]


def _parse(line: str) -> SimpleNamespace:
    facts = (fact.split("=", 1) for fact in line.split("\t"))
    return SimpleNamespace(
        **{name: None if text == "NULL" else ast.literal_eval(text) for name, text in facts}
    )
