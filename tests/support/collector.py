"""A stand-in OpenTelemetry collector, over OTLP/HTTP."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def attributes(holder):
    return {each.key: _value(each.value) for each in holder.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    return [_value(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


class Collector:
    def __init__(self):
        # Each a (service name, span).
        self.spans = []
        # The latest points, by metric and then by replica.
        self.metrics = {}
        self.headers = {}
        self._arrived = threading.Condition()

    def points(self, name, labels=None):
        replicas = list(self.metrics.get(name, {}).values())
        return [point for own in replicas for point in own if (labels or {}).items() <= attributes(point).items()]

    def wait_for(self, condition):
        with self._arrived:
            self._arrived.wait_for(condition, 30)

    def receive(self, path, body):
        with self._arrived:
            if path == "/v1/traces":
                for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
                    service = attributes(batch.resource)["service.name"]
                    self.spans.extend((service, span) for scope in batch.scope_spans for span in scope.spans)
            else:
                for batch in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                    replica = attributes(batch.resource)["service.instance.id"]
                    for metric in (metric for scope in batch.scope_metrics for metric in scope.metrics):
                        points = getattr(metric, metric.WhichOneof("data")).data_points
                        self.metrics.setdefault(metric.name, {})[replica] = points
            self._arrived.notify_all()


@contextmanager
def collector():
    received = Collector()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.headers = self.headers
            received.receive(self.path, self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        received.url = f"http://127.0.0.1:{server.server_port}"
        yield received
        server.shutdown()
