"""The marker `after_a_full_run`, for checks on the suite as a whole."""

import pytest

PARTIAL_RUN = pytest.StashKey[bool]()


def pytest_deselected(items: list[pytest.Item]) -> None:
    for item in items:
        item.config.stash[PARTIAL_RUN] = True


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Moves the tests marked `after_a_full_run` to the end, or drops them from a partial run."""
    closing = [item for item in items if item.get_closest_marker("after_a_full_run")]
    items[:] = [item for item in items if item not in closing]
    every_file = set((config.rootpath / "tests").glob("test_*.py"))
    is_full = (
        {item.path for item in items} >= every_file
        and not any("::" in argument for argument in config.args)
        and not config.stash.get(PARTIAL_RUN, False)
    )
    if is_full:
        items += closing
    else:
        config.hook.pytest_deselected(items=closing)
