"""An upstream cannot be reached for a while. The router and nginx get the same requests."""

import time

from harness.packet_rules import dropping
from harness.senders import in_parallel, meanwhile, send_one, send_steadily
from harness.side_by_side import APP_PROXY, APP_PROXY_PORT, PROXIES

# The router waits out `timeouts.refused`, which is 5 s, or does not wait at all.
WAIT_SECONDS = 4


def start_with_app_proxy(pair):
    """Gives the upstream, once it has answered both proxies."""
    upstream = pair.go_upstream(APP_PROXY, port=APP_PROXY_PORT)
    pair.start_proxies()
    assert [send_one(port, "GET").error for port in PROXIES] == [None, None]
    return upstream


def shut_down(upstream):
    assert upstream.terminate() == 0
    # The close of the pooled connection reaches the router, and that connection grows too old for a POST.
    time.sleep(0.3)


def test_syns_are_dropped_for_6_seconds(pair):
    start_with_app_proxy(pair)

    def outage():
        with dropping(APP_PROXY):
            time.sleep(6)

    def posts(port):
        # Each is a client of its own, so that those which wait hold up no others. The replies are slow, so that
        # one pooled connection cannot serve them all.
        def post(index):
            time.sleep(index * 0.06)
            return [send_one(port, "POST", query="?delay=300ms")]

        return in_parallel(100, post)

    with meanwhile(outage):
        nginx, router = pair.compare("SYNs dropped for 6 s", posts)
    nginx.assert_flawless()
    router.assert_flawless()
    assert router.slowest > 5, "no POST had to wait for longer than the built-in connect timeout"


def test_requests_wait_out_a_restart_of_3_seconds(pair):
    shut_down(start_with_app_proxy(pair))

    def restart():
        time.sleep(2.7)
        pair.go_upstream(APP_PROXY, port=APP_PROXY_PORT)
        time.sleep(0.3)

    def requests(port):
        return in_parallel(2, lambda index: send_steadily(port, ["GET", "POST"][index], 20, until=done, clients=20))

    with meanwhile(restart) as done:
        nginx, router = pair.compare("a restart of 3 s", requests)
    assert nginx.failed, "no request met the outage"
    router.assert_flawless()


def test_only_webhooks_wait_for_an_upstream_that_is_not_restarting(pair):
    """app-proxy answers and then goes down. Workflows and the event source never answer."""
    webhooks = pair.event_source("github", "127.0.9.3")
    shut_down(start_with_app_proxy(pair))

    def expect(title, waits):
        prefixes = list(waits)
        nginx, router = pair.compare(
            title, lambda port: in_parallel(len(prefixes), lambda index: [send_one(port, "POST", prefixes[index])])
        )
        assert {str(request.error)[:3] for request in nginx.sent + router.sent} == {"502"}
        waited = [request.seconds >= WAIT_SECONDS for request in router.sent]
        assert dict(zip(prefixes, waited, strict=True)) == waits, title

    expect("as the outage begins", {"/app-proxy": True, "/workflows": False, webhooks: True})
    expect("after 5 s of outage", {"/app-proxy": False, "/workflows": False, webhooks: True})
