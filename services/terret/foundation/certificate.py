"""The gateway's TLS certificate, which is read again when its files change."""

import os
import ssl
import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings.serving import Gateway
from terret.foundation.telemetry import log

_CERT, _KEY = "gateway.tls_cert_file", "gateway.tls_key_file"


@dataclass(frozen=True)
class Pair:
    chain: bytes
    key: bytes
    context: ssl.SSLContext
    expires: datetime


class Certificate:
    def __init__(self, settings: Gateway) -> None:
        assert settings.tls_cert_file and settings.tls_key_file
        self._files = settings.tls_cert_file, settings.tls_key_file
        # gRPC asks from a thread of its own.
        self._lock = threading.Lock()
        self._stamp = self._stamp_now()
        self._pair = _load(*self._files)

    def current(self) -> Pair:
        """Costs two stats. A renewal writes one file after the other, so files that are wrong keep the last pair."""
        with self._lock:
            if (stamp := self._stamp_now()) != self._stamp:
                self._stamp = stamp
                try:
                    self._pair = _load(*self._files)
                    log.info("certificate renewed", expires=self._pair.expires.isoformat())
                except TerretError as error:
                    log.warning("certificate not renewed", error=error.message)
            return self._pair

    def _stamp_now(self) -> object:
        try:
            return [(status.st_ino, status.st_ctime_ns, status.st_size) for status in map(os.stat, self._files)]
        except OSError:
            return None


def _load(cert_file: str, key_file: str) -> Pair:
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

    try:
        chain = x509.load_pem_x509_certificates(_read(_CERT, cert_file))
    except ValueError:
        raise _wrong(_CERT, cert_file, "holds no PEM certificate") from None
    try:
        key = load_pem_private_key(_read(_KEY, key_file), None)
    except TypeError:
        raise _wrong(_KEY, key_file, "has a passphrase. `openssl pkey -in OLD -out NEW` removes it") from None
    except (ValueError, UnsupportedAlgorithm):
        raise _wrong(_KEY, key_file, "holds no PEM private key") from None
    if key.public_key() != chain[0].public_key():
        raise _wrong(_KEY, key_file, f"is not the key of the first certificate in {cert_file}")
    if (expires := chain[0].not_valid_after_utc) < datetime.now(UTC):
        raise _wrong(_CERT, cert_file, f"expired on {expires:%Y-%m-%d}")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        raise _wrong(_CERT, cert_file, f"cannot be used for TLS ({error})") from None
    return Pair(
        b"".join(each.public_bytes(Encoding.PEM) for each in chain),
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
        context,
        expires,
    )


def _read(setting: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise _wrong(setting, path, f"cannot be read: {error.strerror}") from None


def _wrong(setting: str, path: str, problem: str) -> TerretError:
    return TerretError(Kind.INVALID, f"{setting}: {path} {problem}.")
