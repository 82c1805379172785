"""Self-signed certificates, and keys handed to `ssl`, which reads them only from files."""

import ipaddress
import ssl
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple


class KeyPair(NamedTuple):
    certificate: bytes
    key: bytes


def load_key_pair(context: ssl.SSLContext, pair: KeyPair) -> None:
    with tempfile.TemporaryDirectory(prefix="ebb-") as folder:
        path = Path(folder, "pair.pem")
        path.write_bytes(pair.certificate + b"\n" + pair.key)
        context.load_cert_chain(path, password=b"")


def self_signed(hosts: Sequence[str]) -> KeyPair:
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
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "ebb")])
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=3650))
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
