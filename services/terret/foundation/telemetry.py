"""Structured logs, and the trace that follows a run across services."""

import logging
import os
import sys
from collections.abc import Mapping

import structlog
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from structlog.typing import EventDict, Processor

from terret.foundation.settings import Telemetry

# The GenAI conventions are still moving, so their names are kept here alone.
OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
CONVERSATION = "gen_ai.conversation.id"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
TOOL_NAME = "gen_ai.tool.name"
TOOL_CALL = "gen_ai.tool.call.id"
ERROR_TYPE = "error.type"

log: structlog.stdlib.BoundLogger = structlog.get_logger()
tracer = trace.get_tracer("terret")
_propagator = TraceContextTextMapPropagator()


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


def start_tracing(service: str, settings: Telemetry) -> None:
    """Spans always give runs and logs their trace id. They leave the process only when an endpoint is set."""
    provider = TracerProvider(resource=Resource.create({"service.name": service, "service.namespace": "terret"}))
    if endpoint := settings.otlp_endpoint or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT"):
        # Imported here because it is slow to load and most installs never use it.
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        exporter = OTLPSpanExporter(f"{endpoint.rstrip('/')}/v1/traces", timeout=3)
        provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=1000))
    trace.set_tracer_provider(provider)


def traceparent() -> str:
    """The current span as a W3C header, or "" outside one."""
    carrier: dict[str, str] = {}
    _propagator.inject(carrier)
    return carrier.get("traceparent", "")


def trace_context(headers: Mapping[str, str]) -> Context:
    return _propagator.extract(headers)
