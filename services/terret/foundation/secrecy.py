"""The secrets that a provider is sent, so that they can be taken out of whatever it sends back."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

from yarl import URL

from terret.foundation.connection import HEADER_VARIABLE
from terret.foundation.keys import find_key

BLANK = "[key]"
# A shorter key is a stand-in such as "ollama", which a reply may well hold.
_LONG = 12
_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|passw|signature|credential", re.I)
# Providers echo a key with its middle starred out.
_MASKED_KEY = re.compile(r"(?<![\w-])[\w-]*+\*{3,}[\w-]*")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")


class Secrets:
    def __init__(self, base: URL, proxy: str | None) -> None:
        self._all: set[str] = set()
        # Those that are surely secret, and too long to be in a text by chance. The longest comes first.
        self.long: list[str] = []
        self._add(*(value for name, value in base.query.items() if len(value) > 20 or _SECRET_NAME.search(name)))
        with suppress(ValueError):
            for url in base, URL(proxy or ""):
                if url.password:
                    self._add(url.password, base64.b64encode(f"{url.user}:{url.password}".encode()).decode())

    def add(self, key: str, headers: Mapping[str, str]) -> None:
        """Any header may hold a secret, so none is quoted in an error."""
        self._add(key)
        for name, value in headers.items():
            self._add(*(find_key(variable) or "" for variable in HEADER_VARIABLE.findall(value)))
            if _SECRET_NAME.search(name):
                self._add(value.rpartition(" ")[2])
            if len(value) >= 6:
                self._all.add(value)

    def blanked(self, text: str) -> str:
        """An error's words, without any secret."""
        for secret in sorted(self._all, key=len, reverse=True):
            # A stand-in key such as "x" must not eat into every word.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, BLANK, text)
        return _CREDENTIALS.sub("", _MASKED_KEY.sub(BLANK, text))

    def _add(self, *secrets: str) -> None:
        self._all.update(form for secret in secrets if secret for form in (secret, quote(secret, safe="")))
        self.long = sorted({*self.long, *(secret for secret in secrets if len(secret) >= _LONG)}, key=len, reverse=True)
