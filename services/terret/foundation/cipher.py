"""Encrypts what is stored in Postgres, so that a copy of the database gives no secret away."""

import hashlib
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


def _cipher(secret: str) -> AESGCM:
    return AESGCM(hashlib.sha256(secret.encode()).digest())


def seal(secret: str, data: bytes, purpose: bytes) -> bytes:
    """`purpose` is authenticated too, so that a change to the row cannot put the data to another use."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + _cipher(secret).encrypt(nonce, data, purpose)


def unseal(secret: str, sealed: bytes, purpose: bytes) -> bytes | None:
    """None if it was sealed under another secret, or for another purpose."""
    try:
        return _cipher(secret).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], purpose)
    except InvalidTag:
        return None
