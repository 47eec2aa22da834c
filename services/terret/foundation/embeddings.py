"""Turns a text into a unit vector, on this machine. The launcher downloads the model, and services only read it."""

import asyncio
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from terret.foundation import paths

# The launcher imports this module at every start.
if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
DIMENSIONS = 384

_CACHED_TEXTS = 256
# Far above the average, so that the limit on tokens is the one that applies.
_CHARACTERS_A_TOKEN = 16


def folder() -> Path:
    return paths.cache() / "embeddings" / REPOSITORY


def failure_note() -> Path:
    """Says why the last download failed. While it is new, the launcher does not try again."""
    return paths.cache() / "embeddings" / "download-failed.txt"


def is_downloaded() -> bool:
    return all((folder() / name).is_file() for name in FILES)


class Embedder:
    """Loads the model on first need. Of a text longer than `max_tokens`, it reads the start and the end."""

    def __init__(self, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._threads = ThreadPoolExecutor(4, "embedder")
        self._loading: asyncio.Future[_Model] | None = None
        # Why `name` is empty.
        self.problem = ""

    @property
    def is_in_use(self) -> bool:
        return self._loading is not None

    async def name(self) -> str:
        """Vectors can be compared only where this is the same. It is empty while there is no usable model."""
        model = await self._model()
        return model.name if model else ""

    async def embed(self, text: str) -> "NDArray[np.float32] | None":
        if not (model := await self._model()):
            return None
        half = self._max_tokens * _CHARACTERS_A_TOKEN // 2
        ends = text if len(text) <= 2 * half else f"{text[:half]} {text[-half:]}"
        return await asyncio.get_running_loop().run_in_executor(self._threads, model.embed, ends)

    async def _model(self) -> "_Model | None":
        if not self._loading:
            if not is_downloaded():
                self.problem = "The embedding model has not been downloaded. `terret up` tries again once a day."
                return None
            self._loading = asyncio.get_running_loop().run_in_executor(self._threads, _Model, self._max_tokens)
        if not self._loading.done():
            await asyncio.wait([self._loading])
        if error := self._loading.exception():
            self.problem = f"The embedding model cannot be loaded ({error}). Delete {folder()}, and restart Terret."
            return None
        self.problem = ""
        return self._loading.result()


class _Model:
    def __init__(self, max_tokens: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from tokenizers import Tokenizer

        weights, vocabulary = (folder() / name for name in FILES)
        with weights.open("rb") as file:
            self.name = f"{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}/{max_tokens}"
        self._max_tokens = max_tokens
        tokenizer = Tokenizer.from_file(vocabulary)
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # Work stays on the calling thread, so there is no pool to spin between texts.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        self.embed = lru_cache(_CACHED_TEXTS)(self._embed)

    def _embed(self, text: str) -> "NDArray[np.float32]":
        """One text at a time: the model quantises over a whole batch, so a vector would depend on its neighbours."""
        import numpy as np

        tokens = self._tokenizer.encode(text).ids
        if len(tokens) > self._max_tokens:
            tokens = tokens[: self._max_tokens // 2] + tokens[-self._max_tokens // 2 :]
        ids = np.array([tokens], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector: NDArray[np.float32] = self._session.run(None, inputs)[0][0].mean(axis=0)
        vector /= np.linalg.norm(vector)
        # The cache gives every caller the same array.
        vector.flags.writeable = False
        return vector
