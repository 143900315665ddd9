"""A pod vanishes without closing its connections, as when its node dies. A peer that is only slow has not vanished."""

import contextlib
import http.client
import select
import socket
import time

import pytest
from harness.packet_rules import Service, vanish
from harness.senders import connection_to, send_many, send_one
from harness.side_by_side import APP_PROXY, APP_PROXY_PORT, NGINX, PROXIES, ROUTER, RUNTIME
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

OLD_POD, NEW_POD = "127.0.1.1", "127.0.1.2"
# Each deadline lies just short of the next timer that would end the wait, so it shows which one fired. A peer that
# is sent to must be given up before TCP keepalive would notice, at 24 s, and a quiet one before a timeout of a minute.
WHEN_SENDING, WHEN_QUIET = 20, 50


def start(pair, kind, *router_options):
    """Starts the proxies and two pods of app-proxy. Gives the function that makes the one in use vanish."""
    for address in [OLD_POD, NEW_POD]:
        getattr(pair, f"{kind}_upstream")(address, port=APP_PROXY_PORT)
    service = pair.enter_context(Service(APP_PROXY, [OLD_POD]))
    pair.start_proxies(*router_options)

    def lose_the_pod():
        service.set_backends([NEW_POD])
        vanish(OLD_POD)

    return lose_the_pod


@pytest.mark.parametrize(
    ("kind", "method"), [("go", "GET"), ("python", "GET"), ("go", "POST"), ("python", "POST"), ("go", "gRPC")]
)
def test_no_request_fails_after_a_pod_has_vanished(pair, kind, method):
    lose_the_pod = start(pair, kind)
    # On this file nginx does not speak HTTP/2.
    ports = [ROUTER] if method == "gRPC" else [ROUTER, NGINX]
    for port in ports:
        assert not any(request.error for request in send_many(port, method, clients=10, each=5))
    lose_the_pod()
    if method != "GET":
        # These are never sent twice, and may take a connection that was opened 200 ms earlier.
        time.sleep(0.3)

    sent = {port: send_many(port, method, clients=10, each=10) for port in ports}
    for tally in [pair.tally(f"a {kind} pod has vanished", port, sent[port]) for port in ports]:
        tally.assert_flawless()
        assert tally.slowest < WHEN_SENDING


@pytest.mark.parametrize(("method", "error"), [("POST", ("502", "504")), ("gRPC", "UNAVAILABLE")])
def test_what_is_sent_into_a_vanished_connection_fails_soon_and_is_not_repeated(pair, method, error):
    """nginx has no pool, so this cannot happen to it."""
    lose_the_pod = start(pair, "go", "--overrides={pool: {freshFor: 1m, idle: 1m, maxAge: 1m}}")
    # A single POST leaves no connection in the pool, since its upstream has not shown that it drains bodies.
    assert send_one(ROUTER, "GET" if method == "POST" else method).error is None
    lose_the_pod()
    doomed, following = send_one(ROUTER, method), send_one(ROUTER, method)

    tally = pair.tally("one into a vanished connection, and one more", ROUTER, [doomed, following])
    assert tally.failed == tally.lost == [doomed]
    assert doomed.error.startswith(error)
    assert doomed.seconds < WHEN_SENDING


def has_closed(websocket, seconds):
    try:
        websocket.recv(seconds)
    except ConnectionClosed:
        return True
    except TimeoutError:
        return False
    raise AssertionError("a vanished pod has answered")


def has_ended(stream, seconds):
    return bool(select.select([stream], [], [], seconds)[0])


@pytest.mark.long
def test_streams_to_a_vanished_pod_are_ended(pair):
    """One test has both kinds, so that their waits overlap. nginx holds them until its read timeout of a minute."""
    lose_the_pod = start(pair, "python")
    websockets, streams = {}, {}
    for port in PROXIES:
        client = socket.create_connection(("127.0.0.1", port))
        websocket = connect("ws://a/app-proxy/websocket", sock=client, ping_interval=None, close_timeout=0.1)
        websockets[port] = pair.enter_context(websocket)
        websockets[port].send("alive")
        assert websockets[port].recv(20) == "alive"
        connection = pair.enter_context(connection_to(port))
        connection.request("GET", "/app-proxy/quiet")
        streams[port] = pair.enter_context(connection.getresponse())
        assert streams[port].readline() + streams[port].readline() == b"data: 0\n\n"

    lose_the_pod()
    vanished = time.monotonic()
    for websocket in websockets.values():
        websocket.send("anyone there?")

    def ends_within(seconds, what, has_stopped, by_port):
        router = has_stopped(by_port[ROUTER], max(0, vanished + seconds - time.monotonic()))
        nginx = has_stopped(by_port[NGINX], 0)
        print(f"\n{what} has ended after {time.monotonic() - vanished:.1f} s: nginx {nginx}, router {router}")
        return router

    websocket_closed = ends_within(WHEN_SENDING, "a WebSocket that sends", has_closed, websockets)
    stream_ended = ends_within(WHEN_QUIET, "a quiet event stream", has_ended, streams)
    assert (websocket_closed, stream_ended) == (True, True)
    with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        streams[ROUTER].read()


def test_an_upstream_that_does_not_read_for_8_seconds_is_not_cut(pair):
    # It is far more than the sockets hold, and more than nginx takes by default.
    body = bytes(32 << 20)
    file = pair.folder / "uploads.conf"
    file.write_text("client_max_body_size 64m;\n" + RUNTIME.read_text())
    upstream = pair.go_upstream(APP_PROXY, port=APP_PROXY_PORT)
    pair.start_proxies(file=file)

    def upload(port):
        with connection_to(port) as connection:
            connection.request("POST", "/app-proxy/upload?stall=8s", body)
            reply = connection.getresponse()
            return reply.status, len(reply.read())

    nginx, router = pair.through_both(upload)
    print(f"\nan upload that is not read for 8 s, status and bytes echoed: nginx {nginx}, router {router}")
    assert nginx == router == (200, len(b"upload") + len(body))
    assert [request["bodySize"] for request in upstream.received()] == [len(body)] * 2


def test_a_slow_reader_gets_the_whole_reply(pair):
    # The sockets hold a few MiB, so the router cannot write for as long as the client is slow.
    size = 32 << 20
    pair.go_upstream(APP_PROXY, port=APP_PROXY_PORT)
    pair.start_proxies("--overrides={timeouts: {silence: 3s}}")

    def download(port):
        received = 0
        with connection_to(port) as connection, contextlib.suppress(ConnectionResetError, http.client.IncompleteRead):
            connection.request("GET", f"/app-proxy/x?padding={size - len('x')}")
            reply = connection.getresponse()
            slow_until = time.monotonic() + 6
            while piece := reply.read1(2000 if time.monotonic() < slow_until else 1 << 20):
                received += len(piece)
                if time.monotonic() < slow_until:
                    time.sleep(0.1)
        return received

    nginx, router = pair.through_both(download)
    print(f"\n20 KB a second for 6 s, of {size} bytes: nginx {nginx}, router {router}")
    assert nginx == router == size
