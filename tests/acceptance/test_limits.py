"""Each limit, just below it and past it, with the router under a memory cap."""

import contextlib
import http.client
import itertools
import resource
import select
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from harness import certificates, grpc_echo
from harness.fault_rig import ROUTES, WEBHOOKS
from harness.memory_cap import memory_cap
from harness.packet_rules import dropping
from harness.process import wait_for
from harness.router import command
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

HEAD_SIZE, HEAD_FIELDS, TARGET_SIZE, BODY_SIZE = 128 << 10, 100, 16 << 10, 256 << 20
SMALL_WEBHOOK = 128 << 10
MIB = bytes(1 << 20)
# Every timeout is set to TIMEOUT seconds. The margins leave room for a busy machine.
TIMEOUT, BELOW, PAST = 5, 3, 7
CLOSED = "closed"
GET = b"GET /app/size HTTP/1.1\r\nHost: a\r\n"
POST = b"POST /app/size HTTP/1.1\r\nHost: a\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n"


@pytest.fixture
def start(rig):
    """Starts the router under the cap. Whatever the test does, it must live, and stay far below that."""
    routers = []

    def start(launcher=(), **settings):
        routers.append(rig.router(launcher=[*rig.enter_context(memory_cap()), *launcher], **settings))
        return routers[0]

    yield start
    assert routers[0].popen.poll() is None
    peak = routers[0].resident_mib("VmHWM")
    print(f" peak {peak:.0f} MiB")
    assert peak < 128


def new_client():
    return socket.create_connection(("127.0.0.1", 8080), timeout=30)


def read_reply(client):
    """The status of a complete reply, or CLOSED."""
    with http.client.HTTPResponse(client) as reply:
        try:
            reply.begin()
            reply.read()
        except (ConnectionError, http.client.IncompleteRead):
            return CLOSED
        return reply.status


def send(*steps):
    """Sends bytes and sleeps for numbers. Like most clients, it reads only when it has sent everything."""
    with new_client() as client:
        for step in steps:
            client.sendall(step) if isinstance(step, bytes) else time.sleep(step)
        return read_reply(client)


def head_of_size(start, size):
    return (start + b"X-Padding: ").ljust(size - 4, b"x") + b"\r\n\r\n"


def head_of_fields(start, count):
    """`start` has one field already."""
    return start + b"".join(b"X-%d: x\r\n" % number for number in range(count - 1)) + b"\r\n"


def mirrored(reply):
    """The status that the client gets when the upstream sends these bytes."""
    return send(b"POST /app/mirror HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(reply), reply)


@pytest.mark.parametrize(("head", "limit"), [(head_of_size, HEAD_SIZE), (head_of_fields, HEAD_FIELDS)])
def test_request_heads(start, head, limit):
    start()
    assert [send(head(GET, limit)), send(head(GET, limit + 1))] == [200, 431]


def test_a_reply_head_is_limited_by_its_size_alone(start, monkeypatch):
    monkeypatch.setattr(http.client, "_MAXLINE", 2 * HEAD_SIZE)
    monkeypatch.setattr(http.client, "_MAXHEADERS", 20 * HEAD_FIELDS)
    start()
    assert [mirrored(head_of_size(OK, HEAD_SIZE)), mirrored(head_of_size(OK, HEAD_SIZE + 1))] == [200, 502]
    assert mirrored(head_of_fields(OK, 10 * HEAD_FIELDS)) == 200


def test_ambiguous_replies(start):
    start()
    assert mirrored(OK + b"Content-Length: 1\r\n\r\nx") == 502
    assert mirrored(OK + b"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n") == 502


def test_request_target(start):
    start()
    targets = [b"/app/size?".ljust(size, b"x") for size in [TARGET_SIZE, TARGET_SIZE + 1]]
    assert [send(b"GET %s HTTP/1.1\r\nHost: a\r\n\r\n" % target) for target in targets] == [200, 414]


def test_request_body_with_a_length(start):
    start()
    assert send(POST + b"Content-Length: %d\r\n\r\n" % BODY_SIZE, *[MIB] * 256) == 200
    too_long = POST + b"Content-Length: %d\r\n\r\n" % (BODY_SIZE + 1)
    assert send(too_long) == 413, "the refusal does not wait for the body"
    assert send(too_long, *[MIB] * 256, b"x") == 413, "a client that sends it all can still read the refusal"


def test_chunked_request_body(start):
    start()
    full = [POST + b"Transfer-Encoding: chunked\r\n\r\n", *[b"100000\r\n" + MIB + b"\r\n"] * 256]
    assert [send(*full, b"0\r\n\r\n"), send(*full, b"1\r\nx\r\n0\r\n\r\n")] == [200, 413]


def test_grpc_has_no_body_limit(start):
    start(routes=[grpc_echo.ROUTE])
    with grpc_echo.server(), grpc_echo.client() as echo:
        assert sum(map(len, echo(itertools.repeat(MIB, 257), timeout=120))) > BODY_SIZE


def test_ambiguous_requests(start):
    start()
    assert send(b"GET /app/size HTTP/1.1\r\n\r\n") == 400
    assert send(GET + b"Host: b\r\n\r\n") == 400
    assert send(POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx") == 400
    with new_client() as client, client.makefile("rb") as replies:
        client.sendall(POST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + GET + b"\r\n")
        assert replies.read().count(b"HTTP/1.1 ") == 1


def served_client(rig, request):
    client = rig.enter_context(new_client())
    client.sendall(request)
    assert read_reply(client) == 200
    return client


def test_the_longest_idle_connection_makes_room(rig, start):
    # Each worker closes the longest idle among its own connections, so only with one is it known which that is.
    router = start(launcher=["prlimit", "--nofile=256:1024"], limits={"connections": 300}, workers=1)
    assert resource.prlimit(router.popen.pid, resource.RLIMIT_NOFILE) == (1024, 1024)
    oldest = served_client(rig, GET + b"\r\n")
    # The router need not tell apart connections that fell idle within the same moment.
    time.sleep(1.5)
    clients = [oldest, *(served_client(rig, GET + b"\r\n") for _ in range(299))]
    assert select.select(clients, [], [], 0.5)[0] == []
    served_client(rig, GET + b"\r\n")
    assert oldest.recv(1) == b""
    assert select.select(clients, [], [], 0)[0] == [oldest]


def test_with_no_idle_connection_only_probes_and_small_webhooks_are_served(rig, start):
    def webhook(size):
        head = f"POST {WEBHOOKS}/size HTTP/1.1\r\nHost: a\r\nContent-Length: {size}\r\n\r\n"
        return send(head.encode(), bytes(size))

    router = start(limits={"connections": 20})
    streams = [rig.enter_context(new_client()) for _ in range(20)]
    for stream in streams:
        stream.sendall(b"GET /streams/quiet HTTP/1.1\r\nHost: a\r\n\r\n")
        assert stream.recv(4096).startswith(b"HTTP/1.1 200")

    assert send(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n") == 200
    assert [webhook(SMALL_WEBHOOK), webhook(SMALL_WEBHOOK + 1), send(GET + b"\r\n")] == [200, 503, 503]
    wait_for(lambda: "too_many_connections" in router.output(), "the cause in the log")
    streams[0].close()
    assert send(GET + b"\r\n") == 200


def slow_head(seconds):
    """A byte now and then does not extend the time."""
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        return send(GET, seconds / 2, b"X: y\r\n", seconds / 2, b"\r\n")
    return CLOSED


def idle_between_requests(seconds):
    with new_client() as client:
        client.sendall(GET + b"\r\n")
        assert read_reply(client) == 200
        time.sleep(seconds)
        client.sendall(GET + b"\r\n")
        return read_reply(client)


def slow_handshake(seconds):
    return send(b"GET /tls/%d HTTP/1.1\r\nHost: a\r\n\r\n" % seconds)


def late_response_head(seconds):
    return send(b"GET /app/late?head=%f HTTP/1.1\r\nHost: a\r\n\r\n" % seconds)


def silent_response_body(seconds):
    return send(b"GET /app/late?body=%f HTTP/1.1\r\nHost: a\r\n\r\n" % seconds)


def silent_tunnel(seconds):
    with contextlib.suppress(ConnectionClosed), connect("ws://a/app/websocket", sock=new_client()) as websocket:
        time.sleep(seconds)
        websocket.send("still there")
        assert websocket.recv(30) == "still there"
        return 200
    return CLOSED


def unread_reply(seconds):
    """The sockets hold far less than is read here, so the router must still be sending."""
    with new_client() as client, client.makefile("rb") as reply, contextlib.suppress(ConnectionResetError):
        client.sendall(b"GET /app/endless HTTP/1.1\r\nHost: a\r\n\r\n")
        time.sleep(seconds)
        if all(reply.read(len(MIB)) for _ in range(64)):
            return 200
    return CLOSED


def stalled_upload(seconds):
    return send(POST + b"Content-Length: 2\r\n\r\nx", seconds, b"x")


def quiet_grpc_upload(seconds):
    def messages():
        time.sleep(seconds)
        yield b"at last"

    with grpc_echo.client() as echo:
        return 200 if list(echo(messages(), timeout=30)) == [b"at last"] else CLOSED


def unanswered_connect(_):
    return send(b"GET /dropped HTTP/1.1\r\nHost: a\r\n\r\n")


def shake_hands_late(listener, pair, seconds):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pair.cert, pair.key)
    listener.settimeout(30)
    connection, _ = listener.accept()
    time.sleep(seconds)
    with contextlib.suppress(OSError), connection, context.wrap_socket(connection, server_side=True) as secure:
        secure.recv(4096)
        secure.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


def test_timeouts(rig, start):
    """All the waits run side by side."""
    past = {
        slow_head: CLOSED,
        idle_between_requests: CLOSED,
        slow_handshake: 504,
        late_response_head: 504,
        silent_response_body: CLOSED,
        silent_tunnel: CLOSED,
        unread_reply: CLOSED,
        stalled_upload: 408,
    }
    expected = {(wait, BELOW): 200 for wait in past} | {(wait, PAST): outcome for wait, outcome in past.items()}
    expected |= {(quiet_grpc_upload, PAST): 200, (unanswered_connect, PAST): 504}

    threads = rig.enter_context(ThreadPoolExecutor(len(expected) + 2))
    # Of gRPC's timeouts, only the one on uploads is short.
    routes = [*ROUTES, {**grpc_echo.ROUTE, "timeouts": {"response": "1m", "silence": "1m"}}]
    routes.append({"name": "dropped", "prefix": "/dropped", "upstream": "http://127.0.5.1"})
    pair = certificates.issue(rig.folder, "upstream", "127.0.0.1")
    for seconds in [BELOW, PAST]:
        listener = rig.enter_context(socket.create_server(("127.0.0.1", 0)))
        threads.submit(shake_hands_late, listener, pair, seconds)
        upstream = f"https://127.0.0.1:{listener.getsockname()[1]}"
        route = {"name": f"tls-{seconds}", "exact": f"/tls/{seconds}", "upstream": upstream}
        routes.append({**route, "tls": {"insecure": True}})
    start(
        routes=routes,
        timeouts=dict.fromkeys(["requestHead", "connect", "response", "silence", "upload", "download"], f"{TIMEOUT}s"),
    )

    with grpc_echo.server(), dropping("127.0.5.1"):
        running = {case: threads.submit(*case) for case in expected}
        assert {case: outcome.result() for case, outcome in running.items()} == expected


def test_default_timeouts():
    """The test above shortens them."""
    built_in = yaml.safe_load(command("config").stdout)
    defaults = {
        "requestHead": "2m",
        "connect": "5s",
        "refused": "5s",
        "response": "1m",
        "silence": "1h",
        "upload": "1m",
    }
    assert built_in["timeouts"] == defaults
    assert [route["timeouts"] for route in built_in["routes"] if route["name"] == "argocd"] == [{"response": "1h"}]
