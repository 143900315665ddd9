"""A flood, large webhooks and a long backlog stay within the spool's limits and the router's memory."""

import contextlib
import sqlite3
import time

import pytest
from harness.fault_rig import metric
from harness.memory_cap import CAP_MIB, memory_cap
from harness.process import wait_for
from harness.spool_rig import HASTY
from harness.webhooks import numbers, slowest, statuses

MIB = 1 << 20
LARGEST = 25_000_000
BACKLOG = 100_000


@pytest.fixture
def capped_router(spool_rig):
    """Starts routers under a pod's memory limit, which is their budget too."""
    launcher = spool_rig.enter_context(memory_cap())
    settings = {**HASTY, "log": {"access": "off"}}
    return lambda: spool_rig.router(launcher=launcher, settings=settings)


def assert_within_budget(router, what):
    assert router.popen.poll() is None, "the kernel has killed it"
    print(f"{what}: at most {router.resident_mib('VmHWM'):.0f} MiB resident")
    assert router.resident_mib("VmHWM") < CAP_MIB == metric("memory_limit_bytes") / MIB


def test_a_flood_at_a_source_that_is_down_leaves_the_others_their_room_and_their_turn(spool_rig):
    flooded, down, well = spool_rig.github, spool_rig.event_source("gitlab"), spool_rig.event_source("gitea")
    well.start()
    spool_rig.router(maxSize="16MiB")
    calm = spool_rig.send(well, 200)

    flood = spool_rig.sender(flooded, rate=300, senders=32, count=999_999, size=20_000)
    wait_for(lambda: numbers(flood.journal.read(), 503), "the flooded source's share to fill", 60)
    passed = spool_rig.send(well, 200)
    stored = spool_rig.store(down, 150, senders=10, size=20_000)
    down.start()
    started = time.monotonic()
    down.wait_for_arrivals(len(stored), 120)
    print(f"another source's backlog of {len(stored)} took {time.monotonic() - started:.2f} s in the flood")
    assert flood.popen.poll() is None
    flooding = flood.interrupt()

    print(
        f"the slowest answer of a source that is well: {slowest(calm):.3f} s, and {slowest(passed):.3f} s in the flood"
    )
    assert statuses(passed) == {200: 200}
    well.assert_received(calm + passed)
    down.assert_received(stored)
    assert statuses(flooding).keys() == {202, 503}
    # Its share is a quarter.
    assert 3 * MIB < statuses(flooding)[202] * 20_000 <= 4 * MIB

    flooded.start()
    spool_rig.wait_until_delivered()
    flooded.assert_received(flooding)


def test_webhooks_of_25_mb_stay_within_the_budget(spool_rig, capped_router):
    source, router = spool_rig.github, capped_router()
    alone = spool_rig.store(source, size=LARGEST)
    assert_within_budget(router, "one webhook of 25 MB")

    # Together these exceed both the memory and the source's share. A refusal may cut an upload, which gives status 0.
    together = spool_rig.send(source, 12, senders=12, size=LARGEST, patience="60s")
    assert statuses(together).keys() <= {0, 202, 503}
    assert len(numbers(together, 202)) >= 5, "nine have room"
    assert_within_budget(router, f"twelve at once, with the statuses {statuses(together)}")

    source.start()
    spool_rig.wait_until_delivered()
    source.assert_received(alone + together)
    assert spool_rig.counts() == {}
    assert_within_budget(router, "and their delivery")


@pytest.mark.alone
@pytest.mark.parametrize(("count", "size"), [(3000, 30_000), (1500, 100_000)])
def test_a_burst_is_stored_within_the_budget_though_the_disk_hangs_throughout(spool_rig, count, size):
    launcher = spool_rig.enter_context(memory_cap())
    # As in a pod, there is one worker, and the first webhooks wait for their source.
    router = spool_rig.router(launcher=launcher, settings={"workers": 1, "log": {"access": "off"}})
    wait_for(lambda: metric("spool_available"), "the store")
    # The writer waits for this lock as it would for a disk.
    with contextlib.closing(sqlite3.connect(spool_rig.spool / "spool.db")) as store:
        store.execute("BEGIN IMMEDIATE")
        burst = spool_rig.sender(
            spool_rig.github, count=count, size=size, senders=count, rate=count // 3, patience="60s"
        )
        wait_for(lambda: burst.journal.read() or metric('open_requests{route="events"}') == count, "the whole burst")
        used = metric("memory_used_bytes") / MIB
    assert statuses(burst.finish()) == {202: count}
    assert (spool_rig.counts(), metric("evicted_connections_total")) == ({"pending": count}, 0)
    assert used < CAP_MIB
    assert_within_budget(router, f"{count} of {size} bytes, which held {used:.0f} MiB with their sockets")

    # These are more than the writer's queue has places for, so some of them have waited for one.
    spool_rig.github.start()
    spool_rig.github.wait_for_arrivals(150)
    spool_rig.github.assert_received([])


@pytest.mark.long
@pytest.mark.timeout(480)
def test_a_backlog_of_100_000_stays_within_the_budget_across_a_restart(spool_rig, capped_router):
    source, router = spool_rig.github, capped_router()
    first = spool_rig.store(source, 500)
    spool_rig.store(source, BACKLOG - len(first), senders=100, size=500, patience="60s")
    assert_within_budget(router, "storing 100,000")
    router.stop()

    started = time.monotonic()
    router = capped_router()
    wait_for(lambda: metric('spool_webhooks{state="pending"}') == BACKLOG, "the backlog to be counted")
    counted = time.monotonic()
    listing = spool_rig.listing()
    listed = time.monotonic()
    print(f"the start took {counted - started:.2f} s, and `spool list` {listed - counted:.2f} s")
    assert listing["counts"]["pending"] == BACKLOG
    assert len(listing["webhooks"]) == 100

    # Delivering them all would show nothing more, and take minutes on a slow disk.
    source.start()
    source.wait_for_arrivals(len(first))
    assert source.arrived()[: len(first)] == numbers(first, 202)
    source.assert_received(first)
    assert_within_budget(router, "delivering from 100,000")
