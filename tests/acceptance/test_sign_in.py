"""The recipe in docs/sign-in.md, with real oauth2-proxy."""

import contextlib
import json
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import network
from harness.identity_provider import CLIENT_ID, IdentityProvider
from harness.process import Process
from harness.router import ROOT, Router

ROUTER = "http://localhost:8080"


class Workflows(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(200)
        self.end_headers()
        told = {name: self.headers.get_all(f"X-Auth-Request-{name}") for name in ["User", "Email"]}
        self.wfile.write(json.dumps({"path": self.path, **told}).encode())


def block(language):
    return (ROOT / "docs/sign-in.md").read_text().split(f"```{language}\n")[1].split("```")[0]


@pytest.fixture
def site(tmp_path):
    network.replace_file(Path("/etc/hosts"), "127.0.0.1 localhost oauth2-proxy argo-server\n")
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(IdentityProvider())
        workflows = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 2746), Workflows))
        workflows.requests = 0
        threading.Thread(target=workflows.serve_forever, daemon=True).start()
        stack.callback(workflows.shutdown)
        settings = ["--provider=oidc", f"--oidc-issuer-url={provider.url}", f"--client-id={CLIENT_ID}"]
        settings += ["--client-secret=secret", f"--cookie-secret={'k' * 32}", "--email-domain=example.com"]
        # The test has no TLS in front of the router.
        settings += ["--cookie-secure=false"]
        settings += ["--trusted-ip=192.0.2.0/24"]
        proxy = Process(["oauth2-proxy", *settings, *block("text").split()], tmp_path / "oauth2-proxy.log")
        stack.enter_context(proxy).wait_for_port(4180)
        stack.enter_context(Router("serve", "--overrides", block("yaml"), log=tmp_path / "router.log"))
        yield SimpleNamespace(provider=provider, workflows=workflows, proxy=proxy)


class RuntimeIngress(urllib.request.BaseHandler):
    """The runtime's Ingress forwards three prefixes, and nothing else."""

    def http_request(self, request):
        if request.full_url.startswith(ROUTER):
            assert request.selector.startswith(("/workflows", "/app-proxy", "/webhooks")), request.selector
        return request


def browser():
    """Keeps cookies and follows redirects. It gives the last reply's status, URL and body."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(), RuntimeIngress()
    )

    opener.addheaders = [("Accept", "text/html")]

    def visit(path, headers=None):
        try:
            reply = opener.open(urllib.request.Request(ROUTER + path, headers=headers or {}), timeout=20)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return reply.status, reply.url, reply.read()

    return visit


def test_a_browser_signs_in_and_lands_where_it_wanted_to_go(site):
    visit = browser()
    status, url, body = visit("/workflows/list?a=1&b=x%20y")
    assert (status, url) == (200, f"{ROUTER}/workflows/list?a=1&b=x%20y")
    assert json.loads(body) == {"path": "/list?a=1&b=x%20y", "User": ["ann"], "Email": ["ann@example.com"]}

    site.provider.user = "bob@example.com"
    _, _, body = visit("/workflows/", {"X-Auth-Request-User": "root"})
    assert json.loads(body)["User"] == ["ann"]


def test_a_user_from_another_domain_stays_out(site):
    site.provider.user = "eve@other.example"
    assert browser()("/workflows/")[0] == 403
    assert site.workflows.requests == 0


def test_a_session_is_no_use_while_oauth2_proxy_is_down(site):
    visit = browser()
    assert visit("/workflows/")[0] == 200
    site.proxy.stop()
    assert visit("/workflows/")[0] == 502
    assert site.workflows.requests == 1


def test_a_program_gets_401_whatever_address_it_claims(site):
    claims = {"X-Real-IP": "192.0.2.7", "X-Forwarded-For": "192.0.2.7"}
    assert browser()("/workflows/api/v1/info", {"Accept": "application/json", **claims})[0] == 401
    assert site.workflows.requests == 0
