"""Load generators for what wrk and h2load cannot do: `python -m side_by_side.clients NAME PORT PATH SECONDS`.

Each is a process of its own, so that it can be paused, and prints its outcome as JSON when its time is up.
"""

import contextlib
import http.client
import itertools
import json
import re
import selectors
import socket
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict

from side_by_side.traffic import BROWSER, GITHUB, PATIENCE_SECONDS, WEBHOOK_BYTES, WEBSOCKET, Outcome

#: From the port, the path to ask for and the seconds to run.
type Client = Callable[[int, str, float], Outcome]


def _connect(port: int) -> socket.socket:
    return socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_SECONDS)


def _request(path: str, headers: str = "") -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()


def _read_until(client: socket.socket, marker: bytes) -> bytes:
    data = b""
    while marker not in data:
        if not (more := client.recv(65536)):
            raise ConnectionError(f"closed after {data[:200]!r}")
        data += more
    return data


@contextlib.contextmanager
def opened(port: int, count: int, path: str, headers: str = "") -> Iterator[list[socket.socket]]:
    """Connections that have each sent a request, and got the head of a good reply."""
    with contextlib.ExitStack() as stack:
        clients = []
        for _ in range(count):
            client = stack.enter_context(_connect(port))
            client.sendall(_request(path, headers))
            if (status := _read_until(client, b"\r\n\r\n")[9:12]) not in (b"200", b"101"):
                raise ConnectionError(f"status {status!r}")
            clients.append(client)
        yield clients


def handshakes(port: int, path: str, seconds: float) -> Outcome:
    """Full TLS 1.3 handshakes, with the one key exchange that every contender has, and a request on each."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_ecdh_curve("X25519")
    outcome, deadline = Outcome(0), time.monotonic() + seconds
    while time.monotonic() < deadline:
        plain = _connect(port)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with context.wrap_socket(plain, server_hostname="localhost") as client:
            client.sendall(_request(path, "Connection: close\r\n"))
            reply = b"".join(iter(lambda: client.recv(65536), b""))
        outcome.done += 1
        outcome.failed += reply[9:12] != b"200"
        outcome.received += len(reply)
    return outcome


def websocket_messages(port: int, path: str, seconds: float) -> Outcome:
    """Messages of 100 bytes, each echoed before the next is sent on its connection."""
    frame, echo_size = b"\x82" + bytes([0x80 | 100]) + bytes(104), 102
    outcome, deadline = Outcome(0), time.monotonic() + seconds
    with opened(port, 64, path, WEBSOCKET) as clients:
        while time.monotonic() < deadline:
            for client in clients:
                client.send(frame)
            for client in clients:
                outcome.failed += len(client.recv(echo_size)) != echo_size
            outcome.done += len(clients)
    outcome.received = outcome.done * echo_size
    return outcome


def events(port: int, path: str, seconds: float) -> Outcome:
    """The time from the stand-in making an event to its arrival, on 20 streams."""
    latencies: list[float] = []
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as streams:
        for _stream in range(20):
            client = stack.enter_context(_connect(port))
            client.sendall(_request(path, "Accept: text/event-stream\r\n"))
            streams.register(client, selectors.EVENT_READ, client)
            time.sleep(0.003)
        started = time.time()
        while time.time() < started + seconds:
            for key, _mask in streams.select(0.1):
                data, now = key.data.recv(65536), time.time()
                sent = [float(stamp) / 1000 for stamp in re.findall(rb'"sentMs":([\d.]+)}', data)]
                latencies += [(now - stamp) * 1e6 for stamp in sent if stamp > started]
    return Outcome(len(latencies), latencies=latencies)


def paced_webhooks(port: int, path: str, seconds: float) -> Outcome:
    """200 POSTs a second, over four connections."""
    body = b"x" * WEBHOOK_BYTES
    return _paced(port, seconds, 4, 1 / 200, lambda connection: connection.request("POST", path, body, GITHUB))


def sparse_gets(port: int, path: str, seconds: float) -> Outcome:
    """A browser's GET every 4 ms, on one connection. The proxy sleeps in between, and its caches cool."""
    return _paced(port, seconds, 1, 0.004, lambda connection: connection.request("GET", path, headers=BROWSER))


def _paced(
    port: int, seconds: float, count: int, interval: float, send: Callable[[http.client.HTTPConnection], None]
) -> Outcome:
    """Sends on `count` connections in turn. Unlike h2load, it does not make up for a pause with a burst."""
    connections = [http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS) for _ in range(count)]
    outcome, due = Outcome(0), time.monotonic()
    deadline = due + seconds
    for connection in itertools.cycle(connections):
        if due >= deadline:
            break
        send(connection)
        reply = connection.getresponse()
        outcome.received += len(reply.read())
        outcome.done += 1
        outcome.failed += reply.status != 200
        now = time.monotonic()
        due = max(due + interval, now)
        time.sleep(due - now)
    return outcome


if __name__ == "__main__":
    name, port, path, seconds = sys.argv[1:]
    client: Client = globals()[name]
    print(json.dumps(asdict(client(int(port), path, float(seconds)))))
