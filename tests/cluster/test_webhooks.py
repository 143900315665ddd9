"""With a spool, webhooks outlast what Argo's event sources do, on the drop-in and on our chart."""

import json
import re
import subprocess
import time

import yaml
from harness.manifests import SPOOL
from rig.load import WEBHOOKS_A_SECOND
from rig.namespace import eventually
from rig.runtime import DROP_IN_VALUES, ROUTER_IMAGE
from rig.upstreams import IMAGE, event_source

WEBHOOKS = 5000
RESTARTS = 20
# The bus is down for a whole round after each of these restarts.
BUS_OUTAGES = (6, 13)
SOURCE = event_source("github", "-unregistered=3s")


def add_drop_in(runtime):
    """With the one variable that its values file has for the spool."""
    options = yaml.safe_load(re.sub(r"(?m)^( *)# ", r"\1", DROP_IN_VALUES.read_text()))["internal-router"]["env"]
    return runtime.add_drop_in(env={"ROUTER_SPOOL": options["ROUTER_SPOOL"]})


def stored(namespace, router):
    listings = (namespace.exec(pod, "spool", "list", "--json", "--limit=0") for pod in namespace.pods(router.selector))
    return [webhook for listing in listings for webhook in json.loads(listing)["webhooks"]]


def has_backlog(namespace, router):
    return any(webhook["fate"] == "waiting" for webhook in stored(namespace, router))


def logged(log, **fields):
    """The delivery ids of the lines that have these fields."""
    lines = (json.loads(line) for line in log.splitlines() if line.startswith("{"))
    return {int(line["delivery_id"]) for line in lines if fields.items() <= line.items()}


def test_each_webhook_is_accepted_once_through_restarts_of_its_source_and_outages_of_its_bus(runtime, report):
    runtime.add_upstreams([SOURCE])
    namespace, routers = runtime.namespace, [add_drop_in(runtime), runtime.add_chart(SPOOL)]
    round_seconds = WEBHOOKS / WEBHOOKS_A_SECOND / (RESTARTS + len(BUS_OUTAGES))

    def await_delivery():
        eventually(lambda: not any(has_backlog(namespace, router) for router in routers), "the backlogs")

    with runtime.load(*routers) as load:
        for restart in range(RESTARTS):
            # Most restarts meet webhooks that go straight through. Those after an outage of the bus meet a backlog.
            if restart - 1 not in BUS_OUTAGES:
                await_delivery()
            ends = time.monotonic() + round_seconds
            # A rolling update has two pods for a while, and a deleted pod leaves none.
            if restart % 2:
                namespace.restart(SOURCE.deployment)
            else:
                namespace.kubectl("delete", *namespace.pods(f"app={SOURCE.name}"))
                namespace.await_rollout(SOURCE.deployment)
            time.sleep(max(0, ends - time.monotonic()))
            if restart in BUS_OUTAGES:
                await_delivery()
                runtime.driver.set_bus(is_up=False)
                time.sleep(round_seconds)
                runtime.driver.set_bus(is_up=True)
    await_delivery()

    outcomes = []
    for router in routers:
        sent, log = load.tally(router).sent, namespace.logs(router.selector)
        uncertain, lost = logged(log, fate="uncertain"), logged(log, lost=True)
        once = {it.number for it in sent if len(it.arrivals) == 1}
        twice = {it.number for it in sent if it.is_doubled()}
        report(
            f"{router.name}: {len(sent)} sent, {sum(it.status == 202 for it in sent)} stored, "
            f"{len(once)} accepted once, {len(twice)} twice, {len(lost)} lost, "
            f"{len(uncertain)} uncertain, of which {len(uncertain & once)} were accepted; "
            f"the slowest answer took {max(it.ended - it.begun for it in sent):.2f} s"
        )
        accounted = once | uncertain
        unaccounted = [it for it in sent if it.number not in accounted]
        kept = {int(it["delivery"]) for it in stored(namespace, router)}
        outcomes.append((len(sent) >= WEBHOOKS, twice, lost, unaccounted[:5], kept - uncertain))
    assert outcomes == [(True, set(), set(), [], set())] * len(routers)


def test_the_drop_ins_spool_outlasts_its_container_and_its_pod_logs_what_it_leaves(runtime):
    runtime.add_upstreams([SOURCE])
    namespace, router = runtime.namespace, add_drop_in(runtime)
    [pod], [source_pod] = namespace.pods(router.selector), namespace.pods(f"app={SOURCE.name}")

    def container():
        return namespace.get(pod)["status"]["containerStatuses"][0]

    with runtime.load(router):
        namespace.scale(0, SOURCE.deployment)
        namespace.await_deletion(source_pod)
        eventually(lambda: stored(namespace, router), "a backlog")
    backlog = stored(namespace, router)

    # Another image is the one way to restart a container that has no shell. This one cannot start.
    namespace.kubectl("set", "image", pod, f"internal-router={IMAGE}")
    eventually(lambda: not container()["ready"], "the container to stop")
    namespace.kubectl("set", "image", pod, "internal-router={repository}:{tag}".format(**ROUTER_IMAGE))
    eventually(lambda: container()["ready"], "the next container")
    assert stored(namespace, router) == backlog

    follow = ["kubectl", "--namespace", namespace.name, "logs", "--follow", pod]
    with subprocess.Popen(follow, stdout=subprocess.PIPE, text=True) as logs:
        first_line = logs.stdout.readline()
        namespace.kubectl("delete", pod, "--wait=false")
        log = first_line + logs.stdout.read()
    assert logged(log, message="leaving a webhook in the spool") == {int(it["delivery"]) for it in backlog}
