"""Every rendering in deploy/, applied to a real API server that enforces `restricted`, and checked by the router."""

import json
import re
import shutil

import pytest
import yaml
from harness import apiserver
from harness.manifests import (
    CHART,
    DEPLOY,
    EVERYTHING,
    SPOOL,
    Refused,
    guide_examples,
    helm,
    kustomize,
    of_kind,
    parse,
    pod_of,
    webhook_release,
)
from harness.pod import RouterContainer
from harness.process import wait_for

# The branches of the templates that neither the defaults nor EVERYTHING take.
ALTERNATIVES = {
    "admin": {"enabled": False},
    "serviceAccount": {"create": False},
    "pdb": {"enabled": True},
    "networkPolicy": {"enabled": True},
    "tls": {"secretNames": ["runtime-tls"], "redirect": True},
    "routing": {"workflows": {"enabled": False}, "argocd": {"enabled": True, "internalUrl": "https://argocd"}},
    "openshiftRoute": {"enabled": True, "tls": {"termination": "reencrypt"}},
}
RENDERINGS = {
    "chart-defaults": helm,
    "chart-everything": lambda: helm(EVERYTHING),
    "chart-alternatives": lambda: helm(ALTERNATIVES),
    "chart-spool": lambda: helm(EVERYTHING | {"spool": {"enabled": True, "size": "500Mi", "storageClassName": "fast"}}),
    "webhooks-by-ingress": lambda: webhook_release("ingress-values.yaml"),
    "webhooks-by-gateway": lambda: webhook_release("httproute-values.yaml"),
} | {
    f"kustomize-{file.parent.name}": lambda folder=file.parent: kustomize(folder)
    for file in sorted((DEPLOY / "kustomize").rglob("kustomization.yaml"))
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with apiserver.running(tmp_path_factory.mktemp("cluster")) as server:
        yield server


@pytest.mark.parametrize("name", RENDERINGS)
def test_a_rendering_is_admitted_and_its_configuration_is_valid(cluster, tmp_path, name):
    objects = RENDERINGS[name]()
    namespace = cluster.restricted_namespace(name)
    # Pod Security refuses pods alone, and no controller is here to make them.
    with_pod = objects if of_kind(objects, "Pod") else [*objects, pod_of(objects)]
    assert len(cluster.apply(with_pod, namespace).splitlines()) == len(with_pod)

    [admitted] = json.loads(cluster.kubectl("get", "pods", "--namespace", namespace, "--output=json"))["items"]
    assert not any("projected" in volume for volume in admitted["spec"]["volumes"]), "it has a token"
    # OpenShift refuses a pod that chooses these.
    chosen = {key for key in ["runAsUser", "runAsGroup", "fsGroup"] if f'"{key}"' in json.dumps(admitted["spec"])}
    is_spool_elsewhere = of_kind(objects, "StatefulSet") and not of_kind(objects, "Route")
    assert chosen == ({"fsGroup"} if is_spool_elsewhere else set())
    assert not [found for found in objects if found["apiVersion"].startswith("rbac.")]
    assert RouterContainer(objects, tmp_path).exec("check").startswith("ok: native file")


def test_each_example_of_the_deployment_guide_is_admitted_and_valid(cluster, tmp_path):
    releases = [helm(yaml.safe_load(example), f"example-{number}") for number, example in enumerate(guide_examples())]
    assert len(releases) > 10
    together = [found for objects in releases for found in [*objects, pod_of(objects)]]
    cluster.apply(together, cluster.restricted_namespace("guide"))
    for number, objects in enumerate(releases):
        assert RouterContainer(objects, tmp_path / str(number)).exec("check").startswith("ok")


def test_the_namespace_refuses_a_pod_that_is_not_restricted(cluster):
    objects = helm({"securityContext": {"allowPrivilegeEscalation": True}, "serviceAccount": {"create": False}})
    with pytest.raises(Refused, match='is forbidden: violates PodSecurity "restricted'):
        cluster.apply([pod_of(objects)], cluster.restricted_namespace("control"))


def test_the_ipv6_overlay_gets_addresses_of_both_families(cluster):
    namespace = cluster.restricted_namespace("families")
    cluster.apply(kustomize("overlays/ipv6"), namespace)
    services = json.loads(cluster.kubectl("get", "services", "--namespace", namespace, "--output=json"))["items"]
    assert [service["spec"]["ipFamilies"] for service in services] == [["IPv4", "IPv6"]] * 2


def test_the_rootpath_manifests_are_admitted(cluster):
    objects = [found for file in (DEPLOY / "argocd-rootpath").iterdir() for found in parse(file.read_text())]
    assert {found["kind"] for found in objects} == {"Ingress", "HTTPRoute", "Route"}
    assert len(cluster.apply(objects, cluster.restricted_namespace("rootpath")).splitlines()) == 3


def test_releases_install_and_upgrade_beside_a_runtimes_own_router(cluster):
    namespace = cluster.restricted_namespace("runtime")
    # Helm refuses to take over an object that exists.
    theirs = helm({"fullnameOverride": "internal-router", "admin": {"enabled": False}}, release="runtime")
    cluster.apply(theirs, namespace)

    cluster.install("internal-router", namespace)
    cluster.install("edge", namespace)
    notes = cluster.install("edge", namespace, "--set", "pdb.enabled=true,routing.argocd.enabled=true")
    assert "exec deployment/edge-internal-router" in notes
    names = [name.removeprefix("deployment.apps/") for name in cluster.names("deployments", namespace)]
    assert names == ["edge-internal-router", "internal-router", "internal-router-standalone"]


def test_the_load_balancer_has_its_class_and_source_ranges(cluster):
    namespace = cluster.restricted_namespace("balancer")
    cluster.apply(helm({"service": EVERYTHING["service"]}), namespace)
    services = json.loads(cluster.kubectl("get", "services", "--namespace", namespace, "--output=json"))["items"]
    traffic, admin = (service["spec"] for service in services)
    for key in ["loadBalancerClass", "loadBalancerSourceRanges"]:
        assert (traffic[key], admin.get(key)) == (EVERYTHING["service"][key], None)


def test_switching_the_spool_on_or_off_is_refused_until_the_old_pods_are_kept(cluster):
    namespace = cluster.restricted_namespace("switch")
    deployment, stateful_set = "deployment.apps/edge-internal-router", "statefulset.apps/edge-internal-router"
    cluster.install("edge", namespace)
    for value, old in [("true", deployment), ("false", stateful_set)]:
        with pytest.raises(Refused, match="would stop the old pods") as refusal:
            cluster.install("edge", namespace, f"--set=spool.enabled={value}")
        [advice] = re.findall("`kubectl (.*)`", str(refusal.value))
        cluster.kubectl(*advice.split())
        cluster.install("edge", namespace, f"--set=spool.enabled={value}")
        assert cluster.names("deployments,statefulsets", namespace) == [deployment, stateful_set]
        cluster.kubectl("delete", old, "--namespace", namespace)


@pytest.fixture(scope="class")
def controllers(cluster):
    with cluster.controllers("statefulset", "garbagecollector"):
        yield


@pytest.mark.usefixtures("controllers")
class TestWithControllers:
    """The real controllers make the pods and their claims, and the API server admits them as `restricted`.

    Without a kubelet no pod becomes ready, so a StatefulSet gets only its first.
    """

    def wait_for_pods(self, cluster, namespace, count):
        wait_for(lambda: len(cluster.names("pods", namespace)) == count, f"{count} pods", 60)

    def claims(self, cluster, namespace):
        """By name. One that is being deleted is left out."""
        found = json.loads(cluster.kubectl("get", "pvc", "--namespace", namespace, "--output=json"))["items"]
        return {it["metadata"]["name"]: it["metadata"] for it in found if "deletionTimestamp" not in it["metadata"]}

    def test_a_volume_outlasts_uninstalling(self, cluster):
        namespace = cluster.restricted_namespace("volumes")
        assert "WARNING" in cluster.install("edge", namespace, "--set=spool.enabled=true,replicaCount=1")
        assert "WARNING" not in cluster.install("edge", namespace, "--set=spool.enabled=true")
        self.wait_for_pods(cluster, namespace, 1)
        claims = self.claims(cluster, namespace)
        assert list(claims) == ["spool-edge-internal-router-0"]

        cluster.kubectl("delete", "statefulset/edge-internal-router", "--namespace", namespace)
        self.wait_for_pods(cluster, namespace, 0)
        assert self.claims(cluster, namespace) == claims

    def test_a_release_whose_pods_start_in_parallel_is_told_how_to_upgrade_and_keeps_them(self, cluster, tmp_path):
        namespace = cluster.restricted_namespace("parallel")
        earlier = shutil.copytree(CHART, tmp_path / "chart")
        template = earlier / "templates/statefulset.yaml"
        template.write_text(template.read_text().replace("OrderedReady", "Parallel"))
        cluster.install("edge", namespace, "--set=spool.enabled=true", chart=earlier)
        self.wait_for_pods(cluster, namespace, 2)

        with pytest.raises(Refused, match="podManagementPolicy") as refusal:
            cluster.install("edge", namespace, "--set=spool.enabled=true")
        [advice] = re.findall("`kubectl (.*)`", str(refusal.value))
        cluster.kubectl(*advice.split())
        cluster.install("edge", namespace, "--set=spool.enabled=true")
        assert len(cluster.names("pods", namespace)) == 2

    def test_a_later_chart_upgrades_it_and_its_volumes_can_grow(self, cluster, tmp_path):
        namespace = cluster.restricted_namespace("upgrades")
        later = shutil.copytree(CHART, tmp_path / "chart")
        (later / "Chart.yaml").write_text(
            re.sub(r"(?m)(ersion: )\d.*$", r"\g<1>99.0.0", (CHART / "Chart.yaml").read_text())
        )
        cluster.install("edge", namespace, "--set=spool.enabled=true")
        cluster.install("edge", namespace, "--set=spool.enabled=true", chart=later)
        self.wait_for_pods(cluster, namespace, 1)

        larger = "--set=spool.enabled=true,spool.size=10Gi"
        with pytest.raises(Refused, match="Forbidden: updates to statefulset spec"):
            cluster.install("edge", namespace, larger, chart=later)
        cluster.kubectl("delete", "statefulset/edge-internal-router", "--namespace", namespace, "--cascade=orphan")
        assert len(cluster.names("pods", namespace)) == 1
        cluster.install("edge", namespace, larger, chart=later)

    def test_releases_with_the_longest_names_get_their_pods(self, cluster):
        namespace = cluster.restricted_namespace("long-names")
        for digit in "12":
            cluster.apply(helm(SPOOL, release="r" * 52 + digit), namespace)
        self.wait_for_pods(cluster, namespace, 2)
