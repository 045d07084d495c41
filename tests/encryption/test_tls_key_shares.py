"""The key shares of the first ClientHello, which decide whether a second one is needed."""

import io
from dataclasses import dataclass

import pytest

from support.tap import Tap
from support.tls import server_files

P256, P384, X25519, X25519_MLKEM768 = 23, 24, 29, 4588
SUPPORTED_GROUPS, KEY_SHARE = 10, 51
POLICY = "openssl_conf = main\n[main]\nssl_conf = ssl\n[ssl]\nsystem_default = tls\n[tls]\n"


@dataclass
class Handshake:
    round_trips: int
    groups: list[int]
    shares: list[int]
    chosen: int


def vector(stream, width=2):
    return stream.read(int.from_bytes(stream.read(width)))


def entries(data):
    """A list of numbers, each with a vector."""
    stream = io.BytesIO(data)
    return {int.from_bytes(key): vector(stream) for key in iter(lambda: stream.read(2), b"")}


def handshake_of(recording):
    hellos = recording.client_hellos()
    client, server = io.BytesIO(hellos[0][38:]), io.BytesIO(recording.server_hellos()[-1][38:])
    for width in 1, 2, 1:  # The session id, the ciphers and the compression methods.
        vector(client, width)
    vector(server, 1)
    server.read(3)
    offer, answer = entries(vector(client)), entries(vector(server))
    groups = offer[SUPPORTED_GROUPS]
    return Handshake(
        round_trips=len(hellos),
        groups=[int.from_bytes(groups[at : at + 2]) for at in range(2, len(groups), 2)],
        shares=list(entries(offer[KEY_SHARE][2:])),
        chosen=int.from_bytes(answer[KEY_SHARE][:2]),
    )


@pytest.fixture
def connect(attempts, home):
    """Gives the handshakes of one process, which connects to each server in turn."""

    def connect(*servers, run=attempts.program.on_ours, policy="", **env):
        # The machine may have a policy too, which would decide the outcome.
        (home / "policy.cnf").write_text(POLICY + policy + "\n" if policy else "")
        env |= dict.fromkeys(["OPENSSL_CONF", "OXIPQ_OPENSSL_CONF"], home / "policy.cnf")
        with Tap(servers[0].port) as first, Tap(servers[-1].port) as second:
            taps = [first if server is servers[0] else second for server in servers]
            lines = "\n".join(tap.conninfo(sslmode="require") for tap in taps)
            outcome = run("attempt", stdin=lines, env=attempts.env | env)
        assert outcome.stdout.count("encrypted with TLSv1.3") == len(servers)
        return [handshake_of(tap.recordings.pop(0)) for tap in taps]

    return connect


@pytest.fixture
def on_stock(connect, attempts):
    return lambda server, **options: connect(server, run=attempts.program.on_stock, **options)[0]


@pytest.fixture(scope="module")
def older(new_cluster, debian, pki):
    """With the one curve that is the default before PostgreSQL 18."""
    settings = {"ssl": "on", "ssl_ecdh_curve": "prime256v1"}
    with new_cluster(debian, files=server_files(pki.server), settings=settings) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def without_p256(new_cluster, pg18, pki):
    settings = {"ssl": "on", "ssl_groups": "X25519MLKEM768:X25519"}
    with new_cluster(pg18, files=server_files(pki.server), settings=settings) as cluster:
        yield cluster


def round_trips(handshakes):
    return [handshake.round_trips for handshake in handshakes]


@pytest.mark.parametrize("caches", [0, 1])
def test_one_round_trip_to_old_and_new_servers(connect, older, tls_server, caches):
    handshakes = connect(older, tls_server, older, tls_server, OXIPQ_CACHES=caches)
    assert round_trips(handshakes) == [1, 1, 1, 1]


def test_postgresql_18_gets_the_cheaper_group_again(connect, pg18, tls_server):
    handshakes = connect(*[tls_server] * 3)
    assert round_trips(handshakes) == [1, 1, 1]
    assert [handshake.chosen for handshake in handshakes[1:]] == [X25519] * 2


def test_postgresql_18_with_only_p256_is_tried_once(connect, new_cluster, pg18, pki):
    settings = {"ssl": "on", "ssl_groups": "prime256v1"}
    with new_cluster(pg18, files=server_files(pki.server), settings=settings) as server:
        assert round_trips(connect(*[server] * 4)) == [1, 2, 1, 1]


def test_stock_needs_two_to_an_old_server(on_stock, older):
    assert on_stock(older).round_trips == 2


def test_no_group_is_lost_and_a_post_quantum_share_stays_first(connect, on_stock, without_p256):
    stock = on_stock(without_p256)
    ours, plain = connect(without_p256, without_p256)
    assert (plain.shares, plain.chosen, ours.chosen) == (stock.shares, stock.chosen, stock.chosen)
    if X25519_MLKEM768 in stock.shares:
        assert (ours.groups, ours.shares) == (plain.groups, [*stock.shares, P256])
        assert (ours.round_trips, ours.chosen) == (1, X25519_MLKEM768)
    else:
        assert (ours.groups, ours.shares) == ([P256, X25519, *stock.groups[2:]], [P256])


def test_a_server_without_p256_is_remembered(connect, without_p256, older):
    handshakes = connect(without_p256, older, without_p256, older)
    assert round_trips(handshakes[1:]) == [1, 1, 1]


@pytest.mark.parametrize(
    ("policy", "groups"),
    [
        ("Groups = X25519", [X25519]),
        ("Groups = P-384:X25519:P-256", [P384, X25519, P256]),
        ("Curves = X25519:P-384:P-256", [X25519, P384, P256]),
        ("Groups = P-256:X25519", [P256, X25519]),
    ],
)
def test_a_policy_keeps_its_groups_and_its_share(connect, pg18, tls_server, policy, groups):
    [ours] = connect(tls_server, policy=policy)
    assert (ours.groups, ours.shares) == (groups, groups[:1])


@pytest.mark.parametrize(("caches", "expected"), [(1, [2, 2, 1, 1]), (0, [2, 2, 2, 2])])
def test_under_a_stricter_policy_the_choice_is_learnt(
    connect, older, without_p256, caches, expected
):
    servers, policy = [older, without_p256] * 2, "Groups = P-384:P-256:X25519"
    handshakes = connect(*servers, policy=policy, OXIPQ_CACHES=caches)
    assert round_trips(handshakes) == expected
    assert [handshake.chosen for handshake in handshakes] == [P256, X25519] * 2
    assert all(sorted(handshake.groups) == [P256, P384, X25519] for handshake in handshakes)


def test_a_policy_that_names_no_groups_does_not_stand_in_the_way(connect, older):
    policy = "MinProtocol = TLSv1.3\nCipherString = DEFAULT:@SECLEVEL=2"
    assert round_trips(connect(older, policy=policy)) == [1]
