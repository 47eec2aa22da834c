"""What is kept of a prompt in place of its text: enough to tell which prompts are alike.

The embedding reads the first and last 64 tokens. A run's features have its local-only label, and imported ones are
always local-only.
"""

import asyncio
import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from terret.foundation.embeddings import DIMENSIONS, Embedder

Vector = NDArray[np.float32]
Values = NDArray[np.float64]

MAX_TOKENS = 128
# Stored features have these sizes, so a change to them needs a migration.
WORDS = 256
_LENGTHS = np.arange(3, 12.5, 0.5, dtype=np.float32)
_SHARES = np.arange(0, 1.01, 0.125, dtype=np.float32)
FORM = len(_LENGTHS) + 2 * len(_SHARES)
# From each end of a prompt.
_READ_CHARACTERS = 1000

# Scripts that are written without spaces count by the character.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\d_]+")
_DIGIT = re.compile(r"\d")
_SYMBOL = re.compile(r"[^\w\s]")
_COMMON = {"a", "an", "and", "are", "be", "for", "i", "in", "is", "it", "of", "on", "that", "the", "this", "to", "with"}


@dataclass(frozen=True)
class Features:
    """Unit vectors."""

    # Words and pairs of words, hashed.
    words: Vector
    # How long it is, and how much of it is digits and symbols.
    form: Vector
    # The embedding, or zeros where there is none.
    meaning: Vector

    def pack(self) -> bytes:
        return np.concatenate([self.words, self.form, self.meaning]).astype("<f2").tobytes()


def unpack(stored: Sequence[tuple[str, bytes]], embedder: str) -> Features:
    """With a row for each prompt. An embedding by any other model than `embedder` is as good as none."""
    packed = np.frombuffer(b"".join(data for _, data in stored), "<f2")
    rows = packed.reshape(-1, WORDS + FORM + DIMENSIONS).astype(np.float32)
    rows[[name != embedder for name, _ in stored], -DIMENSIONS:] = 0
    return Features(rows[:, :WORDS], rows[:, WORDS:-DIMENSIONS], rows[:, -DIMENSIONS:])


async def describe(prompt: str, embedder: Embedder) -> tuple[str, Features]:
    """Also names the model that made the embedding, if one did."""
    name, prompt = await embedder.name(), prompt.strip()
    if not name:
        return name, of_text(prompt, None)
    # The embedding has a thread of its own, so the rest is worked out meanwhile.
    embedding = asyncio.create_task(embedder.embed(prompt))
    await asyncio.sleep(0)
    features = of_text(prompt, None)
    meaning = await embedding
    return name, features if meaning is None else Features(features.words, features.form, meaning)


def words_alone(embedder: Embedder) -> str:
    """For the user, if there is no embedding model."""
    return embedder.problem and f"Prompts are compared by their words and categories alone. {embedder.problem}"


def of_text(prompt: str, meaning: Vector | None) -> Features:
    half = _READ_CHARACTERS
    text = prompt if len(prompt) <= 2 * half else f"{prompt[:half]} {prompt[-half:]}"
    meaning = np.zeros(DIMENSIONS, np.float32) if meaning is None else meaning
    return Features(_words(text), _form(text, len(prompt)), meaning)


def _words(text: str) -> Vector:
    words = [word for word in _WORD.findall(text.casefold()) if word not in _COMMON]
    terms = {*words, *map(" ".join, pairwise(words))}
    hashes = np.array([zlib.crc32(term.encode()) for term in terms], np.int64)
    # With a sign from the hash, terms that share a slot cancel out on average.
    return _unit(np.bincount(hashes % WORDS, (hashes >> 31) * 2 - 1, WORDS).astype(np.float32))


def _form(text: str, length: int) -> Vector:
    """Each figure is spread over the slots near it, so that its effect need not be a straight line."""
    digits, symbols = (math.sqrt(len(kind.findall(text)) / max(len(text), 1)) for kind in (_DIGIT, _SYMBOL))
    size = min(max(math.log2(length + 1), 3), 12)
    distances = [(_LENGTHS - size), (_SHARES - digits) * 8, (_SHARES - symbols) * 8]
    return _unit(np.concatenate([_unit(np.exp(-(distance**2))) for distance in distances]))


def _unit(vector: Vector) -> Vector:
    return vector / np.float32(math.sqrt(vector @ vector) or 1)
