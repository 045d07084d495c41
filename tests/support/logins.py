"""Drives capi-tests/connection/login.c, which tries many connection strings in one process."""

import ast
import contextlib
from collections.abc import Callable, Iterator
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

    @contextlib.contextmanager
    def one_by_one(
        self, how: str = "blocking", query: str | None = None, **surroundings: Unpack[Surroundings]
    ) -> Iterator[Callable[[str], SimpleNamespace]]:
        """Gives `connect(conninfo)`, so that a test can act between the connects of one process."""
        ours, arguments = self._program.libraries.ours, [how, *([query] if query else [])]
        with self._program.start(ours, *arguments, **surroundings) as process:

            def connect(conninfo: str) -> SimpleNamespace:
                assert process.stdin
                assert process.stdout
                process.stdin.write(f"{conninfo}\n".encode())
                process.stdin.flush()
                return _parse(process.stdout.readline().decode().rstrip("\n"))

            yield connect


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
