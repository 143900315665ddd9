"""How the router's outcome may differ from nginx's, on any file. docs/migration.md has a row for each rule.

A rule turns nginx's outcome into the one expected of the router, and touches only what it is about.
"""

import dataclasses
import posixpath
import re
from collections.abc import Callable, Sequence
from urllib.parse import quote, unquote

import pytest

from harness.exchange import FRAME, HOST, Outcome, Request
from harness.recorder import REPLIES

type Rule = Callable[[Request, Outcome, Outcome], None]
RULES: dict[str, Rule] = {}


def compare(request: Request, nginx: Outcome, router: Outcome) -> tuple[set[str], list[str]]:
    """The names of the rules that were needed, and the differences that no rule explains."""
    expected = dataclasses.replace(
        nginx, request_headers=dict(nginx.request_headers), reply_headers=dict(nginx.reply_headers)
    )
    wanted, got, needed = _flat(expected), _flat(router), set()
    for name, apply in RULES.items():
        apply(request, expected, router)
        before, wanted = wanted, _flat(expected)
        if wanted != before:
            needed.add(name)
    keys = sorted(key for key in wanted.keys() | got.keys() if wanted.get(key) != got.get(key))
    return needed, [f"{key}: nginx {wanted.get(key)!r:.100}, router {got.get(key)!r:.100}" for key in keys]


def compare_all(requests: Sequence[Request], nginx: Sequence[Outcome], router: Sequence[Outcome]) -> set[str]:
    """Asserts that every difference is a deliberate one, and returns their names."""
    needed, report = set(), []
    for request, *outcomes in zip(requests, nginx, router, strict=True):
        names, differences = compare(request, *outcomes)
        needed |= names
        if differences:
            report.append(f"{request.head()!r:.200}\n    " + "\n    ".join(differences))
    if report:
        pytest.fail(f"{len(report)} of {len(requests)} requests differ:\n" + "\n".join(report), pytrace=False)
    return needed


def _flat(outcome: Outcome) -> dict[str, object]:
    fields = dict(vars(outcome))
    for side in ("request_headers", "reply_headers"):
        fields |= {f"{side}[{name}]": value for name, value in fields.pop(side).items()}
    # A request's id is random, so only its form can be compared.
    return {
        key: "ID" if "request-id" in key and re.fullmatch("[0-9a-f]{32}", str(value)) else value
        for key, value in fields.items()
    }


def _rule(function: Rule) -> Rule:
    RULES[function.__name__.replace("_", "-")] = function
    return function


def _adopt(expected: dict[str, str], actual: dict[str, str], *names: str) -> None:
    """Accepts whatever the router did with these headers."""
    for name in names:
        expected.pop(name, None)
        if name in actual:
            expected[name] = actual[name]


def _drop(headers: dict[str, str], *names: str) -> None:
    _adopt(headers, {}, *names)


def _canned(request: Request) -> bytes:
    """The head of the reply that the upstream was asked for."""
    return REPLIES.get(request.header("x-reply"), b"").partition(b"\r\n\r\n")[0]


@_rule
def server_header(request: Request, expected: Outcome, router: Outcome) -> None:
    if expected.reply_headers.get("server", "").startswith("nginx"):
        _drop(expected.reply_headers, "server")


@_rule
def error_pages(request: Request, expected: Outcome, router: Outcome) -> None:
    # These are nginx's own pages: the recorder's HTML has a charset.
    if expected.status >= 300 and expected.reply_headers.get("content-type") == "text/html":
        expected.body = router.body
        names = ("content-type", "content-length", "transfer-encoding", "content-encoding")
        _adopt(expected.reply_headers, router.reply_headers, *names, "x-content-type-options")


@_rule
def no_files(request: Request, expected: Outcome, router: Outcome) -> None:
    # Where no location applies, nginx looks for a file, and only for these methods.
    if (expected.status, router.status) == (405, 404) and request.method not in ("GET", "HEAD", "POST"):
        expected.status = 404


@_rule
def dot_files(request: Request, expected: Outcome, router: Outcome) -> None:
    if request.target.startswith("/.") and "etag" in expected.reply_headers and not expected.upstreams:
        vars(expected).update(vars(Outcome(404, dict(router.reply_headers), router.body, is_complete=True)))


@_rule
def file_headers(request: Request, expected: Outcome, router: Outcome) -> None:
    if (
        re.fullmatch(r'"[0-9a-f]+-[0-9a-f]+"', expected.reply_headers.get("etag", ""))
        and "etag" in router.reply_headers
    ):
        _adopt(expected.reply_headers, router.reply_headers, "etag", "accept-ranges")
    if expected.status == 405 and not expected.upstreams and router.reply_headers.get("allow") == "GET, HEAD":
        expected.reply_headers["allow"] = "GET, HEAD"


@_rule
def expires(request: Request, expected: Outcome, router: Outcome) -> None:
    date = expected.reply_headers.get("expires", "")
    if "cache-control" in expected.reply_headers and not re.search(" (1970|2037) ", date):
        _drop(expected.reply_headers, "expires")


@_rule
def dropped_bodies(request: Request, expected: Outcome, router: Outcome) -> None:
    if (request.method, expected.method) == ("POST", "GET"):
        expected.upload = b""
        _drop(expected.request_headers, "content-length")


@_rule
def retry_after(request: Request, expected: Outcome, router: Outcome) -> None:
    if expected.status in (429, 503) and not expected.upstreams:
        _adopt(expected.reply_headers, router.reply_headers, "retry-after")


@_rule
def return_type(request: Request, expected: Outcome, router: Outcome) -> None:
    found = expected.reply_headers.get("content-type")
    if expected.upstreams or expected.status != 200 or found is None:
        return
    if expected.reply_headers.get("content-length") == "0":
        _drop(expected.reply_headers, "content-type")
    else:
        # Of two types, the second is that of `add_header`.
        added = found.split("\n")[-1]
        expected.reply_headers["content-type"] = "application/octet-stream" if found.startswith("image/") else added


@_rule
def raw_bytes(request: Request, expected: Outcome, router: Outcome) -> None:
    def escape(characters: str, text: str) -> str:
        return re.sub(f"[{characters}]", lambda found: quote(found[0]), text)

    path, mark, query = expected.target.partition("?")
    expected.target = escape("<>`", path) + mark + escape('<>"', query)


@_rule
def request_id(request: Request, expected: Outcome, router: Outcome) -> None:
    if expected.status >= 400:
        expected.reply_headers.setdefault("x-request-id", request.header("x-request-id") or "ID")
    # Another reply has one if it was slow, or if `error_page` has covered up a failure. Neither shows from outside.
    elif "x-request-id" not in expected.reply_headers:
        _adopt(expected.reply_headers, router.reply_headers, "x-request-id")


@_rule
def proxy_status(request: Request, expected: Outcome, router: Outcome) -> None:
    if expected.status >= 500 and request.method == "POST" and request.target.startswith("/webhooks/"):
        _adopt(expected.reply_headers, router.reply_headers, "proxy-status")


@_rule
def dot_segments(request: Request, expected: Outcome, router: Outcome) -> None:
    path, mark, query = expected.target.partition("#")[0].partition("?")
    plain = re.sub("%2e", ".", path, flags=re.IGNORECASE)
    if {".", ".."} & set(plain.split("/")):
        path = posixpath.normpath(plain) + "/" * plain.endswith(("/", "/.", "/.."))
    expected.target = path + mark + query


@_rule
def escapes(request: Request, expected: Outcome, router: Outcome) -> None:
    def as_nginx_reads(target: str) -> tuple[str, bool, str]:
        path, _, query = target.partition("?")
        # The `.` of a rewrite's regex stops at a decoded line feed.
        path = re.sub("/+", "/", unquote(path, "latin-1")).partition("\n")[0]
        return posixpath.normpath(path), path.endswith("/"), query

    sent = request.target.encode().decode("latin-1")
    is_as_sent = sent.endswith(router.target.rpartition("/")[2])
    if is_as_sent and as_nginx_reads(expected.target) == as_nginx_reads(router.target):
        expected.target = router.target


@_rule
def host_case(request: Request, expected: Outcome, router: Outcome) -> None:
    if "-eventsource-svc." in expected.request_headers.get("host", ""):
        expected.request_headers["host"] = expected.request_headers["host"].lower()


@_rule
def relative_redirects(request: Request, expected: Outcome, router: Outcome) -> None:
    own_hosts = [re.escape(host) for host in (HOST, expected.request_headers.get("host", HOST))]
    origin = rf"^https?://({'|'.join(own_hosts)})(:{request.port})?(?=/)"
    # A `return` of a whole URL, or `proxy_redirect off`, keeps the URL in both.
    if router.reply_headers.get("location", "").startswith("/") and "location" in expected.reply_headers:
        expected.reply_headers["location"] = re.sub(origin, "", expected.reply_headers["location"])


@_rule
def redirect_prefix(request: Request, expected: Outcome, router: Outcome) -> None:
    was_stripped = expected.upstreams and request.target == f"/workflows{expected.target}"
    location = expected.reply_headers.get("location", "")
    if was_stripped and location.startswith("/") and not location.startswith("/workflows/"):
        expected.reply_headers["location"] = f"/workflows{location}"


@_rule
def websockets(request: Request, expected: Outcome, router: Outcome) -> None:
    if request.header("upgrade") != "websocket":
        _drop(expected.request_headers, "upgrade")
    elif expected.upstreams and expected.status != 101:
        expected.status, expected.body = 101, FRAME
        expected.request_headers["upgrade"] = "websocket"
        _drop(expected.reply_headers, "content-length", "content-type")
        expected.reply_headers |= {"upgrade": "websocket", "sec-websocket-accept": "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="}


@_rule
def hop_by_hop(request: Request, expected: Outcome, router: Outcome) -> None:
    _drop(expected.request_headers, "proxy-authorization")
    if request.header("connection") == "X-Hop":
        _drop(expected.request_headers, "x-hop")
    if b"Connection: X-Hop" in _canned(request):
        _drop(expected.reply_headers, "x-hop")
    if expected.upstreams and request.header("te") == "trailers":
        expected.request_headers["te"] = "trailers"


@_rule
def hidden_headers(request: Request, expected: Outcome, router: Outcome) -> None:
    if expected.upstreams and request.header("x_under_score"):
        expected.request_headers["x_under_score"] = request.header("x_under_score")
    if expected.upstreams and b"X-Accel-Buffering: no" in _canned(request):
        expected.reply_headers["x-accel-buffering"] = "no"


@_rule
def repeated_set_header(request: Request, expected: Outcome, router: Outcome) -> None:
    for name, values in expected.request_headers.items():
        if not request.header(name):
            expected.request_headers[name] = values.replace("\n", ", ")


@_rule
def connections(request: Request, expected: Outcome, router: Outcome) -> None:
    _drop(expected.request_headers, "connection")
    if expected.status == 101:
        expected.request_headers["connection"] = "Upgrade"
    elif "te" in expected.request_headers:
        expected.request_headers["connection"] = "TE"
    _adopt(expected.reply_headers, router.reply_headers, "connection")


@_rule
def retry(request: Request, expected: Outcome, router: Outcome) -> None:
    # Two new connections are tried, after one from the pool if there is any.
    if request.method == "GET" and request.header("x-reply") == "hang-up" and len(router.upstreams) in (2, 3):
        expected.upstreams = expected.upstreams * len(router.upstreams)


@_rule
def streamed_uploads(request: Request, expected: Outcome, router: Outcome) -> None:
    if expected.upstreams and request.header("transfer-encoding"):
        _drop(expected.request_headers, "content-length")
        expected.request_headers["transfer-encoding"] = "chunked"


@_rule
def zstd(request: Request, expected: Outcome, router: Outcome) -> None:
    if "zstd" in request.header("accept-encoding") and "content-encoding" in expected.reply_headers:
        expected.reply_headers["content-encoding"] = "zstd"


@_rule
def compressed_replies(request: Request, expected: Outcome, router: Outcome) -> None:
    if request.header("accept-encoding") != "gzip":
        return
    nginx_never = request.header("via") or expected.status not in (200, 206, 403, 404)
    router_never = request.method == "HEAD" or b"no-transform" in _canned(request)
    is_compressed = "content-encoding" in router.reply_headers
    if (nginx_never and is_compressed) or (router_never and not is_compressed):
        names = ("content-encoding", "content-length", "transfer-encoding", "accept-ranges", "etag")
        _adopt(expected.reply_headers, router.reply_headers, *names)


@_rule
def vary(request: Request, expected: Outcome, router: Outcome) -> None:
    is_asked_for = "content-encoding" in expected.reply_headers and b"Content-Encoding" not in _canned(request)
    if is_asked_for or router.reply_headers.get("vary") == "Accept-Encoding":
        expected.reply_headers.setdefault("vary", "Accept-Encoding")


@_rule
def reply_framing(request: Request, expected: Outcome, router: Outcome) -> None:
    has_body = expected.upstreams and request.method != "HEAD" and expected.status not in (101, 204, 304)
    # A chunked reply that reached the router in one piece may be passed on with its length.
    has_length = router.reply_headers.get("content-length") == str(len(router.body))
    if has_body and has_length and b"Transfer-Encoding: chunked" in _canned(request):
        _drop(expected.reply_headers, "transfer-encoding")
        expected.reply_headers["content-length"] = str(len(expected.body))
    if has_body and request.version == "1.1" and "content-length" not in expected.reply_headers:
        expected.reply_headers["transfer-encoding"] = "chunked"
    if expected.status == 204:
        _drop(expected.reply_headers, "content-length")


@_rule
def cors_origins(request: Request, expected: Outcome, router: Outcome) -> None:
    origins = expected.reply_headers.get("access-control-allow-origin", "").split(",")
    if len(origins) > 1:
        _drop(expected.reply_headers, "access-control-allow-origin")
        expected.reply_headers["vary"] = "Origin"
        if request.header("origin") in origins:
            expected.reply_headers["access-control-allow-origin"] = request.header("origin")
