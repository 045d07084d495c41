"""A socket that is closed, made blocking or refused a write never causes a hang."""

import errno

import pytest

MODES = pytest.mark.parametrize("mode", ["blocking", "nonblocking"])


@pytest.fixture
def faults(program):
    return program("faults/socket_faults", "support/intercept/socket")


@pytest.fixture(params=["disable", "require"], ids=["plain", "tls"])
def options(request, tls_server):
    return {"conninfo": tls_server.conninfo(sslmode=request.param), "timeout": 10}


@MODES
@pytest.mark.parametrize(
    "steps",
    [
        "in end results",
        "in put end results",
        "in put_large end results",
        "in pipelined put_large end results",
        "in put_large endcopy",
        "in put_large",
        "out get endcopy",
        "out",
        "both put get end",
        "both put_large end",
    ],
)
def test_closed_during_copy(faults, server, mode, steps):
    faults.compare(
        "closed_during_copy", *steps.split(), mode, conninfo=server.conninfo(), timeout=10
    )


@MODES
def test_closed_during_encrypted_copy(faults, tls_server, mode):
    conninfo = tls_server.conninfo(sslmode="require")
    steps = ["in", "put_large", "end", "results"]
    faults.compare("closed_during_copy", *steps, mode, conninfo=conninfo, timeout=10)


@MODES
def test_closed_during_a_pipeline(faults, options, mode):
    faults.compare("closed_during_a_pipeline", mode, **options)


def test_a_reply_that_fills_a_read_of_a_blocking_socket(faults, options):
    faults.compare("socket_made_blocking", 8192, 32768, 8192, **options)


def test_records_that_fill_a_read_of_a_blocking_socket(faults, tls_server):
    """Each of the two TLS 1.3 records adds 22 bytes."""
    conninfo = tls_server.conninfo(sslmode="require", ssl_min_protocol_version="TLSv1.3")
    faults.compare("socket_made_blocking", 16384 - 66, 16384, 22, conninfo=conninfo, timeout=10)


@MODES
@pytest.mark.parametrize(
    "what", ["small", "large", "large midway", "copy", "copy large", "pipeline", "call"]
)
def test_a_refused_write_is_an_error_with_its_cause(faults, options, mode, what):
    faults.on_ours("write_refused", errno.EPERM, *what.split(), mode, **options)


@pytest.mark.parametrize("steps", ["flush", "consume", "end flush", "end consume", "end"])
def test_a_copys_write_is_refused_in_a_later_call(faults, options, steps):
    faults.on_ours("later_copy_write_refused", *steps.split(), "nonblocking", **options)


@pytest.mark.parametrize("code", ["EACCES", "ENOSYS", "ENOBUFS", "ENOMEM", "EINVAL", "ENETDOWN"])
def test_other_causes(faults, options, code):
    faults.on_ours("write_refused", getattr(errno, code), "nonblocking", **options)
