"""Sends traces and metrics to a collector, from threads that nothing waits for.

While the collector is down, the oldest spans are dropped, with a line in the log. A service that stops waits at most a
quarter of a second for its last export. Without a collector, this module starts no thread.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version

from opentelemetry import metrics, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from terret.foundation.settings.serving import Telemetry
from terret.foundation.telemetry import log, record_no_spans

# What a service that stops gives its last export.
_FLUSH_SECONDS = 0.25


@contextmanager
def exporting(service: str, settings: Telemetry) -> Iterator[None]:
    """Without a collector, spans still give runs and logs their trace id, and record nothing."""
    traces, measures = _endpoint("traces", settings), _endpoint("metrics", settings)
    stops: list[Callable[[], object]] = []
    resource = _resource(service) if traces or measures else Resource.get_empty()
    provider = TracerProvider(None if traces else ALWAYS_OFF, resource, shutdown_on_exit=False)
    trace.set_tracer_provider(provider)
    # These are slow to load, and most installs never use them.
    if traces:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        delay = None if os.environ.get("OTEL_BSP_SCHEDULE_DELAY") else 1000
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(traces), schedule_delay_millis=delay))
        stops.append(provider.shutdown)
    else:
        record_no_spans()
    if measures:
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

        reader = PeriodicExportingMetricReader(OTLPMetricExporter(measures))
        meters = MeterProvider([reader], resource, shutdown_on_exit=False)
        metrics.set_meter_provider(meters)
        stops.append(meters.shutdown)
    try:
        yield
    finally:
        flushes = [threading.Thread(target=stop, daemon=True) for stop in stops]
        for flush in flushes:
            flush.start()
        deadline = time.monotonic() + _FLUSH_SECONDS
        for flush in flushes:
            flush.join(deadline - time.monotonic())


def _endpoint(signal: str, settings: Telemetry) -> str:
    """Where traces or metrics go, or "" for nowhere."""

    def variable(name: str) -> str:
        return os.environ.get(f"OTEL_{name}".upper(), "").strip()

    if variable(f"{signal}_exporter").lower() == "none" or variable("sdk_disabled").lower() == "true":
        return ""
    base = settings.otlp_endpoint or variable("exporter_otlp_endpoint")
    url = variable(f"exporter_otlp_{signal}_endpoint") or (base and f"{base.rstrip('/')}/v1/{signal}")
    if url and "grpc" in (variable("exporter_otlp_protocol"), variable(f"exporter_otlp_{signal}_protocol")):
        log.warning(f"{signal} are sent as OTLP over HTTP, usually to port 4318, and not over gRPC")
    return url


def _resource(service: str) -> Resource:
    """OTEL_RESOURCE_ATTRIBUTES adds to it. All services get the same variables, so those cannot rename one."""
    host = socket.gethostname()
    usual = Resource({"service.namespace": "terret", "service.version": version("terret"), "host.name": host})
    return usual.merge(Resource.create({"service.name": service, "service.instance.id": f"{host}:{os.getpid()}"}))
