"""The library exports what stock does. support/full_run.py checks that all of it is called."""

import dataclasses

import pytest

from support.calls import Calls
from support.compiler import scenarios
from support.headers import Header, differences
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
