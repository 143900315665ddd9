"""Ways to send numbered requests to a proxy's port on loopback: one, or many at once."""

import contextlib
import http.client
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc

from harness.numbered_load import PATIENCE, Sent, numbered, send_numbered

# It sends one numbered request each time that it is called.
type Send = Callable[[], Sent]


def connection_to(port: int) -> contextlib.closing[http.client.HTTPConnection]:
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE))


@contextlib.contextmanager
def sender(port: int, method: str, prefix: str = "/app-proxy", query: str = "") -> Iterator[Send]:
    """A client with a connection of its own. Besides HTTP's methods there is `gRPC`."""
    if method == "gRPC":
        options = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0), ("grpc.use_local_subchannel_pool", 1)]
        with grpc.insecure_channel(f"127.0.0.1:{port}", options=options) as channel:
            yield lambda: numbered(method, lambda number: _call(channel, f"{prefix}/{number}"))
    else:
        with connection_to(port) as connection:
            yield lambda: send_numbered(connection, method, prefix, query)


def _call(channel: grpc.Channel, path: str) -> str | None:
    try:
        reply = channel.unary_unary(path)(path.encode(), timeout=PATIENCE)
    except grpc.RpcError as error:
        return f"{error.code().name} {error.details()}"
    return None if reply == path.encode() else repr(reply)


def send_one(port: int, method: str, prefix: str = "/app-proxy", query: str = "") -> Sent:
    with sender(port, method, prefix, query) as send:
        return send()


def in_parallel(count: int, client: Callable[[int], list[Sent]]) -> list[Sent]:
    """All that `count` clients sent. Each is told its index."""
    with ThreadPoolExecutor(count) as threads:
        return list(itertools.chain.from_iterable(threads.map(client, range(count))))


def send_many(port: int, method: str, *, clients: int, each: int, query: str = "") -> list[Sent]:
    """Each client sends its requests one after the other, and stops at a failure, which may have taken long."""

    def client(_: int) -> list[Sent]:
        sent: list[Sent] = []
        with sender(port, method, query=query) as send:
            while len(sent) < each and not (sent and sent[-1].error):
                sent.append(send())
        return sent

    return in_parallel(clients, client)
