"""The clients that a flood must not harm: probes, small webhooks, and requests that were already running."""

import contextlib
import http.client
import itertools
import threading
import time
from collections.abc import Iterator

from harness.counting import EVENT_INTERVAL, JSON_BLOCK, Delivery
from harness.fault_rig import WEBHOOKS
from harness.numbered_load import Load, Sent, numbered, send_numbered


class Bystanders(Load):
    """Adds probes and a download to the webhooks, WebSockets and event streams of a `Load`.

    Like the kubelet and GitHub, it opens a connection for each request. A kept one would rightly be closed as idle.
    """

    def __init__(self, deliveries: list[Delivery]) -> None:
        super().__init__(deliveries, WEBHOOKS, senders=2, pause=0.02)
        self.probes: list[Sent] = []
        download = (len(self.stream_messages), self.download)
        self.stream_messages.append(0)
        self.threads.append(threading.Thread(target=self.follow, args=download, daemon=True))
        self.threads.append(threading.Thread(target=self.probe, daemon=True))

    def send(self, lock: threading.Lock) -> None:
        while not self.stopping.wait(self.pause):
            with lock, contextlib.closing(self.connection()) as connection:
                self.sent.append(send_numbered(connection, "POST", self.prefix))

    def probe(self) -> None:
        while not self.stopping.wait(self.pause):
            self.probes.append(numbered("GET", self.ask_for_health))

    def ask_for_health(self, _: int) -> str | None:
        with contextlib.closing(self.connection()) as connection:
            try:
                connection.request("GET", "/healthz")
                status = connection.getresponse().status
            except (OSError, http.client.HTTPException) as error:
                return repr(error)
        return None if status == 200 else str(status)

    def download(self) -> Iterator[str]:
        """It reads about 1 MB a second. The upstream is faster, so the router always has bytes waiting for it."""
        with contextlib.closing(self.connection()) as connection:
            connection.request("GET", "/streams/endless")
            with connection.getresponse() as response:
                for number in itertools.count():
                    assert response.read(len(JSON_BLOCK)) == JSON_BLOCK
                    yield str(number)
                    time.sleep(EVENT_INTERVAL)
