"""An OAuth issuer on loopback, and a real server that sends its clients there."""

import base64
import contextlib
import json
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl

from cluster import Cluster
from postgres import Installation
from support import wire
from support.certificates import Identity
from support.compiler import CC, source_of
from support.listener import Listener
from support.project import output_of
from support.scripted import Client, ScriptedServer

CLIENT = "authentication/oauth/client", "authentication/oauth/hook", "support/intercept/resolver"
SASL, CONTINUE, FINAL = 10, 11, 12
DISCOVERY = "/.well-known/openid-configuration"
SCOPE = "openid db:read"
DEVICE_CODE = "code/of the&device"


@contextlib.contextmanager
def oauth_cluster(
    new_cluster: Callable[..., Cluster], pg18: Installation, directory: Path, issuer: str
) -> Iterator[Cluster]:
    """Lets alice in for the token "key-of-alice", with or without TLS."""
    module = directory / "validator.so"
    if not module.exists():
        flags = ["-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-shared", "-fPIC"]
        for option in "includedir-server", "includedir":
            flags += ["-isystem", pg18.config(option)]
        source = source_of("authentication/oauth/validator")
        output_of(CC, *flags, "-idirafter", source.parent, "-o", module, source)
        module.chmod(0o755)
    identity = Identity.root("server")
    with new_cluster(
        pg18,
        hba=f'host all all 127.0.0.1/32 oauth issuer="{issuer}" scope="{SCOPE}"\n',
        settings={"oauth_validator_libraries": module, "ssl": "on"},
        files={"server.crt": identity.pem, "server.key": identity.key_file()},
    ) as cluster:
        cluster.sql("CREATE ROLE alice LOGIN")
        yield cluster


def answering(*replies: bytes, heard: list[tuple[bytes, bytes]] | None = None) -> ScriptedServer:
    """A server that offers OAUTHBEARER, and sends `replies` whatever the token."""

    def script(client: Client) -> None:
        client.read_startup()
        client.send(wire.authentication(SASL, b"OAUTHBEARER\0\0"))
        greeting = client.read_until("p")
        client.send(*replies)
        if heard is not None:
            heard.append((greeting, client.read_until("p")))
        client.wait_for_hangup()

    return ScriptedServer(script)


@dataclass(frozen=True)
class Reply:
    """A body that is a mapping goes as JSON, without its fields that are None."""

    body: Mapping[str, object] | bytes
    status: int = 200
    content_type: str | None = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)
    hang_up_after: float | None = None
    """Seconds until the issuer closes the connection. A distant issuer's close takes a while."""

    def encode(self) -> bytes:
        if isinstance(self.body, bytes):
            return self.body
        return json.dumps({k: v for k, v in self.body.items() if v is not None}).encode()


@dataclass(frozen=True)
class Visit:
    path: str
    form: dict[str, str]
    login: str | None
    """From Basic authentication: "user:password"."""
    time: float


def refusal(code: str, description: str | None = None, status: int = 400) -> Reply:
    return Reply({"error": code, "error_description": description}, status)


PENDING = refusal("authorization_pending")
TOKEN = Reply({"access_token": "key-of-alice", "token_type": "Bearer"})


class Issuer(Listener):
    """Gives the `replies` of each path in turn. For None, it stays silent."""

    def __init__(self, tls: ssl.SSLContext | None = None, host: str = "127.0.0.1") -> None:
        super().__init__()
        self._tls = tls
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"
        self.reset()

    def reset(self) -> None:
        self.visits: list[Visit] = []
        self.replies: dict[str, list[Reply | None]] = {
            DISCOVERY: [Reply(self.discovery())],
            "/device": [Reply(self.authorization())],
            "/token": [PENDING, TOKEN],
        }

    def discovery(self, **overrides: object) -> dict[str, object]:
        return {
            "issuer": self.url,
            "device_authorization_endpoint": f"{self.url}/device",
            "token_endpoint": f"{self.url}/token",
            "response_types_supported": ["token"],
            **overrides,
        }

    def authorization(self, **overrides: object) -> dict[str, object]:
        return {
            "device_code": DEVICE_CODE,
            "user_code": "WXYZ-1234",
            "verification_uri": f"{self.url}/verify",
            "expires_in": 600,
            "interval": 0,
            **overrides,
        }

    def serve(self, client: socket.socket) -> None:
        # A client may distrust our certificate, or leave without saying goodbye.
        with (
            contextlib.suppress(ssl.SSLError),
            self._tls.wrap_socket(client, server_side=True) if self._tls else client as peer,
        ):
            _Handler(peer, self)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, peer: socket.socket, issuer: Issuer) -> None:
        self._issuer = issuer
        super().__init__(peer, ("", 0), None)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        assert self.path.startswith("/.well-known/")
        self._answer({})

    def do_POST(self) -> None:
        assert self.headers["Content-Type"] == "application/x-www-form-urlencoded"
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self._answer(dict(parse_qsl(body, keep_blank_values=True)))

    def _answer(self, form: dict[str, str]) -> None:
        header = self.headers["Authorization"]
        login = base64.b64decode(header.removeprefix("Basic ")).decode() if header else None
        self._issuer.visits.append(Visit(self.path, form, login, time.monotonic()))
        if (reply := self._issuer.replies[self.path].pop(0)) is None:
            return
        body = reply.encode()
        self.send_response_only(reply.status)
        headers = {"Content-Type": reply.content_type, "Content-Length": str(len(body))}
        for name, value in {**headers, **reply.headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        if reply.hang_up_after is not None:
            time.sleep(reply.hang_up_after)
            self.close_connection = True
