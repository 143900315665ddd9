"""Upstreams restart, move, multiply and die."""

import contextlib
import subprocess
import time

import pytest
from harness.fault_rig import APP, metric
from harness.numbered_load import Load
from harness.packet_rules import Service, dropping
from harness.process import wait_for

CURL = ["curl", "--silent", "--noproxy", "*", "--max-time", "20", "--output", "/dev/null"]
# Each makes an address that nothing listens on behave in one of the two ways in which it can.
DEAD_ADDRESSES = pytest.mark.parametrize(
    ("how", "dead"), [("refuses", contextlib.nullcontext), ("drops packets", dropping)], ids=["refuses", "drops"]
)


def share_of(upstream, deliveries):
    return sum(delivery.address == upstream.address for delivery in deliveries) / len(deliveries)


def test_upstream_closes_idle_connections_at_random(rig):
    rig.app.closes_idle_connections = True
    rig.router()
    with Load(rig.deliveries, pause=0.01, methods=["GET", "POST", "PUT"]) as load:
        load.wait_for_requests(1000)
        wait_for(lambda: {it.method for it in load.sent[:] if it.error} >= {"POST", "PUT"}, "closes to meet both", 120)

    retries = metric('upstream_retries_total{route="app"}')
    tally = load.tally(f"{rig.app.connections_closed} connections closed at random, {retries:.0f} retries")
    assert [request for request in tally.failed + tally.lost if request.method == "GET"] == []
    assert [request for request in tally.twice if request.method != "GET"] == []
    assert all(request.error and request.error.startswith("502") for request in tally.failed + tally.lost)
    assert tally.cut_streams == []
    assert retries > 0


@DEAD_ADDRESSES
def test_service_gets_a_new_address(rig, how, dead):
    rig.router()
    with Load(rig.deliveries) as load:
        with load.between_requests():
            rig.app.stop()
            rig.enter_context(dead(rig.app.address))
            moved = rig.upstream("127.0.1.2")
            rig.dns.records[APP] = [moved.address]
        load.wait_for_requests(50)

    load.tally(f"a new address, and the old one {how}").assert_flawless()
    assert share_of(moved, rig.deliveries[-50:]) == 1


@DEAD_ADDRESSES
def test_one_of_three_addresses_dies(rig, how, dead):
    survivors = [rig.upstream("127.0.1.2", APP), rig.upstream("127.0.1.3", APP)]
    rig.router()
    with Load(rig.deliveries) as load:
        assert share_of(rig.app, rig.deliveries[:]) > 0
        with load.between_requests():
            rig.app.stop()
            rig.enter_context(dead(rig.app.address))
        # This is long enough for the router to give the dead address another chance.
        load.wait_for_requests(200)

    load.tally(f"one of three addresses {how}").assert_flawless()
    assert all(share_of(survivor, rig.deliveries[-200:]) > 0.25 for survivor in survivors)


def test_second_backend_gets_its_share(rig):
    second = rig.upstream("127.0.1.2")
    # Slow replies keep many connections in use, and connections are what a Service balances.
    rig.app.reply_delay = second.reply_delay = 0.2
    service = rig.enter_context(Service("127.0.9.1", [rig.app.address]))
    rig.dns.records[APP] = [service.address]
    rig.router()
    with Load(rig.deliveries, senders=24, pause=0.001) as load:
        load.wait_for_requests(100)
        service.set_backends([rig.app.address, second.address])
        appeared = time.monotonic()
        wait_for(lambda: share_of(second, rig.deliveries[-100:]) >= 0.4, "the second backend's share", seconds=30)
        waited = time.monotonic() - appeared
    load.tally(f"a second backend had 40% after {waited:.1f} s").assert_flawless()


def test_upstream_dies_mid_reply(rig):
    # curl's exit codes for a partial transfer, a reset connection and a reset HTTP/2 stream.
    noticed = {18, 56, 92}
    rig.router()
    outcomes = {}
    with Load(rig.deliveries) as load:
        for version in ["--http1.0", "--http1.1", "--http2-prior-knowledge"]:
            for path in ["cut", "cut?length"]:
                for encoding in ["identity", "gzip", "zstd"]:
                    options = [version, "--header", f"Accept-Encoding: {encoding}", "--write-out", "%{http_code}"]
                    curl = subprocess.run([*CURL, *options, f"http://127.0.0.1:8080/app/{path}"], capture_output=True)
                    outcomes[version, path, encoding] = (curl.stdout, curl.returncode)

    unnoticed = {case: (status, code) for case, (status, code) in outcomes.items() if code not in noticed}
    load.tally(f"{len(outcomes)} replies cut short, {len(unnoticed)} unnoticed").assert_flawless()
    assert unnoticed == {}
    assert metric('upstream_failures_total{route="app",cause="reply_cut_short"}') == len(outcomes)
