"""An upstream cannot be reached for a while. The router and nginx get the same requests."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness.packet_rules import dropping, without_pods
from harness.senders import in_parallel, send_one
from harness.side_by_side import APP_PROXY, APP_PROXY_PORT, PROXIES, ROUTER

# The router waits out `timeouts.refused`, which is 5 s, or does not wait at all.
WAIT_SECONDS = 4


def start_with_app_proxy(pair, *router_options):
    """Gives the upstream, once it has answered both proxies."""
    upstream = pair.go_upstream(APP_PROXY, port=APP_PROXY_PORT)
    pair.start_proxies(*router_options)
    assert [send_one(port, "GET").error for port in PROXIES] == [None, None]
    return upstream


def shut_down(upstream):
    assert upstream.terminate() == 0
    # The close of the pooled connection reaches the router, and that connection grows too old for a POST.
    time.sleep(0.3)


def test_syns_are_dropped_for_7_seconds(pair):
    start_with_app_proxy(pair)
    # The connection that has just been used grows too old for a POST.
    time.sleep(0.3)
    posting = threading.Barrier(len(PROXIES) + 1)

    def posts(port):
        # Each is a client of its own, so that those which wait hold up no others.
        def post(index):
            if index == 0:
                posting.wait()
            time.sleep(index * 0.06)
            return [send_one(port, "POST")]

        return in_parallel(100, post)

    with ThreadPoolExecutor() as threads:
        with dropping(APP_PROXY):
            sending = threads.submit(pair.compare, "SYNs dropped for 7 s", posts)
            posting.wait()
            time.sleep(7)
        nginx, router = sending.result()
    nginx.assert_flawless()
    router.assert_flawless()
    assert router.slowest > 5, "no POST had to wait for longer than the built-in connect timeout"


def post_through_an_outage_of_4_seconds(pair, timeouts):
    start_with_app_proxy(pair, f"--overrides={{timeouts: {timeouts}}}")
    time.sleep(0.3)

    def post(index):
        time.sleep(index * 0.05)
        return [send_one(ROUTER, "POST")]

    with ThreadPoolExecutor() as threads:
        with without_pods(APP_PROXY):
            sending = threads.submit(in_parallel, 40, post)
            time.sleep(4)
        return sending.result()


def test_a_service_without_pods_fails_only_the_requests_that_it_refuses(pair):
    """nginx delivers the others too, since its connects may take a minute."""
    failed = [sent for sent in post_through_an_outage_of_4_seconds(pair, "{refused: 500ms}") if sent.error]
    assert 0 < len(failed) <= 5, failed


def test_with_a_short_connect_timeout_it_fails_the_others_too(pair):
    sent = post_through_an_outage_of_4_seconds(pair, "{refused: 500ms, connect: 500ms}")
    assert sum(str(request.error).startswith("502") for request in sent) > len(sent) / 2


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
