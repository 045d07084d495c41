"""OXIPQ_MAX_RESULT_BYTES judges the result alone, and not how it arrives or is stored."""

import pytest

from support.memcheck import BULK

CELL, ROW = 16, 8


def query_of(lengths, rows):
    values = ("NULL" if length is None else f"repeat('x', {length})" for length in lengths)
    return f"SELECT {', '.join(values)} FROM generate_series(1, {rows})"


@pytest.fixture
def verdict(program, server):
    def verdict(query, limit, result_format=0):
        options = {"conninfo": server.conninfo(), "env": {"OXIPQ_MAX_RESULT_BYTES": limit}}
        limited = program("memory/result_limit_verdict", "support/intercept/socket")
        return limited.on_ours("verdict", query, result_format, **options).stdout

    return verdict


@pytest.mark.parametrize(
    ("width", "rows", "limit"), [(1000, 750, 10**6), (15_000, 50, 10**6), (45_000, 50, 4 * 2**20)]
)
def test_a_result_well_under_the_limit_passes(verdict, width, rows, limit):
    assert verdict(query_of([width], rows), limit) == "passed"


@pytest.mark.parametrize("result_format", [0, 1], ids=["text", "binary"])
@pytest.mark.parametrize(
    ("lengths", "rows"),
    [
        ([1], 1),
        ([], 3000),
        ([None, 0, None], 3000),
        ([3, 1000], 300),
        pytest.param([200_000, None, 7], 3, marks=BULK),
    ],
    ids=str,
)
def test_the_limit_is_exact(verdict, lengths, rows, result_format):
    """A result takes more memory than is counted, so one that fits in the limit always passes."""
    size = rows * (ROW + sum(CELL + (length or 0) for length in lengths))
    assert verdict(query_of(lengths, rows), size, result_format) == "passed"
    assert verdict(query_of(lengths, rows), size - 1, result_format) == "refused"
