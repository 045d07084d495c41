"""The marker `after_a_full_run`, for checks on the suite as a whole."""

from pathlib import Path

import pytest

PARTIAL_RUN = pytest.StashKey[bool]()


def pytest_deselected(items: list[pytest.Item]) -> None:
    for item in items:
        item.config.stash[PARTIAL_RUN] = True


def every_file(config: pytest.Config) -> set[Path]:
    """The test files, but for those in the folders that have make targets of their own."""
    tests = config.rootpath / "tests"
    apart = set(config.getini("norecursedirs"))
    files = tests.rglob("test_*.py")
    return {file for file in files if apart.isdisjoint(file.relative_to(tests).parts)}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Moves the tests marked `after_a_full_run` to the end, or drops them from a partial run."""
    closing = [item for item in items if item.get_closest_marker("after_a_full_run")]
    items[:] = [item for item in items if item not in closing]
    is_full = (
        {item.path for item in items} >= every_file(config)
        and not any("::" in argument for argument in config.args)
        and not config.stash.get(PARTIAL_RUN, False)
    )
    if is_full:
        items += closing
    else:
        config.hook.pytest_deselected(items=closing)
