"""Routers with a spool are killed, are stopped, and meet on one folder."""

import random
import time

import pytest
from harness.process import wait_for
from harness.spool_rig import spool_status
from harness.webhooks import numbers, statuses

KILLS = 100


@pytest.mark.long
def test_100_kills_lose_no_acknowledged_webhook_and_repeat_none(spool_rig):
    source = spool_rig.github
    router = spool_rig.router()
    # With a backlog, each new router stores and delivers from its first moment.
    backlog = spool_rig.store(source, 1000, senders=20)
    sender = spool_rig.sender(source, rate=100, senders=100, count=100_000, size=20_000)

    def stored():
        return len(numbers(sender.journal.read(), 202))

    for kill in range(KILLS):
        is_delivering = kill >= KILLS // 3
        if kill == KILLS // 3:
            # It takes its time, so that kills find webhooks on the wire, and the backlog lasts.
            source.start(delay="15ms")
        # Most routers are seen at work before their time runs. The others die while they open the store.
        if kill % 10 != 9:
            stored_before, arrived_before = stored(), len(source.arrived())
            wait_for(lambda before=stored_before: stored() > before, "a webhook to be stored")
            if is_delivering:
                source.wait_for_arrivals(arrived_before + 1)
            time.sleep(random.uniform(0, 0.1))
        assert router.popen.poll() is None, router.output()[-2000:]
        router.stop()
        router = spool_rig.router()

    answers = backlog + sender.interrupt()
    # The rest goes to a source that takes no time.
    router.stop()
    source.stop()
    source.start()
    spool_rig.router()
    spool_rig.wait_until_delivered(120)

    uncertain = spool_rig.listed("uncertain")
    print(f"statuses {statuses(answers)}, {len(source.arrived())} arrived, {len(uncertain)} uncertain")
    source.assert_received(answers, uncertain)
    assert spool_rig.counts().keys() == {"uncertain"}
    # A source has one webhook on the wire at a time, so each kill leaves at most one in doubt.
    assert len(uncertain) <= KILLS + 1


def test_of_two_routers_on_one_folder_one_delivers_and_the_other_takes_over(spool_rig):
    source, other_source = spool_rig.github, spool_rig.event_source("gitlab")
    first = spool_rig.router(rate="20/s")
    answers = spool_rig.store(source, 2000, senders=20)

    spool_rig.router("127.0.0.2")
    refused = spool_rig.send(other_source, router="127.0.0.2:8080")
    assert statuses(refused) == {503: 1}
    assert spool_status("127.0.0.2")["error"]

    source.start()
    source.wait_for_arrivals(20)
    # The second router has no pace to speak of, so it would have emptied the store.
    assert spool_rig.counts()["pending"] > 1000
    first.stop()
    spool_rig.wait_until_delivered()
    uncertain = spool_rig.listed("uncertain")
    source.assert_received(answers, uncertain)
    assert len(uncertain) <= 1

    later = spool_rig.store(other_source, router="127.0.0.2:8080")
    other_source.start()
    spool_rig.wait_until_delivered()
    other_source.assert_received(refused + later)


def test_a_stopping_router_delivers_what_it_can_and_the_next_one_the_rest(spool_rig):
    back, still_down = spool_rig.github, spool_rig.event_source("gitlab")
    # At this pace, the backlog would outlast the deadline many times.
    router = spool_rig.router(rate="1/s")
    deliverable, left_behind = spool_rig.store(back, 200), spool_rig.store(still_down, 10)

    back.start()
    assert router.terminate() == 0
    assert back.arrived() == numbers(deliverable, 202)
    back.assert_received(deliverable)
    assert spool_rig.counts() == {"pending": 10}

    still_down.start()
    spool_rig.router()
    spool_rig.wait_until_delivered()
    assert still_down.arrived() == numbers(left_behind, 202)
    still_down.assert_received(left_behind)
    assert spool_rig.counts() == {}
