"""Requests and states in which the router departs from nginx on purpose. Each test shows what both of them do."""

import contextlib
import http.client
import random
import re
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.exchange import Request, connect, exchange
from harness.nginx_differences import RULES
from harness.process import wait_for
from harness.recorded_cluster import STRANGER, RecordedCluster
from harness.recorder import LINES
from harness.router import ROOT, command

RUNTIME = ROOT / "tests/fixtures/nginx/runtime.conf"
APP_PROXY, GITHUB = "cap-app-proxy.runtime", "github-eventsource-svc.ci"
SHOWN_HERE = set()


def deliberate(name):
    """Names the row of docs/migration.md that a test shows."""
    SHOWN_HERE.add(name)
    return lambda test: test


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RecordedCluster(tmp_path_factory.mktemp("cluster")).running() as running:
        yield running


@pytest.fixture
def patched(tmp_path):
    """The runtime's file with more directives in its server."""

    def write(directives):
        file = tmp_path / "patched.conf"
        file.write_text(RUNTIME.read_text().replace("listen 8080;", f"listen 8080; {directives}"))
        return file

    return write


def both(cluster, request, file=RUNTIME):
    return cluster.through_both(file, lambda _: exchange(cluster, request))


def test_the_migration_guide_lists_exactly_the_deliberate_differences():
    section = (ROOT / "docs/migration.md").read_text().split("\n## Deliberate differences\n")[1].split("\n## ")[0]
    rules = [(ROOT / f"tests/acceptance/go/nginxdiff/{name}.go").read_text() for name in ("differences", "excuses")]
    generators = re.findall(r'\{"([a-z0-9-]+)", (?:func|is)', "".join(rules))
    rows = re.findall(r"^\| `([a-z0-9-]+)` \|", section, re.MULTILINE)
    assert sorted(rows) == sorted({*SHOWN_HERE, *RULES, *generators})


@deliberate("numbered-groups")
def test_a_regex_that_does_not_match_leaves_the_groups_alone(cluster, patched):
    file = patched('location ~ ^/x/(.*) { if ($arg_a ~ b) { return 403; } return 200 "<$1>"; }')
    assert [outcome.body for outcome in both(cluster, Request("GET /x/y"), file)] == [b"<>", b"<y>"]


def test_a_map_keeps_its_value_after_a_rewrite(cluster, tmp_path):
    file = tmp_path / "map.conf"
    file.write_text(
        "map $uri $seen { default $uri; } server { listen 8080; "
        "location /a { set $before $seen; rewrite ^ /b; } location /b { return 200 $before$seen; } }"
    )
    assert [outcome.body for outcome in both(cluster, Request("GET /a"), file)] == [b"/a/a", b"/a/a"]


@deliberate("inner-blocks")
def test_try_files_holds_after_an_if(cluster, patched):
    file = patched("location /x { if ($arg_a) { set $b 1; } try_files $uri =410; }")
    assert [outcome.status for outcome in both(cluster, Request("GET /x?a=1"), file)] == [404, 410]


@deliberate("alias-fallback")
def test_the_last_path_of_try_files_keeps_its_prefix_under_an_alias(cluster, patched):
    file = patched("location /x/ { alias /absent/; try_files $uri /x/app$is_args; } location = /x/app { return 204; }")
    assert [outcome.status for outcome in both(cluster, Request("GET /x/y"), file)] == [404, 204]


@deliberate("escapes")
def test_an_artifact_path_keeps_its_escaped_slash(cluster):
    nginx, router = both(cluster, Request("GET /workflows/artifact-files/x%2Fy"))
    assert (nginx.target, router.target) == ("/artifact-files/x/y", "/artifact-files/x%2Fy")


def test_an_escaped_slash_chooses_a_route(cluster):
    nginx, router = both(cluster, Request("GET /workflows%2Fx"))
    assert (nginx.status, router.status, router.upstreams) == (200, 200, nginx.upstreams)


@deliberate("other-readings")
@pytest.mark.parametrize(("path", "status"), [("/workflows/metrics;x", 403), ("/workflows/..;/x", 400)])
def test_a_path_that_an_upstream_could_misread_is_refused(cluster, patched, path, status):
    nginx, router = both(cluster, Request(f"GET {path}"), patched("location = /workflows/metrics { deny all; }"))
    assert (nginx.status, router.status, router.upstreams) == (200, status, [])


@deliberate("body-size")
def test_a_webhook_of_3_mb_is_delivered_whole(cluster):
    body = random.Random(3).randbytes(3_000_000)
    nginx, router = both(cluster, Request("POST /webhooks/ci/github/push", body=body))
    assert (nginx.status, router.status, router.upstreams) == (413, 200, [GITHUB])
    assert router.upload == body


@deliberate("head-size")
def test_40_kb_of_cookies_are_delivered(cluster):
    cookies = "; ".join(f"token-{number}={'t' * 4000}" for number in range(10))
    nginx, router = both(cluster, Request("GET /app-proxy/x", (f"Cookie: {cookies}",)))
    assert (nginx.status, router.status) == (400, 200)
    assert router.request_headers["cookie"] == cookies


@deliberate("head-size")
@pytest.mark.parametrize(
    ("sent", "refusal"),
    [(Request("GET /app-proxy/x", ("X-Reply: large-head",)), 502), (Request("GET /app-proxy/x?" + "q" * 12_000), 414)],
)
def test_a_long_target_or_reply_head_passes(cluster, sent, refusal):
    nginx, router = both(cluster, sent)
    assert (nginx.status, router.status) == (refusal, 200)


@deliberate("field-count")
@pytest.mark.parametrize(("count", "statuses"), [(1000, (200, 200)), (1001, (400, 431))])
def test_both_take_1000_header_fields(cluster, count, statuses):
    nginx, router = both(cluster, Request("GET /healthz", tuple(f"X-{number}: 1" for number in range(count - 1))))
    assert (nginx.status, router.status) == statuses


def whole_reply(cluster, sent):
    with connect(cluster, Request("GET /")) as connection, connection.makefile("rb") as reply:
        connection.sendall(sent.replace("FIELDS", "Host: a\r\nConnection: close").encode())
        return reply.read()


CHUNKED = "POST /app-proxy/x HTTP/1.1\r\nFIELDS\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n"


@deliberate("control-bytes")
@deliberate("malformed-lines")
@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ("GET /app-proxy/x HTTP/1.1\r\nFIELDS\r\nX: a\x01b\r\n\r\n", "bad_header"),
        ("GET /app-proxy/x HTTP/1.1\r\nFIELDS\r\nNoColon\r\n\r\n", "bad_header"),
        ("GET /app-proxy/x HTTP/1.1\r\nFIELDS\r\nX: a\r\r\n\r\n", "bad_header"),
        ("GET /app-proxy/x HTTP/1.1 \r\nFIELDS\r\n\r\n", "bad_request"),
        ("GET /app-proxy/x HTTP/1.2\r\nFIELDS\r\n\r\n", "bad_request"),
        ("GET /app-proxy/x\r\n", "bad_request"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_refusal_that_nginx_lacks_can_be_traced(cluster, sent, cause):
    with cluster.nginx(RUNTIME):
        assert whole_reply(cluster, sent).endswith(b"hello")
    with cluster.router(RUNTIME) as router:
        request_id = re.search(rb"\n400 Bad Request: .*\nrequest id: (\w+)", whole_reply(cluster, sent))[1].decode()
        line = wait_for(lambda: re.search(f".*{request_id}.*", router.output()), "the log line")[0]
    assert f'"cause":"{cause}"' in line


@pytest.mark.parametrize(
    "sent",
    [
        CHUNKED + "no trailer\r\n\r\n",
        CHUNKED + "T: 1\r\n" * 120 + "\r\n",
        'GET /healthz HTTP/1.1\r\nHost: a\r\n\r\nGET /app-proxy/x?" HTTP/1.1\r\nFIELDS\r\n\r\n',
    ],
    ids=lambda value: value[-40:],
)
def test_both_serve_odd_trailers_and_an_odd_request_in_a_pipeline(cluster, sent):
    for proxy in (cluster.nginx, cluster.router):
        with proxy(RUNTIME):
            assert whole_reply(cluster, sent).endswith(b"hello")


def lines_in_step(cluster, content_type, patience):
    """The lines of a stream that arrive before the upstream sends the next one."""
    request = Request("GET /workflows/log", (f"X-Reply: stream {content_type}", "Accept-Encoding: gzip"))
    lines, inflater = [], zlib.decompressobj(wbits=31)
    with connect(cluster, request) as connection, http.client.HTTPResponse(connection) as reply:
        connection.sendall(request.head())
        connection.settimeout(patience)
        with contextlib.suppress(TimeoutError):
            reply.begin()
            while len(lines) < len(LINES) and (data := reply.read1()):
                if line := inflater.decompress(data) if reply.getheader("Content-Encoding") else data:
                    lines.append(line)
                    if len(lines) < len(LINES):
                        cluster.journal.proceed.release()
    return lines


@deliberate("prompt-streams")
@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
def test_each_line_of_a_stream_arrives_as_it_is_sent(cluster, content_type):
    with cluster.router(RUNTIME):
        assert lines_in_step(cluster, content_type, patience=20) == LINES


def test_nginx_holds_back_a_compressed_stream(cluster):
    cluster.journal.requests.clear()
    with cluster.nginx(RUNTIME):
        assert lines_in_step(cluster, "application/json", patience=1) == []
        wait_for(lambda: cluster.journal.requests, "the request to reach Workflows")
    # Lets the abandoned stream end.
    cluster.journal.proceed.release(len(LINES) - 1)


@deliberate("reply-framing")
def test_a_reply_that_was_cut_short_does_not_look_complete(cluster):
    nginx, router = both(cluster, Request("GET /workflows/x", ("X-Reply: cut-short-chunked",)))
    assert (nginx.is_complete, router.is_complete) == (True, False)


@deliberate("cors-origins")
@pytest.mark.parametrize(("method", "status"), [("GET", 502), ("OPTIONS", 204)])
def test_with_app_proxy_down_the_reply_names_the_callers_origin_alone(cluster, method, status):
    with cluster.down(APP_PROXY):
        nginx, router = both(cluster, Request(f"{method} /app-proxy/x", ("Origin: https://other.example.com",)))
    assert (nginx.status, router.status) == (status, status)
    assert nginx.reply_headers["access-control-allow-origin"] == "https://ui.example.com,https://other.example.com"
    assert router.reply_headers["access-control-allow-origin"] == "https://other.example.com"


@deliberate("cors-on-timeout")
def test_a_timeout_of_app_proxy_has_the_cors_headers_too(cluster, patched):
    request = Request("GET /app-proxy/x", ("Origin: https://ui.example.com", "X-Reply: silence"))
    nginx, router = both(cluster, request, patched("proxy_read_timeout 300ms;"))
    assert (nginx.status, nginx.reply_headers.get("access-control-allow-origin")) == (504, None)
    assert (router.status, router.reply_headers["access-control-allow-origin"]) == (504, "https://ui.example.com")


@deliberate("webhook-names")
@pytest.mark.parametrize("names", ["ci/a.b", "a.b/github", "ci/a_b", "-ci/github", "ci/a%20b", "c" * 64 + "/github"])
def test_a_webhook_name_that_is_no_dns_label_gets_404(cluster, patched, names):
    request = Request(f"POST /webhooks/{names}/push", body=b"{}")
    with cluster.router(RUNTIME):
        earlier = len(cluster.service_dns.output())
        router = exchange(cluster, request)
        # CoreDNS logs in order, so once it shows this query it would show one for the bad name too.
        assert exchange(cluster, Request("POST /webhooks/team-a/gitlab/push")).status == 200
        wait_for(lambda: "gitlab-eventsource" in cluster.service_dns.output()[earlier:], "CoreDNS to log a query")
        asked = set(re.findall(r" in (\S*eventsource\S*)", cluster.service_dns.output()[earlier:].lower()))
    assert (router.status, router.upstreams) == (404, [])
    assert asked == {"gitlab-eventsource-svc.team-a.svc.cluster.local."}
    # For a label that is too long, nginx sends a query that is never answered.
    with cluster.nginx(patched("resolver_timeout 1s;")):
        assert exchange(cluster, request).status == 502


@deliberate("webhook-restart")
def test_a_webhook_waits_for_its_event_source_to_come_back(cluster):
    def refused_connections():
        with open("/proc/thread-self/net/snmp") as counters:
            names, values = (line.split() for line in counters if line.startswith("Tcp:"))
        return int(values[names.index("AttemptFails")])

    request = Request("POST /webhooks/ci/github/push", body=b"event")
    with cluster.nginx(RUNTIME), cluster.down(GITHUB):
        assert exchange(cluster, request).status == 502
    with cluster.router(RUNTIME), ThreadPoolExecutor() as pool:
        with cluster.down(GITHUB):
            before = refused_connections()
            pending = pool.submit(exchange, cluster, request)
            wait_for(lambda: refused_connections() > before, "the router's first attempt")
        outcome = pending.result()
    assert (outcome.status, outcome.upstreams, outcome.upload) == (200, [GITHUB], b"event")


@contextlib.contextmanager
def missing(cluster, name):
    """Takes a Service out of DNS. The pod's own name server knows the event sources meanwhile."""

    def resolves():
        with contextlib.suppress(socket.gaierror):
            return bool(socket.getaddrinfo(f"{name}.svc.cluster.local.", 80))
        return False

    for server in (cluster.service_dns, cluster.pod_dns):
        server.set_records(cluster.records(without=name))
    try:
        wait_for(lambda: not resolves(), f"{name} to leave DNS")
        yield
    finally:
        cluster.service_dns.set_records(cluster.records())
        cluster.pod_dns.set_records(cluster.records(without="eventsource"))
        wait_for(resolves, f"{name} to return to DNS")


@deliberate("start-order")
@pytest.mark.parametrize(("name", "workflows"), [("argo-server.runtime", 502), ("kube-dns.kube-system", 200)])
def test_the_router_starts_although_a_service_does_not_exist(cluster, name, workflows):
    def status(path):
        return exchange(cluster, Request(f"GET {path}")).status

    with contextlib.ExitStack() as stack:
        with missing(cluster, name):
            with pytest.raises(RuntimeError, match="host not found"):
                cluster.nginx(RUNTIME)
            stack.enter_context(cluster.router(RUNTIME))
            assert [status(path) for path in ("/readyz", "/app-proxy/x", "/webhooks/ci/github/push")] == [200] * 3
            assert status("/workflows/") == workflows
        wait_for(lambda: status("/workflows/") == 200, "the router to find Workflows")


@deliberate("probes")
@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_the_probes_answer_in_a_file_that_lacks_them(cluster, tmp_path, path):
    file = tmp_path / "bare.conf"
    file.write_text("server { listen 8080; location / { proxy_pass http://tools; } }")
    nginx, router = both(cluster, Request(f"GET {path}"), file)
    assert (nginx.upstreams, router.upstreams, router.body) == (["tools.runtime"], [], b"ok")


@deliberate("methods")
def test_trace_is_forwarded(cluster):
    nginx, router = both(cluster, Request("TRACE /app-proxy/x"))
    assert (nginx.status, router.status, router.method) == (405, 200, "TRACE")


@deliberate("http2")
def test_the_listener_speaks_cleartext_http2(cluster):
    def first_bytes(_proxy):
        with connect(cluster, Request("PRI *")) as connection:
            connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000040000000000"))
            return connection.recv(9, socket.MSG_WAITALL)

    nginx, router = cluster.through_both(RUNTIME, first_bytes)
    settings_frame = 4
    assert (nginx, router[3]) == (b"HTTP/1.1 ", settings_frame)


@deliberate("log-redaction")
def test_the_access_log_is_that_of_nginx_without_credentials(cluster):
    headers = ("Authorization: Basic dXNlcjpwYXNz", 'User-Agent: "café"', "X-Forwarded-For: 203.0.113.7")

    def logged(proxy):
        exchange(cluster, Request("GET /app-proxy/x?token=secret&page=2", headers))
        line = wait_for(lambda: re.search(r".*GET /app-proxy.*\n", proxy.output()), "the access log")[0]
        return re.sub(r"\[\d\d/\w{3}/\d{4}(:\d\d){3} [+-]\d{4}\]", "[time]", line)

    nginx, router = cluster.through_both(RUNTIME, logged)
    assert "secret" not in router
    assert re.sub("token=[^&]*", "token=secret", router) == nginx.replace(" - user ", " - - ") != nginx


@pytest.mark.parametrize("escape", ["", "escape=json"])
def test_a_log_format_of_the_files_own_gives_the_line_of_nginx(cluster, tmp_path, escape):
    file = tmp_path / "default.conf"
    file.write_text(f"""
        log_format own {escape} 'own {{"to": "$host $upstream_addr", '
            '"$request" {{$status}} $body_bytes_sent $remote_addr $remote_user "$http_user_agent" "$http_referer"}}';
        server {{ listen 8080; access_log /dev/stdout own; location / {{ proxy_pass http://tools; }} }}
    """)

    def logged(proxy):
        sent = exchange(cluster, Request("GET /x?page=2", ('User-Agent: a "b"',))).request_headers
        return sent, wait_for(lambda: re.search(r"own .*\n", proxy.output()), "the access log")[0]

    nginx, router = cluster.through_both(file, logged)
    assert router == nginx


def test_variables_are_replaced_as_the_image_replaces_them(cluster, patched):
    file = patched('location /env { return 200 "$TEAM ${TEAM}s $host"; }')
    for start in (cluster.nginx, cluster.router):
        with start(file, env={"TEAM": "blue"}):
            assert exchange(cluster, Request("GET /env")).body == b"blue blues runtime.example.com"


@pytest.mark.parametrize("root", ["", "location / { proxy_pass http://tools; }"])
def test_the_access_rules_of_the_server_hold_for_argo_cd(cluster, patched, root):
    file = patched(f"deny {cluster.address(STRANGER)}; {root}")
    with cluster.router(file, "--argocd=http://argo-cd-server/argocd"):
        assert exchange(cluster, Request("GET /argocd/")).upstreams == ["argo-cd-server.runtime"]
        assert exchange(cluster, Request("GET /argocd/", source=STRANGER)).status == 403


def test_proxy_ssl_verify_refuses_a_self_signed_upstream(cluster, patched):
    with cluster.router(patched("location /secure/ { proxy_ssl_verify on; proxy_pass https://argo-server:2746; }")):
        outcome = exchange(cluster, Request("GET /secure/"))
    assert (outcome.status, outcome.upstreams) == (502, [])


@deliberate("dropped-bodies")
def test_a_body_that_is_not_passed_on_is_not_announced(cluster, patched):
    file = patched("location /bare { proxy_pass http://tools; proxy_pass_request_body off; }")
    outcomes = both(cluster, Request("POST /bare", body=b""), file)
    assert [it.request_headers.get("content-length") for it in outcomes] == ["0", None]


@deliberate("internal-404")
def test_the_404_of_an_internal_location_has_none_of_its_headers(cluster, patched):
    file = patched("location /inner { internal; add_header X-Inner 1 always; return 200; }")
    outcomes = both(cluster, Request("GET /inner"), file)
    assert [(it.status, it.reply_headers.get("x-inner")) for it in outcomes] == [(404, "1"), (404, None)]


@deliberate("unknown-directives")
def test_a_directive_that_the_router_lacks_is_refused_by_name_and_line(cluster, patched):
    file = patched("\nssi on;")
    with cluster.nginx(file):
        assert exchange(cluster, Request("GET /healthz")).status == 200
    result = command("check", "--nginx", file)
    line = file.read_text().splitlines().index("ssi on;") + 1
    assert result.returncode == 1
    assert f"{file}:{line}" in result.stderr
    assert "`ssi`" in result.stderr
