"""Crowds of costly clients must neither exhaust the router's memory nor shut anyone else out."""

import collections
import contextlib
import http.client
import re
import resource
import socket
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard
from harness.counting import JSON_BLOCK
from harness.fault_rig import WEBHOOKS
from harness.memory_cap import memory_cap
from harness.numbered_load import Load

ROUTER = ("127.0.0.1", 8080)
SLOW_ROUNDS = 10
DECOMPRESSORS = {
    "gzip": lambda: zlib.decompressobj(wbits=31).decompress,
    "zstd": lambda: zstandard.ZstdDecompressor().decompressobj().decompress,
    None: lambda: bytes,
}


@pytest.fixture
def bystanders(rig):
    """A context in which webhooks flow. At its end, all must have been served, in little memory."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    router = rig.router(launcher=rig.enter_context(memory_cap()))

    @contextlib.contextmanager
    def beside(crowd):
        with Load(rig.deliveries, WEBHOOKS) as load:
            yield
        peak = router.resident_mib("VmHWM")
        tally = load.tally(f"{crowd}, peak {peak:.0f} MiB")
        tally.assert_flawless()
        assert peak < 128

    return beside


def join(rig, count, request):
    clients = [rig.enter_context(socket.create_connection(ROUTER, timeout=30)) for _ in range(count)]
    for client in clients:
        client.sendall(request)
    return clients


def reply_to(client):
    reply = http.client.HTTPResponse(client)
    reply.begin()
    assert reply.status == 200
    return reply


def test_1000_clients_send_slowly(rig, bystanders):
    """Half of the time goes to their heads, and half to their bodies."""
    padding, piece = b"X-Padding: " + b"x" * 1000 + b"\r\n", bytes(10_000)
    half = SLOW_ROUNDS // 2
    with bystanders("1,000 slow senders"):
        clients = join(rig, 1000, b"POST /app/size HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n" % (half * len(piece)))
        for part in [padding] * half + [b"\r\n"] + [piece] * half:
            time.sleep(0.2)
            for client in clients:
                client.sendall(part)
        assert {int(reply_to(client).read()) for client in clients} == {half * len(piece)}


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_1000_compressed_watches(rig, bystanders, encoding):
    request = f"GET /app/watch HTTP/1.1\r\nHost: a\r\nAccept-Encoding: {encoding}\r\n\r\n".encode()
    with bystanders(f"1,000 watches that ask for {encoding}"):
        replies = [reply_to(client) for client in join(rig, 1000, request)]
        for reply in replies:
            decompress, text = DECOMPRESSORS[reply.getheader("Content-Encoding")](), b""
            while b"Change" not in text:
                piece = reply.read1()
                assert piece, "a watch ended"
                text += decompress(piece)
            assert text.startswith(JSON_BLOCK)

    compressed = sum(reply.getheader("Content-Encoding") == encoding for reply in replies)
    print(f"{compressed} of them were compressed")
    assert compressed > 0


def ask_for_made_up_names(numbers):
    """The statuses. The requests are pipelined, since Python would otherwise be the slowest part."""
    statuses = collections.Counter()
    with socket.create_connection(ROUTER, timeout=30) as client:
        for start in range(0, len(numbers), 100):
            batch, replies = numbers[start : start + 100], b""
            line = b"POST /webhooks/runtime/made-up-%d HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n"
            client.sendall(b"".join(line % number for number in batch))
            while replies.count(b"HTTP/1.1 ") < len(batch) or b"\r\n\r\n" not in replies.rpartition(b"HTTP/1.1 ")[2]:
                piece = client.recv(1 << 16)
                assert piece, "the router closed the connection"
                replies += piece
            statuses.update(map(int, re.findall(rb"HTTP/1.1 (\d+)", replies)))
    return statuses


def test_100_000_made_up_webhook_names(rig, bystanders):
    with bystanders("100,000 made-up webhook names"), ThreadPoolExecutor(20) as threads:
        shares = [range(first, 100_000, 20) for first in range(20)]
        statuses = sum(threads.map(ask_for_made_up_names, shares), collections.Counter())
        # The real name can now be served only if the flood has left it in the cache.
        rig.dns.mode = "silent"
    print(f"{rig.dns.queries} DNS queries")
    assert statuses == {502: 100_000}
