"""Each driver gets the wheel's library, wherever Python runs."""

import contextlib
import http.client
import shutil
import socket
import subprocess
import sys

import pytest
from environments import ASK, in_mount_namespace

from support.project import output_of
from support.tree import Observed, Tree, observe

# One driver for each way to reach libpq: by ctypes, by its usual name, and by a bundled name.
each_kind = pytest.mark.parametrize("driver", ["ctypes", "psycopg2", "binary"], indirect=True)
with_binary = pytest.mark.parametrize("driver", ["binary"], indirect=True)


def test_it_runs_on_oxipq_and_loads_no_other(python, on_oxipq):
    assert python(ASK) == on_oxipq


def test_it_needs_no_system_libpq(python, driver, on_oxipq, system_libpq):
    hidden = in_mount_namespace(
        f"mount --bind /dev/null {system_libpq}; mount -t tmpfs none /var/cache/ldconfig;"
        "ldconfig -X -C cache 2>/dev/null; mount --bind cache /etc/ld.so.cache"
    )
    assert python(ASK, under=hidden) == on_oxipq
    if not driver.bundles_libpq:
        assert "libpq" in python(ASK, under=hidden, OXIPQ_DISABLE="1").stderr


def test_disabling(python, venv):
    run = python(ASK, OXIPQ_DISABLE="1")
    assert (run.status, run.stdout, run.stderr) == (0, "None\n", "")
    assert venv.library not in run.libpqs


@pytest.mark.parametrize("driver", ["psycopg2-binary"], indirect=True)
def test_the_switch_is_read_as_the_librarys_are(python, on_oxipq):
    for value in "", "0", " Off ", "false", "no":
        assert python(ASK, OXIPQ_DISABLE=value) == on_oxipq
    for value in "ON", "true", "yes":
        run = python(ASK, OXIPQ_DISABLE=value)
        assert (run.stdout, run.stderr) == ("None\n", "")
    run = python(ASK, OXIPQ_DISABLE="ture")
    assert run.stdout == "None\n"
    assert run.stderr.endswith('keeps its own libpq: OXIPQ_DISABLE must be 0 or 1, not "ture"\n')


def test_without_a_driver_it_costs_one_module(venv, tmp_path):
    def loaded(interpreter):
        code = "import sys; print(*sys.modules, *open('/proc/self/maps').read().split())"
        words = output_of(interpreter, "-I", "-c", code).split()
        return {word for word in words if word.startswith("/") or word[0].isidentifier()}

    output_of(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    added = loaded(venv.python) - loaded(tmp_path / "bare/bin/python")
    # Python itself imports a codec to read any .pth file.
    assert {name for name in added if not name.startswith("encodings.")} == {"oxipq"}


@each_kind
@pytest.mark.parametrize("damage", ["missing", "not a library"])
def test_a_library_that_does_not_load(venv, env, driver, tmp_path, damage):
    package = shutil.copytree(venv.site / "oxipq", tmp_path / "damaged/oxipq")
    (package / "libpq.so.5").unlink()
    if damage == "not a library":
        (package / "libpq.so.5").write_text("text\n" * 100)
    env["PYTHONPATH"] += f":{package.parent}"
    assert observe(venv.python, "-c", "pass", env=env) == Observed(0, "", "", set())

    run = observe(venv.python, "-W", "error", "-c", ASK, env=env)
    assert (run.status, run.stdout) == (0, "None\n")
    (warning,) = run.stderr.splitlines()
    assert warning.startswith(f"oxipq: {driver.label} keeps its own libpq: {package}/libpq.so.5: ")

    run = observe(venv.python, "-c", f"import sys; sys.stderr.close(); {ASK}", env=env)
    assert (run.status, run.stdout) == (0, "None\n")

    run = observe(venv.python, "-m", "oxipq", env=env)
    assert (run.status, "Traceback" in run.stderr) == (1, False)
    assert f"\nerror: could not read the settings: {package}/libpq.so.5: " in run.stdout


@pytest.mark.parametrize("driver", ["psycopg2-binary"], indirect=True)
def test_a_python_without_ctypes(python):
    run = python(f"import sys; sys.modules['_ctypes'] = None; {ASK}")
    assert (run.status, run.stdout) == (0, "None\n")
    assert "keeps its own libpq" in run.stderr


@with_binary
@pytest.mark.parametrize("flags", [[], ["--preload"]], ids=["plain", "preload"])
def test_gunicorn(venv, env, home, version, flags):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        descriptor = listener.fileno()
        command = [venv.python, "-m", "gunicorn", f"--bind=fd://{descriptor}", *flags, "ask"]
        with subprocess.Popen(command, cwd=home, env=env, pass_fds=[descriptor]) as gunicorn:
            try:
                client = http.client.HTTPConnection(*listener.getsockname(), timeout=60)
                with contextlib.closing(client):
                    client.request("GET", "/")
                    assert client.getresponse().read().decode() == version
            finally:
                gunicorn.terminate()


@with_binary
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(python, on_oxipq, method):
    code = f"""
import ask, multiprocessing
ask.version()
with multiprocessing.get_context("{method}").Pool(1) as pool:
    print(pool.apply(ask.version))
"""
    assert python(code) == on_oxipq


@pytest.mark.parametrize("driver", ["binary", "psycopg2-binary"], indirect=True)
def test_a_cleared_environment(venv, driver, server, version):
    code = f"import {driver.module} as driver; conn = driver.connect({server.conninfo()!r})"
    code += "; print(conn.info.parameter_status('oxipq_version')); conn.close()"
    assert output_of("env", "--ignore-environment", venv.python, "-I", "-c", code) == f"{version}\n"


def test_jemalloc(python, on_oxipq):
    code = f"assert 'libjemalloc' in open('/proc/self/maps').read(); {ASK}"
    assert python(code, LD_PRELOAD="libjemalloc.so.2") == on_oxipq


def test_under_oxipq_run_the_launchers_library_is_the_only_one(python, prefix, version):
    tree = Tree(prefix)
    run = python(ASK, under=[tree.launcher], PATH="/usr/bin:/bin")
    assert run == Observed(0, f"{version}\n", "", {tree.library})


@with_binary
def test_pth_files_processed_again(python, venv, on_oxipq):
    code = f"""
import site, sys
finders = list(sys.meta_path)
site.addsitedir("{venv.site}")
assert sys.meta_path == finders
{ASK}
"""
    assert python(code) == on_oxipq


@with_binary
def test_import_oxipq_serves_where_pth_files_are_not_read(venv, env, on_oxipq):
    env["PYTHONPATH"] += f":{venv.site}"
    assert observe(venv.python, "-S", "-c", f"import oxipq; {ASK}", env=env) == on_oxipq


@with_binary
def test_the_driver_keeps_its_usual_loader(python):
    code = "import psycopg, psycopg_binary.pq as m; print(m.__spec__.loader, m.__loader__)"
    assert python(code).stdout.count("ExtensionFileLoader") == 2
