import socket
import subprocess
import sys

from tests.support.collector import attributes, collector

# A process of its own, since OpenTelemetry's providers can be set only once.
SERVICE = """
import contextlib, threading
from terret.foundation import metrics, otlp, telemetry
from terret.foundation.settings.serving import Telemetry

with otlp.exporting("probe", Telemetry()), contextlib.suppress(KeyError), telemetry.span("work") as span:
    metrics.RUNS_FINISHED.add(1)
    print(span.is_recording(), span.get_span_context().is_valid, threading.active_count())
    raise KeyError("PRIVATE")
"""


def serve(code=SERVICE, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True, timeout=60).stdout.split()


def test_without_an_endpoint_nothing_is_recorded_and_no_thread_runs():
    assert serve(OTEL_EXPORTER_OTLP_ENDPOINT="") == ["False", "True", "1"]


def test_a_failure_is_sent_without_its_text():
    with collector() as received:
        patient = SERVICE.replace("with otlp", "otlp._FLUSH_SECONDS = 30\nwith otlp")
        serve(patient, OTEL_EXPORTER_OTLP_ENDPOINT=received.url, OTEL_METRICS_EXPORTER="none")
    ((service, span),) = received.spans
    assert (service, attributes(span), received.metrics) == ("probe", {"error.type": "KeyError"}, {})
    assert "PRIVATE" not in str(span)


def test_a_collector_that_never_answers_does_not_hold_up_a_stop():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert serve(OTEL_EXPORTER_OTLP_ENDPOINT=url, OTEL_EXPORTER_OTLP_TIMEOUT="3600")[0] == "True"
