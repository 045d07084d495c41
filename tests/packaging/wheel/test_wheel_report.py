"""`python -m oxipq`."""

import pytest
from environments import Venv

from support.launcher import build_libpq
from support.options import save
from support.settings_file import listed, mistakes
from support.tree import observe

UNSWITCHABLE = [
    "adbc_driver_postgresql: cannot be switched: its libpq is linked in statically",
    "asyncpg: cannot be switched: it uses no libpq",
    "pg8000: cannot be switched: it uses no libpq",
]


@pytest.fixture
def report(venv, environment):
    def report(venv=venv, **env):
        run = observe(venv.python, "-m", "oxipq", env={**environment, **env})
        return run.status, run.stdout.partition("\n\n")[0].splitlines()

    return report


def test_all_on_oxipq(report, venv, compiled, version):
    labels = ["psycopg (ctypes)", "psycopg (binary)", "psycopg2"]
    lines = [f"{label}: oxipq {version}, {venv.library}" for label in labels]
    assert report(PYTHONPATH=str(compiled)) == (0, lines + UNSWITCHABLE)


def test_it_names_the_libraries_that_disabled_drivers_reach(report, venv, system_libpq):
    (of_3,) = venv.site.glob("psycopg_binary.libs/libpq-*")
    (of_2,) = venv.site.glob("psycopg2_binary.libs/libpq-*")
    reached = {"psycopg (ctypes)": system_libpq, "psycopg (binary)": of_3, "psycopg2": of_2}
    lines = [f"{label}: not on oxipq: {library}" for label, library in reached.items()]
    assert report(OXIPQ_DISABLE="1") == (1, lines + UNSWITCHABLE)


def test_it_sees_a_driver_that_a_preload_has_split(report, home):
    preloaded = build_libpq(home / "part.so")
    status, lines = report(LD_PRELOAD=str(preloaded))
    assert status == 1
    assert lines[1].startswith("psycopg (binary): split between ")
    assert str(preloaded) in lines[1]


def test_a_driver_that_does_not_import(report, home):
    (home / "psycopg2.py").write_text("raise ImportError('broken')")
    status, lines = report()
    assert (status, lines[2]) == (1, "psycopg2: does not import: ImportError: broken")


def test_no_driver(report, wheel, tmp_path):
    empty = Venv.create(tmp_path / "venv", wheel)
    assert report(empty) == (3, ["Neither psycopg nor psycopg2 is installed."])


def test_the_settings_and_their_mistakes(venv, environment, home):
    save(home / "conf", "pool = 1\n[program=gunicorn]\npool = 2\n")
    env = {**environment, "OXIPQ_CONFIG": "conf"}
    run = observe(venv.python, "-m", "oxipq", "gunicorn", env=env)
    assert (run.status, listed(run.stdout)["pool"]) == (0, ("2", "conf:3"))
    run = observe(venv.python, "-m", "oxipq", env={**env, "OXIPQ_REPLY_TIMOUT": "1s"})
    assert (run.status, listed(run.stdout)["pool"]) == (1, ("1", "conf:1"))
    assert "did you mean OXIPQ_REPLY_TIMEOUT" in mistakes(run.stdout)[0]
