"""DNS fails while names that it has answered for are in use."""

import time

import pytest
from harness.fault_rig import WEBHOOKS, metric
from harness.numbered_load import Load
from harness.process import wait_for


# The router keeps an answer for 10 s at most, so the first case outlasts it twice.
@pytest.mark.parametrize(("mode", "seconds", "ttl"), [("silent", 22, 30), ("servfail", 4, 1)])
@pytest.mark.long
def test_known_names_outlive_dns(rig, mode, seconds, ttl):
    rig.dns.ttl = ttl
    # Without pooling, a failed lookup cannot hide behind a connection that is already open.
    rig.router(pool={"maxAge": "100ms"})
    with Load(rig.deliveries, senders=2) as fixed, Load(rig.deliveries, WEBHOOKS, senders=2) as templated:
        rig.dns.mode, queries_before = mode, rig.dns.queries
        time.sleep(seconds)
        queries = rig.dns.queries - queries_before
        assert metric("dns_stale_names") >= 2

        moved = rig.upstream("127.0.1.2")
        rig.dns.records = {name: [moved.address] for name in rig.dns.records}
        rig.dns.mode = "answering"
        wait_for(lambda: rig.deliveries[-1].address == moved.address, "DNS to be believed again")

    for kind, load in [("a configured name", fixed), ("a webhook name", templated)]:
        load.tally(f"DNS {mode} for {seconds} s ({queries} queries), {kind}").assert_flawless()
    assert 0 < queries < 20 * seconds
