"""Running out of memory is an error, never an abort."""

import pytest

from support.compiler import scenarios
from support.tls import PASSWORD, write_files

pytestmark = pytest.mark.no_valgrind("it has a malloc and an address space of its own")

EVERY_SIZE = 0
# OpenSSL's Rust binding makes small allocations that cannot fail.
LARGE_ONLY = 600


@pytest.fixture
def starve(program):
    def starve(operation, smallest=EVERY_SIZE, **options):
        allocations = program("faults/allocations", "support/intercept/heap")
        allocations.on_ours(operation, smallest, **options)

    return starve


@pytest.mark.parametrize(
    "operation",
    [
        "read_options",
        "build_result",
        "run_queries",
        "stream_rows",
        "run_pipeline",
        "keep_pipeline_in_step",
        "raise_reports",
        "hear_news",
        "copy_both_ways",
        "use_large_object",
        "escape",
        "prepare_to_cancel",
        "trace_and_print",
    ],
)
def test_each_allocation_of_an_operation(starve, server, operation):
    starve(operation, conninfo=server.conninfo(host=server.socket_directory))


@pytest.mark.parametrize(
    "operation", ["repeat_queries", "keep_pipeline_in_step", "prepare_and_deallocate"]
)
def test_each_allocation_with_the_shortcuts_on(starve, server, operation):
    env = {"OXIPQ_STATEMENT_CACHE": 1, "OXIPQ_PIPELINE_BEGIN": 1}
    starve(operation, conninfo=server.conninfo(host=server.socket_directory), env=env)


@pytest.mark.parametrize("operation", ["connect_and_finish", "raise_reports", "run_pipeline"])
def test_each_allocation_with_statistics_on(starve, server, operation):
    env = {"OXIPQ_LOG": "/dev/null", "OXIPQ_LOG_STATS": "1d"}
    starve(operation, conninfo=server.conninfo(host=server.socket_directory), env=env)


@pytest.mark.parametrize("operation", ["connect_and_finish", "run_pipeline"])
def test_each_allocation_with_the_timeout_and_the_log_on(starve, server, operation):
    env = {"OXIPQ_REPLY_TIMEOUT": "1min", "OXIPQ_LOG": "/dev/null", "OXIPQ_LOG_SLOW": 0}
    starve(operation, conninfo=server.conninfo(host=server.socket_directory), env=env)


@pytest.mark.parametrize("user", ["by_scram", "by_md5", "by_password"])
def test_each_allocation_of_a_login_from_files(starve, tls_server, home, user):
    service = f"[db]\nhost = 127.0.0.1\nport={tls_server.port}\nuser={user}\ndbname=postgres\n"
    files = {
        ".pg_service.conf": service.encode("utf-16"),
        ".pgpass": f"*:*:*:*:{PASSWORD}".encode(),
    }
    write_files(home, files)
    starve("connect_and_finish", conninfo="service=db sslmode=disable gssencmode=disable")


def test_each_allocation_with_a_settings_file(starve, tls_server, home):
    text = f"caches = off\nlog_slow = 5m\n[host=127.*]\npassword_file = {home}/token\n"
    write_files(home, {"conf": text.encode(), "token": PASSWORD.encode()})
    conninfo = tls_server.conninfo(user="by_md5", sslmode="disable", gssencmode="disable")
    starve("connect_and_finish", conninfo=conninfo, env={"OXIPQ_CONFIG": "conf"})


def test_each_allocation_of_a_failover(starve, server, closed_port):
    conninfo = server.conninfo(
        host=f"127.0.0.1,{server.socket_directory}",
        port=f"{closed_port},{server.port}",
        target_session_attrs="primary",
        client_encoding="auto",
        gssencmode="disable",
    )
    starve("connect_and_finish", conninfo=conninfo)


@pytest.mark.parametrize(
    ("conninfo", "reason"),
    [
        ("service=PROD", "Did you mean"),
        ("service=broken", "Reading past"),
        ("sslmode=x", "invalid"),
    ],
)
def test_each_allocation_of_a_refusal(starve, home, conninfo, reason):
    write_files(home, {"pg_service.conf": b"[prod]\n[broken]\nhost = a\ncolour=blue\n"})
    starve("be_refused", conninfo=conninfo, env={"REASON": reason})


@pytest.mark.parametrize("operation", ["connect_and_finish", "run_queries"])
def test_each_large_allocation_under_tls(starve, tls_server, pki, home, operation):
    write_files(home, {"root.crt": pki.root.pem})
    options = {"sslmode": "verify-full", "sslrootcert": "root.crt", "gssencmode": "disable"}
    starve(operation, LARGE_ONLY, conninfo=tls_server.conninfo(**options))


def test_each_copy_of_a_long_file_name(starve, tls_server, pki, home):
    client = pki.root.issue("by_cert")
    service = f"[db]\nhost=127.0.0.1\nport={tls_server.port}\nuser=by_cert\ndbname=postgres\n"
    files = {
        "sslrootcert": pki.root.pem,
        "sslcert": client.pem,
        "sslkey": client.key_file(),
        "sslkeylogfile": b"",
        "passfile": b"*:*:*:*:unused",
    }
    write_files(home, {**files, "services": service.encode()})
    detour = "./" * LARGE_ONLY
    options = " ".join(f"{name}={detour}{name}" for name in files)
    starve(
        "connect_and_finish",
        LARGE_ONLY,
        conninfo=f"service=db sslmode=verify-full gssencmode=disable {options}",
        env={"PGSERVICEFILE": f"{detour}services"},
    )


@pytest.mark.parametrize("scenario", scenarios("faults/address_space"))
def test_an_address_space_limit(program, server, scenario):
    program("faults/address_space").on_ours(scenario, conninfo=server.conninfo())
