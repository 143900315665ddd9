"""A runtime to look at: four healthy routes to the stand-ins, and one route for each way in which an upstream fails."""

import contextlib
import http.client
import json
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from harness import certificates, packet_rules
from harness.coredns import CoreDns
from harness.process import wait_for
from harness.recorder import Journal, Recorder
from harness.router import ROOT, Router

ADMIN_PORT = 9901
STAND_INS = "127.0.1.1"
SECRET = "hunter2-hunter2"
CREDENTIALS = {
    "Authorization": f"Bearer {SECRET}",
    "Cookie": f"session={SECRET}",
    "X-Access-Token": SECRET,
    "Referer": f"https://ui.example.com/?code={SECRET}",
}
SECRET_QUERY = f"token={SECRET}&access_token={SECRET}&code={SECRET}&page=2"


@dataclass(frozen=True)
class Trouble:
    """The route's name says nothing of its trouble, so a test that finds the cause has found the router's words."""

    route: str
    upstream: str
    address: str | None
    status: int
    cause: str
    phase: str

    @property
    def path(self) -> str:
        return f"/{self.route}?delay=30s"


TROUBLES = [
    Trouble("alpha", "http://alpha", None, 502, "dns_not_found", "dns"),
    Trouble("bravo", "http://bravo", "127.0.2.2:80", 502, "connection_refused", "connect"),
    Trouble("charlie", "https://charlie", "127.0.2.3:443", 502, "tls_failed", "tls"),
    Trouble("delta", "http://delta", "127.0.2.4:80", 504, "connect_timeout", "connect"),
    Trouble("echo", "http://echo", f"{STAND_INS}:80", 504, "response_timeout", "response"),
]
MISSING, REFUSED = TROUBLES[:2]


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.body)


def fetch(
    path: str,
    headers: Mapping[str, str | bytes] | None = None,
    *,
    method: str = "GET",
    body: bytes | None = None,
    host: str = "127.0.0.1",
    port: int = 8080,
) -> Reply:
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=30)) as connection:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())


def metrics() -> dict[str, float]:
    """Every series, as it is written but for the router's prefix."""
    lines = fetch("/metrics", port=ADMIN_PORT).text.splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {series.removeprefix("internal_router_"): float(value) for series, value in pairs}


def access_line(router: Router, request_id: str) -> dict[str, Any]:
    def lines() -> list[dict[str, Any]]:
        return [line for line in router.json_lines() if line.get("request_id") == request_id]

    (line,) = wait_for(lines, f"the log line of {request_id}")
    return line


class Runtime(contextlib.ExitStack):
    """DNS and the upstreams. Leaving the `with` block ends them."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        healthy = ["cap-app-proxy", "argo-server", "argo-cd-server", "github-eventsource-svc"]
        addresses = dict.fromkeys(healthy, STAND_INS)
        addresses |= {trouble.route: trouble.address.split(":")[0] for trouble in TROUBLES if trouble.address}
        self.records = {f"{name}.runtime.svc.cluster.local": [address] for name, address in addresses.items()}
        self.dns = self.enter_context(CoreDns(folder, ["127.0.0.1"], self.records))

        listen = [f"--listen={STAND_INS}:{port}" for port in (3017, 2746, 80)]
        self.enter_context(Router("stand-ins", *listen, log=folder / "stand-ins.log", host=STAND_INS, port=80))
        self_signed = certificates.issue(folder, "charlie", "charlie")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self_signed.cert, self_signed.key)
        self.callback(Recorder("charlie", (addresses["charlie"], 443), Journal(), tls).stop)
        self.enter_context(packet_rules.dropping(addresses["delta"]))


def configuration(*, troubled: bool = True, **settings: Any) -> str:
    """The built-in routes and, if `troubled`, the failing ones. Only those that are meant to time out are impatient."""
    routes = yaml.safe_load((ROOT / "config/router.yaml").read_text())["routes"]
    for trouble in TROUBLES if troubled else []:
        timeouts = {trouble.phase: "300ms"} if trouble.status == 504 else {}
        route = {"name": trouble.route, "prefix": f"/{trouble.route}", "upstream": trouble.upstream}
        routes.append({**route, "timeouts": timeouts})
    base = {"listen": ["127.0.0.1:8080"], "admin": f"127.0.0.1:{ADMIN_PORT}", "workers": 2, "routes": routes}
    return yaml.safe_dump({**base, "shutdown": {"delay": "0s"}, **settings})


def serve(folder: Path, *options: str, env: Mapping[str, str] | None = None, **settings: Any) -> Router:
    """The router on `folder`/router.yaml, once both of its ports answer."""
    (folder / "router.yaml").write_text(configuration(**settings))
    router = Router("serve", "--config", folder / "router.yaml", *options, log=folder / "router.log", env=env)
    return router.wait_for_port(ADMIN_PORT)


def rewrite(folder: Path, text: str) -> None:
    """Replaces the file in one step, so that the router never reads half of it."""
    (folder / "draft").write_text(text)
    (folder / "draft").replace(folder / "router.yaml")
