"""The import hook, beside tools that change how Python imports."""

import shutil

import pytest
from environments import ASK, Venv, borrow_drivers

import conda_forge
from support.options import save
from support.project import missing, output_of
from support.tree import Observed, observe

with_binary = pytest.mark.parametrize("driver", ["binary"], indirect=True)

# As Mercurial's importer does, it wraps every finder and makes the modules that they find lazy.
LAZY_IMPORTER = """
import importlib.util, sys

class Wrapper:
    def __init__(self, finder):
        self.finder = finder

    def __getattr__(self, name):
        return getattr(self.finder, name)

    def find_spec(self, name, path, target=None):
        spec = self.finder.find_spec(name, path, target)
        if spec and name.startswith(("psycopg.pq._pq_ctypes", "oxipq.")):
            spec.loader = importlib.util.LazyLoader(spec.loader)
        return spec

sys.meta_path[:] = map(Wrapper, sys.meta_path)
"""
FIRST_IMPORTS = {
    "in a subinterpreter": """
import _xxsubinterpreters as interpreters
interpreter = interpreters.create(isolated=False)
interpreters.run_string(interpreter, "import psycopg2")
""",
    "under patch.dict": """
import sys
from unittest import mock
with mock.patch.dict(sys.modules):
    import psycopg2
""",
}


def test_wrapped_finders(python, on_oxipq):
    assert python(LAZY_IMPORTER + ASK) == on_oxipq
    run = python(LAZY_IMPORTER + ASK, OXIPQ_DISABLE="1")
    assert (run.status, run.stdout, run.stderr) == (0, "None\n", "")


@with_binary
@pytest.mark.parametrize("first", FIRST_IMPORTS)
def test_a_second_driver_when_the_first_left_no_module(python, on_oxipq, first):
    assert python(FIRST_IMPORTS[first] + ASK) == on_oxipq


@pytest.mark.parametrize("driver", ["ctypes"], indirect=True)
def test_a_driver_that_is_imported_again(python, on_oxipq):
    """The last two lines stand for a system with no libpq."""
    code = """
import sys
from unittest import mock
with mock.patch.dict(sys.modules):
    import psycopg
import ctypes.util
find_library = ctypes.util.find_library
ctypes.util.find_library = lambda name: None if name == "pq" else find_library(name)
"""
    assert python(code + ASK) == on_oxipq


@pytest.mark.parametrize("driver", ["ctypes"], indirect=True)
def test_the_start_file_serves_without_the_pth_file(wheel, venv, env, version, tmp_path):
    """Python 3.15 is the first to read it (PEP 829), and 3.18 will run no line of a .pth file."""
    prefix = conda_forge.fetch("python=3.15") or missing("micromamba, mamba or conda")
    own = Venv(tmp_path / "venv")
    output_of(prefix / "bin/python", "-m", "venv", "--without-pip", own.root)
    # Our pip may be too old to run on that Python.
    shutil.unpack_archive(wheel, own.site, "zip")
    (own.site / "oxipq.pth").unlink()
    env["PYTHONPATH"] += f":{borrow_drivers(venv, tmp_path)}"
    run = observe(own.python, "-c", ASK, env=env)
    assert run == Observed(0, f"{version}\n", "", {own.library})


def test_the_settings_file_turns_it_off(python, on_oxipq, home):
    is_mapped = "; print('oxipq/libpq' in open('/proc/self/maps').read())"
    save(home / "conf", "[program=python*]\ndisable = on\n")
    run = python(ASK + is_mapped, OXIPQ_CONFIG="conf")
    assert (run.status, run.stdout, run.stderr) == (0, "None\nFalse\n", "")
    assert python(ASK, OXIPQ_CONFIG="conf", OXIPQ_DISABLE="0") == on_oxipq
    save(home / "conf", "[program=other]\ndisable = on\n")
    assert python(ASK, OXIPQ_CONFIG="conf") == on_oxipq
