import pytest

from support import wire
from support.scripted import ScriptedServer

UNTIMED = 1
UNTIMED_AND_MASKED = 3
HBA = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"


@pytest.mark.parametrize("scenario", ["queries", "copying", "function_call", "timestamps"])
def test_commands(program, server, scenario):
    program("queries/trace_format").compare(scenario, conninfo=server.conninfo())


def test_a_scram_login_after_refused_ssl(program, new_cluster):
    with new_cluster(hba=HBA) as cluster:
        cluster.sql("CREATE ROLE ann LOGIN PASSWORD 'secret'")
        conninfo = cluster.conninfo(user="ann", password="secret", sslmode="prefer")
        run = program("queries/trace_format").compare(
            "from_the_start", UNTIMED_AND_MASKED, conninfo=conninfo
        )
    for name in ["SSLRequest", "SSLResponse", "SASLInitialResponse", "AuthenticationSASLFinal"]:
        assert name in run.stdout


@pytest.mark.parametrize(
    "challenge", [wire.authentication(3), wire.authentication(5, b"salt")], ids=["cleartext", "md5"]
)
def test_a_password_login_with_nothing_masked(program, challenge):
    """A scripted server has the same salt, key and process id on every run."""

    def script(client):
        client.read_startup()
        client.send(wire.message("v", wire.int32(3 << 16), wire.int32(0)), challenge)
        client.read_until("p")
        client.send(wire.greeting())
        client.read_until("Q")
        client.send(
            wire.notice("note", F="file.c", L="1", R="routine"),
            wire.notification("channel"),
            wire.row_description("a", "b"),
            wire.data_row(bytes(range(256)), None),
            wire.command_complete("SELECT 1"),
            wire.message("W", b"\0", wire.int16(1), wire.int16(0)),
        )
        client.wait_for_hangup()

    with ScriptedServer(script) as peer:
        conninfo = peer.conninfo(password="secret", max_protocol_version="3.2", sslmode="disable")
        run = program("queries/trace_format").compare(
            "from_the_start", UNTIMED, "go", conninfo=conninfo
        )
    for name in ["NegotiateProtocolVersion", "PasswordMessage", "CopyBothResponse"]:
        assert name in run.stdout
