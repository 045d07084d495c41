"""Kept results take at most a tenth more memory than on stock."""

import pytest

pytestmark = pytest.mark.no_valgrind("it measures memory, which Valgrind replaces")

KB = 1000
MB = 1000 * KB
TEXT, BINARY = 0, 1


def rows(columns, count):
    return f"SELECT {columns} FROM generate_series(1, {max(count, 1)}) AS n"


def narrow(size):
    """A row takes about 100 bytes in a result."""
    return rows("n, 'a name', true, NULL", size // 100)


def wide(size):
    width = min(size // 4, 11_000)
    return rows(", ".join([f"repeat('x', {width})"] * 4), size // (4 * width))


def mixed(size):
    """One row in 25 is long, and those rows make up half of the result."""
    count = min(size // 200, 500)
    longest = size * 25 // max(count, 25)
    long, short = f"{longest} * (n % 7 + 1) / 8", f"n % 7 * {size // count // 6}"
    length = f"CASE WHEN n % 25 = 3 THEN {long} ELSE {short} END"
    return rows(f"n, repeat(repeat('x', 10), ({length}) / 10)", count)


@pytest.fixture
def assert_near_stock(program, server):
    def check(*arguments, scenario="keep"):
        kept, arguments = program("memory/kept_results"), [scenario, *arguments]
        ours = kept.on_ours(*arguments, conninfo=server.conninfo()).stdout.split()
        stock = kept.on_stock(*arguments, conninfo=server.conninfo()).stdout.split()
        for what, used, stocks in zip(["resident", "address space"], ours, stock, strict=True):
            assert 0 < int(used) <= 1.1 * int(stocks), what

    return check


def test_results_of_45_kilobyte_rows(assert_near_stock):
    assert_near_stock(rows("repeat('x', 45000)", 50), TEXT, 100)


def test_binary_rows_of_four_large_values(assert_near_stock):
    assert_near_stock(rows(", ".join(["repeat('x', 500000)::bytea"] * 4), 1), BINARY, 100)


@pytest.mark.parametrize("columns", [100, 1000])
def test_one_row_of_many_columns(assert_near_stock, columns):
    assert_near_stock(rows(", ".join(["n"] * columns), 1), TEXT, 100_000 // columns)


@pytest.mark.parametrize("result_format", [TEXT, BINARY], ids=["text", "binary"])
@pytest.mark.parametrize("shape", [narrow, wide, mixed])
@pytest.mark.parametrize("size", [KB, 9 * KB, 70 * KB, 600 * KB, 2200 * KB, 7 * MB, 50 * MB])
def test_every_shape(assert_near_stock, size, shape, result_format):
    assert_near_stock(shape(size), result_format, max(min(10 * MB // size, 2000), 1))


@pytest.mark.parametrize("verbosity", range(4), ids=["terse", "default", "verbose", "sqlstate"])
@pytest.mark.parametrize("long_field", ["MESSAGE", "DETAIL"])
@pytest.mark.parametrize("size", [5 * KB, 100 * KB, MB])
def test_long_errors(assert_near_stock, size, long_field, verbosity):
    query = f"DO $$BEGIN RAISE USING {long_field} = repeat('x', {size}); END$$"
    count = min(20 * MB // size, 1000)
    assert_near_stock(query, TEXT, count, verbosity, scenario="keep_errors")
