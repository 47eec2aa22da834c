"""A private CA, and a second replica of the shared stack's gateway that serves TLS."""

import ipaddress
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from terret.foundation import wiring
from terret.launcher.ports import Ports, is_listening


class Authority:
    """Keeps ca.pem, cert.pem and key.pem in a folder."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.ca_file, self.cert_file, self.key_file = (folder / f"{name}.pem" for name in ("ca", "cert", "key"))
        self._key = ec.generate_private_key(ec.SECP256R1())
        signs = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        root = self._certificate("Test CA", self._key, 30, x509.BasicConstraints(True, None), signs)
        self.ca_file.write_bytes(root.public_bytes(Encoding.PEM))
        self.issue()

    def issue(self, days=30, encryption=None, names=("localhost", "127.0.0.1")):
        """Gives the new certificate in DER."""
        key = ec.generate_private_key(ec.SECP256R1())
        known_as = [x509.IPAddress(ipaddress.ip_address(n)) if n[0].isdigit() else x509.DNSName(n) for n in names]
        certificate = self._certificate("gateway", key, days, x509.SubjectAlternativeName(known_as))
        self.cert_file.write_bytes(certificate.public_bytes(Encoding.PEM))
        self.key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption or NoEncryption()))
        return certificate.public_bytes(Encoding.DER)

    @property
    def settings(self):
        return f'tls_cert_file = "{self.cert_file}"\ntls_key_file = "{self.key_file}"\n'

    def _certificate(self, name, key, days, *extensions):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            x509.Name.from_rfc4514_string("CN=Test CA"),
            x509.Name.from_rfc4514_string(f"CN={name}"),
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=10),
            now + timedelta(days=days),
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=not isinstance(extension, x509.SubjectAlternativeName))
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return builder.add_extension(issuer, critical=False).sign(self._key, hashes.SHA256())


@dataclass
class Replica:
    url: str
    grpc: str
    authority: Authority
    config: Path


@contextmanager
def tls_gateway(stack, home):
    authority = Authority(home)
    (home / "config.toml").write_text(f"[gateway]\n{authority.settings}")
    with Ports() as ports, (home / "gateway.log").open("w") as log:
        http, grpc = ports.reserve(), ports.reserve()
        own = {
            "TERRET_HOME": str(home),
            wiring.OWNER_TOKEN: stack.token,
            wiring.HTTP_ADDRESS: f"127.0.0.1:{http}",
            wiring.address_variable("gateway"): f"127.0.0.1:{grpc}",
        }
        command = [sys.executable, "-m", "terret.gateway"]
        with subprocess.Popen(command, env=stack.env | stack.wiring() | own, stderr=log) as process:
            try:
                while not is_listening(grpc):
                    assert process.poll() is None, Path(log.name).read_text()
                    time.sleep(0.05)
                yield Replica(f"https://127.0.0.1:{http}", f"127.0.0.1:{grpc}", authority, home / "config.toml")
            finally:
                process.terminate()


def served_certificate(address, context):
    host, _, port = address.removeprefix("https://").rpartition(":")
    with socket.create_connection((host, port)) as plain, context.wrap_socket(plain, server_hostname=host) as secure:
        return secure.getpeercert(binary_form=True)
