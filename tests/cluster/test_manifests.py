"""Our chart, the plain manifests and the sidecar, and what docs/deployment.md says of them."""

import re
import urllib.request

import pytest
from harness.manifests import DEPLOY, Refused, kustomize, the
from harness.process import Process, wait_for
from rig.namespace import WAIT, eventually
from rig.upstreams import APP_PROXY, IMAGE, deployment, service

CHART = "deployment/edge-internal-router"


def replace_pods(runtime, proxy, replace):
    """Gives the tally of a load that lasts until the old pods have gone, and with them the streams that they held."""
    with runtime.load(proxy) as load:
        runtime.namespace.await_deletion(*replace(runtime.namespace.pods(proxy.selector)))
    return load.tally(proxy)


def assert_rolls_out(runtime, proxy, workload, report):
    def restart(old):
        runtime.namespace.restart(workload)
        return old

    tally = replace_pods(runtime, proxy, restart)
    report(tally)
    tally.assert_loses_only(cuts_streams=True)
    assert tally.cut_streams, "the streams have outlived their router"


class TestChart:
    @pytest.fixture(scope="class")
    @classmethod
    def router(cls, shared_runtime):
        shared_runtime.add_upstreams()
        return shared_runtime.add_chart({})

    def test_rollout(self, shared_runtime, router, report):
        assert_rolls_out(shared_runtime, router, CHART, report)

    def test_one_of_two_pods_is_killed(self, shared_runtime, router, report):
        with shared_runtime.load(router) as load:
            victim = shared_runtime.namespace.pods(router.selector)[0]
            address = shared_runtime.namespace.get(victim)["status"]["podIP"]
            shared_runtime.namespace.kill(victim)
            shared_runtime.await_closing([f"http://{address}:8080"])
        tally = load.tally(router)
        report(tally)
        tally.assert_loses_only(cuts_streams=True)

    def test_looking_into_a_pod(self, shared_runtime, router, tmp_path):
        namespace = shared_runtime.namespace
        assert shared_runtime.addresses["argo-server"] in namespace.exec(CHART, "explain", "--probe", "/workflows/")
        assert "cap-app-proxy:3017" in namespace.exec(CHART, "config")
        forward = [
            "kubectl",
            "--namespace",
            namespace.name,
            "port-forward",
            "service/edge-internal-router-admin",
            ":9901",
        ]
        with Process(forward, tmp_path / "log") as kubectl:
            [address, *_] = wait_for(lambda: re.findall(r"from (127\S+)", kubectl.output()), "the port")
            with urllib.request.urlopen(f"http://{address}/", timeout=30) as page:
                assert page.headers.get_content_type() == "text/html"

    def test_an_invalid_configuration_fails_a_rollout_and_the_old_pods_serve(self, shared_runtime, router, report):
        namespace = shared_runtime.namespace
        with shared_runtime.load(router) as load:
            shared_runtime.install_chart({"rollOnConfigChange": True, "routes": [{"name": "x", "prefx": "/x"}]})
            eventually(lambda: "prefx" in namespace.logs(router.selector), "a pod to refuse the file")
            with pytest.raises(Refused):
                namespace.kubectl("rollout", "status", CHART, "--timeout=5s")
        tally = load.tally(router)
        report(tally)
        tally.assert_loses_only()


def test_plain_manifests(runtime, report):
    runtime.add_upstreams()
    name = "internal-router-standalone"
    runtime.namespace.kubectl("apply", "--kustomize", DEPLOY / "kustomize/base")
    runtime.namespace.await_rollout(f"deployment/{name}")
    router = runtime.proxy(name, "app.kubernetes.io/name=internal-router")
    assert_rolls_out(runtime, router, f"deployment/{name}", report)


def test_the_sidecar(runtime, report):
    namespace = runtime.namespace
    namespace.kubectl("apply", "--kustomize", DEPLOY / "kustomize/sidecar")
    namespace.kubectl("wait", "--for=condition=Ready", "pod/app-with-router", WAIT)
    address = namespace.get("pod/app-with-router")["status"]["podIP"]
    assert runtime.driver.fetch(f"http://{address}:8000/hello")[0] == 200

    # As its comment says, the spec goes into a workload. An application that counts takes the echo server's place.
    spec = the(kustomize("sidecar"), "Pod")["spec"]
    driver = {"name": "DRIVER", "value": runtime.driver.address}
    spec["containers"][0] |= {"image": IMAGE, "command": ["service"], "args": [], "env": [driver]}
    namespace.apply(deployment("app", spec), service("app", {"ports": [{"port": 80, "targetPort": "http"}]}))
    namespace.await_rollout("deployment/app")
    runtime.upstreams.append(APP_PROXY)
    assert_rolls_out(runtime, runtime.proxy("app", "app=app"), "deployment/app", report)
