"""The nginx directives about connections and time, which single plain requests cannot show: each beside real nginx."""

import http.client
import socket
import ssl
import time

import grpc
import pytest
from harness import grpc_echo
from harness.certificates import issue
from harness.exchange import Request, connect, exchange
from harness.process import wait_for
from harness.recorded_cluster import STRANGER, RecordedCluster
from harness.recorder import Recorder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RecordedCluster(tmp_path_factory.mktemp("cluster")).running() as running:
        yield running


@pytest.fixture
def both(cluster, tmp_path):
    """The result of an action, which must be the same under nginx, the router, and the file that `config` prints."""

    def run(text, action):
        file = tmp_path / "default.conf"
        file.write_text(text)
        nginx, router = cluster.through_both(file, lambda _: action())
        with cluster.printed(file):
            assert router == action() == nginx
        return nginx

    return run


def over_tls(port, name, authority, client=None):
    """The name on the server's certificate and the text of its answer, or `None` if the client is turned away."""
    context = ssl.create_default_context(cafile=authority.cert)
    context.check_hostname = False
    if client:
        context.load_cert_chain(client.cert, client.key)
    try:
        with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 30), server_hostname=name) as connection:
            connection.sendall(f"GET / HTTP/1.0\r\nHost: {name}\r\n\r\n".encode())
            subject = connection.getpeercert()["subject"][0][0][1]
            with http.client.HTTPResponse(connection) as reply:
                reply.begin()
                return (subject, reply.read().decode()) if reply.status == 200 else None
    except (ssl.SSLError, ConnectionError):
        return None


def test_listen_ssl_picks_certificates_and_verifies_clients(both, tmp_path):
    authority = issue(tmp_path, "authority")
    first, second, client = (issue(tmp_path, it, f"{it}.example", issuer=authority) for it in ("a", "b", "client"))
    stranger = issue(tmp_path, "stranger", "client.example")
    answer = 'location / { return 200 "$server_name $scheme $https"; }'
    text = f"""
        ssl_certificate {first.cert}; ssl_certificate_key {first.key}; ssl_protocols TLSv1.2 TLSv1.3;
        server {{ listen 8080; listen 8443; server_name a.example; {answer} }}
        server {{
            listen 8443 ssl default_server; server_name b.example;
            ssl_certificate {second.cert}; ssl_certificate_key {second.key}; {answer}
        }}
        server {{ listen 8444 ssl; ssl_client_certificate {authority.cert}; ssl_verify_client on; {answer} }}
        server {{ listen 8445 ssl; ssl_client_certificate {authority.cert}; ssl_verify_client optional; {answer} }}
    """

    def visit():
        by_name = [over_tls(8443, name, authority) for name in ("a.example", "b.example", "c.example")]
        clients = [(port, it) for port in (8444, 8445) for it in (client, None, stranger)]
        return by_name, [over_tls(port, "a.example", authority, it) is not None for port, it in clients]

    by_name, admitted = both(text, visit)
    assert by_name == [("a", "a.example https on"), ("b", "b.example https on"), ("b", "b.example https on")]
    assert admitted == [True, False, False, True, True, False]


def test_proxy_ssl_verifies_and_presents_certificates(both, cluster, tmp_path):
    authority, other = issue(tmp_path, "authority"), issue(tmp_path, "other")
    server, client = (issue(tmp_path, name, name, issuer=authority) for name in ("inner", "client"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.cert)
    context.load_cert_chain(server.cert, server.key)
    context.verify_mode = ssl.CERT_REQUIRED
    text = f"""
        upstream inner {{ server 127.0.0.40:443; }}
        server {{
            listen 8080;
            proxy_ssl_verify on; proxy_ssl_trusted_certificate {authority.cert};
            location /anonymous {{ proxy_pass https://inner; }}
            location /known/ {{
                proxy_ssl_certificate {client.cert}; proxy_ssl_certificate_key {client.key};
                location /known/group {{ proxy_pass https://inner; }}
                location /known/named {{ proxy_pass https://127.0.0.40; proxy_ssl_name inner; }}
                location /known/misnamed {{ proxy_pass https://inner; proxy_ssl_name wrong; }}
                location /known/other {{ proxy_pass https://inner; proxy_ssl_trusted_certificate {other.cert}; }}
                location /known/unverified {{
                    proxy_pass https://inner; proxy_ssl_trusted_certificate {other.cert}; proxy_ssl_verify off;
                }}
            }}
        }}
    """
    paths = ["/anonymous", *(f"/known/{name}" for name in ("group", "named", "misnamed", "other", "unverified"))]
    recorder = Recorder("inner", ("127.0.0.40", 443), cluster.journal, context)
    try:
        statuses = both(text, lambda: [exchange(cluster, Request(f"GET {path}")).status for path in paths])
    finally:
        recorder.stop()
    assert statuses == [502, 200, 200, 502, 502, 200]


def test_grpc_pass_streams_until_its_timeout(both):
    text = f"""
        server {{
            listen 8080; http2 on; proxy_read_timeout 1h;
            location /test.Echo/ {{ grpc_pass grpc://{grpc_echo.ADDRESS}; grpc_read_timeout 1s; }}
        }}
    """

    def falls_silent():
        yield b"first"
        time.sleep(10)

    def call():
        with grpc_echo.client() as echo:
            whole, cut = list(echo(iter([b"a", b"b"]))), echo(falls_silent(), timeout=8)
            first = next(cut)
            with pytest.raises(grpc.RpcError) as error:
                next(cut)
            return whole, first, error.value.code() != grpc.StatusCode.DEADLINE_EXCEEDED

    with grpc_echo.server():
        assert both(text, call) == ([b"a", b"b"], b"first", True)


def test_the_proxy_protocol_names_the_client_and_no_header_does(both):
    text = """
        server { listen 8080; }
        server { listen 8081 proxy_protocol; location / { return 200 "$remote_addr $proxy_protocol_addr"; } }
        set_real_ip_from 0.0.0.0/0;
        real_ip_header proxy_protocol;
    """

    def ask():
        with socket.create_connection(("127.0.0.1", 8081), 30) as connection, connection.makefile("rb") as reply:
            connection.sendall(b"PROXY TCP4 203.0.113.7 127.0.0.1 40000 8081\r\n")
            connection.sendall(b"GET / HTTP/1.0\r\nX-Forwarded-For: 10.0.0.1\r\nX-Real-IP: 10.0.0.2\r\n\r\n")
            return reply.read().partition(b"\r\n\r\n")[2]

    assert both(text, ask) == b"203.0.113.7 203.0.113.7"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [("", b"198.51.100.1"), ("real_ip_header X-Forwarded-For; real_ip_recursive on;", b"203.0.113.7")],
)
def test_the_real_address_comes_from_the_header_that_the_file_names(both, cluster, settings, expected):
    text = f"server {{ listen 8080; set_real_ip_from 127.0.0.0/8; {settings} return 200 $remote_addr; }}"
    request = Request("GET /", ("X-Real-IP: 198.51.100.1", "X-Forwarded-For: 10.0.0.1, 203.0.113.7, 127.0.0.9"))
    assert both(text, lambda: exchange(cluster, request).body) == expected


def test_limit_conn_counts_the_requests_in_flight_of_each_client(both, cluster):
    text = """
        limit_conn_zone $binary_remote_addr zone=clients:1m;
        server { listen 8080; limit_conn clients 1; limit_conn_status 429; location / { proxy_pass http://tools; } }
    """
    held = Request("GET /", ("X-Reply: silence",))

    def crowd():
        cluster.journal.requests.clear()
        with connect(cluster, held) as connection:
            connection.sendall(held.head())
            wait_for(lambda: cluster.journal.requests, "the first request")
            during = [exchange(cluster, it).status for it in (Request("GET /"), Request("GET /", source=STRANGER))]
        wait_for(lambda: exchange(cluster, Request("GET /")).status == 200, "the place to be free again")
        return during

    assert both(text, crowd) == [429, 200]


def test_limit_req_holds_a_burst_back_unless_told_not_to(both, cluster):
    text = """
        limit_req_zone $server_name zone=all:1m rate=5r/s;
        server { listen 8080; server_name a; location / { limit_req zone=all burst=5; proxy_pass http://tools; } }
    """

    def send():
        start = time.monotonic()
        return [exchange(cluster, Request("GET /")).status for _ in range(3)], time.monotonic() - start > 0.35

    assert both(text, send) == ([200, 200, 200], True)


def test_an_upstream_spreads_by_weight(both, cluster):
    text = """
        upstream pair { server tools weight=9; server argo-server:2746; }
        server { listen 8080; location / { proxy_pass http://pair; } }
    """

    def spread():
        names = [exchange(cluster, Request("GET /")).upstreams[0] for _ in range(150)]
        return 0 < names.count("argo-server.runtime") < 45

    assert both(text, spread)
