"""Sends every kind of traffic through the router, and fails unless its memory and descriptors stay flat."""

import argparse
import collections
import contextlib
import gzip
import http.client
import secrets
import signal
import socket
import ssl
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import zstandard
from harness import certificates, grpc_echo, network
from harness.counting import JSON_BLOCK
from harness.fault_rig import ROUTES, WEBHOOKS, Rig, configuration, metric
from harness.memory_cap import memory_cap
from harness.numbered_load import Load
from harness.process import wait_for
from harness.router import Router
from websockets.sync.client import connect

SAMPLES = 120
RELOAD_EVERY = 4
# What the last quarter of the run may have over the second. The first is for pools and caches to fill.
MEMORY_SLACK_MIB = 2
DESCRIPTOR_SLACK = 10
MORE_ROUTES = [
    grpc_echo.ROUTE,
    {"name": "down", "prefix": "/down", "upstream": "http://127.0.5.1:8000"},
    {"name": "slow", "prefix": "/slow", "upstream": "http://127.0.6.1:8000", "timeouts": {"response": "100ms"}},
    {"name": "stored", "prefix": "/stored", "upstream": "http://127.0.7.1:8000", "spool": True},
]


@contextlib.contextmanager
def request(
    path: str, status: int = 200, encoding: str = "identity", body: bytes | None = None
) -> Iterator[http.client.HTTPResponse]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", 8080, timeout=30)) as connection:
        connection.request("POST" if body else "GET", path, body, {"Accept-Encoding": encoding})
        with connection.getresponse() as response:
            assert response.status == status, f"{path} got {response.status}"
            yield response


def compressed_replies() -> None:
    with request("/app/json", encoding="gzip") as response:
        assert gzip.decompress(response.read()) == JSON_BLOCK
    with request("/app/json", encoding="zstd") as response:
        assert zstandard.ZstdDecompressor().decompressobj().decompress(response.read()) == JSON_BLOCK


def abandoned_streams() -> None:
    for kind in ["watch", "events", "endless"]:
        with request(f"/streams/{kind}", encoding="gzip") as response:
            assert response.read(1)


def short_websockets() -> None:
    with connect("ws://127.0.0.1:8080/streams/websocket", proxy=None) as websocket:
        websocket.send("hello")
        assert websocket.recv(30) == "hello"


def uploads() -> None:
    with request("/app/size", body=bytes(1 << 20)) as response:
        assert int(response.read()) == 1 << 20


def grpc_calls() -> None:
    with grpc_echo.client() as echo:
        messages = [b"one", JSON_BLOCK, b"three"]
        assert list(echo(iter(messages), timeout=30)) == messages
        echo(iter(messages), timeout=30).cancel()


def failures() -> None:
    made_up = f"/webhooks/runtime/n{secrets.token_hex(8)}"
    for path, status in [("/down", 502), ("/slow/-1", 504), (made_up, 502), ("/nowhere", 404), ("/app/../..", 400)]:
        with request(path, status) as response:
            response.read()
    with request("/app/cut") as response, contextlib.suppress(http.client.IncompleteRead, ConnectionError):
        response.read()
        raise AssertionError("a reply that was cut short looked complete")


def broken_requests() -> None:
    for text in [b"not HTTP\r\n\r\n", b"GET /app", b"POST /app/size HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n1"]:
        with socket.create_connection(("127.0.0.1", 8080)) as client:
            client.sendall(text)


def mended_heads() -> None:
    with request('/app/json?filter={"a":1}') as response:
        assert response.read() == JSON_BLOCK


def stored_webhooks() -> None:
    """Sends webhooks to a source that is down, and then plays that source until it has had them all."""
    bodies = [secrets.token_bytes(size) for size in [100, 20_000, 200_000] * 10]
    for body in bodies:
        with request("/stored", 202, body=body) as response:
            response.read()
    with socket.create_server(("127.0.7.1", 8000)) as source:
        source.settimeout(30)
        for body in bodies:
            with source.accept()[0] as connection, connection.makefile("rb") as stream:
                stream.readline()
                assert stream.read(int(http.client.parse_headers(stream)["Content-Length"])) == body
                connection.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")


KINDS = [
    compressed_replies,
    abandoned_streams,
    short_websockets,
    uploads,
    grpc_calls,
    failures,
    broken_requests,
    mended_heads,
    stored_webhooks,
]


def repeat(kind: Callable[[], None], pause: float, stopping: threading.Event) -> collections.Counter[str]:
    """How often each outcome came."""
    outcomes: collections.Counter[str] = collections.Counter()
    while not stopping.wait(pause):
        try:
            kind()
            outcomes["ok"] += 1
        except Exception as error:
            outcomes[repr(error)] += 1
    return outcomes


def start(rig: Rig) -> tuple[Router, ssl.SSLContext]:
    """The router, and the context in which its TLS port is trusted."""
    rig.upstream("127.0.6.1").reply_delay = 60
    rig.enter_context(grpc_echo.server())

    authority = certificates.issue(rig.folder, "authority")
    pair = certificates.issue(rig.folder, "router", "127.0.0.1", issuer=authority)
    secure = {"address": "127.0.0.1:8443", "tls": {"certificates": [pair.setting]}}
    file = rig.folder / "router.yaml"
    spool = {"dir": str(rig.folder / "spool")}
    file.write_text(configuration(listen=["127.0.0.1:8080", secure], routes=ROUTES + MORE_ROUTES, spool=spool))
    router = Router("serve", "--config", file, log=rig.folder / "router.log", launcher=rig.enter_context(memory_cap()))
    return rig.enter_context(router), ssl.create_default_context(cafile=authority.cert)


def watch(router: Router, seconds: float) -> tuple[list[float], list[float]]:
    """Samples of memory and of descriptors, with reloads in between."""
    memory: list[float] = []
    descriptors: list[float] = []
    for sample in range(1, SAMPLES + 1):
        time.sleep(seconds / SAMPLES)
        memory.append(router.resident_mib())
        descriptors.append(router.open_files())
        if sample % RELOAD_EVERY == 0:
            router.popen.send_signal(signal.SIGHUP)
        if sample % (SAMPLES // 10) == 0:
            print(
                f"{seconds * sample / SAMPLES:5.0f} s {memory[-1]:6.1f} MiB {descriptors[-1]:4} descriptors", flush=True
            )
    return memory, descriptors


def is_flat(what: str, samples: list[float], slack: float) -> bool:
    quarter = len(samples) // 4
    early, late = statistics.median(samples[quarter : 2 * quarter]), statistics.median(samples[-quarter:])
    print(f"{what}: median {early:.1f} in the second quarter, {late:.1f} in the last; at most {max(samples):.1f}")
    return late <= early + slack


def soak(rig: Rig, seconds: float, pause: float) -> bool:
    router, tls = start(rig)
    # The port is open before the workers have their descriptors.
    wait_for(lambda: '"listening"' in router.output(), "the router to start")
    idle_descriptors, stopping = router.open_files(), threading.Event()
    with (
        Load(rig.deliveries, WEBHOOKS, pause=pause / 5) as plain,
        Load(rig.deliveries, address=("127.0.0.1", 8443), tls=tls, pause=pause / 5) as secure,
        ThreadPoolExecutor(len(KINDS)) as threads,
    ):
        running = {kind.__name__: threads.submit(repeat, kind, pause, stopping) for kind in KINDS}
        try:
            memory, descriptors = watch(router, seconds)
        finally:
            stopping.set()

    plain.tally("webhooks").assert_flawless()
    secure.tally("requests over TLS").assert_flawless()
    for name, outcomes in running.items():
        print(f"{name}: {dict(outcomes.result())}")
    print(f"reloads: {metric('config_reloads_total{result="success"}'):.0f}")
    flat = [is_flat("MiB", memory, MEMORY_SLACK_MIB), is_flat("descriptors", descriptors, DESCRIPTOR_SLACK)]
    wait_for(
        lambda: router.open_files() <= idle_descriptors, f"a return to the {idle_descriptors} descriptors of the start"
    )
    print(f"descriptors: {idle_descriptors} before the traffic, {router.open_files()} after it")
    return all(flat) and all(set(outcomes.result()) == {"ok"} for outcomes in running.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--pause", type=float, default=0.25, help="seconds between the rounds of each kind of traffic")
    options = parser.parse_args()
    network.enter()
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        passed = soak(rig, options.minutes * 60, options.pause)
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
