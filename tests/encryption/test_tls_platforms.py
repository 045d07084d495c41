"""Certificates as platforms hand them out: PEM text, PKCS#12, and homes that cannot be entered."""

import base64
import os
import re
from urllib.parse import quote, quote_plus, urlencode

import pytest

from support.certificates import rsa_key
from support.project import output_of
from support.tls import WITH_OPENSSL, write_files

ACCEPTED = "as /CN=by_cert"
UNVERIFIED = "certificate verify failed"
NO_TERMINAL = ["setsid", "--wait"]
BAG = "Bag Attributes\n    localKeyID: 01 A2\nsubject=CN = it's me\n"
PASTED = {
    "clean": lambda pem: pem,
    "no last newline": str.strip,
    "CRLF": lambda pem: pem.replace("\n", "\r\n"),
    "escapes": lambda pem: pem.replace("\n", "\\n"),
    "JSON": lambda pem: '"' + pem.replace("\n", "\\r\\n").replace("/", "\\/") + '"',
    "escaped twice": lambda pem: pem.replace("\n", "\\\\n"),
    "blanks": lambda pem: pem.replace("\n", " "),
    "one line": lambda pem: pem.replace("\n", ""),
    "indented": lambda pem: "\n  " + pem.replace("\n", "\n  "),
    "byte-order mark": lambda pem: "\ufeff" + pem,
    "bag attributes": lambda pem: pem.replace("-----BEGIN", BAG + "-----BEGIN"),
}


@pytest.fixture(scope="module")
def pems(pki):
    middle = pki.root.issue("middle", is_authority=True)
    client = middle.issue("by_cert", key=rsa_key())
    other = pki.root.issue("by_cert")
    pems = {
        "root": pki.root.pem,
        "stranger": pki.stranger.pem,
        "roots": pki.stranger.pem + pki.root.pem,
        "revoked": pki.root.revoke(pki.server),
        "nobody revoked": pki.root.revoke(),
        "own": client.pem,
        "middle": middle.pem,
        "chain": client.pem + middle.pem,
        "key": client.key_file(),
        "traditional": client.key_file(traditional=True),
        "locked": client.key_file(password="secret"),
        "locked traditional": client.key_file(password="secret", traditional=True),
        "other": other.pem,
        "other key": other.key_file(),
    }
    return {name: pem.decode() for name, pem in pems.items()}


@pytest.fixture(scope="module")
def files(pems, tmp_path_factory):
    directory = tmp_path_factory.mktemp("bundles")
    write_files(directory, {name: pem.encode() for name, pem in pems.items()})
    key, chain = directory / "key", directory / "chain"
    export = ["pkcs12", "-export", "-inkey", key, "-in", chain]
    for name, command in {
        "locked.der": ["pkcs8", "-topk8", "-in", key, "-outform=DER", "-passout=pass:secret"],
        "locked.p12": [*export, "-passout=pass:secret"],
        "open.p12": [*export, "-passout=pass:"],
        "legacy.p12": [*export, "-legacy", "-passout=pass:secret"],
        "keyless.p12": [*export, "-nokeys", "-passout=pass:secret"],
        "revoked.der": ["crl", "-in", directory / "revoked", "-outform=DER"],
        "nobody revoked.der": ["crl", "-in", directory / "nobody revoked", "-outform=DER"],
        "root.der": ["x509", "-in", directory / "root", "-outform=DER"],
    }.items():
        output_of("openssl", *command, "-out", directory / name)
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def uri(tls_server, files, home):
    """Only a URI can hold a line break on one line. The names in `files` are files."""
    write_files(home, files)

    def uri(encode=quote, **options):
        query = urlencode({"user": "by_cert", "sslmode": "require", **options}, quote_via=encode)
        return f"postgresql://127.0.0.1:{tls_server.port}/postgres?{query}"

    return uri


@pytest.fixture
def outcomes(program):
    def outcomes(conninfos, **options):
        attempts = program("encryption/tls_attempts", flags=WITH_OPENSSL)
        # The line's end would be part of a URI's last value.
        lines = [f"{c}&application_name=" if "://" in c[:13] else c for c in conninfos]
        run = attempts.on_ours("attempt", "tidily", stdin="\n".join(lines), **options)
        return run.stdout.splitlines()

    return outcomes


@pytest.fixture
def expect(outcomes):
    def expect(*cases, **options):
        lines = outcomes([conninfo for conninfo, _ in cases], **options)
        for number, ((_, expected), line) in enumerate(zip(cases, lines, strict=True)):
            assert expected in line, f"case {number}"

    return expect


def test_text_as_people_paste_it(expect, uri, pems, openssl):
    def pasted(change, key, **options):
        texts = {"sslrootcert": "roots", "sslcert": "chain", "sslkey": key}
        texts = {option: change(pems[name]) for option, name in texts.items()}
        return uri(sslmode="verify-full", sslpassword="secret", **texts, **options), ACCEPTED

    keys = "key", "locked", "locked traditional"
    expect(
        *(pasted(change, key) for change in PASTED.values() for key in keys),
        pasted(str, "traditional"),
        (pasted(str, "key", encode=quote_plus)[0], "write them as %20"),
        env=openssl,
    )


def test_escapes_in_a_connection_string(expect, tls_server, pems):
    def case(key, line_break):
        texts = {"sslrootcert": pems["roots"], "sslcert": pems["chain"], "sslkey": key}
        options = (f"{name}='{line_break.join(pem.splitlines())}'" for name, pem in texts.items())
        usual = tls_server.conninfo(user="by_cert", sslmode="verify-full", sslpassword="secret")
        return " ".join([usual, *options])

    expect(
        (case(pems["key"], r"\\n"), ACCEPTED),
        (case(pems["locked traditional"], r"\\r\\n"), ACCEPTED),
        (case(pems["key"], r"\n"), "has lost its backslash"),
        (case(pems["key"], r"\r\n"), "has lost its backslash"),
    )


def test_text_in_variables_and_beside_files(expect, uri, pems):
    env = {"PGSSLROOTCERT": pems["root"], "PGSSLCERT": pems["chain"], "PGSSLKEY": pems["key"]}
    everything = pems["key"] + pems["chain"] + pems["root"]
    expect(
        (uri(sslmode="verify-full"), ACCEPTED),
        (uri(sslcert="chain"), ACCEPTED),
        (uri(sslkey="key"), ACCEPTED),
        (uri(sslcert=everything, sslkey=everything, sslrootcert=everything), ACCEPTED),
        (uri(sslcert=pems["own"], sslrootcert=pems["root"] + pems["middle"]), ACCEPTED),
        (uri(sslcert=pems["own"]), "alert unknown ca"),
        (uri(sslcertmode="disable"), "requires a valid client certificate"),
        env=env,
    )


def test_a_root_in_text_is_enforced(expect, uri, pems):
    def trusting(root, **options):
        return uri(user="postgres", sslrootcert=root, **options)

    root, stranger = pems["root"], pems["stranger"]
    expect(
        (trusting(root), "encrypted"),
        *((trusting(change(stranger)), UNVERIFIED) for change in PASTED.values()),
        (trusting(root, sslcrl="nobody revoked"), "encrypted"),
        (trusting(root, sslcrl="revoked"), UNVERIFIED),
        # As in a file, a list among the roots counts once revocation is checked.
        (trusting(root + pems["revoked"]), "encrypted"),
        (trusting(root + pems["nobody revoked"], sslcrldir="."), "encrypted"),
        (trusting(root + pems["revoked"], sslcrldir="."), UNVERIFIED),
        (trusting(root[:200]), "invalid sslrootcert value"),
        (trusting("".join(root.splitlines()[1:-1])), "invalid sslrootcert value"),
        (trusting(base64.b64encode(root.encode())), "decode it first"),
        (trusting(root.replace("\nMII", "\nAAA")), "could not read root certificate given as text"),
        (trusting(root + stranger.replace("\nMII", "\nAAA")), "could not read root certificate"),
    )


def test_a_revocation_list_as_text_or_der(expect, uri, pems, files, home):
    def checking(sslcrl, **options):
        return uri(user="postgres", sslrootcert="root", sslcrl=sslcrl, **options)

    write_files(home, {"cut.der": files["revoked.der"][:-20]})
    expect(
        *((checking(change(pems["revoked"])), UNVERIFIED) for change in PASTED.values()),
        (checking(pems["nobody revoked"]), "encrypted"),
        (checking("revoked.der"), UNVERIFIED),
        (checking("revoked.der", sslcrldir="."), UNVERIFIED),
        (checking("revoked.der", sslmode="prefer"), "certificate revoked"),
        (checking("nobody revoked.der"), "encrypted"),
        (checking(pems["revoked"][:-40]), "invalid sslcrl value"),
        (checking(base64.b64encode(files["revoked"])), "decode it first"),
        (checking(pems["root"]), "holds no certificate revocation list"),
        (checking("root.der"), "holds no certificate revocation list"),
        (checking("cut.der"), "holds no certificate revocation list"),
    )


def test_an_error_names_the_cause(expect, uri, pems):
    def using(key, certificate=pems["chain"], **options):
        return uri(sslcert=certificate, sslkey=key, **options)

    key = pems["key"]
    expect(
        (using(key[:500]), 'invalid sslkey value: a \\"-----END\\" line is missing'),
        (using(key[500:]), 'a \\"-----BEGIN\\" line is missing'),
        (using(key[:500] + "..." + key[503:]), "is not whole base64"),
        (using(base64.b64encode(key.encode())), "decode it first"),
        (using(pems["own"]), "invalid sslkey value: it holds no private key"),
        (using(key, key), "invalid sslcert value: it holds no certificate"),
        (using(key, pems["chain"][:-40]), "invalid sslcert value"),
        (using(key, pems["own"].replace("\nMII", "\nAAA")), "read certificate given as text"),
        (using(pems["other key"]), "certificate does not match private key given as text"),
        (using(pems["locked"], sslpassword="wrong"), "could not load private key given as text"),
    )


def test_no_message_holds_a_part_of_a_key(outcomes, uri, pems):
    cases, parts = [], set()
    for key in pems["key"], pems["locked traditional"], pems["other key"]:
        body = "".join(line for line in key.splitlines() if not re.search("[-:]", line))
        parts |= {body[start : start + 8] for start in range(len(body) - 7)}
        damaged = [key[:90], key[:-9], key[3:], key[-90:], key[40:-40], body, f"key: {key[:-9]}"]
        damaged += [key.replace("-----", "\u2014\u2013"), key.replace("-----\n", "\n", 1)]
        for text in damaged:
            cases += [uri(sslcert="chain", sslkey=text), uri(sslcert=text, sslkey="key")]
            cases += [uri(sslrootcert=text, sslmode="verify-ca")]
        cases += [uri(sslcert="chain", sslkey=body[start : start + 48]) for start in (0, 70)]
    lines = outcomes(cases)
    assert len(lines) == len(cases)
    for line in lines:
        assert line.startswith("refused")
        assert not parts & {line[start : start + 8] for start in range(len(line))}, line


def test_a_file_is_a_file_whatever_its_name(expect, uri, files, home):
    name = base64.b64encode(b"A name that an upload service made up, and a long one too").decode()
    write_files(home, {name: files["chain"] + files["key"]})
    expect((uri(sslcert=name, sslkey=name), ACCEPTED))


def test_options_that_hold_a_key_are_flagged_secret(program, uri, pems):
    def hidden(env=None, **options):
        run = program("encryption/tls_secrets").on_ours(
            "hidden_options", conninfo=uri(**options), env=env or {}
        )
        return run.stdout.splitlines()

    both = pems["chain"] + pems["key"]
    assert hidden(sslcert=pems["chain"], sslkey="key", sslrootcert=pems["root"]) == ["hidden"] * 3
    assert hidden(sslcert=both, sslkey=both) == [*["sslcert sslkey hidden"] * 2, "hidden"]
    from_variable = hidden({"PGSSLKEY": pems["key"]}, sslcert="chain")
    assert from_variable == ["sslkey hidden", "hidden", "sslkey hidden"]


@pytest.mark.no_valgrind("it searches glibc's heap")
@pytest.mark.parametrize("roots", ["text", "file"])
def test_key_text_is_wiped(program, uri, pems, home, roots):
    everything = pems["chain"] + pems["root"] + pems["key"]
    write_files(home, {"everything": everything.encode()})
    root = everything if roots == "text" else "everything"
    conninfo = uri(sslcert=everything, sslkey=everything, sslrootcert=root)
    part = pems["key"].splitlines()[10][-24:]
    program("encryption/tls_secrets").on_ours("key_is_wiped", part, conninfo=conninfo)


def test_encrypted_der_and_pkcs12(expect, uri, pems, files, home, openssl):
    def locked(sslpassword="secret", **options):
        return uri(sslpassword=sslpassword, **options)

    write_files(home, {"exposed.p12": files["locked.p12"]})
    (home / "exposed.p12").chmod(0o644)
    weak = {"user": "postgres", "sslmode": "prefer"}
    expect(
        (locked(sslcert="chain", sslkey="locked.der"), ACCEPTED),
        (locked("wrong", sslcert="chain", sslkey="locked.der"), "could not load private key file"),
        (locked(sslcert="locked.p12"), ACCEPTED),
        (locked(sslkey="locked.p12"), ACCEPTED),
        (locked(sslcert="locked.p12", sslkey="locked.p12"), ACCEPTED),
        (locked(sslcert=pems["chain"], sslkey="locked.p12"), ACCEPTED),
        (uri(sslcert="open.p12"), ACCEPTED),
        (locked("unused", sslkey="open.p12"), ACCEPTED),
        (locked("wrong", sslcert="locked.p12"), 'locked.p12\\": error verifying pkcs12 mac'),
        (locked("wrong", sslkey="locked.p12"), "error verifying pkcs12 mac"),
        (locked(sslcert="legacy.p12"), "such as RC2"),
        (locked(sslcert="keyless.p12"), "holds no private key"),
        (locked(sslcert="locked.p12", sslkey="key"), "has its own key"),
        (locked(sslcert="exposed.p12"), "has group or world access"),
        (locked(sslkey="locked.p12", **weak), ACCEPTED),
        # Stock ignores these two, and connects.
        (locked("wrong", sslkey="locked.p12", **weak), "as nobody"),
        (locked(sslkey="exposed.p12", **weak), "as nobody"),
        env=openssl,
    )


@pytest.fixture(params=["locked.der", "locked.p12", "text", "uri"])
def locked_key(request, pems, home):
    """An encrypted key that stock cannot read, and so never prompts for."""
    return {"text": pems["locked"], "uri": f"file:{home}/locked"}.get(request.param, request.param)


def test_without_sslpassword_the_terminal_is_asked(tool, uri, locked_key, home):
    write_files(home, {"on-terminal": b'exec script -qec "${*@Q}" /dev/null\n'})
    run = tool("psql").on_ours(
        *("-Ppager=off", "-XAtc", "SELECT user", uri(sslcert="chain", sslkey=locked_key)),
        stdin="secret\n",
        under=["bash", home / "on-terminal"],
        env={"SHELL": "/bin/bash"},
    )
    assert "pass phrase" in run.stdout
    assert run.stdout.split()[-1] == "by_cert"


def test_without_a_terminal_standard_input_is_not_read(tool, uri, locked_key):
    conninfo = uri(sslcert="chain", sslkey=locked_key)
    run = tool("psql").on_ours("-X", conninfo, stdin="secret\n", under=NO_TERMINAL, check=False)
    assert "it needs a passphrase or PIN; set sslpassword" in run.stderr
    assert "pass phrase" not in run.stderr


def test_a_locked_bundle_leaves_a_script_whole(tool, uri):
    conninfo = uri(user="postgres", sslmode="prefer", sslkey="locked.p12")
    run = tool("psql").compare("-XAt", conninfo, stdin="SELECT 1;\nSELECT 2;\n", under=NO_TERMINAL)
    assert run.stdout == "1\n2\n"


@pytest.mark.no_valgrind("it has a malloc of its own")
@pytest.mark.parametrize("form", ["text", "locked.p12"])
def test_each_allocation_may_fail(program, uri, pems, form):
    texts = {"sslcert": pems["other"], "sslkey": pems["other key"], "sslrootcert": pems["root"]}
    conninfo = uri(sslpassword="secret", **(texts if form == "text" else {"sslcert": form}))
    starved = program("faults/encryption", flags=WITH_OPENSSL)
    starved.on_ours("starve_the_library", "encrypted", conninfo=conninfo)


def test_a_home_that_cannot_be_entered(expect, uri, pems, files, home):
    names = {"postgresql.crt": "chain", "postgresql.key": "key", "root.crt": "root"}
    closed = home / "closed"
    write_files(closed / ".postgresql", {name: files[source] for name, source in names.items()})
    write_files(closed, files)
    write_files(home / "open/.postgresql", {"postgresql.crt": files["chain"]})
    (home / "open/.postgresql/postgresql.crt").chmod(0)
    # Without these capabilities, root is refused as anybody would be.
    under = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)

    def anybody(**options):
        return uri(user="postgres", **options)

    closed.chmod(0)
    try:
        expect(
            (anybody(), "as nobody"),
            (anybody(sslmode="prefer"), "as nobody"),
            (anybody(sslmode="verify-full", sslrootcert="root"), "as nobody"),
            (anybody(sslrootcert=pems["stranger"]), UNVERIFIED),
            (anybody(sslcert="chain", sslkey="key"), ACCEPTED),
            (anybody(sslcertmode="require"), "without a valid SSL certificate"),
            (anybody(sslmode="verify-ca"), "root certificate file"),
            (anybody(sslcert="closed/chain"), "could not open certificate file"),
            (anybody(sslcert="chain"), "could not stat private key file"),
            (anybody(sslcert="chain", sslkey="closed/key"), "could not stat private key file"),
            (anybody(sslrootcert="closed/stranger"), "could not access sslrootcert file"),
            (anybody(sslrootcert="root", sslcrl="closed/revoked"), "could not access sslcrl file"),
            env={"HOME": closed},
            under=under,
        )
        unreadable = anybody(), "could not read certificate file"
        expect(unreadable, env={"HOME": home / "open"}, under=under)
        # Stock connects here too.
        expect((anybody(sslrootcert="closed/stranger"), "as nobody"), under=under)
    finally:
        closed.chmod(0o700)
