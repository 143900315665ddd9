"""Whatever the router forwards, real servers see exactly the requests that it saw, and that the client meant."""

import contextlib
import random
import re
import socket
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from urllib.parse import quote

import pytest
from harness import byte_streams, http_servers
from harness.counting import PORT
from harness.http_servers import Seen
from harness.process import wait_for
from harness.router import Router

STREAMS = 800


def exchange(pieces):
    """The names in the replies, in order."""
    received = b""
    with socket.create_connection(("127.0.0.1", 8080), timeout=20) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # The router may close at a request that it refuses, while the rest is still being sent.
        with contextlib.suppress(ConnectionError):
            for piece in pieces:
                client.sendall(piece)
                time.sleep(0.001)
        with contextlib.suppress(ConnectionError):
            while data := client.recv(65536):
                received += data
    return re.findall(r"n\d+-\d+z", received.decode("latin-1"))


def escaped(target):
    """The router may escape what a URL cannot hold."""
    return quote(target, safe="/?=%:")


@pytest.mark.parametrize("server", ["go", "node", "nginx", "python"])
def test_upstreams_see_the_requests_that_the_router_saw(tmp_path, server):
    generator = random.Random(server)
    streams = [byte_streams.stream(generator, str(number)) for number in range(STREAMS)]
    sent = {request.name: request for stream in streams for request in stream}
    config = tmp_path / "router.yaml"
    config.write_text(f"{{workers: 1, routes: [{{name: all, prefix: /, upstream: 'http://127.0.0.1:{PORT}'}}]}}")

    with (
        getattr(http_servers, server)(tmp_path) as journal,
        Router("serve", "--config", config, log=tmp_path / "router.log") as router,
    ):
        with ThreadPoolExecutor(8) as clients:
            answered = list(clients.map(exchange, [byte_streams.pieces(generator, stream) for stream in streams]))
        # Both logs are written in order, so they are complete once they have this request.
        assert exchange([b"GET /n0-99z HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"]) == ["n0-99z"]
        wait_for(lambda: "n0-99z" in router.output() and journal()[-1].target == "/n0-99z", "the logs")
        logged = [line for line in router.json_lines() if "status" in line and line.get("path") != "/n0-99z"]
        # No client sends OPTIONS, so those are the router's drain check.
        seen = [
            request._replace(target=escaped(request.target))
            for request in journal()[:-1]
            if request.method != "OPTIONS"
        ]

    def wire_of(target):
        request = sent.get(target[1:].partition("?")[0])
        return request and request.wire[:600]

    for request in seen:
        meant = sent.get(request.name)
        assert meant and meant.body is not None, f"{request} should not have arrived: {wire_of(request.target)}"
        assert request == Seen(meant.method, escaped(meant.target), meant.name, "", zlib.crc32(meant.body)), meant.wire[
            :600
        ]
    assert max(Counter(seen).values()) == 1

    for line in logged:
        assert byte_streams.SMUGGLED not in line.get("path", ""), line
        is_own_refusal = line.get("failed") == "client"
        assert line["status"] == 200 or is_own_refusal, f"{line}: {wire_of(line['path'])}"
    forwarded = Counter((line["method"], escaped(line["path"])) for line in logged if line["status"] == 200)
    assert forwarded == Counter((request.method, request.target) for request in seen)

    arrived = {request.name for request in seen}
    for stream, names in zip(streams, answered, strict=True):
        assert names == [request.name for request in stream if request.name in arrived], stream
        for request in takewhile(lambda request: not request.is_doubtful, stream):
            assert request.name in arrived, f"a valid request was lost: {request.wire[:600]}"
