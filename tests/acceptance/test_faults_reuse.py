"""Requests that the router could lose or cross, mostly by reusing a connection, and the chart's nginx does not."""

import random
import time

import pytest
from harness import network, stray_body, veth
from harness.numbered_load import send_numbered
from harness.senders import connection_to, in_parallel, send_many, sender
from harness.side_by_side import APP_PROXY, APP_PROXY_PORT, EVENT_SOURCE_PORT, NGINX, ROUTER, WORKFLOWS, WORKFLOWS_PORT

POD = "127.0.1.1"


@pytest.mark.parametrize("seconds", [1, 2])
@pytest.mark.parametrize("kind", ["go", "python"])
def test_posts_as_far_apart_as_the_upstreams_idle_timeout(pair, kind, seconds):
    getattr(pair, f"{kind}_upstream")(POD, idle_timeout=seconds)
    pair.relay(EVENT_SOURCE_PORT, POD)
    # Each client has an event source of its own, so that no other keeps its connection busy.
    prefixes = [pair.event_source(f"source-{number}", f"127.0.7.{number}") for number in range(1, 61)]
    pair.start_proxies()

    def client(port, index):
        time.sleep(index * 0.01)
        with sender(port, "POST", prefixes[index]) as send:
            sent = [send()]
            for _ in range(2 // seconds):
                time.sleep(seconds + random.uniform(-0.004, 0.001))
                sent.append(send())
        return sent

    title = f"an idle timeout of {seconds} s in {kind}"
    for tally in pair.compare(title, lambda port: in_parallel(len(prefixes), lambda index: client(port, index))):
        tally.assert_flawless()


@pytest.mark.parametrize(("method", "status"), stray_body.STATUSES.items())
def test_a_stray_body_is_nobodys_reply(pair, method, status):
    pair.enter_context(stray_body.serving(APP_PROXY, APP_PROXY_PORT))
    pair.start_proxies()

    def client(port):
        sent = []
        with connection_to(port) as connection:
            for _ in range(50):
                connection.request(method, "/app-proxy/stray")
                with connection.getresponse() as reply:
                    reply.read()
                statuses.add(reply.status)
                sent.append(send_numbered(connection, "GET", "/app-proxy"))
        return sent

    statuses = set()
    results = pair.through_both(lambda port: in_parallel(4, lambda _: client(port)))
    nginx, router = ([request.error for request in sent if request.error] for sent in results)
    print(f"\na body after {method}'s {status}: of 200 GETs, wrong for nginx {len(nginx)}, router {len(router)}")
    assert (nginx, router, statuses) == ([], [], {status})


def test_posts_do_not_use_up_the_ports(pair):
    """A real pod has 28,000 ports, which TIME_WAIT holds for a minute. So few stand for a far higher rate."""
    ports = 400
    launcher = pair.enter_context(veth.far_network(pair.folder / "far.log"))
    upstream = pair.go_upstream(veth.FAR, port=APP_PROXY_PORT, launcher=launcher)
    pair.name("cap-app-proxy.runtime", veth.FAR)
    pair.start_proxies()
    network.limit_local_ports(ports)

    def post_through(port):
        before = veth.sockets_in_time_wait()
        sent = send_many(port, "POST", clients=50, each=60, query="?delay=50ms")
        waiting = veth.sockets_in_time_wait() - before
        return pair.tally(f"{ports} ports, {waiting} left in TIME_WAIT", port, sent), waiting

    # The proxies take turns, since they share the ports.
    started = time.monotonic()
    router, waiting = post_through(ROUTER)
    seconds = time.monotonic() - started
    connections = len({request["connection"] for request in upstream.received()})
    post_through(NGINX)
    router.assert_flawless()
    # The router closes ten connections a second gracefully, and resets the rest.
    assert waiting <= 10 * (seconds + 2)
    assert connections > ports, "too few connections were opened to show anything"


def test_a_doubled_slash_after_the_prefix_does_not_redirect_a_post(pair):
    """The argo CLI sends this when its base path ends in a slash, and Go's ServeMux redirects `//api`."""
    upstream = pair.go_upstream(WORKFLOWS, port=WORKFLOWS_PORT)
    pair.start_proxies()

    def submit(port):
        with connection_to(port) as connection:
            connection.request("POST", "/workflows//api/v1/workflows/ns", b"{}")
            return connection.getresponse().status

    nginx, router = pair.through_both(submit)
    print(f"\na POST with a doubled slash: nginx {nginx}, router {router}")
    assert (nginx, router) == (200, 200)
    received = [(request["method"], request["target"], request["bodySize"]) for request in upstream.received()]
    assert received == [("POST", "/api/v1/workflows/ns", 2)] * 2
