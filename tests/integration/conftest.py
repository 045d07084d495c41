"""Fixtures that the tests of oxipq-run share."""

import pytest

from support.launcher import build_libpq
from support.tree import Tree


@pytest.fixture(scope="module")
def tree(prefix):
    return Tree(prefix)


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """A libpq that is not ours, and says that its version is 1."""
    return build_libpq(tmp_path_factory.mktemp("other") / "libpq.so.5")
