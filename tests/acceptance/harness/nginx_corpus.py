"""The requests that go through both nginx and the router."""

import random
import re
from pathlib import Path

from harness.exchange import Request
from harness.recorded_cluster import CLIENT, STRANGER
from harness.recorder import REPLIES

APP_PROXY, WORKFLOWS, WEBHOOK = "/app-proxy", "/workflows", "/webhooks/ci/github"
WEBSOCKET = ("Upgrade: websocket", "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==", "Sec-WebSocket-Version: 13")
BINARY = random.Random(1).randbytes(200_000)

# What follows a service's prefix.
TAILS = r"""
    / /x /x/ /a/b/c.json /UPPER /x? /x?a=1&b=2 /x?a=%2F%20+%26&&b /x?a=1?b=2 /x?next=/../y//z /x?f={a}|[b]^`c`
    /x?bad=%zz% /?q ?q=1 /x%2Fy /x%2fy /x%3Fy /x%23y /x%25y /x%252Fy /x%20y /x+y /x%2By /%41%7e /caf%C3%A9 /café /%FF
    /x;v=1/y /a:b@c,d=e&f /!$'()* /x|y /{x} /[x] /x^y /x\y /x%5Cy /x%0Ay /x"y /x?q="y" /x?q=café /x<y /x?q=<y> /x`y
    //x /x//y /x// /./x /x/. /x/.. /x/../y /x/%2e%2e/y /x/%2E/y /x//../y /... /..x /.hidden /x%2F..%2Fy
    /.. /../healthz /../../../../.. /%2e%2e/%2e%2e/%2e%2e/%2e%2e/x /%00 /%zz /% /x%2 /x#fragment
""".split()  # noqa: SIM905

TARGETS = """
    / /nothing /argocd/ /metrics /healthz /readyz /healthz/ /healthzx /healthz?full=1 /HEALTHZ /%68ealthz //healthz
    /app-proxy /app-proxyx /app-prox /App-Proxy/x /%61pp-proxy/x //app-proxy/x /x/../app-proxy/y /app-proxy%2Fx
    /workflows /workflows?a=1&b=%2F /workflowsx /workflows/workflows/x /workflows/x/workflows/y //workflows//x
    /%77orkflows/x /workflows/../app-proxy/x /webhooks /webhooks/ /webhooks/ci /webhooks/ci/ /webhooks/ci/github
    /webhooks/team-a/gitlab/push /webhooks/CI/GitHub/push /webhooks//ci//github/push /webhooks/c%69/github/push
    /webhooks/ci/absent/push /webhooks/absent/github/push /x/webhooks/ci/github/push /app-proxy/webhooks/ci/github
    /workflows/webhooks/ci/github http://other.example.com/app-proxy/x?a=1 http://other.example.com/workflows/x
    /../x x *
""".split()  # noqa: SIM905

HEADERS = [
    ("Authorization: Bearer secret", "Cookie: a=1; b=2", "X-Access-Token: t", "User-Agent: test", "Accept: */*"),
    ("X-Forwarded-For: 203.0.113.7", "X-Forwarded-Proto: https", "X-Forwarded-Host: a.example", "X-Real-IP: ::2"),
    ("X-Twice: 1", "X-Twice: 2", "X-Empty:", "X-Spaces:   a  b  ", "X-Name: café", "x-LOWER: 1"),
    ("Cookie: a=1", "Cookie: b=2"),
    ("Cookie: session=" + "s" * 7000,),
    ("Host: Runtime.Example.com:8443",),
    ("Connection: close",),
    ("Connection: keep-alive", "Keep-Alive: timeout=5"),
    ("Connection: X-Hop", "X-Hop: 1"),
    ("Proxy-Authorization: Basic eDp5", "Proxy-Connection: keep-alive"),
    ("TE: trailers",),
    ("X_Under_Score: 1",),
    ("X-Tags[]: 1", "X-Café: 1"),
    ("Connection: Upgrade", *WEBSOCKET),
    ("Connection: keep-alive, Upgrade", *WEBSOCKET),
    ("Connection: Upgrade", "Upgrade: h2c"),
    ('If-None-Match: "v1"', "X-Reply: 304"),
    ("Range: bytes=0-1999", "X-Reply: partial"),
    ("Range: bytes=0-9", "X-Reply: json"),
    ("X-Reply: hang-up", "Origin: https://ui.example.com"),
    ("X-Reply: until-close",),
    ("X-Reply: json", "Accept-Encoding: gzip", "Via: 1.1 balancer"),
    *(("X-Reply: json", f"Accept-Encoding: {it}") for it in ["gzip, br, zstd", "br", "gzip;q=0", "identity;q=0"]),
    *((f"X-Reply: redirect {it}",) for it in ["SELF/login?a=1", "/login", "next/", "https://sso.example.com/login"]),
]


def everyday() -> list[Request]:
    """For every file, with all services up."""
    requests = [Request(f"GET {target}") for target in TARGETS]
    for prefix in (APP_PROXY, WORKFLOWS, WEBHOOK):
        requests += [Request(f"GET {prefix}{tail}") for tail in TAILS]
        requests += _messages(f"{prefix}/x")
    for path in ("/healthz", "/readyz", "/nothing", "/workflows"):
        requests += [Request(f"HEAD {path}"), Request(f"POST {path}", body=b"x"), Request(f"GET {path}", version="1.0")]
    return [
        *requests,
        Request("GET /app-proxy/x", host=None),
        Request("GET /app-proxy/x", ("Host: a.example", "Host: b.example")),
        Request("GET /app-proxy/x", ("Host: a/b",)),
        Request("GET /app-proxy/a b"),
        Request("POST /app-proxy/x", ("Content-Length: 2",), body=b"x"),
        Request("POST /app-proxy/x", ("Content-Length: -1",)),
    ]


def _messages(path: str) -> list[Request]:
    """Methods, bodies, headers and replies, on one path."""
    get, post = f"GET {path}", f"POST {path}"
    replies = [f"X-Reply: {name}" for name in REPLIES if name != "large-head"]
    return [
        *(Request(f"{method} {path}") for method in ("HEAD", "OPTIONS", "DELETE", "POST", "PROPFIND")),
        *(Request(f"{method} {path}", body=b'{"a": 1}') for method in ("GET", "POST", "PUT", "PATCH", "DELETE")),
        *(Request(get, headers) for headers in HEADERS),
        *(Request(get, (reply,)) for reply in replies),
        *(Request(get, (reply, "Accept-Encoding: gzip")) for reply in replies),
        Request(f"HEAD {path}", ("X-Reply: json", "Accept-Encoding: gzip")),
        Request(f"HEAD {path}", ("X-Reply: chunked",)),
        Request(post, body=b""),
        Request(post, ("X-Hub-Signature-256: sha256=00", "Content-Type: application/json"), body=BINARY),
        Request(post, ("Content-Encoding: gzip",), body=BINARY[:100]),
        Request(post, ("Transfer-Encoding: chunked",), body=BINARY),
        Request(post, ("Expect: 100-continue",), body=BINARY),
        Request(post, ("X-Reply: hang-up",), body=b"once"),
        Request(post, body=b"old", version="1.0"),
        Request(get, version="1.0", host=None),
        Request(get, ("Connection: keep-alive",), version="1.0"),
        Request(get, ("X-Reply: chunked",), version="1.0"),
        Request(get, ("X-Reply: json", "Accept-Encoding: gzip"), version="1.0"),
    ]


def outage() -> list[Request]:
    """For every file, while app-proxy and Workflows refuse connections."""
    origins = ["https://g.codefresh.io", "https://ui.example.com", "https://stranger.example.com"]
    return [
        Request(f"{method} {path}", headers, body=b"{}" if method == "POST" else None)
        for method in ("GET", "HEAD", "POST", "OPTIONS")
        for path in ("/app-proxy/api/graphql", "/workflows/", "/readyz")
        for headers in [(), *((f"Origin: {origin}",) for origin in origins)]
    ]


def written_in(file: Path) -> dict[Request, int]:
    """The file's own requests, each with the status that nginx must give, so that a mistyped one cannot pass.

    They are comments such as `#> 200 POST /path | Name: value | size=2000 | port=8081 | from=stranger`.
    """
    requests = {}
    for status, text in re.findall(r"^\s*#> (\d+) (.*)$", file.read_text(), re.MULTILINE):
        line, *parts = text.split(" | ")
        options = dict(part.split("=") for part in parts if ":" not in part)
        request = Request(
            line,
            tuple(part for part in parts if ":" in part),
            body=b"x" * int(options["size"]) if "size" in options else None,
            port=int(options.get("port", 8080)),
            source=STRANGER if options.get("from") == "stranger" else CLIENT,
        )
        requests[request] = int(status)
    return requests
