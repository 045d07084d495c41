"""The portable library: the x86-64 one, unless --prefix names a tree with another."""

import os
import re

import pytest

from support import toolchain
from support.compiler import Compiler
from support.library import Libraries, Library
from support.program import Program
from support.project import ROOT, output_of
from support.symbols import exports, imports
from support.tls import WITH_OPENSSL, hashed_name, write_files

pytestmark = pytest.mark.usefixtures("program")

UNVERIFIED = "certificate verify failed"
OLD_TLS = "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\nMaxProtocol=TLSv1.2\n"
PGDG = "redhat-release ld.so.conf.d/postgresql-pgdg-libs.conf"
LEGACY = "openssl_conf=a\n[a]\nproviders=b\n[b]\ndefault=c\nlegacy=c\n[c]\nactivate=1\n"


@pytest.fixture(scope="module")
def library(pytestconfig, tmp_path_factory):
    prefix = pytestconfig.option.prefix
    if not prefix:
        prefix = tmp_path_factory.mktemp("portable")
        built = output_of("packaging/portable/build", "x86_64").strip()
        output_of("packaging/install", built, prefix)
    return Library("ours", prefix / "lib", prefix / "include", toolchain.chosen(pytestconfig))


@pytest.fixture(scope="module")
def builder(library, tmp_path_factory):
    return Compiler(library, tmp_path_factory.mktemp("programs"))


@pytest.fixture
def program(library, builder, environment):
    def program(*names, flags=()):
        return Program(builder.build(names, flags), Libraries(library, None), environment, False)

    return program


@pytest.fixture
def platform(home):
    """`under=platform(files)` starts a program where /etc and /usr/local hold only those files."""

    def platform(files):
        root = home / "root"
        write_files(root, {"etc/empty": b"", "usr/local/empty": b"", **files})
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        script = 'for d in etc usr/local; do mount -n --bind "$0/$d" "/$d"; done; exec "$@"'
        return ["unshare", "--mount", *as_root, "sh", "-ec", script, root]

    return platform


@pytest.fixture
def attempt(program, tls_server):
    def attempt(env=None, under=(), **options):
        attempts = program("encryption/tls_attempts", flags=WITH_OPENSSL)
        conninfo = tls_server.conninfo(**{"sslmode": "require", **options})
        return attempts.on_ours("attempt", stdin=conninfo, env=env or {}, under=under).stdout

    return attempt


@pytest.fixture
def verify(attempt):
    return lambda **how: attempt(sslmode="verify-full", sslrootcert="system", **how)


def test_it_needs_only_glibc_2_28(library):
    for file in library.file, *library.libdir.glob("oxipq/*.so"):
        section = output_of("readelf", "--dynamic", file)
        assert "PATH)" not in section
        for needed in re.findall(r"\(NEEDED\).*\[(.*)\]", section):
            assert re.match(r"(lib(c|m|dl|pthread|gcc_s)|ld-linux-[\w-]+)\.so", needed)
    needs = output_of("readelf", "--version-info", library.file)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28
    assert max(map(int, re.findall(r"GCC_(\d+)", needs))) <= 4


def test_no_symbol_of_openssl_comes_in_or_goes_out(library):
    system = output_of("pkg-config", "--variable=libdir", "openssl").strip()
    theirs = {
        name.partition("@")[0]
        for file in ("libssl.so", "libcrypto.so")
        for name in exports(f"{system}/{file}")
    }
    assert {"SSL_new", "EVP_sha256"} <= theirs
    shared = {name.partition("@")[0] for name in {*exports(library.file), *imports(library.file)}}
    assert "PQconnectdb" in shared
    assert not shared & theirs
    archive = output_of("nm", "--extern-only", "--defined-only", "-j", library.libdir / "libpq.a")
    assert set(archive.split()) == set(exports(library.file))


def test_it_holds_no_path_of_the_builder(library):
    contents = library.file.read_bytes()
    for directory in ROOT, os.environ.get("CARGO_HOME", "/.cargo"), "conda-linux-gnu":
        assert f"{directory}/".encode() not in contents


def test_the_programs_openssl_is_apart(program, tls_server):
    host = program("ports/portable", flags=WITH_OPENSSL)
    host.on_ours("the_programs_openssl_is_apart", conninfo=tls_server.conninfo(sslmode="require"))


@pytest.mark.parametrize(
    ("markers", "sockets", "configuration"),
    [
        ("debian_version", "/var/run/postgresql", "etc/postgresql-common"),
        ("redhat-release", "/var/run/postgresql", "etc"),
        ("system-release", "/var/run/postgresql", "etc"),
        ("products.d/baseproduct", "/run/postgresql", "etc/postgresql"),
        ("arch-release", "/run/postgresql", "etc/postgresql"),
        ("alpine-release", "/run/postgresql", "etc/postgresql"),
        ("NIXOS", "/run/postgresql", "etc/postgresql"),
        (PGDG, "/run/postgresql", "etc/sysconfig/pgsql"),
        ("gentoo-release", "/tmp", "usr/local/pgsql/etc"),
    ],
)
def test_directories_follow_the_platform(logins, platform, home, markers, sockets, configuration):
    # The bad port ends each attempt before it opens a socket.
    service = b"[listed]\nuser=somebody\nport=none\n"
    files = {f"etc/{marker}": b"" for marker in markers.split()}
    under = platform({**files, f"{configuration}/pg_service.conf": service})
    write_files(home, {".pgpass": b"localhost:*:*:somebody:local\n"})
    conninfos = [f"service=listed host='{host}'" for host in ("", sockets, "/elsewhere")]
    outcomes = logins.on_ours(*conninfos, under=under, env={"PGSYSCONFDIR": None})
    assert [(each.host, each.port, each.password) for each in outcomes] == [
        (sockets, "none", "local"),
        (sockets, "none", "local"),
        ("/elsewhere", "none", ""),
    ]


@pytest.mark.parametrize(
    ("place", "outcome"),
    [
        ("etc/ssl/certs/ca-certificates.crt", "encrypted"),
        ("etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "encrypted"),
        ("etc/pki/tls/certs/ca-bundle.crt", "encrypted"),
        ("etc/ssl/ca-bundle.pem", "encrypted"),
        ("etc/ssl/certs/{hash}.0", "encrypted"),
        # These two are where the private OpenSSL would look by itself.
        ("usr/local/ssl/cert.pem", UNVERIFIED),
        ("usr/local/ssl/certs/{hash}.0", UNVERIFIED),
    ],
)
def test_system_roots_are_the_platforms(verify, platform, pki, home, place, outcome):
    under = platform({place.format(hash=hashed_name(pki.root, home)): pki.root.pem})
    assert outcome in verify(under=under)


@pytest.mark.parametrize(
    ("variable", "value", "place"),
    [
        ("SSL_CERT_FILE", "own/{hash}.0", "etc/ssl/certs/ca-certificates.crt"),
        ("SSL_CERT_DIR", "own", "etc/ssl/certs/{hash}.0"),
    ],
)
def test_a_variable_replaces_the_platforms_roots(
    verify, platform, pki, home, variable, value, place
):
    stem = hashed_name(pki.root, home)
    value, place = value.format(hash=stem), place.format(hash=stem)
    write_files(home, {f"own/{stem}.0": pki.root.pem})
    assert "encrypted" in verify(under=platform({}), env={variable: value})
    assert UNVERIFIED in verify(under=platform({place: pki.root.pem}), env={variable: "absent"})


def test_finding_roots_sets_no_variable(program, platform, tls_server, pki):
    program("ports/portable", flags=WITH_OPENSSL).on_ours(
        "environment_is_unchanged",
        conninfo=tls_server.conninfo(sslmode="verify-full", sslrootcert="system"),
        under=platform({"etc/ssl/ca-bundle.pem": pki.root.pem}),
    )


def test_only_its_own_configuration_applies(attempt, platform, home):
    write_files(home, {"old.cnf": OLD_TLS.encode()})
    places = "etc/ssl", "etc/pki/tls", "usr/local/ssl"
    under = platform({f"{place}/openssl.cnf": OLD_TLS.encode() for place in places})
    assert "with TLSv1.3" in attempt(under=under)
    assert "with TLSv1.3" in attempt(env={"OPENSSL_CONF": "old.cnf"})
    assert "with TLSv1.2" in attempt(env={"OXIPQ_OPENSSL_CONF": "old.cnf"})


@pytest.mark.parametrize(
    ("contents", "reason"),
    [(None, "No such file or directory"), (b"[unclosed\n", "missing close square bracket")],
)
def test_a_bad_configuration_is_an_error(attempt, home, contents, reason):
    write_files(home, {"bad.cnf": contents} if contents else {})
    outcome = attempt(env={"OXIPQ_OPENSSL_CONF": "bad.cnf"})
    assert f'could not load OpenSSL configuration file \\"bad.cnf\\": {reason}' in outcome


def test_the_legacy_provider_is_built_in(attempt, pki, home):
    client = pki.root.issue("by_cert")
    write_files(home, {"client": client.pem + client.key_file(), "legacy.cnf": LEGACY.encode()})
    export = ["-export", "-legacy", "-in", "client", "-out", "old.p12", "-passout=pass:secret"]
    output_of("openssl", "pkcs12", *export, cwd=home)
    login = {"user": "by_cert", "sslcert": "old.p12", "sslpassword": "secret"}
    assert "such as RC2" in attempt(**login)
    assert "as /CN=by_cert" in attempt(env={"OXIPQ_OPENSSL_CONF": "legacy.cnf"}, **login)
