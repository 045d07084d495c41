"""Cancel requests, by the PQcancelCreate family, PQcancel and PQrequestCancel."""

import select

import pytest

from support import wire
from support.scripted import ScriptedServer


@pytest.mark.parametrize("scenario", ["blocking", "polling", "old_calls", "from_a_signal_handler"])
@pytest.mark.parametrize("way", ["tcp", "unix", "long key", "second host"])
def test_a_running_query_is_cancelled(program, server, closed_port, scenario, way):
    options = {
        "tcp": "keepalives_idle=5 tcp_user_timeout=9000",
        "unix": f"host={server.socket_directory}",
        "long key": "max_protocol_version=3.2",
        "second host": f"host=127.0.0.1,127.0.0.1 port={closed_port},{server.port}",
    }
    program("queries/cancel").compare(scenario, options[way], conninfo=server.conninfo())


def test_polling_with_async_connect(program, server):
    env = {"OXIPQ_ASYNC_CONNECT": 1}
    program("queries/cancel").compare("polling", conninfo=server.conninfo(), env=env)


def test_bad_handles(program):
    program("queries/cancel").compare("bad_handles")


def test_a_server_that_has_gone(program, server, home):
    name = f".s.PGSQL.{server.port}"

    def through_a_link():
        (home / name).symlink_to(server.socket_directory / name)
        return server.conninfo(host=home, target_session_attrs="prefer-standby")

    run = program("queries/cancel").compare("after_the_socket_is_removed", conninfo=through_a_link)
    assert r"PQcancel() -- connect() failed: error 2\n" in run.stdout


def keeper(key, on_cancel=lambda client, request: None):
    """A server that hands out `key`, if any."""

    def script(client):
        code, rest = client.read_startup()
        if code == wire.CANCEL_REQUEST:
            return on_cancel(client, rest)
        client.send(wire.authentication(), wire.backend_key(7, key) if key else b"", wire.ready())
        return client.wait_for_hangup()

    return ScriptedServer(script)


def test_the_longest_key_is_sent_whole(program):
    key, requests = bytes(range(256)), []
    with keeper(key, lambda _, request: requests.append(request)) as peer:
        program("queries/cancel").compare(
            "every_way", "max_protocol_version=3.2", conninfo=peer.conninfo()
        )
    assert requests == 6 * [wire.int32(7) + key]


def test_every_call_waits_until_the_server_has_acted(program):
    """Otherwise the request could cancel the caller's next query."""
    left_early = []

    def dawdle(client, _):
        left_early.extend(select.select([client.socket], [], [], 0.05)[0])

    with keeper(b"key!", dawdle) as peer:
        program("queries/cancel").compare("every_way", conninfo=peer.conninfo())
    assert not left_early


def test_a_server_that_gave_no_key(program):
    with keeper(None) as peer:
        run = program("queries/cancel").compare("every_way", conninfo=peer.conninfo())
    assert run.stdout.count("no cancellation key received") > 2


def test_a_server_that_answers_the_request(program):
    with keeper(b"key!", lambda client, _: client.send(b"?")) as peer:
        run = program("queries/cancel").compare("every_way", conninfo=peer.conninfo())
    assert "unexpected response from server" in run.stdout


def test_the_layout_from_before_version_17_is_kept(program):
    with keeper(b"\x01\x02\x03\x04") as peer:
        assert (
            program("queries/cancel").on_ours("layout", conninfo=peer.conninfo()).stdout
            == "7 1020304\n"
        )
