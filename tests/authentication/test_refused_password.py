"""A password that was refused over an encrypted connection is never sent in the clear."""

import pytest

from support import wire
from support.proxy import Proxy
from support.scripted import Client, ScriptedServer
from support.tls import accept_request, server_context, write_files

WRONG = "damsonPie9"
WITHHELD = "the password was refused over an encrypted connection, so it is not sent unencrypted"


class Tap(Proxy):
    """Keeps what clients send."""

    def __init__(self, port):
        super().__init__(port)
        self.heard = b""

    def serve(self, client):
        tap = self

        class Tapped:
            def __getattr__(self, name):
                return getattr(client, name)

            def recv(self, size):
                data = client.recv(size)
                tap.heard += data
                return data

        super().serve(Tapped())


def test_after_tls(logins, program, tls_server):
    with Tap(tls_server.port) as tap:
        conninfo = tap.conninfo(user="by_password", password=WRONG)
        [outcome] = logins.on_ours(conninfo)
        assert WRONG.encode() not in tap.heard
        program("connection/login", "support/intercept/resolver").on_stock(
            "blocking", stdin=f"{conninfo}\n"
        )
        assert WRONG.encode() in tap.heard
    assert "password authentication failed" in outcome.error
    assert outcome.error.endswith(f"{WITHHELD}\n")
    assert (outcome.used_password, outcome.needs_password) == (1, 0)


def test_after_gssapi_encryption(logins, new_cluster, pg18, realm, ticket):
    with new_cluster(
        pg18,
        hba="host all all 127.0.0.1/32 password\n",
        files={"keytab": (realm.directory / "server.keytab").read_bytes()},
        settings={"krb_server_keyfile": "keytab"},
        env={"KRB5_CONFIG": str(realm.configuration), "KRB5RCACHETYPE": "none"},
    ) as cluster:
        [outcome] = logins.on_ours(cluster.conninfo(password=WRONG), env=ticket)
    assert outcome.error.endswith(f"{WITHHELD}\n")


def test_a_guess_from_the_password_file_still_leads_to_a_prompt(logins, tls_server, home):
    write_files(home, {".pgpass": f"  127.0.0.1:*:*:*:{WRONG}\n".encode()})
    [outcome] = logins.on_ours(tls_server.conninfo(user="by_password"))
    assert WITHHELD in outcome.error
    assert outcome.needs_password


@pytest.mark.parametrize(
    ("over_tls", "in_the_clear", "host", "is_sent"),
    [
        (3, 3, "same", False),
        (5, 3, "same", False),
        (3, 3, "next", False),
        (3, 5, "same", True),
        (None, 3, "same", True),
    ],
)
def test_whatever_each_side_asks_for(logins, pki, home, over_tls, in_the_clear, host, is_sent):
    """3 asks for the password, and 5 for a hash of it. With None, TLS itself is refused."""
    context = server_context(pki.server, home)

    def refuse(client):
        accept_request(client)
        with context.wrap_socket(client.socket, server_side=True) as encrypted:
            client = Client(encrypted)
            client.read_packet()
            if over_tls:
                client.send(wire.authentication(over_tls, b"salt"))
                client.read_until("p")
            client.send(wire.error("no", "FATAL", C="28000"))

    def send_away(client):
        client.read_startup()
        client.send(wire.error("later", "FATAL", C="57P03"))

    def accept(client):
        client.read_startup()
        client.send(wire.authentication(in_the_clear, b"salt"))
        client.read_until("p")
        client.send(wire.greeting())
        client.wait_for_hangup()

    scripts = [refuse, *([send_away] if host == "next" else []), accept]
    with ScriptedServer(lambda client: scripts.pop(0)(client)) as peer:
        [outcome] = logins.on_ours(peer.conninfo(host="127.0.0.1,127.0.0.1", password=WRONG))
    assert (outcome.ok, WITHHELD in outcome.error) == (is_sent, not is_sent)
