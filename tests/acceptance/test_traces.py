"""OpenTelemetry traces, against a collector that decodes them with OTLP's own protobuf definitions."""

import secrets
import time

import pytest
from harness.certificates import issue
from harness.collector import ENDPOINTS, Collector
from harness.observed import CREDENTIALS, REFUSED, SECRET, SECRET_QUERY, STAND_INS, Runtime, access_line, fetch, serve
from harness.process import wait_for
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

PARENT = "00f067aa0ba902b7"
each_protocol = pytest.mark.parametrize("protocol", ENDPOINTS)


@pytest.fixture(scope="module", autouse=True)
def runtime(private_network, tmp_path_factory):
    with Runtime(tmp_path_factory.mktemp("runtime")):
        yield


@pytest.fixture
def collector():
    with Collector() as started:
        yield started


def traced(folder, protocol="http/protobuf", *options, **more):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": ENDPOINTS[protocol], "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
    return serve(folder, *options, env={**env, "OTEL_BSP_SCHEDULE_DELAY": "20", **more})


def otlp(variables):
    return {f"OTEL_EXPORTER_OTLP_{name}": str(value) for name, value in variables.items()}


def in_trace(path, flags="01", headers=None):
    """Sends a request in a new trace, and gives that trace's id and the reply."""
    trace_id = secrets.token_hex(16)
    return trace_id, fetch(path, {"traceparent": f"00-{trace_id}-{PARENT}-{flags}", **(headers or {})})


@each_protocol
def test_the_routers_span_stands_between_the_callers_and_the_upstreams(collector, tmp_path, protocol):
    with traced(tmp_path, protocol, OTEL_EXPORTER_OTLP_HEADERS="x-tenant=runtime") as router:
        trace_id, reply = in_trace("/workflows/list?delay=50ms", headers={"tracestate": "vendor=1"})
        exported, received = collector.span(trace_id), reply.json()["headers"]
        assert access_line(router, received["x-request-id"])["trace_id"] == trace_id
    span = exported.span
    assert (span.name, span.kind, span.parent_span_id.hex()) == ("GET /workflows/*", Span.SPAN_KIND_SERVER, PARENT)
    assert (received["traceparent"], received["tracestate"]) == (f"00-{trace_id}-{span.span_id.hex()}-01", "vendor=1")
    assert span.end_time_unix_nano - span.start_time_unix_nano >= 50e6
    expected = {
        "http.request.method": "GET",
        "http.response.status_code": 200,
        "http.route": "/workflows/*",
        "url.path": "/workflows/list",
        "server.address": "127.0.0.1",
        "server.port": 8080,
        "router.route": "workflows",
        "router.request_id": received["x-request-id"],
        "router.upstream_address": f"{STAND_INS}:2746",
    }
    assert {key: exported.attributes[key] for key in expected} == expected
    assert "error.type" not in exported.attributes
    assert (exported.resource["service.name"], exported.headers["x-tenant"]) == ("internal-router", "runtime")
    assert exported.path.endswith("/Export" if protocol == "grpc" else "/v1/traces")


@pytest.mark.parametrize("headers", [{}, {"traceparent": "00-nonsense"}], ids=["none", "malformed"])
def test_a_request_without_a_trace_starts_one(collector, tmp_path, headers):
    with traced(tmp_path):
        trace_id = fetch("/app-proxy", headers).json()["headers"]["traceparent"].split("-")[1]
        assert collector.span(trace_id).span.parent_span_id == b""


def test_a_failure_marks_its_span_and_no_credential_is_exported(collector, tmp_path):
    with traced(tmp_path):
        failed = collector.span(in_trace(f"/{REFUSED.route}?{SECRET_QUERY}", headers=CREDENTIALS)[0])
        answered = collector.span(in_trace("/app-proxy?status=500")[0])
        not_found = collector.span(in_trace("/nowhere")[0])
    assert (failed.span.status.code, failed.attributes["error.type"]) == (Status.STATUS_CODE_ERROR, REFUSED.cause)
    assert "page=2" in failed.attributes["url.query"]
    assert SECRET not in str(failed)
    assert (answered.span.status.code, answered.attributes["error.type"]) == (Status.STATUS_CODE_ERROR, "500")
    assert (not_found.span.name, not_found.span.status.code) == ("GET", Status.STATUS_CODE_UNSET)
    assert [not_found.attributes.get(key) for key in ("http.route", "error.type", "router.cause")] == [
        None,
        None,
        "no_route",
    ]


def test_grpc_is_read_in_any_case_and_can_be_insecure_without_a_scheme(collector, tmp_path):
    variables = {"PROTOCOL": "GRPC", "ENDPOINT": "127.0.0.1:4317", "INSECURE": "true"}
    with traced(tmp_path, **otlp(variables)):
        assert collector.span(in_trace("/app-proxy")[0]).path.endswith("/Export")


@pytest.mark.parametrize(
    ("protocol", "endpoint"),
    [("grpc", "127.0.0.1:4317"), ("grpc", "https://127.0.0.1:4317"), ("http/protobuf", "https://127.0.0.1:4318")],
)
def test_a_collector_behind_tls_is_verified_and_shown_a_certificate(tmp_path, protocol, endpoint):
    authority, stranger = issue(tmp_path, "authority"), issue(tmp_path, "stranger")
    server, client = (issue(tmp_path, label, "127.0.0.1", issuer=authority) for label in ("server", "client"))
    own = {"ENDPOINT": endpoint, "CLIENT_CERTIFICATE": client.cert, "CLIENT_KEY": client.key}
    with Collector(server, clients=authority) as collector:
        with traced(tmp_path, protocol, **otlp({**own, "CERTIFICATE": stranger.cert})) as router:
            fetch("/app-proxy")
            wait_for(lambda: "does not take traces" in router.output(), "the warning")
        assert collector.calls == 0
        # The authority is named for the exporter alone, and then as one of the system's.
        for trust in (otlp({"CERTIFICATE": authority.cert}), {"SSL_CERT_FILE": str(authority.cert)}):
            with traced(tmp_path, protocol, **otlp(own), **trust):
                assert collector.span(in_trace("/app-proxy")[0]).span.name == "GET /app-proxy/*"


def test_the_standard_variables_name_the_service_the_endpoint_and_the_sampler(collector, tmp_path):
    variables = {
        "OTEL_SERVICE_NAME": "edge",
        "OTEL_RESOURCE_ATTRIBUTES": "k8s.namespace.name=runtime",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": ENDPOINTS["http/protobuf"] + "/own/path",
        "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
        "OTEL_TRACES_SAMPLER_ARG": "0",
    }
    with traced(tmp_path, **variables):
        for reply in [fetch("/app-proxy"), in_trace("/app-proxy", flags="00")[1]]:
            assert reply.json()["headers"]["traceparent"].endswith("-00")
        exported = collector.span(in_trace("/app-proxy")[0])
    assert collector.spans == [exported]
    assert (exported.resource["service.name"], exported.resource["k8s.namespace.name"]) == ("edge", "runtime")
    assert exported.path == "/own/path"


@each_protocol
def test_queued_spans_are_sent_at_exit(collector, tmp_path, protocol):
    with traced(tmp_path, protocol, OTEL_BSP_SCHEDULE_DELAY="3600000") as router:
        trace_id, _ = in_trace("/app-proxy")
        assert router.terminate() == 0
    assert collector.span(trace_id).span.name == "GET /app-proxy/*"


@pytest.mark.parametrize(
    "switch", [{"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, {"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_EXPORTER": "none"}]
)
def test_with_traces_off_traceparent_passes_unchanged(collector, tmp_path, switch):
    with traced(tmp_path, **switch) as router:
        trace_id, reply = in_trace("/app-proxy")
        assert reply.json()["headers"]["traceparent"] == f"00-{trace_id}-{PARENT}-01"
        assert "traceparent" not in fetch("/app-proxy").json()["headers"]
        assert router.terminate() == 0
    assert collector.calls == 0


@each_protocol
def test_a_dead_collector_is_reported_once_and_used_when_it_comes_back(tmp_path, protocol):
    with traced(tmp_path, protocol, OTEL_EXPORTER_OTLP_HEADERS=f"authorization={SECRET}") as router:
        assert {fetch("/app-proxy").status for _ in range(100)} == {200}
        wait_for(lambda: "does not take traces" in router.output(), "the warning")
        with Collector() as collector:
            wait_for(lambda: fetch("/app-proxy") and collector.spans, "spans")
            assert router.output().count("does not take traces") == 1
        assert SECRET not in router.output()


@each_protocol
def test_a_stuck_collector_holds_up_neither_traffic_nor_exit(collector, tmp_path, protocol):
    """The export would wait for an hour, and the queue overflows many times, so any waiting on it would show."""
    collector.is_open.clear()
    small_queue = {"OTEL_BSP_MAX_QUEUE_SIZE": "16", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "4"}
    with traced(tmp_path, protocol, OTEL_EXPORTER_OTLP_TIMEOUT="3600000", **small_queue) as router:
        fetch("/app-proxy")
        wait_for(lambda: collector.calls, "an export")
        started = time.monotonic()
        assert {fetch("/app-proxy").status for _ in range(300)} == {200}
        assert time.monotonic() - started < 30
        assert router.terminate() == 0
    assert collector.spans == []
