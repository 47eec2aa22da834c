"""Changes to a reply's text that must work on its pieces too, wherever they are cut."""

from collections.abc import Collection

from terret.foundation.secrecy import BLANK

# Text is not held back for fewer characters of a key than this, which give nothing away.
_TELLING = 4


class Blanker:
    """Takes out the keys that a provider echoes."""

    def __init__(self, secrets: Collection[str]) -> None:
        self._secrets = secrets
        self._shown = self._held = ""

    def feed(self, piece: str, last: bool) -> str:
        if not self._secrets:
            return piece
        text, start = self._shown + self._held + piece, len(self._shown)
        for secret in self._secrets:
            if 0 <= (at := text.find(secret)) < start:
                text = text[:start] + BLANK + text[at + len(secret) :]
            text = text[:start] + text[start:].replace(secret, BLANK)
        end = len(text) if last else max(start, _opening(text, self._secrets, _TELLING))
        self._shown, self._held = text[:end][1 - _TELLING :], text[end:]
        return text[start:end]


class Stopper:
    """Ends the text at a stop sequence, which not every provider can be told to do."""

    def __init__(self, stops: Collection[str]) -> None:
        self.stopped = False
        self._stops = [stop for stop in stops if stop]
        self._held = ""

    def feed(self, piece: str, last: bool) -> str:
        if self.stopped:
            return ""
        text = self._held + piece
        if found := [at for stop in self._stops if (at := text.find(stop)) >= 0]:
            self.stopped = True
            return text[: min(found)]
        end = len(text) if last else _opening(text, self._stops, 1)
        self._held = text[end:]
        return text[:end]


def _opening(text: str, words: Collection[str], least: int) -> int:
    """Where the text's end begins to spell one of the words, by at least `least` characters."""
    earliest = len(text)
    for word in words:
        at = text.find(word[:least], max(0, len(text) - len(word)))
        while at >= 0 and not word.startswith(text[at:]):
            at = text.find(word[:least], at + 1)
        earliest = min(earliest, at) if at >= 0 else earliest
    return earliest
