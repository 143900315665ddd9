"""Four real HTTP/1 servers. Each answers with the last segment of the path, and records the whole requests."""

import contextlib
import http.server
import threading
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from harness.counting import PORT
from harness.go_programs import GoUpstream
from harness.nginx import Nginx
from harness.process import Process

ADDRESS = "127.0.0.1"


class Seen(NamedTuple):
    method: str
    target: str
    #: The values of the headers `X-Name` and `Smuggled`.
    name: str
    smuggled: str
    body_crc: int


type Journal = Callable[[], list[Seen]]

NODE = """
require("node:http").createServer((request, reply) => {
  const pieces = [], { method, url, headers } = request;
  request.on("data", (piece) => pieces.push(piece)).on("end", () => {
    const line = { method, url, name: headers["x-name"] ?? "", smuggled: headers.smuggled ?? "" };
    console.log(JSON.stringify({ ...line, body: Buffer.concat(pieces).toString() }));
    reply.end(url.split("?")[0]);
  });
}).listen(Number(process.argv[1]), process.argv[2]);
"""
# nginx reads a body only to pass it on, so it passes it to itself.
NGINX = f"""
log_format seen escape=json '{{"status": $status, "method": "$request_method", "url": "$request_uri", '
    '"name": "$http_x_name", "smuggled": "$http_smuggled", "body": "$request_body"}}';
client_body_buffer_size 1m;
client_body_in_single_buffer on;
server {{
    listen {ADDRESS}:{PORT};
    access_log /dev/stdout seen;
    location / {{ proxy_pass http://{ADDRESS}:{PORT + 1}; proxy_pass_request_headers off; }}
}}
server {{ listen {ADDRESS}:{PORT + 1}; access_log off; return 200 $uri; }}
"""


@contextlib.contextmanager
def go(folder: Path) -> Iterator[Journal]:
    with GoUpstream(ADDRESS, folder / "go.log") as server:
        yield lambda: [
            Seen(
                line["method"],
                line["target"],
                ",".join(line["header"].get("X-Name", [])),
                ",".join(line["header"].get("Smuggled", [])),
                line["bodyCrc"],
            )
            for line in server.received()
            if line["isWhole"]
        ]


def _journal_of(server: Process) -> Journal:
    return lambda: [
        Seen(line["method"], line["url"], line["name"], line["smuggled"], zlib.crc32(line["body"].encode()))
        for line in server.json_lines()
        if line.get("status", 200) == 200
    ]


@contextlib.contextmanager
def node(folder: Path) -> Iterator[Journal]:
    with Process(["node", "-e", NODE, str(PORT), ADDRESS], folder / "node.log") as server:
        yield _journal_of(server.wait_for_port(PORT))


@contextlib.contextmanager
def nginx(folder: Path) -> Iterator[Journal]:
    (folder / "upstream.conf").write_text(NGINX)
    with Nginx(folder / "upstream.conf", folder / "nginx", port=PORT) as server:
        yield _journal_of(server)


class _PythonServer(http.server.ThreadingHTTPServer):
    request_queue_size = 128
    seen: list[Seen]


class _PythonHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _PythonServer

    def answer(self) -> None:
        try:
            body = self.read_body()
        except (ValueError, ConnectionError):
            self.close_connection = True
            return
        name, smuggled = self.headers.get("X-Name", ""), self.headers.get("Smuggled", "")
        self.server.seen.append(Seen(self.command, self.path, name, smuggled, zlib.crc32(body)))
        text = self.path.partition("?")[0].encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = answer

    def read_body(self) -> bytes:
        """http.server leaves framing to its handlers. A body that breaks off raises ValueError."""
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.read_exactly(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.read_exactly(size + 2)[:-2]
        while self.rfile.readline().strip():
            pass
        return body

    def read_exactly(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) < size:
            raise ValueError("the body broke off")
        return data


@contextlib.contextmanager
def python(_folder: Path) -> Iterator[Journal]:
    with _PythonServer((ADDRESS, PORT), _PythonHandler) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.seen.copy
        finally:
            server.shutdown()
