"""Steady numbered requests, with WebSockets and event streams open beside them, and the count of what went wrong.

The clients are http.client's because it never sends a request again, which would hide a failure.
"""

import collections
import contextlib
import http.client
import itertools
import socket
import ssl
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from websockets.sync.client import connect

from harness.counting import EVENT_INTERVAL, Delivery
from harness.process import wait_for
from harness.websocket import websocket_tls

PATIENCE = 30
STREAMS_OF_EACH_KIND = 2
numbers = itertools.count()


@dataclass(frozen=True)
class Sent:
    number: int
    method: str
    time: float
    seconds: float
    error: str | None


@dataclass(frozen=True)
class Tally:
    sent: list[Sent]
    failed: list[Sent]
    lost: list[Sent]
    twice: list[Sent]
    stream_messages: int
    cut_streams: list[str]

    def __str__(self) -> str:
        def by_method(requests: list[Sent]) -> str:
            counts = collections.Counter(request.method for request in requests)
            return ", ".join(f"{count} {method}" for method, count in sorted(counts.items())) or "0"

        streams = f"; {self.stream_messages} stream messages, {len(self.cut_streams)} streams cut"
        return (
            f"sent {by_method(self.sent)}; failed {by_method(self.failed)}; lost {by_method(self.lost)}; "
            f"twice {by_method(self.twice)}; median {self.median * 1000:.0f} ms, slowest {self.slowest * 1000:.0f} ms"
            f"{streams if self.stream_messages or self.cut_streams else ''}"
        )

    @property
    def median(self) -> float:
        return statistics.median(request.seconds for request in self.sent)

    @property
    def slowest(self) -> float:
        return max(request.seconds for request in self.sent)

    def assert_flawless(self) -> None:
        flaws = self.failed + self.lost + self.twice + self.cut_streams
        assert not flaws, f"{self}: {flaws[:5]}"


def tally(
    title: str, sent: Sequence[Sent], arrivals: Iterable[int], stream_messages: int = 0, cut_streams: Sequence[str] = ()
) -> Tally:
    """Compares what was sent with the numbers that the upstreams got, and prints the counts."""
    times = collections.Counter(arrivals)
    result = Tally(
        sent=list(sent),
        failed=[request for request in sent if request.error],
        lost=[request for request in sent if times[request.number] == 0],
        twice=[request for request in sent if times[request.number] > 1],
        stream_messages=stream_messages,
        cut_streams=list(cut_streams),
    )
    print(f"\n{title}: {result}")
    return result


def numbered(method: str, attempt: Callable[[int], str | None]) -> Sent:
    """Gives `attempt` the next number, and times it. It returns what went wrong, if anything."""
    number, started = next(numbers), time.monotonic()
    error = attempt(number)
    return Sent(number, method, started, time.monotonic() - started, error)


def send_numbered(connection: http.client.HTTPConnection, method: str, prefix: str, query: str = "") -> Sent:
    """A PUT has no body, so that it looks as easy to repeat as a GET. After a failure the connection is opened anew."""

    def attempt(number: int) -> str | None:
        body = b" payload %d" % number * 50 if method == "POST" else b""
        try:
            connection.request(method, f"{prefix}/{number}{query}", body or None)
            response = connection.getresponse()
            reply = response.read()
        except (OSError, http.client.HTTPException) as error:
            return repr(error)
        return None if (response.status, reply) == (200, b"%d" % number + body) else f"{response.status} {reply[:99]!r}"

    request = numbered(method, attempt)
    if request.error:
        connection.close()
    return request


class Load:
    """Runs from the start of its `with` block to the end. Each sender waits `pause` seconds between its requests."""

    def __init__(
        self,
        deliveries: list[Delivery],
        prefix: str = "/app",
        *,
        address: tuple[str, int] = ("127.0.0.1", 8080),
        tls: ssl.SSLContext | None = None,
        senders: int = 4,
        pause: float = 0.05,
        methods: Sequence[str] = ("GET", "POST"),
    ) -> None:
        self.deliveries, self.prefix, self.address, self.tls = deliveries, prefix, address, tls
        self.pause, self.methods = pause, itertools.cycle(methods)
        self.sent: list[Sent] = []
        self.stream_messages = [0] * 2 * STREAMS_OF_EACH_KIND
        self.cut_streams: list[str] = []
        self.sending = [threading.Lock() for _ in range(senders)]
        self.stopping, self.streams_ending = threading.Event(), threading.Event()
        self.threads = [threading.Thread(target=self.send, args=[lock], daemon=True) for lock in self.sending]
        for stream in enumerate([self.websocket, self.event_stream] * STREAMS_OF_EACH_KIND):
            self.threads.append(threading.Thread(target=self.follow, args=stream, daemon=True))

    def __enter__(self) -> Self:
        for thread in self.threads:
            thread.start()
        with contextlib.ExitStack() as on_error:
            on_error.callback(self.stop)
            self.wait_for_requests(20)
            self.wait_for_streams()
            on_error.pop_all()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """A fault may show late, so the load goes on for a little longer."""
        try:
            if not error:
                self.wait_for_requests(20)
                self.end_streams()
        finally:
            self.stop()

    def stop(self) -> None:
        self.stopping.set()
        self.streams_ending.set()
        for thread in self.threads:
            thread.join()

    def wait_for_requests(self, count: int) -> None:
        goal = len(self.sent) + count
        wait_for(lambda: len(self.sent) >= goal, f"{count} more requests", 2 * PATIENCE)

    def wait_for_streams(self) -> None:
        goals = [count + 2 for count in self.stream_messages]
        wait_for(lambda: self.cut_streams or all(map(int.__ge__, self.stream_messages, goals)), "stream messages")

    def end_streams(self) -> None:
        """Closes the streams from the client's side, once each has shown that it is still alive."""
        if not self.streams_ending.is_set():
            self.wait_for_streams()
            self.streams_ending.set()

    @contextlib.contextmanager
    def between_requests(self) -> Iterator[None]:
        """No request is under way in this block. No proxy can save a POST that is inside an upstream as that dies."""
        with contextlib.ExitStack() as locks:
            for lock in self.sending:
                locks.enter_context(lock)
            yield

    def tally(self, title: str) -> Tally:
        arrivals = [delivery.number for delivery in self.deliveries]
        return tally(title, self.sent, arrivals, sum(self.stream_messages), self.cut_streams)

    def connection(self) -> http.client.HTTPConnection:
        if self.tls:
            return http.client.HTTPSConnection(*self.address, timeout=PATIENCE, context=self.tls)
        return http.client.HTTPConnection(*self.address, timeout=PATIENCE)

    def send(self, lock: threading.Lock) -> None:
        with contextlib.closing(self.connection()) as connection:
            while not self.stopping.wait(self.pause):
                with lock:
                    request = send_numbered(connection, next(self.methods), self.prefix)
                    self.sent.append(request)
                # New connections must work as well as old ones.
                if request.number % 11 == 0:
                    connection.close()

    def follow(self, index: int, stream: Callable[[], Iterator[str]]) -> None:
        try:
            for expected, message in enumerate(stream()):
                assert message == str(expected), f"message {expected} was {message!r}"
                self.stream_messages[index] += 1
                if self.streams_ending.is_set():
                    return
        except Exception as error:
            self.cut_streams.append(f"{stream.__name__}: {error!r}")

    def websocket(self) -> Iterator[str]:
        url = f"{'wss' if self.tls else 'ws'}://{self.address[0]}/streams/websocket"
        with connect(url, sock=socket.create_connection(self.address), ssl=websocket_tls(self.tls)) as websocket:
            for number in itertools.count():
                websocket.send(str(number))
                yield str(websocket.recv(PATIENCE))
                time.sleep(EVENT_INTERVAL)

    def event_stream(self) -> Iterator[str]:
        with contextlib.closing(self.connection()) as connection:
            connection.request("GET", "/streams/events")
            with connection.getresponse() as response:
                while True:
                    yield (response.readline() + response.readline()).decode().removeprefix("data: ").strip()
