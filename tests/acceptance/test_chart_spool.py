"""The chart's `spool` values, and the files that send a runtime's webhooks to such a release."""

import json
import stat
from pathlib import Path

import pytest
import yaml
from harness.fault_rig import ADMIN, ADMIN_PORT, metric
from harness.manifests import DEPLOY, SPOOL, helm, pod_of, the, webhook_release
from harness.observed import fetch
from harness.pod import RouterContainer
from harness.process import wait_for
from harness.router import ROOT, Router
from harness.webhooks import numbers

RELEASE = "127.0.4.1"
OPENSHIFT_ID = 1000850000


@pytest.mark.parametrize(
    ("values", "options", "group"),
    [
        ({}, [], 101),
        ({"podSecurityContext": {"fsGroup": 2000}}, [], 2000),
        ({}, ["--api-versions=security.openshift.io/v1"], None),
        ({"dnsNamespace": "openshift-dns"}, [], None),
        ({"openshiftRoute": {"enabled": True}}, [], None),
    ],
)
def test_the_pod_names_a_group_for_its_volume_unless_openshift_assigns_one(values, options, group):
    context = pod_of(helm(SPOOL | values, "edge", *options))["spec"]["securityContext"]
    assert (context.get("fsGroup"), context["fsGroupChangePolicy"]) == (group, "OnRootMismatch")
    assert context["runAsNonRoot"]


@pytest.mark.parametrize(("size", "limit"), [("3Gi", "2GiB"), ("300Mi", "200MiB")])
def test_webhooks_may_fill_two_thirds_of_the_volume(tmp_path, size, limit):
    objects = helm({"spool": {"enabled": True, "size": size}, "config": {"spool": {"maxAge": "2h"}}})
    [claim] = the(objects, "StatefulSet")["spec"]["volumeClaimTemplates"]
    assert claim["spec"]["resources"]["requests"]["storage"] == size
    spool = yaml.safe_load(RouterContainer(objects, tmp_path).exec("config"))["spool"]
    assert (spool["maxSize"], spool["maxAge"]) == (limit, "2h")


def test_the_deployments_pods_accept_the_configuration_of_the_switch(tmp_path):
    old = RouterContainer(helm(), tmp_path)
    old.update_volumes(helm(SPOOL))
    assert old.exec("check").startswith("ok")


def test_the_autoscaler_removes_no_replica_with_a_volume_unless_it_is_told_how():
    def autoscaler(values, behavior):
        objects = helm(values | {"autoscaling": {"enabled": True, "behavior": behavior}})
        return the(objects, "HorizontalPodAutoscaler")["spec"]

    up, down = {"scaleUp": {"selectPolicy": "Min"}}, {"scaleDown": {"stabilizationWindowSeconds": 3600}}
    assert autoscaler(SPOOL, up)["behavior"] == up | {"scaleDown": {"selectPolicy": "Disabled"}}
    assert autoscaler(SPOOL, down)["behavior"] == down
    assert autoscaler({}, up)["behavior"] == up
    assert [autoscaler(values, {})["scaleTargetRef"]["kind"] for values in [SPOOL, {}]] == ["StatefulSet", "Deployment"]


def test_the_ingress_and_the_http_route_take_a_longer_path_than_the_runtimes_own():
    objects = webhook_release("ingress-values.yaml", "httproute-values.yaml")
    [path] = the(objects, "Ingress")["spec"]["rules"][0]["http"]["paths"]
    [rule] = the(objects, "HTTPRoute")["spec"]["rules"]
    assert [path["path"]] == [match["path"]["value"] for match in rule["matches"]] == ["/webhooks/runtime"]
    assert path["backend"]["service"]["name"] == rule["backendRefs"][0]["name"] == "webhooks-internal-router"


@pytest.mark.parametrize("user", [101, OPENSHIFT_ID])
def test_a_webhook_goes_through_the_runtimes_router_to_the_volume_and_on_to_its_source(spool_rig, tmp_path, user):
    source = spool_rig.event_source("bitbucket", port=80)
    objects = webhook_release()
    [service] = [it for it in objects if it["kind"] == "Service" and it["spec"]["ports"][0]["name"] == "http"]
    spool_rig.dns.records[f"{service['metadata']['name']}.runtime.svc.cluster.local"] = [RELEASE]

    container = RouterContainer(objects, tmp_path / "pod")
    container.run_as(user, fs_group=user)
    # The pod stands in for its Service too, so it must be allowed that port.
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    container.ports["http"] = service["spec"]["ports"][0]["port"]
    container.env["ROUTER_LISTEN"] = f"{RELEASE}:{container.ports['http']}"
    spool_rig.enter_context(container.serve(RELEASE))

    theirs = yaml.safe_load((DEPLOY / "webhook-spool/tunnel-runtime-values.yaml").read_text())["internal-router"]
    nginx_file = ROOT / "tests/fixtures/nginx/runtime.conf"
    drop_in = Router("serve", "--nginx", nginx_file, "--admin", ADMIN, log=tmp_path / "drop-in.log", env=theirs["env"])
    spool_rig.enter_context(drop_in).wait_for_port(ADMIN_PORT)
    assert fetch("/webhooks/runtime/made-up", method="POST", body=b"{}").status == 502

    def listed():
        return [int(it["delivery"]) for it in json.loads(container.exec("spool", "list", "--json"))["webhooks"]]

    answers = spool_rig.store(source, 3)
    assert listed() == numbers(answers, 202)
    folder = container.root / container.env["ROUTER_SPOOL"].lstrip("/")
    for file in [folder, *folder.iterdir()]:
        assert (file.stat().st_uid, file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)) == (user, 0), file

    source.start()
    wait_for(lambda: not listed(), "the delivery")
    source.assert_received(answers)
    # To the first router the release is a real source, but its refusal of a made-up name is no loss.
    assert metric('webhooks_lost_total{route="events",source="webhooks-internal-router:80"}') == 0
