"""Sends real traffic through one binary: TLS on both sides, compression, a download, an upload and the spool.

    python3 scripts/smoke.py [EMULATOR] BINARY

It is for the systems that the tests do not run on, so it needs only Python's own library and `openssl`.
"""

import contextlib
import gzip
import hashlib
import http.client
import http.server
import json
import random
import socket
import socketserver
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

LOOPBACK = "127.0.0.1"
DOWNLOAD = random.Random(1).randbytes(32 << 20)
DOCUMENT = json.dumps([{"name": f"workflow-{number}"} for number in range(5000)]).encode()
PATIENCE_SECONDS = 60


class Upstream(http.server.BaseHTTPRequestHandler):
    """Serves the two bodies above, and answers a POST with the digest of what it got."""

    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        if self.path.endswith("/download"):
            self.reply("application/octet-stream", DOWNLOAD)
        else:
            self.reply("application/json", DOCUMENT)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        assert isinstance(self.server, Server)
        self.server.posts.append(body)
        self.reply("application/octet-stream", hashlib.sha256(body).digest())

    def reply(self, content_type: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port: int, tls: ssl.SSLContext | None = None) -> None:
        super().__init__((LOOPBACK, port), Upstream)
        self.posts: list[bytes] = []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if condition():
                return
        time.sleep(0.1)
    sys.exit(f"FAILED: waited {PATIENCE_SECONDS} s for {what}")


def check(what: str, holds: bool) -> None:
    if not holds:
        sys.exit(f"FAILED: {what}")
    print(f"ok: {what}", flush=True)


def make_certificate(folder: Path) -> tuple[str, str]:
    """A certificate for loopback that is its own authority, and its key."""
    certificate, key, settings = str(folder / "tls.crt"), str(folder / "tls.key"), folder / "openssl.cnf"
    # The system's own settings would mark it as an authority, which rustls refuses for a server.
    settings.write_text(
        "[req]\nprompt = no\ndistinguished_name = name\nx509_extensions = extensions\n"
        f"[name]\nCN = smoke\n[extensions]\nsubjectAltName = IP:{LOOPBACK}\n"
    )
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-sha256", "-nodes", "-config", str(settings)]
    subprocess.run([*request, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


class Client:
    def __init__(self, port: int, tls: ssl.SSLContext | None = None) -> None:
        self.port = port
        self.tls = tls

    def send(self, path: str, body: bytes | None = None, encoding: str = "identity") -> tuple[int, bytes]:
        connection = (
            http.client.HTTPSConnection(LOOPBACK, self.port, timeout=PATIENCE_SECONDS, context=self.tls)
            if self.tls
            else http.client.HTTPConnection(LOOPBACK, self.port, timeout=PATIENCE_SECONDS)
        )
        with contextlib.closing(connection):
            connection.request("POST" if body else "GET", path, body, {"Accept-Encoding": encoding})
            reply = connection.getresponse()
            return reply.status, reply.read()


@contextlib.contextmanager
def serving(command: list[str], client: Client) -> Iterator[None]:
    """Runs the router, and kills it at the end, so that what it leaves on disk is what a crash would."""
    with subprocess.Popen(command) as router:
        try:
            wait_for(lambda: router.poll() is not None or client.send("/readyz")[0] == 200, "the router")
            check("the router starts", router.poll() is None)
            yield
        finally:
            router.kill()


def check_traffic(client: Client, route: str, what: str) -> None:
    check(f"{what}: a document", client.send(f"{route}/document") == (200, DOCUMENT))
    status, body = client.send(f"{route}/document", encoding="gzip")
    check(f"{what}: gzip", status == 200 and gzip.decompress(body) == DOCUMENT)
    # Python's library reads zstd only from 3.14 on, so this looks at the frame's magic number.
    status, body = client.send(f"{route}/document", encoding="zstd")
    check(f"{what}: zstd", status == 200 and body.startswith(b"\x28\xb5\x2f\xfd") and len(body) < len(DOCUMENT))
    check(f"{what}: a download of 32 MiB", client.send(f"{route}/download") == (200, DOWNLOAD))
    check(f"{what}: an upload of 32 MiB", client.send(route, DOWNLOAD) == (200, hashlib.sha256(DOWNLOAD).digest()))


def main(router: list[str], folder: Path) -> None:
    certificate, key = make_certificate(folder)
    server_tls, client_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    server_tls.load_cert_chain(certificate, key)
    client_tls.load_verify_locations(certificate)

    plain_port, tls_port, plain_upstream, tls_upstream, source_port = free_ports(5)
    Server(plain_upstream)
    Server(tls_upstream, server_tls)
    config = {
        "listen": [
            f"{LOOPBACK}:{plain_port}",
            {"address": f"{LOOPBACK}:{tls_port}", "tls": {"certificates": [{"cert": certificate, "key": key}]}},
        ],
        "log": {"access": "off"},
        "routes": [
            {"name": "plain", "prefix": "/plain", "upstream": f"http://{LOOPBACK}:{plain_upstream}"},
            {
                "name": "tls",
                "prefix": "/tls",
                "upstream": f"https://{LOOPBACK}:{tls_upstream}",
                "tls": {"ca": certificate},
            },
            {"name": "events", "prefix": "/webhooks", "upstream": f"http://{LOOPBACK}:{source_port}"},
        ],
    }
    (folder / "router.yaml").write_text(json.dumps(config))
    command = [*router, "serve", "--config", str(folder / "router.yaml"), "--spool", str(folder / "spool")]

    client = Client(plain_port)
    with serving(command, client):
        check_traffic(client, "/plain", "plain")
        check_traffic(Client(tls_port, client_tls), "/tls", "TLS on both sides")
        check("a webhook for a source that is down is stored", client.send("/webhooks", DOCUMENT)[0] == 202)

    source = Server(source_port)
    with serving(command, client):
        wait_for(lambda: source.posts, "the stored webhook")
        check("the next router delivers it", source.posts == [DOCUMENT])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main([*sys.argv[1:-1], str(Path(sys.argv[-1]).resolve())], Path(scratch))
