"""Certificates made on the spot, and Python's side of TLS."""

import dataclasses
import datetime
import functools
import ipaddress
import itertools
import pathlib
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import NameOID

_PEM = serialization.Encoding.PEM
_IS_AUTHORITY = x509.BasicConstraints(True, None)
_serials = itertools.count(1)


@functools.cache
def _rsa_key():
    """One for all certificates, because making it is slow."""
    return rsa.generate_private_key(65537, 2048)


def _alternative_name(name):
    if "://" in name:
        return x509.UniformResourceIdentifier(name)
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


@dataclasses.dataclass(frozen=True)
class Identity:
    """A certificate with its key, and the files that hold them."""

    x509: x509.Certificate
    private_key: object
    certificate: pathlib.Path  # The certificate, then its chain up to but without the root.
    key: pathlib.Path

    @property
    def der(self):
        """What a peer's `getpeercert(binary_form=True)` gives."""
        return self.x509.public_bytes(serialization.Encoding.DER)

    @property
    def flags(self):
        """The flags that make the proxy serve this certificate."""
        return ["--tls-cert", self.certificate, "--tls-key", self.key]

    def server_context(self, alpn=(), client_ca=None):
        """For an application that serves this certificate. `client_ca` is an Authority."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        if alpn:
            context.set_alpn_protocols(alpn)
        if client_ca:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(client_ca.certificate)
        return context


class Authority:
    """A CA with its files under `directory`: a root, or an intermediate under `parent`."""

    def __init__(self, directory, parent=None, days=30):
        self._directory = directory
        self._parent = parent
        name = f"Test CA {next(_serials)}"
        key = ec.generate_private_key(ec.SECP256R1())
        self._identity = self._sign(parent, name, key, _IS_AUTHORITY, days)
        self.certificate = self._identity.certificate
        self.key = self._identity.key

    def intermediate(self, days=30):
        return Authority(self._directory, parent=self, days=days)

    def renewed_certificate(self):
        """The file of a new certificate for this CA, with the same name and key."""
        (name,) = self._identity.x509.subject
        key = self._identity.private_key
        return self._sign(self._parent, name.value, key, _IS_AUTHORITY, 60).certificate

    def issue(self, *names, key_type="ecdsa", common_name="leaf", days=2):
        """An Identity for DNS names, addresses and URIs; by default localhost and 127.0.0.1.

        `key_type` may be "rsa" or "ed25519". With negative `days` it has expired.
        """
        key = {
            "ecdsa": lambda: ec.generate_private_key(ec.SECP256R1()),
            "rsa": _rsa_key,
            "ed25519": ed25519.Ed25519PrivateKey.generate,
        }[key_type]()
        names = map(_alternative_name, names or ("localhost", "127.0.0.1"))
        return self._sign(self, common_name, key, x509.SubjectAlternativeName(names), days)

    def client_context(self, alpn=(), identity=None, version=None):
        """For a client that trusts only this CA. `version` is an ssl.TLSVersion."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.certificate)
        if alpn:
            context.set_alpn_protocols(alpn)
        if identity:
            context.load_cert_chain(identity.certificate, identity.key)
        if version:
            context.minimum_version = context.maximum_version = version
        return context

    def _sign(self, issuer, common_name, key, extension, days):
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
        now = datetime.datetime.now(datetime.timezone.utc)
        serial = next(_serials)
        certificate = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(issuer._identity.x509.subject if issuer else subject)
            .public_key(key.public_key())
            .serial_number(serial)
            .not_valid_before(now - datetime.timedelta(days=30))
            .not_valid_after(now + datetime.timedelta(days=days))
            .add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
            .sign(issuer._identity.private_key if issuer else key, hashes.SHA256())
        )
        path = self._directory / f"{serial}.crt"
        identity = Identity(certificate, key, path, path.with_suffix(".key"))
        chain = issuer.certificate.read_bytes() if issuer and issuer._parent else b""
        identity.certificate.write_bytes(certificate.public_bytes(_PEM) + chain)
        identity.key.write_bytes(
            key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return identity
