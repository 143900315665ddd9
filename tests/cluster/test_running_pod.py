"""What the kubelet does to a router that keeps running: a changed file, a memory limit, and a changed limit."""

import json

from rig.load import Flow
from rig.namespace import WAIT, eventually
from rig.upstreams import APP_PROXY, GITHUB, WORKFLOWS, pod, service

ADMIN = {"ROUTER_ADMIN": ":9901"}
MIB = 1 << 20
# The kubelet looks at each pod's volumes about once a minute.
MOUNT_UPDATE_SECONDS = 180
# The options of go/crowd. Under no limit, each of these would take more than the pod has.
FLOODS = {
    "slow-downloads": ["-kind=read-slowly", "-connections=3000", "-path=/crowd/endless"],
    "half-heads": ["-kind=half-head", "-connections=4000"],
    "stalled-uploads": ["-kind=upload", "-connections=2000", "-path=/crowd/stall"],
}


def container_status(runtime, router):
    [name] = runtime.namespace.pods(router.selector)
    return runtime.namespace.get(name)["status"]["containerStatuses"][0]


def test_a_changed_config_map_applies_and_a_bad_one_does_not(runtime, report):
    runtime.add_upstreams()
    router = runtime.add_drop_in(env=ADMIN)

    def add_location(text):
        changed = runtime.nginx_file.replace("location /healthz", f"location /new {{ {text} }} location /healthz")
        runtime.namespace.patch("configmap/internal-router-config", {"data": {"default.conf.template": changed}})

    def is_served():
        return runtime.driver.fetch(f"http://{router.address}/new") == (200, "changed")

    with runtime.load(router) as load:
        add_location("return 200 changed;")
        eventually(is_served, "the new file", MOUNT_UPDATE_SECONDS)
        add_location("no_such_directive on;")
        eventually(lambda: runtime.metric(router, "config_valid") == 0, "the bad file", MOUNT_UPDATE_SECONDS)
        assert is_served()
    tally = load.tally(router)
    report(tally)
    tally.assert_loses_only()
    assert container_status(runtime, router)["restartCount"] == 0


def test_a_flood_under_the_real_limit(runtime, report):
    namespace = runtime.namespace
    runtime.add_upstreams()
    namespace.apply(pod("source", ["source", "-listen=:8000"]), service("source", {"ports": [{"port": 8000}]}))
    namespace.kubectl("wait", "--for=condition=Ready", "pod/source", WAIT)
    route = {"name": "crowd", "prefix": "/crowd/", "stripPrefix": True, "upstream": "http://source:8000"}
    router = runtime.add_drop_in(env=ADMIN | {"ROUTER_OVERRIDES": json.dumps({"routes": [route]})})
    assert runtime.metric(router, "memory_limit_bytes") == 256 * MIB
    host = namespace.get("service/internal-router")["spec"]["clusterIP"]

    def has_tried(name):
        lines = namespace.kubectl("logs", name, "--tail=1").splitlines()
        return lines and f"-connections={json.loads(lines[0]).get('tried')}" in FLOODS[name]

    # New requests but for webhooks may be refused in a flood. The streams are open before it.
    streams = [
        Flow(router, APP_PROXY.name, "websocket", "/app-proxy/socket"),
        Flow(router, WORKFLOWS.name, "events", "/workflows/events"),
    ]
    with runtime.load(flows=[*runtime.flows(router, [GITHUB]), *streams]) as load:
        for name, options in FLOODS.items():
            evicted = runtime.metric(router, "evicted_connections_total")
            namespace.apply(pod(name, ["crowd", f"-host={host}", "-port=80", *options]))
            namespace.kubectl("wait", "--for=condition=Ready", f"pod/{name}", WAIT)
            eventually(lambda name=name: has_tried(name), "the crowd to connect")
            load.settle()
            evicted = runtime.metric(router, "evicted_connections_total") - evicted
            crowd = json.loads(namespace.kubectl("logs", name, "--tail=1"))
            report(f"{name}: {evicted:.0f} evicted; {crowd}")
            # The router lets a burst in by stages, so it may keep to its limit without closing anything.
            is_held_back = 0 < crowd.get("200", 0) < crowd["tried"] and runtime.metric(router, "memory_pressure") > 0
            assert evicted > 0 or is_held_back, "the flood has not reached the limit"
            namespace.kubectl("delete", f"pod/{name}")
            eventually(lambda: runtime.metric(router, "memory_pressure") == 0, "the memory to come back")
    tally = load.tally(router)
    report(tally)
    tally.assert_loses_only()
    assert container_status(runtime, router)["restartCount"] == 0


def test_an_in_place_resize_is_followed(runtime, report):
    runtime.add_upstreams()
    router = runtime.add_drop_in(env=ADMIN)
    [name] = runtime.namespace.pods(router.selector)
    with runtime.load(router) as load:
        for mib in [512, 160]:
            container = {"name": "internal-router", "resources": {"limits": {"memory": f"{mib}Mi"}}}
            runtime.namespace.patch(name, {"spec": {"containers": [container]}}, "--subresource=resize")
            eventually(lambda mib=mib: runtime.metric(router, "memory_limit_bytes") == mib * MIB, f"{mib} MiB", 60)
    tally = load.tally(router)
    report(tally)
    tally.assert_loses_only()
    assert container_status(runtime, router)["restartCount"] == 0
