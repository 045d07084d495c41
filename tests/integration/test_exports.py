"""The library exports what stock does, and the C tests call all of it."""

import dataclasses
import sys

import pytest

from support.calls import Calls
from support.compiler import scenarios
from support.headers import Header, differences
from support.project import output_of
from support.symbols import exported_functions, exports


def test_exports_are_stocks(libraries, libpq19):
    """The build of 19 hides nothing, so its public names are 18's and those of its header."""
    public = {*exports(libraries.stock.file), *Header(libpq19, "libpq-fe.h").declarations()}
    stock = {name: kind for name, kind in exports(libpq19.file).items() if name in public}
    assert len(stock) == 211
    assert differences(stock, exports(libraries.ours.file)) == []


@pytest.mark.parametrize("scenario", scenarios("integration/default_hooks"))
def test_default_hooks(program, server, scenario):
    program("integration/default_hooks").compare(scenario, conninfo=server.conninfo())


def test_only_a_call_that_happens_is_recorded(program, libraries):
    calls = Calls(libraries.ours)
    dataclasses.replace(program("integration/call_record"), calls=calls).on_ours()
    assert exported_functions(libraries.ours.file) - calls.not_yet_called == {"PQisthreadsafe"}


@pytest.mark.parametrize(
    ("selection", "is_full"),
    [([], True), (["-k", "not psql"], False), ([__file__], False), (["tests/integration"], False)],
    ids=["everything", "keyword", "file", "topic"],
)
def test_only_a_full_run_ends_with_the_check_of_calls(selection, is_full):
    listing = output_of(sys.executable, "-m", "pytest", "--collect-only", "--quiet", *selection)
    last = [line for line in listing.splitlines() if "::" in line][-1]
    assert last.endswith("::test_the_c_tests_have_called_every_function") == is_full


@pytest.mark.after_a_full_run
def test_the_c_tests_have_called_every_function(calls):
    assert not calls.not_yet_called, f"no C test calls {sorted(calls.not_yet_called)}"
