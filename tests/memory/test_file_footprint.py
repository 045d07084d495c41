"""A long password file or service file is read in little memory."""

import pytest

from support.options import save, with_byte_order_mark

pytestmark = pytest.mark.no_valgrind("it measures the resident size")

MEGABYTE = 1024 * 1024
PASSWORDS = "".join(f"db{n}.example.org:5432:shop:user{n}:pw\n" for n in range(300_000))
SERVICES = "".join(f"[service{n}]\nhost=db{n}.example.org\nuser=ann\n" for n in range(100_000))


@pytest.fixture
def growth(program):
    def growth(conninfo):
        run = program("memory/file_footprint").on_ours("growth", "password=x", conninfo)
        size, password = run.stdout.split()
        assert password == "last"
        return int(size)

    return growth


@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-16-le"])
def test_a_long_password_file(growth, home, encoding):
    # Any more of UTF-16 would only be slow in a debug build.
    text = PASSWORDS[: 2 * MEGABYTE if encoding else None] + "\n*:*:*:*:last\n"
    save(home / ".pgpass", with_byte_order_mark(text, encoding) if encoding else text)
    assert growth("") < MEGABYTE


@pytest.mark.parametrize("setting", ["password=last", "Password = last"])
def test_a_long_service_file(growth, home, setting):
    save(home / ".pg_service.conf", f"{SERVICES}[s]\n{setting}\n")
    assert growth("service=s") < MEGABYTE


def test_a_file_without_line_feeds_takes_its_own_size(growth, home):
    text = f"{PASSWORDS[: 5 * MEGABYTE]}\n*:*:*:*:last".replace("\n", "\r")
    save(home / ".pgpass", text)
    assert growth("") < len(text) + MEGABYTE
