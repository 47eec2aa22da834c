"""What Terret measures. Labels hold only words of Terret's own or of its settings: no ids, users or text."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from opentelemetry.metrics import CallbackOptions, Histogram, Observation, get_meter

# Until there is a collector, these record nothing.
_meter = get_meter("terret")
_READ_SECONDS = 2

_REQUEST_SECONDS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10]
_MODEL_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4.0**power for power in range(14)]


def _histogram(name: str, unit: str, description: str, bounds: list[float]) -> Histogram:
    return _meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=bounds)


TOKEN_USAGE = _histogram("gen_ai.client.token.usage", "{token}", "Tokens of a request to a model.", _TOKENS)
MODEL_DURATION = _histogram("gen_ai.client.operation.duration", "s", "Time of a request to a model.", _MODEL_SECONDS)
FIRST_CHUNK = _histogram(
    "gen_ai.client.operation.time_to_first_chunk", "s", "Time until a model begins to answer.", _MODEL_SECONDS
)
HTTP_DURATION = _histogram("http.server.request.duration", "s", "Time of an HTTP request.", _REQUEST_SECONDS)
RPC_DURATION = _histogram("rpc.server.call.duration", "s", "Time of a gRPC call.", _REQUEST_SECONDS)
TOOL_DURATION = _histogram("terret.tool.duration", "s", "Time of a tool call.", _MODEL_SECONDS)
COST = _meter.create_counter("terret.model.cost", "{USD}", "What requests to models have cost.")
RUNS_FINISHED = _meter.create_counter("terret.runs.finished", "{run}", "Runs that have ended.")


@contextmanager
def gauge(
    name: str, unit: str, description: str, read: Callable[[], Awaitable[Mapping[str, int]]], label: str = ""
) -> Iterator[None]:
    """While the block runs, `read` is called for each export. It gives a count for each value of `label`."""
    loop, reading = asyncio.get_running_loop(), True

    async def counts() -> Mapping[str, int]:
        return await asyncio.wait_for(read(), _READ_SECONDS)

    def observe(_: CallbackOptions) -> Iterable[Observation]:
        """In the exporter's thread. During an outage there is a gap, which is truer than a zero."""
        with suppress(Exception):
            if reading:
                found = asyncio.run_coroutine_threadsafe(counts(), loop).result(_READ_SECONDS)
                return [Observation(count, {label: value} if label else {}) for value, count in found.items()]
        return ()

    _meter.create_observable_gauge(name, [observe], unit, description)
    try:
        yield
    finally:
        reading = False
