"""Digests that tell two things apart, and from which neither can be guessed without the router's secret."""

import hashlib
import os
from functools import cache

from terret.foundation import wiring


@cache
def _key(secret: str) -> bytes:
    return hashlib.sha256(f"fingerprints {secret}".encode()).digest()


def fingerprint(purpose: str, data: bytes, size: int = 16) -> str:
    """Keyed, since a short prompt or a private address could be found by trying."""
    secret = os.environ.get(wiring.PROVIDER_SECRET) or os.environ.get(wiring.SERVICE_TOKEN, "")
    # SHA-256 is the fastest that processors have, and a request may be megabytes long.
    digest = hashlib.sha256(data).digest()
    return hashlib.blake2b(digest + purpose.encode(), key=_key(secret), digest_size=size).hexdigest()
