"""What only a port can show. tests/ports/run names the port."""

import os


def test_the_page_size_is_the_one_asked_for(program):
    assert program("ports/platform").on_ours("page_size").stdout == f"{os.environ['PAGE_SIZE']}\n"


def test_large_results(program, server):
    program("ports/platform").on_ours("large_results", conninfo=server.conninfo())


def test_only_a_native_build_takes_debians_directories(program, libraries):
    tools = libraries.ours.toolchain
    expected = "/tmp" if tools.runner or tools.is_musl else "/var/run/postgresql"
    run = program("ports/platform").on_ours("default_host", env={"PGHOST": None})
    assert run.stdout == f"{expected}\n"
