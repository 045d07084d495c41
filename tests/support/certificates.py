"""A throwaway public-key infrastructure."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey
Digest = hashes.SHA256 | hashes.SHA384 | hashes.SHA512
SHA256 = hashes.SHA256()


def rsa_key() -> Key:
    return rsa.generate_private_key(65537, 2048)


@dataclass(frozen=True)
class Identity:
    """A certificate with its key."""

    certificate: x509.Certificate
    key: Key

    @classmethod
    def root(cls, name: str, key: Key | None = None) -> Self:
        key = key or _new_key()
        builder = _describe(name, key, is_authority=True).issuer_name(_subject(name))
        return cls(builder.sign(key, _digest_for(key, SHA256)), key)

    def issue(
        self,
        common_name: str | None,
        names: Sequence[str] = (),
        *,
        is_authority: bool = False,
        days: tuple[int, int] = (-1, 1),
        key: Key | None = None,
        digest: Digest = SHA256,
        pss: bool = False,
    ) -> Self:
        """`names` are host names and IP addresses. `days` is the validity, counted from now."""
        key = key or _new_key()
        builder = _describe(common_name, key, is_authority=is_authority, days=days)
        builder = builder.issuer_name(self.certificate.subject)
        if names:
            alternatives = x509.SubjectAlternativeName(map(_general_name, names))
            builder = builder.add_extension(alternatives, critical=False)
        scheme = padding.PSS(padding.MGF1(digest), digest.digest_size) if pss else None
        signed = builder.sign(self.key, _digest_for(self.key, digest), rsa_padding=scheme)
        return type(self)(signed, key)

    def revoke(self, *revoked: "Identity") -> bytes:
        """A revocation list, in PEM."""
        builder = x509.CertificateRevocationListBuilder().issuer_name(self.certificate.subject)
        builder = builder.last_update(_in_days(-1)).next_update(_in_days(1))
        for identity in revoked:
            entry = x509.RevokedCertificateBuilder(identity.certificate.serial_number, _in_days(-1))
            builder = builder.add_revoked_certificate(entry.build())
        return builder.sign(self.key, _digest_for(self.key, SHA256)).public_bytes(Encoding.PEM)

    @property
    def pem(self) -> bytes:
        return self.certificate.public_bytes(Encoding.PEM)

    def key_file(
        self, *, der: bool = False, traditional: bool = False, password: str = ""
    ) -> bytes:
        return self.key.private_bytes(
            Encoding.DER if der else Encoding.PEM,
            PrivateFormat.TraditionalOpenSSL if traditional else PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password.encode())
            if password
            else serialization.NoEncryption(),
        )


def _new_key() -> Key:
    return ec.generate_private_key(ec.SECP256R1())


def _digest_for(key: Key, digest: Digest) -> Digest | None:
    return None if isinstance(key, ed25519.Ed25519PrivateKey) else digest


def _in_days(days: int) -> datetime:
    return datetime.now(UTC) + timedelta(days)


def _subject(common_name: str | None) -> x509.Name:
    oid = x509.NameOID.COMMON_NAME if common_name else x509.NameOID.ORGANIZATION_NAME
    return x509.Name([x509.NameAttribute(oid, common_name or "nameless")])


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _describe(
    name: str | None, key: Key, *, is_authority: bool, days: tuple[int, int] = (-1, 1)
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        subject_name=_subject(name),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=_in_days(days[0]),
        not_valid_after=_in_days(days[1]),
    ).add_extension(x509.BasicConstraints(is_authority, None), critical=True)
