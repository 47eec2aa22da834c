"""Structured logs, and the trace that follows a run across services."""

import asyncio
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import lru_cache

import structlog
from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.types import AttributeValue
from structlog.typing import EventDict, Processor

from terret.foundation import metrics
from terret.foundation.errors import Kind, TerretError

Attributes = Mapping[str, AttributeValue]

# The GenAI conventions are still moving, so their attributes are named here alone. These are version 1.41's.
OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
AGENT_NAME = "gen_ai.agent.name"
CONVERSATION = "gen_ai.conversation.id"
REQUEST_MODEL = "gen_ai.request.model"
MAX_TOKENS = "gen_ai.request.max_tokens"
REQUEST_OPTION = "gen_ai.request."
FINISH_REASONS = "gen_ai.response.finish_reasons"
FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_creation.input_tokens"
TOKEN_TYPE = "gen_ai.token.type"
SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
TOOL_NAME = "gen_ai.tool.name"
TOOL_TYPE = "gen_ai.tool.type"
TOOL_CALL = "gen_ai.tool.call.id"
# The presets that the conventions know by another name.
PROVIDER_NAMES = {"azure": "azure.ai.openai", "gemini": "gcp.gemini", "mistral": "mistral_ai", "xai": "x_ai"}
ERROR_TYPE = "error.type"
RUN = "terret.run.id"
RUN_STATUS = "terret.run.status"
_RPC_STATUS = "rpc.response.status_code"

log: structlog.stdlib.BoundLogger = structlog.get_logger()
_tracer = trace.get_tracer("terret")
_propagator = TraceContextTextMapPropagator()
_recording = True


def record_no_spans() -> None:
    """Logs then need only the trace's id, so no span is made inside another."""
    global _recording
    _recording = False


def start_logging(service: str) -> None:
    """Writes one JSON object a line to standard error, for libraries' messages too."""

    def add_origin(_logger: object, _method: str, event: EventDict) -> EventDict:
        event["service"] = service
        event["pid"] = os.getpid()
        if (span := trace.get_current_span().get_span_context()).is_valid:
            event["trace_id"] = trace.format_trace_id(span.trace_id)
        return event

    fields: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        add_origin,
        structlog.processors.format_exc_info,
    ]
    as_json = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*fields, as_json],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(as_json, foreign_pre_chain=fields))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])


@contextmanager
def span(
    name: str,
    parent: Context | None = None,
    kind: trace.SpanKind = trace.SpanKind.INTERNAL,
    attributes: Attributes | None = None,
    *,
    current: bool = True,
) -> Iterator[trace.Span]:
    """Of a failure it keeps only the type, since the text may quote a prompt, a file or a key."""
    outer = trace.INVALID_SPAN if _recording else trace.get_current_span(parent)
    started = outer if outer.get_span_context().is_valid else _tracer.start_span(name, parent, kind, attributes)
    token = context.attach(trace.set_span_in_context(started)) if current else None
    try:
        yield started
    except Exception as error:
        fail(started, error.kind.name.lower() if isinstance(error, TerretError) else type(error).__name__)
        raise
    finally:
        if token:
            context.detach(token)
        started.end()


def fail(failed: trace.Span, error_type: str) -> None:
    failed.set_attribute(ERROR_TYPE, error_type)
    failed.set_status(trace.StatusCode.ERROR)


@contextmanager
def rpc_span(method: str, metadata: Mapping[str, str]) -> Iterator[Callable[[Kind], None]]:
    """Traces and measures a gRPC call. Gives a function to call if it fails."""
    began, labels = time.monotonic(), {"rpc.system.name": "grpc", "rpc.method": method, _RPC_STATUS: "OK"}

    def failed(kind: Kind) -> None:
        labels[_RPC_STATUS] = kind.grpc_code
        # A refusal is the caller's fault, and not the server's.
        if kind.http_status >= 500:
            labels[ERROR_TYPE] = kind.name.lower()
            fail(served, kind.name.lower())

    # A service sends an empty one for its own upkeep, which would be a new trace every few seconds.
    upkeep = metadata.get("traceparent") == ""
    tracing = (
        nullcontext(trace.INVALID_SPAN) if upkeep else span(method, trace_context(metadata), trace.SpanKind.SERVER)
    )
    with tracing as served:
        try:
            yield failed
        except (asyncio.CancelledError, GeneratorExit):
            labels[_RPC_STATUS] = "CANCELLED"
            raise
        finally:
            served.set_attributes(labels)
            metrics.RPC_DURATION.record(time.monotonic() - began, labels)


def traceparent() -> str:
    """The current span as a W3C header, or "" outside one."""
    ids = trace.get_current_span().get_span_context()
    return f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}" if ids.is_valid else ""


def trace_context(headers: Mapping[str, str]) -> Context:
    return _extracted(headers.get("traceparent", ""), headers.get("tracestate", ""))


@lru_cache(maxsize=1024)
def _extracted(parent: str, state: str) -> Context:
    return _propagator.extract({"traceparent": parent, "tracestate": state})
