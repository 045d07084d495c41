"""A backlog costs nothing extra, and PQconsumeInput reads what suits its caller."""

import pytest

KB = 1024


@pytest.fixture
def figures(program, server):
    backlog = program("queries/backlog", "support/intercept/socket")

    def figures(library, *arguments):
        run = backlog.run(library, *arguments, conninfo=server.conninfo())
        return [int(line) for line in run.stdout.split()]

    return figures


@pytest.mark.no_valgrind("it counts calls of memmove, which Valgrind replaces")
@pytest.mark.parametrize("scenario", ["queue_before_reading", "consume_before_each_row"])
def test_bytes_copied_per_unit_stay_flat(figures, libraries, scenario):
    def growth(library, count):
        (few,), (many,) = (figures(library, scenario, n) for n in (count, 10 * count))
        return many / few

    # A buffer that doubles has been copied between once and twice, depending on where it stopped.
    assert growth(libraries.ours, 40_000) < 2
    assert growth(libraries.stock, 1000) > 4


def test_a_caller_that_keeps_up_gets_a_megabyte_a_call(figures, libraries):
    scenario = "reads_of_a_caller_that_keeps_up"
    assert all(1000 * KB <= size <= 1280 * KB for size in figures(libraries.ours, scenario))
    assert max(figures(libraries.stock, scenario)) <= 32 * KB


def test_a_caller_that_is_behind_gets_no_more_than_on_stock(figures, libraries):
    scenario = "reads_of_a_caller_that_is_behind"
    assert set(figures(libraries.ours, scenario)) == {8 * KB}
    assert min(figures(libraries.stock, scenario)) >= 8 * KB


def test_a_short_read_ends_the_call(program, server):
    backlog = program("queries/backlog", "support/intercept/socket")
    backlog.compare("a_short_read_ends_the_call", conninfo=server.conninfo())
