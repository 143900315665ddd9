"""An OTLP collector that keeps the spans it gets, over http/protobuf and over gRPC."""

import contextlib
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from harness.certificates import Pair
from harness.process import wait_for

ENDPOINTS = {"http/protobuf": "http://127.0.0.1:4318", "grpc": "http://127.0.0.1:4317"}


@dataclass(frozen=True)
class Exported:
    span: Span
    attributes: dict[str, Any]
    resource: dict[str, Any]
    # The path and headers of the export call.
    path: str
    headers: dict[str, str]


def _plain(pairs: Any) -> dict[str, Any]:
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


class Collector(contextlib.ExitStack):
    """Listens on both standard ports. While `is_open` is clear, it takes calls and never answers.

    With a certificate it speaks TLS, and with `clients` it takes only those that this authority has signed.
    """

    def __init__(self, certificate: Pair | None = None, clients: Pair | None = None) -> None:
        super().__init__()
        self.certificate, self.clients = certificate, clients
        self.spans: list[Exported] = []
        self.calls = 0
        self.is_open = threading.Event()
        self.is_open.set()
        self._serve_http()
        self._serve_grpc()
        self.callback(self.is_open.set)

    def span(self, trace_id: str) -> Exported:
        def found() -> list[Exported]:
            return [exported for exported in self.spans if exported.span.trace_id.hex() == trace_id]

        (exported,) = wait_for(found, f"the span of trace {trace_id}")
        return exported

    def _take(self, body: bytes, path: str, headers: dict[str, str]) -> bytes:
        self.calls += 1
        self.is_open.wait()
        for group in service.ExportTraceServiceRequest.FromString(body).resource_spans:
            resource = _plain(group.resource.attributes)
            spans = (span for scope in group.scope_spans for span in scope.spans)
            self.spans += [Exported(span, _plain(span.attributes), resource, path, headers) for span in spans]
        return bytes(service.ExportTraceServiceResponse().SerializeToString())

    def _serve_http(self) -> None:
        take = self._take

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                headers = {name.lower(): value for name, value in self.headers.items()}
                reply = take(self.rfile.read(int(headers["content-length"])), self.path, headers)
                with contextlib.suppress(OSError):
                    self.send_response(200)
                    self.send_header("Content-Type", "application/x-protobuf")
                    self.end_headers()
                    self.wfile.write(reply)

        server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 4318), Handler))
        if self.certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(self.certificate.cert, self.certificate.key)
            if self.clients:
                tls.load_verify_locations(self.clients.cert)
                tls.verify_mode = ssl.CERT_REQUIRED
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        self.callback(server.shutdown)

    def _serve_grpc(self) -> None:
        name = service.DESCRIPTOR.services_by_name["TraceService"].full_name

        def export(body: bytes, context: Any) -> bytes:
            return self._take(body, f"/{name}/Export", dict(context.invocation_metadata()))

        methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(name, methods)])
        if self.certificate:
            pair = (self.certificate.key.read_bytes(), self.certificate.cert.read_bytes())
            roots = self.clients.cert.read_bytes() if self.clients else None
            server.add_secure_port("127.0.0.1:4317", grpc.ssl_server_credentials([pair], roots, bool(roots)))
        else:
            server.add_insecure_port("127.0.0.1:4317")
        server.start()
        self.callback(lambda: server.stop(0).wait())
