"""Self-signed certificates, and keys handed to `ssl`, which reads them only from files."""

import ipaddress
import os
import re
import secrets
import ssl
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
# The API server's clock may be behind.
_BACKDATING = timedelta(hours=1)


class KeyPair(NamedTuple):
    certificate: bytes
    key: bytes


def load_key_pair(context: ssl.SSLContext, pair: KeyPair) -> None:
    text = pair.certificate + b"\n" + pair.key
    if hasattr(os, "memfd_create"):
        # The key touches no disk, and the file system may be read-only.
        with open(os.memfd_create("pair"), "wb", buffering=0) as memory:
            memory.write(text)
            context.load_cert_chain(f"/proc/self/fd/{memory.fileno()}", password=b"")
        return
    with tempfile.TemporaryDirectory(prefix="ebb-") as folder:
        path = Path(folder, "pair.pem")
        path.write_bytes(text)
        context.load_cert_chain(path, password=b"")


class Certificate(NamedTuple):
    pem: bytes
    made: float
    expires: float
    hosts: frozenset[str]


def certificates_in(bundle: bytes) -> list[Certificate]:
    """Those that can be read, in their order."""
    from cryptography import x509

    found = []
    for pem in _PEM.findall(bundle):
        try:
            parsed = x509.load_pem_x509_certificate(pem)
            names = (it.value for it in parsed.extensions)
            lists = [it for it in names if isinstance(it, x509.SubjectAlternativeName)]
        except ValueError:
            continue
        made = parsed.not_valid_before_utc
        made += _BACKDATING if "CN=ebb-" in parsed.subject.rfc4514_string() else timedelta()
        hosts = frozenset(str(name.value) for it in lists for name in it)
        expires = parsed.not_valid_after_utc.timestamp()
        found.append(Certificate(pem + b"\n", made.timestamp(), expires, hosts))
    return found


def self_signed(hosts: Sequence[str], seconds: float = 10 * 365 * 86400) -> KeyPair:
    """A server certificate that is its own authority."""
    # Slow to import, and only servers need it.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    def alternative_name(host: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            return x509.DNSName(host.encode("idna").decode())

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"ebb-{secrets.token_hex(4)}")])
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _BACKDATING)
        .not_valid_after(now + timedelta(seconds=seconds))
        .add_extension(x509.SubjectAlternativeName(map(alternative_name, hosts)), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    traditional = serialization.PrivateFormat.TraditionalOpenSSL
    return KeyPair(
        certificate.public_bytes(pem),
        key.private_bytes(pem, traditional, serialization.NoEncryption()),
    )
