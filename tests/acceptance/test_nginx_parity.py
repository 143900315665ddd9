"""The same requests through real nginx and through the router, on the same file, over IPv4 and over IPv6 alone."""

import functools
import re
import shutil

import pytest
from harness import nginx_corpus
from harness.exchange import HOST, Request, connect, exchange
from harness.nginx_differences import RULES, compare_all
from harness.recorded_cluster import DNS_SERVICE, RecordedCluster
from harness.router import ROOT

FIXTURES = sorted((ROOT / "tests/fixtures/nginx").glob("*.conf"))
DIRECTIVES = sorted((ROOT / "tests/fixtures/nginx-directives").glob("*.conf"))
# The router would wait for a restart of each Service that is down, which test_faults_outages.py shows.
NO_WAITING = "--overrides={timeouts: {refused: 100ms}}"


def pytest_generate_tests(metafunc):
    if "given_file" in metafunc.fixturenames:
        files = list(FIXTURES)
        for folder in metafunc.config.getoption("--nginx-files"):
            found = sorted(path.resolve() for path in folder.iterdir() if path.is_file())
            assert found, f"{folder} has no files"
            files += found
        metafunc.parametrize("given_file", files, ids=lambda path: path.name)


@pytest.fixture(scope="module", params=["ipv4", "ipv6"])
def cluster(request, tmp_path_factory):
    with RecordedCluster(tmp_path_factory.mktemp("cluster"), ipv6=request.param == "ipv6").running() as running:
        yield running


def adapted(given_file, cluster):
    """The file itself or, for IPv6, what the chart would write there: IPv6 listeners and an IPv6 resolver."""
    if not cluster.ipv6:
        return given_file
    text = re.sub(r"resolver\s+[\d.]+(?=[\s;])", f"resolver [{cluster.address(DNS_SERVICE)}]", given_file.read_text())
    if "[::]" not in text:
        text = re.sub(r"listen\s+(\d[^;]*);", r"\g<0> listen [::]:\1;", text)
    copy = cluster.folder / given_file.name
    copy.write_text(text)
    return copy


@functools.cache
def compare_on(cluster, given_file):
    """Asserts that every difference is a deliberate one, and returns their names."""
    file = adapted(given_file, cluster)
    own = nginx_corpus.written_in(file)
    # The fixtures about single directives do not have the runtime's routes, which the common requests are for.
    is_runtime = not own or "/webhooks/" in file.read_text()

    def send_all(_proxy):
        outcomes = [(it, exchange(cluster, it)) for it in [*own, *(nginx_corpus.everyday() if is_runtime else [])]]
        with cluster.down("cap-app-proxy.runtime", "argo-server.runtime"):
            return outcomes + [(it, exchange(cluster, it)) for it in (nginx_corpus.outage() if is_runtime else [])]

    through_nginx, through_router = cluster.through_both(file, send_all, NO_WAITING)
    assert {request: outcome.status for request, outcome in through_nginx[: len(own)]} == own
    assert any(outcome.upstreams for _, outcome in through_nginx), "nginx reached none of the recorded Services"

    requests = [request for request, _ in through_nginx]
    return compare_all(requests, *([outcome for _, outcome in side] for side in (through_nginx, through_router)))


@functools.cache
def compare_directives(cluster, fixture):
    """The same for a file with requests of its own, which must also fare alike under what `config` prints for it."""
    copy = shutil.copytree(fixture.parent, cluster.folder / fixture.stem, dirs_exist_ok=True)
    for part in [*copy.glob("*.conf"), *copy.rglob("*.inc")]:
        part.write_text(part.read_text().replace("/fixtures/", f"{copy}/"))
    file = adapted(copy / fixture.name, cluster)
    statuses = nginx_corpus.written_in(file)

    def send_all(_proxy):
        return [exchange(cluster, request) for request in statuses]

    nginx, router = cluster.through_both(file, send_all, NO_WAITING)
    assert {request: outcome.status for request, outcome in zip(statuses, nginx, strict=True)} == statuses
    needed = compare_all(list(statuses), nginx, router)
    with cluster.printed(file, NO_WAITING) as printed:
        assert compare_all(list(statuses), nginx, send_all(printed)) == needed
    return needed


def test_the_router_does_what_nginx_does(cluster, given_file):
    compare_on(cluster, given_file)


@pytest.mark.parametrize("fixture", DIRECTIVES, ids=lambda path: path.name)
def test_each_directive_means_what_it_does_in_nginx(cluster, fixture):
    compare_directives(cluster, fixture)


def test_every_rule_is_still_needed(cluster):
    needed = set().union(*(compare_on(cluster, file) for file in FIXTURES))
    needed = needed.union(*(compare_directives(cluster, file) for file in DIRECTIVES))
    assert needed == RULES.keys()


def test_pipelined_requests_are_answered_in_order(cluster):
    requests = [
        Request("POST /webhooks/ci/github/push", ("X-Reply: 201",), body=b"event"),
        Request("HEAD /app-proxy/x", ("X-Reply: 404",)),
        Request("GET /workflows/x", ("X-Reply: 304",)),
        Request("GET /healthz", ("Connection: close",)),
    ]

    def statuses(_proxy):
        with connect(cluster, requests[0]) as connection, connection.makefile("rb") as replies:
            connection.sendall(b"".join(request.head() + request.payload() for request in requests))
            return re.findall(rb"HTTP/1.1 (\d+)", replies.read())

    nginx, router = cluster.through_both(adapted(ROOT / "tests/fixtures/nginx/runtime.conf", cluster), statuses)
    assert nginx == router == [b"201", b"404", b"304", b"200"]


def test_one_option_adds_argo_cd_under_a_rootpath(cluster, given_file):
    target = "/argocd/api/v1/repositories/https%3A%2F%2Fgit.example.com%2Fwebhooks%2Fa%2Fb.git?refresh=true"
    with cluster.router(adapted(given_file, cluster), "--argocd=http://argo-cd-server/argocd"):
        for path in (target, "/argocd", "/argocd/", "/argocd/webhooks/ci/github", "/argocd/logo.png"):
            outcome = exchange(cluster, Request(f"GET {path}"))
            assert (outcome.status, outcome.upstreams, outcome.target) == (200, ["argo-cd-server.runtime"], path)
            assert outcome.request_headers["host"] == HOST
        assert exchange(cluster, Request("GET /argocdx")).upstreams == []
        assert exchange(cluster, Request("GET /healthz")).body == b"ok"
