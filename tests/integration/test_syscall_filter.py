"""Nothing dies under SystemCallFilter=@system-service. The other C programs run under it too."""

import signal

import pytest

from support.compiler import CC
from support.launcher import OURS, PRINT_VERSION, build, build_with_rpath
from support.project import output_of
from support.tls import PASSWORD, write_files
from support.tree import observe

SETTINGS = {
    "OXIPQ_LOG": "oxipq.log",
    "OXIPQ_LOG_SLOW": "0",
    "OXIPQ_REPLY_TIMEOUT": "30s",
    "OXIPQ_ASYNC_CONNECT": "1",
    "OXIPQ_FAILOVER": "1",
    "OXIPQ_BUSY_POLL": "100us",
    "OXIPQ_PIPELINE_BEGIN": "1",
    "OXIPQ_MAX_RESULT_BYTES": "1GB",
}


@pytest.fixture
def service(program, syscall_filter):
    def service(scenario, **options):
        under = [syscall_filter.wrapper]
        return program("integration/service_calls").on_ours(scenario, under=under, **options)

    return service


def test_a_call_outside_the_group_kills(program, service):
    program("integration/service_calls").on_ours("call_mincore")
    assert service("call_mincore", check=False).status == -signal.SIGSYS


@pytest.mark.usefixtures("syscall_filter")
def test_a_c_program_runs_under_the_filter_unasked(program):
    """It makes the call by number, as a library that is unknown to the harness would."""
    with pytest.raises(pytest.fail.Exception, match="outside @system-service"):
        program("integration/hidden_call").on_ours(check=False)


def test_results_of_a_few_megabytes(service, server):
    service("large_results", conninfo=server.conninfo())


@pytest.mark.parametrize("sslmode", ["disable", "verify-ca"])
@pytest.mark.parametrize("settings", [{}, SETTINGS], ids=["defaults", "every setting"])
def test_a_days_work(service, tls_server, pki, closed_port, home, settings, sslmode):
    write_files(home, {"root.crt": pki.root.pem})
    hosts = {"host": "localhost,localhost", "port": f"{closed_port},{tls_server.port}"}
    login = {"user": "by_scram", "password": PASSWORD, "sslrootcert": "root.crt"}
    conninfo = tls_server.conninfo(**hosts, **login, sslmode=sslmode, connect_timeout=30)
    service("a_days_work", conninfo=conninfo, env=settings)
    assert (home / "oxipq.log").exists() == bool(settings)


@pytest.mark.parametrize("way", ["auditing", "restarting", "preloading"])
def test_the_launcher(tree, syscall_filter, other, environment, tmp_path, way):
    aligned = "__thread _Alignas(4096) char block[16];"
    libraries = {
        "auditing": [],
        "restarting": [output_of(CC, "-print-file-name=libjemalloc.so.2").strip()],
        "preloading": [build(tmp_path / "aligned.so", aligned, "-shared")],
    }[way]
    flags = ["-Wl,--no-as-needed", *libraries]
    client = build_with_rpath(tmp_path / "client", PRINT_VERSION, other, *flags)
    done = observe(syscall_filter.wrapper, tree.launcher, client, env=environment)
    assert (done.status, done.stdout, done.stderr) == (0, OURS, "")
