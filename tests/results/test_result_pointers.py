"""The strings that a result lends last as long as stock's, and are no more shared."""

import pytest

from support.compiler import scenarios

OVERWRITE_FREED = {"GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"}
WRITING = "writing_to_a_result_changes_no_other"


@pytest.mark.parametrize(
    "arguments",
    [f"{WRITING} values", f"{WRITING} names", *scenarios("results/result_pointers", but=[WRITING])],
)
def test_lent_strings(program, server, arguments):
    pointers = program("results/result_pointers")
    pointers.compare(*arguments.split(), conninfo=server.conninfo(), env=OVERWRITE_FREED)
