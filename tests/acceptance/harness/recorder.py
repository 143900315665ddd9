"""An upstream that records requests as they arrive on the wire. The header `X-Reply` chooses its answer."""

import base64
import contextlib
import gzip
import hashlib
import http.client
import io
import json
import socket
import ssl
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

DOCUMENT = json.dumps([{"name": f"workflow-{number}", "phase": "Running"} for number in range(200)]).encode()
LINES = [b'{"line": %d}\n' % number for number in range(3)]
JSON = "Content-Type: application/json"
TEXT = "Content-Type: text/plain"


@dataclass(frozen=True)
class Received:
    service: str
    method: str
    target: str
    headers: list[tuple[str, str]]
    body: bytes


@dataclass
class Journal:
    """What all recorders share. A stream waits for `proceed` before each of its later lines."""

    requests: list[Received] = field(default_factory=list)
    proceed: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def _head(status: int, *headers: str) -> bytes:
    lines = [f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}", "Server: recorder", *headers, "", ""]
    return "\r\n".join(lines).encode("latin-1")


def _whole(status: int, body: bytes, *headers: str) -> bytes:
    return _head(status, f"Content-Length: {len(body)}", *headers) + body


def _chunked(*headers: str) -> bytes:
    return _head(200, "Transfer-Encoding: chunked", *headers)


REPLIES = {
    "plain": _whole(200, b"hello", TEXT),
    "empty": _whole(200, b""),
    "json": _whole(200, DOCUMENT, JSON, 'ETag: "v1"', "Accept-Ranges: bytes"),
    "small-json": _whole(200, DOCUMENT[:999], JSON),
    "threshold-json": _whole(200, DOCUMENT[:1000], JSON),
    "html": _whole(200, DOCUMENT, "Content-Type: text/html; charset=utf-8"),
    "css": _whole(200, DOCUMENT, "Content-Type: text/css"),
    "image": _whole(200, bytes(range(256)) * 4096, "Content-Type: image/png"),
    "encoded": _whole(200, gzip.compress(DOCUMENT, mtime=0), JSON, "Content-Encoding: gzip"),
    "no-transform": _whole(200, DOCUMENT, JSON, "Cache-Control: no-transform"),
    "partial": _whole(206, DOCUMENT[:2000], JSON, f"Content-Range: bytes 0-1999/{len(DOCUMENT)}"),
    "cookies": _whole(200, b"", "Set-Cookie: a=1; Path=/", "Set-Cookie: b=2; Path=/", "X-Name: caf\xe9"),
    "large-head": _whole(200, b"", "Set-Cookie: token=" + "t" * 20_000),
    "own-cors": _whole(200, b"", "Access-Control-Allow-Origin: https://ui.example.com", "Vary: Origin"),
    "hop-by-hop": _whole(200, b"", "Connection: X-Hop", "X-Hop: 1", "Keep-Alive: timeout=5"),
    "accel": _whole(200, b"", "X-Accel-Buffering: no"),
    "early-hints": _head(103, "Link: </app.css>; rel=preload") + _whole(200, b"hello", TEXT),
    "chunked": _chunked(JSON) + chunk(DOCUMENT[:3000]) + chunk(DOCUMENT[3000:]) + chunk(b""),
    "events": _chunked("Content-Type: text/event-stream") + chunk(b"data: 1\n\n" * 200) + chunk(b""),
    "204": _head(204),
    "304": _head(304, 'ETag: "v1"'),
    "401": _whole(401, b"who?", TEXT, 'WWW-Authenticate: Bearer realm="runtime"'),
    **{str(status): _whole(status, DOCUMENT, JSON) for status in (201, 404, 500, 502, 503)},
}
# What a service answers when it is asked whether a request may pass.
VERDICTS = {
    "user": _whole(200, b"", "X-User: alice", "Set-Cookie: session=renewed"),
    "403": _whole(403, b"no", TEXT),
}
# After these, the recorder closes the connection.
LAST_REPLIES = {
    "until-close": _head(200, TEXT, "Connection: close") + DOCUMENT,
    "cut-short": _whole(200, DOCUMENT, "Content-Type: image/png")[:-100],
    "cut-short-chunked": _chunked("Content-Type: image/png") + chunk(DOCUMENT),
    "hang-up": b"",
}


class Recorder:
    """Serves HTTP/1.1, with a thread for each connection."""

    def __init__(self, service: str, address: tuple[str, int], journal: Journal, tls: ssl.SSLContext) -> None:
        self.service, self.journal, self.tls = service, journal, tls
        self.connections: list[socket.socket] = []
        self.listener = socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
        self.acceptor = threading.Thread(target=self._accept, daemon=True)
        self.acceptor.start()

    def stop(self) -> None:
        """From now on connections are refused, as by a Service without a ready pod."""
        self.listener.shutdown(socket.SHUT_RDWR)
        self.acceptor.join()
        self.listener.close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection = self.listener.accept()[0]
                self.connections.append(connection)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        """One port takes both TLS and plain HTTP, so that any file can be served. The record says which it was."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.enter_context(connection).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            service = self.service
            if connection.recv(1, socket.MSG_PEEK) == b"\x16":
                connection = stack.enter_context(self.tls.wrap_socket(connection.dup(), server_side=True))
                service += " over TLS"
            reader = stack.enter_context(connection.makefile("rb"))
            while request := _read_request(service, reader):
                if request.target != "*":  # The router's drain check is no client's request.
                    self.journal.requests.append(request)
                for data in self._answer(request, reader):
                    if data is None:
                        return
                    connection.sendall(data)

    def _answer(self, request: Received, reader: io.BufferedReader) -> Iterator[bytes | None]:
        """The pieces of the reply. `None` closes the connection."""
        headers = dict(request.headers)
        name, _, argument = headers.get("x-reply", "plain").partition(" ")
        if headers.get("upgrade", "").lower() == "websocket" and "upgrade" in headers.get("connection", "").lower():
            yield _accept_websocket(headers["sec-websocket-key"])
            yield from iter(reader.read1, b"")
            yield None
        elif name == "stream":
            yield _chunked(f"Content-Type: {argument}") + chunk(LINES[0])
            for line in LINES[1:]:
                yield chunk(line) if self.journal.proceed.acquire(timeout=30) else None
            yield chunk(b"")
        elif name == "silence":
            reader.read()
        elif name == "redirect":
            scheme = "https" if request.service.endswith("TLS") else "http"
            yield _whole(302, b"", "Location: " + argument.replace("SELF", f"{scheme}://{headers['host']}"))
        elif name in LAST_REPLIES:
            yield from [LAST_REPLIES[name], None]
        else:
            head, gap, body = (REPLIES | VERDICTS)[name].partition(b"\r\n\r\n")
            yield head + gap + (b"" if request.method == "HEAD" else body)


def _accept_websocket(key: str) -> bytes:
    proof = base64.b64encode(hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()).decode()
    return _head(101, "Connection: Upgrade", "Upgrade: websocket", f"Sec-WebSocket-Accept: {proof}")


def _read_request(service: str, reader: io.BufferedReader) -> Received | None:
    line = reader.readline().decode("latin-1")
    if not line:
        return None
    method, target = line.rsplit(" ", 1)[0].split(" ", 1)
    headers = http.client.parse_headers(reader)
    if headers["transfer-encoding"] == "chunked":
        body = b""
        while size := int(reader.readline() or b"0", 16):
            body += reader.read(size + 2)[:-2]
        http.client.parse_headers(reader)
    else:
        body = reader.read(int(headers["content-length"] or 0))
    return Received(service, method, target, [(name.lower(), value) for name, value in headers.items()], body)
