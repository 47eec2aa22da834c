"""The circuit breakers of one provider and of its models.

Each replica keeps its own copy, so they work without Redis. Through Redis, the copy that changed last wins.

A refused key, no credit, an untrusted certificate or a wrong setting opens the provider's circuit at once, and an
unknown model opens the model's. Other failures take three in a row: no connection or silence for the provider, and a
rate limit, a 5xx, a 404 or a broken stream for the model. The last three also open the provider's once three of its
models have failed. A refusal of one request opens nothing.

After a rest, one call tries again. Success closes the circuit, and failure doubles the rest. A Retry-After opens it at
once, for that long.
"""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import orjson

from terret.router.failures import Cause, Failure
from terret.router.hot import Hot

_FAILURES_TO_OPEN = 3
_FIRST_REST_SECONDS = 30.0
_LONGEST_REST_SECONDS = 600.0
_TRIAL_SECONDS = 30.0
# Failures further apart are not a series. It is also the longest Retry-After that is honoured.
_MEMORY_SECONDS = 3600
# A busy replica asks Redis what the others know no more often than this.
SHARING_SECONDS = 0.1

# The name of the circuit that covers every model.
PROVIDER = ""

_OF_PROVIDER = {Cause.UNREACHABLE, Cause.SILENT, Cause.BAD_KEY, Cause.NO_CREDIT, Cause.UNTRUSTED, Cause.BAD_SETTING}
# A provider with many models answers so for one alone. It is held against the provider once several fail in a row.
_OF_EITHER = {Cause.OVERLOADED, Cause.BROKEN, Cause.WRONG_ADDRESS}
_OF_MODEL = {Cause.RATE_LIMITED, Cause.NO_MODEL, *_OF_EITHER}
# The next call would fare no better.
_CERTAIN = {Cause.BAD_KEY, Cause.NO_CREDIT, Cause.UNTRUSTED, Cause.BAD_SETTING, Cause.NO_MODEL}


@dataclass(frozen=True)
class Circuit:
    """Times are seconds since 1970, which replicas can compare."""

    changed_at: float = 0
    failures: int = 0
    # The models that `failures` has counted, where each counts once.
    models: tuple[str, ...] = ()
    # 0 while it is closed. Once this has passed, one call may try.
    open_until: float = 0
    rest_seconds: float = 0
    trial_until: float = 0
    cause: str = ""

    def problem(self, now: float) -> str:
        if now < self.open_until:
            return f"{self.cause} Terret avoids it for another {math.ceil(self.open_until - now):,} s."
        return f"{self.cause} Another call is trying it again." if now < self.trial_until else ""

    def after_failure(self, now: float, cause: str, *, certain: bool, wait: float = 0, model: str = "") -> "Circuit":
        past = self if now - self.changed_at < _MEMORY_SECONDS else Circuit()
        if model in past.models and not past.open_until:
            return past
        failures, until, rest = past.failures + 1, past.open_until, past.rest_seconds
        if wait:
            until = max(until, now + min(wait, _MEMORY_SECONDS))
        # Calls that were already on their way fail too, and must not lengthen the rest.
        elif until <= now and (until or certain or failures >= _FAILURES_TO_OPEN):
            rest = min(rest * 2, _LONGEST_REST_SECONDS) or _FIRST_REST_SECONDS
            until = now + rest
        models = (*past.models, model) if model and not until else past.models
        return Circuit(now, failures, models, until, rest, 0, cause)


Step = Callable[[Circuit], Circuit]


class Circuits:
    def __init__(self, hot: Hot, key: str) -> None:
        self.key = key
        self._hot = hot
        self._circuits: dict[str, Circuit] = {}
        self._absorbed: Mapping[bytes, bytes] = {}
        self._absorbed_at = -math.inf
        self._well_at: dict[str, float] = {}

    @property
    def stale(self) -> bool:
        return time.monotonic() - self._absorbed_at >= SHARING_SECONDS

    def absorb(self, stored: Mapping[bytes, bytes]) -> None:
        """Takes in what Redis has under `key`."""
        for name, data in stored.items():
            if self._absorbed.get(name) != data:
                self._keep_later(name.decode(), _parse(data))
        self._absorbed, self._absorbed_at = stored, time.monotonic()

    def problems(self) -> dict[str, str]:
        """For each circuit that is open, by model id or PROVIDER."""
        now = time.time()
        return {name: text for name, each in self._circuits.items() if each.open_until and (text := each.problem(now))}

    def opened(self) -> dict[str, Circuit]:
        return {name: self._circuits[name] for name in self.problems()}

    def calling(self, model_id: str) -> None:
        """The first call after a rest is the trial, and the circuit stays open for others while it lasts."""
        now = time.time()
        for name in PROVIDER, model_id:
            if (circuit := self._circuits.get(name)) and circuit.open_until and not circuit.problem(now):
                self._change(name, lambda past: replace(past, changed_at=now, trial_until=now + _TRIAL_SECONDS))

    def failed(self, model_id: str, failure: Failure, text: str) -> None:
        now, cause = time.time(), failure.cause
        certain, wait = cause in _CERTAIN, failure.retry_after or 0
        if cause in _OF_PROVIDER or cause in _OF_MODEL:
            name = PROVIDER if cause in _OF_PROVIDER else model_id
            self._well_at.clear()
            self._change(name, lambda past: past.after_failure(now, text, certain=certain, wait=wait))
        if cause in _OF_EITHER:
            self._change(PROVIDER, lambda past: past.after_failure(now, text, certain=False, model=model_id))
        # A trial that this failure does not settle makes way for another.
        for name in PROVIDER, model_id:
            if self._circuits.get(name, Circuit()).trial_until:
                self._change(name, lambda past: replace(past, changed_at=now, trial_until=0))

    def close(self, *names: str) -> None:
        now = time.time()
        for name in names:
            # Another replica may have opened it, but that is not worth a trip to Redis on every call.
            if self._circuits.get(name, Circuit()).failures or now - self._well_at.get(name, 0) > 1:
                self._well_at[name] = now
                self._change(name, lambda past: Circuit(now) if past.failures else past)

    def _change(self, name: str, step: Step) -> None:
        """Applies the step here at once, and then to whatever other replicas have made of the circuit."""
        before = self._circuits.get(name, Circuit())
        self._circuits[name] = step(before)

        def shared(data: bytes | None) -> bytes | None:
            stored = _parse(data)
            after = step(max(stored, before, key=lambda circuit: circuit.changed_at))
            self._keep_later(name, after)
            return None if after == stored else orjson.dumps(after)

        self._hot.update(self.key, name, shared, _MEMORY_SECONDS)

    def _keep_later(self, name: str, circuit: Circuit) -> None:
        if circuit.changed_at >= self._circuits.get(name, Circuit()).changed_at:
            self._circuits[name] = circuit


def _parse(data: bytes | None) -> Circuit:
    # Another version of Terret may have written it.
    with suppress(ValueError, TypeError, LookupError):
        fields = orjson.loads(data or b"")
        return Circuit(**fields | {"models": tuple(fields["models"])})
    return Circuit()
