"""With WHEEL set: the drivers compiled here, with only the wheel to lead them to oxipq."""

import re
from pathlib import Path

import pytest

from support.tree import Observed, observe

PROGRAM = Path(__file__).parent / "programs/psycopg3.py"


@pytest.mark.parametrize("implementation", ["python", "c", "binary"])
def test_psycopg3(built, environment, conninfo, implementation):
    env = {**environment, "PYTHONPATH": str(built / "binary"), "TEST_CONNINFO": conninfo}
    env["PSYCOPG_IMPL"] = implementation
    (library,) = built.glob("wheel/lib/*/site-packages/oxipq/libpq.so.5")
    run = observe(built / "wheel/bin/python", PROGRAM, env=env)
    assert run == Observed(0, PROGRAM.with_suffix(".out").read_text(), "", {library})


def test_the_report_has_every_driver(built, environment):
    run = observe(built / "wheel/bin/python", "-m", "oxipq", env=environment)
    on_oxipq = re.findall(r"^(.+): oxipq ", run.stdout, re.MULTILINE)
    assert (run.status, on_oxipq) == (0, ["psycopg (ctypes)", "psycopg (C)", "psycopg2"])
