"""Runs the steps of capi-tests/connection/pool/steps.c with OXIPQ_POOL."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from support.events import parse_events
from support.program import Program, assert_same_text

# No test may depend on how soon its next step comes.
POOL = {"OXIPQ_POOL": "4", "OXIPQ_POOL_IDLE": "60s"}
SOURCES = ("connection/pool/common", "faults/frozen")


@dataclass(frozen=True)
class Outcome:
    stdout: str
    events: list[dict[str, Any]]

    @property
    def connects(self) -> list[str]:
        """For each connect with the pool on, "reused" or the reason why not."""
        return [e.get("not_reused", "reused") for e in self.events if "reused" in e]

    @property
    def closes(self) -> list[str]:
        return [e.get("not_kept", "kept") for e in self.events if "kept" in e]


class Steps:
    def __init__(self, program: Callable[..., Program], conninfo: str, **env: str) -> None:
        self._program = program("connection/pool/steps", *SOURCES)
        self._conninfo = conninfo
        self._env = env

    def run(self, *steps: str, conninfo: str | None = None, **env: str) -> Outcome:
        env = {**POOL, "OXIPQ_LOG": "stderr", **self._env, **env}
        run = self._program.on_ours(*steps, conninfo=conninfo or self._conninfo, env=env)
        return Outcome(run.stdout, parse_events(run.stderr))

    def compare(self, *steps: str, conninfo: str | None = None, **env: str) -> Outcome:
        """Requires that the program sees what it does on stock, where each session is new."""
        outcome = self.run(*steps, conninfo=conninfo, **env)
        unfrozen = [step for step in steps if step not in ("freeze", "thaw")]
        conninfo, env = conninfo or self._conninfo, self._env | env
        stock = self._program.on_stock(*unfrozen, conninfo=conninfo, env=env)
        assert_same_text(stock.stdout, outcome.stdout)
        return outcome
