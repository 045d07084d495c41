"""Fails a full run in which the C programs never called one of the library's functions.

The check comes after the last test, since parallel workers each see only a part of the calls.
"""

from pathlib import Path
from typing import Any

import pytest

from support.calls import Calls
from support.library import Libraries

IS_PARTIAL = pytest.StashKey[bool]()
NOT_CALLED = pytest.StashKey[list[set[str]]]()
"""A set from each process that watched calls. Its owner may go on removing names."""


def watch(config: pytest.Config, not_yet_called: set[str]) -> None:
    config.stash.setdefault(NOT_CALLED, []).append(not_yet_called)


@pytest.fixture(scope="session")
def calls(pytestconfig: pytest.Config, libraries: Libraries) -> Calls:
    """Which of our functions the C programs have called so far."""
    calls = Calls(libraries.ours)
    watch(pytestconfig, calls.not_yet_called)
    return calls


def every_file(config: pytest.Config) -> set[Path]:
    """The test files, but for those in the folders that have make targets of their own."""
    tests = config.rootpath / "tests"
    apart = set(config.getini("norecursedirs"))
    files = tests.rglob("test_*.py")
    return {file for file in files if apart.isdisjoint(file.relative_to(tests).parts)}


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Any:
    """A run is full with or without the slow tests."""
    collected = list(items)
    result = yield
    config.stash[IS_PARTIAL] = (
        not {item.path for item in collected} >= every_file(config)
        or any("::" in argument for argument in config.args)
        or not all(item.get_closest_marker("slow") for item in set(collected) - set(items))
    )
    return result


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """Takes over what a worker has seen, unless it crashed."""
    if "not called" in (output := getattr(node, "workeroutput", {})):
        node.config.stash[IS_PARTIAL] = output["is partial"]
        for names in output["not called"]:
            watch(node.config, names)


def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    is_partial, watched = config.stash.get(IS_PARTIAL, True), config.stash.get(NOT_CALLED, [])
    if hasattr(config, "workeroutput"):
        config.workeroutput.update({"is partial": is_partial, "not called": watched})
    elif not is_partial and not config.option.collectonly and session.exitstatus == 0:
        missed = sorted(set.intersection(*watched)) if watched else ["any function"]
        writer = config.get_terminal_writer()
        if missed:
            writer.line(f"\nFAILED: no C test calls {', '.join(missed)}", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        else:
            writer.line("\nThe C tests called every function.")
