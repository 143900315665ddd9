"""What is measured, and who takes part."""

from dataclasses import dataclass

from side_by_side import clients
from side_by_side.contenders import Routes, Setting
from side_by_side.loads import Grpc, Http2, Load, Paced, Python, Wrk
from side_by_side.stage import Origin, Stage
from side_by_side.traffic import BROWSER, GITHUB, GITLAB, GO_CLIENT, GZIP, PHONE, SSO, UPLOADER, WEBHOOK_BYTES

ROUTERS = ("router", "router-native")
TUNED = (*ROUTERS, "tuned-nginx", "haproxy", "caddy")
PROXIES = (*ROUTERS, "chart-nginx", "tuned-nginx", "haproxy", "caddy")
ALL = (*PROXIES, "relay")


@dataclass(frozen=True)
class Workload:
    title: str
    path: str
    load: Load
    contenders: tuple[str, ...]
    origin: Origin = Origin.FILES
    upstream_port: int = 3017
    serves_tls: bool = False
    #: Whether it measures latency or the cost of waiting. A pause would spoil that, so each contender runs alone.
    timed: bool = False
    #: Whether it has thousands of connections, and so needs longer turns and fewer contenders at once.
    crowded: bool = False
    #: A path that another client has compressed over and over meanwhile.
    beside: str | None = None
    routes: Routes = Routes.RUNTIME

    def prepare(self, stage: Stage) -> Setting:
        for path in filter(None, [self.path, self.beside]):
            stage.provide(path)
        return Setting(stage, self.origin, self.upstream_port, self.serves_tls, self.routes)


SMALL, JSON, WEBHOOK = "/app-proxy/1k.png", "/workflows/100k.json", "/webhooks/ci/github/push?size=7"
STAND_INS = Origin.STAND_INS
WEBHOOKS = Wrk(GITHUB, body=WEBHOOK_BYTES)


def _feature(title: str, path: str, routes: Routes = Routes.FEATURES) -> Workload:
    return Workload(title, path, Wrk(PHONE, 20), (*ROUTERS, "tuned-nginx"), routes=routes)


def _upload(title: str, load: Wrk) -> Workload:
    return Workload(title, "/app-proxy/artifacts?size=40", load, (*ROUTERS, "tuned-nginx"), STAND_INS)


FEATURES = {
    "file": _feature("2 KB file", "/static/2k.png"),
    "larger-file": _feature("37 KB file", "/static/37k.png"),
    "sign-in": _feature("7 KB GET after forwardAuth", "/signed-in/7k.png?tab=logs"),
    "rate-limit": _feature("2 KB GET under a rate limit", "/limited/2k.png"),
    "steps": _feature("2 KB GET through steps and maps", "/scripted/v2/2k.png?sort=name"),
    "log-line": _feature("2 KB GET with a custom log line", "/plain/2k.png?page=3", Routes.FEATURES_WITH_OWN_LOG_LINE),
    "artifact": _upload("1.3 MB upload", Wrk(UPLOADER, 6, 1_300_000)),
    "chunked-upload": _upload("150 KB upload in chunks", Wrk(UPLOADER, 10, 150_000, chunk=6000)),
}

WORKLOADS = {
    "small": Workload("1 KB GET", SMALL, Wrk(), (*ALL, "router-admin", "router-balanced")),
    "webhook": Workload("20 KB webhook POST", WEBHOOK, WEBHOOKS, (*ALL, "router-spool"), STAND_INS, 80),
    "webhook-paced": Workload(
        "20 KB webhook POST at 200 a second", WEBHOOK, Python(clients.paced_webhooks), ALL, STAND_INS, 80
    ),
    "webhook-slow": Workload(
        "20 KB webhook POST, upstream takes 50 ms", f"{WEBHOOK}&delay=50ms", WEBHOOKS, ALL, STAND_INS, 80
    ),
    "tls-upstream": Workload("1 KB GET, TLS upstream", "/workflows/1k.png", Wrk(), PROXIES, Origin.FILES_OVER_TLS),
    "gzip": Workload("100 KB of JSON, gzip", JSON, Wrk(GZIP, 16, compressed=True), PROXIES),
    "zstd": Workload("100 KB of JSON, zstd accepted", JSON, Wrk(BROWSER, 16, compressed=True), PROXIES),
    "download": Workload("8 MiB download", "/app-proxy/8m.bin", Wrk(connections=4), ALL),
    "connections": Workload("A connection per request", SMALL, Wrk({**BROWSER, "Connection": "close"}), PROXIES),
    "http2": Workload("1 KB GET over HTTP/2", SMALL, Http2(), TUNED),
    "grpc": Workload("Unary gRPC call", "/application.ApplicationService/Get", Grpc(), TUNED, STAND_INS),
    "handshakes": Workload("TLS handshake and GET", SMALL, Python(clients.handshakes), TUNED, serves_tls=True),
    "websocket": Workload(
        "WebSocket message and echo", "/app-proxy/ws", Python(clients.websocket_messages), ALL, STAND_INS
    ),
    "upload": Workload("8 MiB upload", WEBHOOK, Wrk(GITHUB, 4, 8 << 20), (*TUNED, "relay"), STAND_INS, 80),
    "crowd": Workload("1 KB GET, 5,000 connections", SMALL, Wrk(connections=5000), (*TUNED, "relay"), crowded=True),
    "busy": Workload("1 KB GET, 2,000 connections", SMALL, Wrk(connections=2000), TUNED, crowded=True),
    "sparse": Workload("1 KB GET every 4 ms", SMALL, Python(clients.sparse_gets), PROXIES, timed=True),
    "sso": Workload("12 KB GET, 5 KB of headers, 8 connections", "/workflows/12k.png?page=2", Wrk(SSO, 8), PROXIES),
    "small-json": Workload("4 KB of JSON, gzip", "/workflows/4k.json", Wrk(GZIP, 16, compressed=True), PROXIES),
    "api": Workload("300 B GET with a token", "/workflows/300b.png?limit=50", Wrk(GO_CLIENT, 24), PROXIES),
    "gitlab": Workload(
        "3 KB webhook, GitLab's headers", WEBHOOK, Wrk(GITLAB, 24, 3000), (*ALL, "router-spool"), STAND_INS, 80
    ),
    "large-webhook": Workload("300 KB webhook", WEBHOOK, Wrk(GITHUB, 12, 300_000), ALL, STAND_INS, 80),
    "asset": Workload("700 KB download", "/app-proxy/700k.bin", Wrk(connections=12), ALL),
    "workers": Workload("1 KB GET, unpinned", SMALL, Wrk(), ("router-1-worker", "router-2-workers")),
    "paced": Workload("1 KB GET at 4,000 a second", SMALL, Paced(40), ALL, timed=True),
    "beside-gzip": Workload(
        "1 KB GET beside an 8 MiB gzip", SMALL, Paced(10), PROXIES, timed=True, beside="/workflows/8m.json"
    ),
    "events": Workload(
        "Event of a stream",
        "/app-proxy/events?interval=5",
        Python(clients.events),
        (*TUNED, "relay"),
        STAND_INS,
        timed=True,
    ),
    **FEATURES,
}

#: Measures that are no workloads. `footprint` has all that `crowd-memory` has.
MEASURES = ["footprint", "crowd-memory", "wake-ups"]
GROUPS = {
    "http1": ["small", "webhook", "tls-upstream", "connections", "busy", "sparse", "crowd-memory", "wake-ups"],
    "features": list(FEATURES),
}
