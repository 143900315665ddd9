"""An upstream that wrongly sends a body where HTTP allows none. No HTTP library would, so it writes its own bytes."""

import contextlib
import http.client
import socketserver
import threading
import time
from collections.abc import Iterator

STRAY = b"HTTP/1.1 200 OK\r\nContent-Length: 20\r\n\r\nanother user's reply"
# The methods whose reply is followed by STRAY, and the status of that reply.
STATUSES = {"HEAD": 200, "DELETE": 204}


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            while line := self.rfile.readline():
                http.client.parse_headers(self.rfile)
                method, target, _ = line.decode().split()
                if method in STATUSES:
                    self.reply(STATUSES[method], STRAY, pause=0.005)
                else:
                    self.reply(200, target.rpartition("/")[2].encode(), pause=0)

    def reply(self, status: int, body: bytes, pause: float) -> None:
        self.wfile.write(b"HTTP/1.1 %d Fine\r\nContent-Length: %d\r\n\r\n" % (status, len(body)))
        time.sleep(pause)
        self.wfile.write(body)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


@contextlib.contextmanager
def serving(address: str, port: int) -> Iterator[None]:
    """A numbered GET is answered correctly."""
    with _Server((address, port), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
