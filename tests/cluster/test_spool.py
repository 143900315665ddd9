"""The chart's StatefulSet, with real volumes."""

import json
import re

import pytest
import yaml
from harness.manifests import DEPLOY, SPOOL, Refused
from rig.namespace import eventually
from rig.tally import Fate
from rig.upstreams import IMAGE, event_source

STATEFUL_SET = "statefulset/edge-internal-router"
# These tests are about the volumes, so the source takes webhooks from its first moment.
SOURCE = event_source("github", "-unregistered=0s")


def pod(number):
    return f"pod/edge-internal-router-{number}"


def stored(runtime, number):
    return len(json.loads(runtime.namespace.exec(pod(number), "spool", "list", "--json"))["webhooks"])


def assert_all_arrive(load, router, report):
    """But for those that met the source as it stopped."""
    eventually(lambda: not load.tally(router).having(Fate.UNEXCUSED), "the backlog to arrive")
    tally = load.tally(router)
    accepted = sum(sent.status == 202 for sent in tally.sent)
    report(tally, f"{accepted} were stored")
    assert accepted > 0
    tally.assert_loses_only([Fate.DECLINED, Fate.CUT])


def test_a_backlog_outlasts_a_rollout(runtime, report):
    runtime.add_upstreams([SOURCE])
    router = runtime.add_chart(SPOOL)
    with runtime.load(router) as load:
        runtime.stop_upstream(SOURCE)
        # The next pods will not have the log that gives the cause of a cut.
        load.since = load.now()
        eventually(lambda: stored(runtime, 0) and stored(runtime, 1), "a backlog on each volume")
        runtime.namespace.restart(STATEFUL_SET)
        runtime.namespace.scale(1, SOURCE.deployment)
    assert_all_arrive(load, router, report)


def test_a_volume_that_a_scale_down_leaves_behind_is_drained_when_its_pod_returns(runtime, report):
    runtime.add_upstreams([SOURCE])
    namespace, router = runtime.namespace, runtime.add_chart(SPOOL)
    with runtime.load(router) as load:
        runtime.stop_upstream(SOURCE)
        load.since = load.now()
        eventually(lambda: stored(runtime, 1), "a backlog on the second volume")
        namespace.scale(1, STATEFUL_SET)
        namespace.await_deletion(pod(1))
        namespace.scale(1, SOURCE.deployment)
    eventually(lambda: not stored(runtime, 0), "the first volume to empty")
    assert load.tally(router).lost(), "nothing was left behind"
    namespace.scale(2, STATEFUL_SET)
    assert_all_arrive(load, router, report)


def test_a_rollout_stops_no_pod_while_another_is_down(runtime, report):
    runtime.add_upstreams([SOURCE])
    namespace, router = runtime.namespace, runtime.add_chart(SPOOL)

    def is_down():
        return not namespace.get(pod(0))["status"]["containerStatuses"][0]["ready"]

    def has_seen_the_change():
        found = namespace.get(STATEFUL_SET)
        return found["status"]["observedGeneration"] == found["metadata"]["generation"]

    with runtime.load(router) as load:
        survivor = namespace.get(pod(1))["metadata"]["uid"]
        # The stand-ins' image has no command of its own, so the container cannot start.
        namespace.kubectl("set", "image", pod(0), f"internal-router={IMAGE}")
        eventually(is_down, "the first pod to go down")
        load.settle()
        load.since = load.now()
        namespace.kubectl("rollout", "restart", STATEFUL_SET)
        eventually(has_seen_the_change, "the controller")
        found = namespace.get(pod(1))["metadata"]
        assert (found["uid"], found.get("deletionTimestamp")) == (survivor, None)

        namespace.kubectl("delete", pod(0))
        namespace.await_rollout(STATEFUL_SET)
        assert namespace.get(pod(1))["metadata"]["uid"] != survivor
    tally = load.tally(router)
    report(tally)
    tally.assert_loses_only()


def test_switching_the_spool_on_for_a_running_release(runtime, report):
    runtime.add_upstreams([SOURCE])
    namespace, router = runtime.namespace, runtime.add_chart({})
    with runtime.load(router) as load:
        old = namespace.pods(router.selector)
        namespace.kubectl("annotate", "deployment/edge-internal-router", "helm.sh/resource-policy=keep")
        runtime.install_chart(SPOOL)
        namespace.await_rollout(STATEFUL_SET)
        namespace.kubectl("delete", "deployment/edge-internal-router")
        namespace.await_deletion(*old)
    tally = load.tally(router)
    report(tally)
    tally.assert_loses_only()


def test_a_runtimes_router_passes_its_webhooks_on_to_a_release_with_a_spool(runtime, report):
    runtime.add_upstreams([SOURCE])
    folder = DEPLOY / "webhook-spool"
    runtime.install_chart({"fullnameOverride": "webhooks-internal-router"}, folder / "values.yaml")
    runtime.namespace.await_rollout("statefulset/webhooks-internal-router")
    router = runtime.add_drop_in(
        **yaml.safe_load((folder / "tunnel-runtime-values.yaml").read_text())["internal-router"]
    )
    with runtime.load(router) as load:
        runtime.stop_upstream(SOURCE)
        load.since = load.now()
        eventually(lambda: any(sent.status == 202 for sent in load.tally(router).sent), "a webhook to be stored")
        runtime.namespace.scale(1, SOURCE.deployment)
    assert_all_arrive(load, router, report)


def test_a_volume_that_belongs_to_root_is_explained_wherever_the_operator_looks(runtime):
    namespace = runtime.namespace
    runtime.install_chart(SPOOL | {"replicaCount": 0, "podSecurityContext": {"runAsNonRoot": False}})
    # Some storage ignores fsGroup. This undoes it before the router starts.
    close = {
        "name": "close",
        "image": IMAGE,
        "command": ["chmod", "755", "/volume"],
        "securityContext": {"runAsUser": 0},
        "volumeMounts": [{"name": "spool", "mountPath": "/volume"}],
    }
    template = {"initContainers": [close], "securityContext": {"runAsUser": 1234}}
    namespace.patch(STATEFUL_SET, {"spec": {"replicas": 1, "template": {"spec": template}}})
    namespace.await_rollout(STATEFUL_SET)

    with pytest.raises(Refused) as listing:
        stored(runtime, 0)
    status = f"http://{namespace.address('edge-internal-router-admin')}/status.json"
    page = eventually(lambda: (reply := runtime.driver.fetch(status))[0] == 200 and reply[1], "the status page")
    for text in [str(listing.value), namespace.kubectl("logs", pod(0)), page]:
        assert re.search("uid 1234 may not write.*fsGroup", text), text


def test_the_disruption_budget_lets_only_one_pod_be_evicted(runtime):
    namespace = runtime.namespace
    runtime.add_chart(SPOOL | {"pdb": {"enabled": True}})
    eventually(lambda: namespace.get("pdb/edge-internal-router")["status"]["disruptionsAllowed"], "the budget")

    def evict(number):
        name = pod(number).removeprefix("pod/")
        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
        path = f"/api/v1/namespaces/{namespace.name}/pods/{name}/eviction"
        namespace.kubectl("create", "--raw", path, "--filename=-", stdin=eviction)

    evict(0)
    with pytest.raises(Refused, match="disruption budget"):
        evict(1)
