"""Root certificates in the forms in which they are handed out."""

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from support.tls import write_files


def bundle(encoding, *identities):
    return pkcs7.serialize_certificates([each.certificate for each in identities], encoding)


# Each form holds `root`, and `other` before it where it can hold two.
FORMS = {
    "DER": lambda other, root: root.certificate.public_bytes(Encoding.DER),
    "PKCS#7 in DER": lambda *both: bundle(Encoding.DER, *both),
    "PKCS#7 in PEM": lambda *both: bundle(Encoding.PEM, *both),
    "PKCS#7 from Windows": lambda *both: (
        bundle(Encoding.PEM, *both).replace(b"PKCS7-", b"CERTIFICATE-").replace(b"\n", b"\r\n")
    ),
    "joined": lambda other, root: other.pem.rstrip() + root.pem,
    "escapes": lambda other, root: (other.pem + root.pem).replace(b"\n", b"\\n"),
    "blanks": lambda other, root: (other.pem + root.pem).replace(b"\n", b" "),
    "no line breaks": lambda other, root: (other.pem + root.pem).replace(b"\n", b""),
    "CR": lambda other, root: (other.pem + root.pem).replace(b"\n", b"\r"),
    "quoted": lambda other, root: b'"' + other.pem + root.pem.rstrip() + b'"',
    "indented": lambda other, root: b"  " + (other.pem + root.pem).replace(b"\n", b"\n  "),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_root_file(logins, tls_server, pki, home, form):
    files = {
        "right": FORMS[form](pki.stranger, pki.root),
        "wrong": FORMS[form](pki.stranger, pki.stranger),
    }
    write_files(home, {**files, "revoked": pki.root.revoke(pki.server)})
    right, wrong, revoked = logins.on_ours(
        tls_server.conninfo(sslmode="verify-full", sslrootcert="right"),
        tls_server.conninfo(sslmode="require", sslrootcert="wrong"),
        tls_server.conninfo(sslmode="require", sslrootcert="right", sslcrl="revoked"),
    )
    assert (right.ok, right.error) == (1, "")
    assert "certificate verify failed" in wrong.error
    assert "certificate revoked" in revoked.error


def test_pkcs7_as_text(logins, tls_server, pki):
    env = {"PGSSLROOTCERT": bundle(Encoding.PEM, pki.stranger, pki.root).decode()}
    assert logins.on_ours(tls_server.conninfo(sslmode="verify-full"), env=env)[0].ok


def test_a_file_with_no_whole_certificate_fails_as_on_stock(attempts, tls_server, pki, home):
    der = pki.root.certificate.public_bytes(Encoding.DER)
    files = {"cut.der": der[:-9], "key.der": pki.root.key_file(der=True), "cut": pki.root.pem[:-9]}
    write_files(home, files)
    conninfos = (tls_server.conninfo(sslmode="require", sslrootcert=name) for name in files)
    attempts.expect(*((conninfo, "could not read root certificate") for conninfo in conninfos))
