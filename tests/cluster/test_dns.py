"""Names in clusters whose DNS is down or elsewhere, and Services that have IPv6 alone."""

import json
import time

import pytest
from rig.namespace import eventually
from rig.tally import WHEN_AN_UPSTREAM_STOPS
from rig.upstreams import APP_PROXY, RESOURCES, USUAL, deployment, probe, service

OPENSHIFT_UID = 1000850000
# Longer than the router and the chart's nginx keep an answer.
OUTAGE_SECONDS = 25


def add_dns(runtime, name):
    """A CoreDNS of the namespace's own, on port 5353 as OpenShift's is, so that the cluster's is never disturbed.

    It alone knows `only-here`, as another name for app-proxy. This gives its Service's address.
    """
    namespace = runtime.namespace
    domain = f"{namespace.name}.svc.cluster.local"
    rewrite = f"rewrite name only-here.{domain} {APP_PROXY.name}.{domain}"
    corefile = f".:5353 {{\n{rewrite}\nforward . /etc/resolv.conf\nready\n}}\n"
    container = {
        "name": "coredns",
        "image": "registry.example.com/coredns:test",
        "resources": RESOURCES,
        "readinessProbe": probe("/ready", 8181),
        "volumeMounts": [{"name": "config", "mountPath": "/etc/coredns"}],
    }
    ports = [{"name": it.lower(), "protocol": it, "port": 53, "targetPort": 5353} for it in ["UDP", "TCP"]]
    namespace.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"Corefile": corefile}},
        deployment(name, {"containers": [container], "volumes": [{"name": "config", "configMap": {"name": name}}]}),
        service(name, {"ports": ports}),
    )
    namespace.await_rollout(f"deployment/{name}")
    return namespace.get(f"service/{name}")["spec"]["clusterIP"]


def move_resolver(runtime, name):
    """As the runtime's `dnsService` and `dnsNamespace` do."""
    assert "kube-dns.kube-system" in runtime.nginx_file
    runtime.nginx_file = runtime.nginx_file.replace("kube-dns.kube-system", f"{name}.{runtime.namespace.name}")


def test_a_coredns_outage(runtime, report):
    namespace = runtime.namespace
    runtime.add_upstreams()
    move_resolver(runtime, "coredns")
    # With this resolv.conf, the pods have no other DNS to fall back on.
    searches = [f"{namespace.name}.svc.cluster.local", "svc.cluster.local", "cluster.local"]
    dns = {
        "nameservers": [add_dns(runtime, "coredns")],
        "searches": searches,
        "options": [{"name": "ndots", "value": "5"}],
    }
    router, nginx = runtime.add_drop_in(dnsConfig=dns, env={"ROUTER_ADMIN": ":9901"}), runtime.add_nginx(dnsConfig=dns)

    with runtime.load(router, nginx) as load:
        old = namespace.pods("app=coredns")
        namespace.scale(0, "deployment/coredns")
        namespace.await_deletion(*old)
        time.sleep(OUTAGE_SECONDS)
        assert runtime.metric(router, "dns_stale_names") >= len(USUAL)
        namespace.scale(1, "deployment/coredns")
        eventually(lambda: runtime.metric(router, "dns_stale_names") == 0, "fresh answers")
    tally = load.tally(router)
    report(tally, load.tally(nginx))
    tally.assert_loses_only()


@pytest.mark.parametrize("way", ["drop-in", "chart"])
def test_openshifts_dns_service_and_an_arbitrary_uid(runtime, report, way):
    runtime.add_upstreams()
    add_dns(runtime, "dns-default")
    assigned = {"runAsUser": OPENSHIFT_UID, "runAsGroup": 0, "fsGroup": OPENSHIFT_UID}
    route = {"name": "only-here", "prefix": "/only-here", "upstream": f"http://only-here:{APP_PROXY.port}"}
    if way == "drop-in":
        move_resolver(runtime, "dns-default")
        overrides = json.dumps({"routes": [route]})
        router = runtime.add_drop_in(podSecurityContext=assigned, env={"ROUTER_OVERRIDES": overrides})
    else:
        dns = {"dnsService": "dns-default", "dnsNamespace": runtime.namespace.name}
        router = runtime.add_chart(
            dns | {"podSecurityContext": assigned, "routes": [route], "spool": {"enabled": True}}
        )
        assert "webhooks" in runtime.namespace.exec("pod/edge-internal-router-0", "spool", "list", "--json")

    with runtime.load(router) as load:
        assert runtime.driver.fetch(f"http://{router.address}/only-here")[0] == 200
    tally = load.tally(router)
    report(tally)
    tally.assert_loses_only()


def test_services_that_have_ipv6_alone(runtime, report):
    runtime.add_upstreams(family="IPv6")
    chart = runtime.add_chart({"service": {"ipFamilies": ["IPv6"]}})
    router, nginx = runtime.add_drop_in(), runtime.add_nginx()
    assert all(address.startswith("[") for address in [chart.address, *runtime.addresses.values()])

    with runtime.load(chart, router, nginx) as load:
        old = runtime.namespace.pods(f"app in ({','.join(runtime.addresses)})")
        runtime.namespace.restart(*(upstream.deployment for upstream in USUAL))
        runtime.namespace.await_deletion(*old)
    tallies = [load.tally(proxy) for proxy in (chart, router)]
    report(*tallies, load.tally(nginx))
    for tally in tallies:
        tally.assert_loses_only(WHEN_AN_UPSTREAM_STOPS, cuts_streams=True)
