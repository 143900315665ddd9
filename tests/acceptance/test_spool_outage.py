"""An event source is down for a minute. This has a file of its own, so that the others run meanwhile."""

import time

import pytest
from harness.fault_rig import metric
from harness.process import wait_for
from harness.webhooks import slowest, statuses

OUTAGE_SECONDS = 60
RATE = 20
# Two webhooks that wait at the same time have no certain order: either program may have been paused between them.
SAME_MOMENT = 1


def overtaken(answers, arrived):
    """Those that arrived after a webhook which was sent later."""
    by_number = {answer.number: answer for answer in answers}
    late, last_begun = [], 0
    for answer in (by_number[number] for number in arrived):
        if last_begun > min(answer.answered, answer.begun + SAME_MOMENT):
            late.append(answer)
        last_begun = max(last_begun, answer.begun)
    return late


@pytest.mark.long
@pytest.mark.timeout(OUTAGE_SECONDS + 180)
def test_after_a_minute_down_a_source_gets_every_webhook_once_and_in_order(spool_rig):
    source = spool_rig.github
    source.start()
    # One worker, as in a pod. Only the pace differs from the defaults, which would be slow to catch up.
    spool_rig.router(settings={"workers": 1}, rate="400/s")
    before = spool_rig.send(source, RATE)
    assert statuses(before) == {200: RATE}
    assert spool_rig.counts() == {}

    source.stop()
    sender = spool_rig.sender(source, rate=RATE, senders=1000, count=100_000, size=5000)
    time.sleep(OUTAGE_SECONDS)
    wait_for(lambda: len(sender.journal.read()) >= OUTAGE_SECONDS * RATE, "the outage's webhooks")
    source.start()
    # The sender goes on throughout, so new webhooks meet the backlog, and then its end.
    wait_for(lambda: sender.journal.read()[-1].status == 200, "the source's own reply", 120)
    answers = sender.interrupt()
    spool_rig.wait_until_delivered()

    print(f"statuses {statuses(answers)}, slowest answer {slowest(answers):.2f} s")
    # A sender gives up after 10 s, and then has the status 0.
    assert statuses(answers).keys() == {200, 202}
    assert statuses(answers)[202] >= OUTAGE_SECONDS * RATE
    source.assert_received(before + answers)
    assert overtaken(answers, source.arrived()[RATE:]) == []
    assert spool_rig.counts() == {}
    assert metric(f'webhooks_lost_total{{route="events",source="{source.host}:{source.port}"}}') == 0
