"""A GitOps Runtime in one namespace: its upstreams, proxies in front of them, and the driver that loads those."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml
from harness.manifests import CHART, DEPLOY, Object
from harness.router import ROOT

from rig.load import Driver, Flow, Load, Proxy, usual_flows
from rig.namespace import Namespace, eventually, in_url
from rig.upstreams import USUAL, Upstream

RUNTIME_CHART = ROOT / "tests/cluster/runtime-chart"
DROP_IN_VALUES = DEPLOY / "gitops-runtime-values.yaml"
ROUTER_IMAGE = yaml.safe_load(DROP_IN_VALUES.read_text())["internal-router"]["image"]


class Runtime:
    def __init__(self, namespace: Namespace, nginx_file: str) -> None:
        self.namespace, self.nginx_file = namespace, nginx_file
        self.driver = Driver(namespace)
        self.upstreams: list[Upstream] = []
        self.addresses: dict[str, str] = {}

    def add_upstreams(
        self, upstreams: Sequence[Upstream] = USUAL, *, pre_stop: bool = False, family: str | None = None
    ) -> None:
        objects = (it.objects(self.driver.address, pre_stop=pre_stop, family=family) for it in upstreams)
        self.namespace.apply(*(found for some in objects for found in some))
        self.addresses |= {it.name: self.namespace.address(it.name) for it in upstreams}
        self.namespace.await_rollout(*(it.deployment for it in upstreams))
        self.upstreams += upstreams

    def stop_upstream(self, upstream: Upstream) -> None:
        """Its Service stays, without a pod."""
        old = self.namespace.pods(f"app={upstream.name}")
        self.namespace.scale(0, upstream.deployment)
        self.namespace.await_deletion(*old)

    def add_nginx(self, name: str = "nginx", **values: object) -> Proxy:
        """The runtime's own pod. `values` are those that its chart has under `internal-router`."""
        router = {"fullnameOverride": name, **values}
        self.namespace.install(name, RUNTIME_CHART, {"nginxFile": self.nginx_file, "internal-router": router})
        self.namespace.await_rollout(f"deployment/{name}")
        return self.proxy(name, f"app={name}")

    def add_drop_in(self, **values: object) -> Proxy:
        """The same pod with our image, as `deployment/internal-router`."""
        return self.add_nginx("internal-router", image=ROUTER_IMAGE, **values)

    def install_chart(self, values: Object, *files: Path) -> None:
        """Installs or upgrades our chart as the release `edge`, and does not wait for its pods."""
        # A small node has too few CPUs for what all the tests' routers would ask for.
        defaults = {"image": {"repository": ROUTER_IMAGE["repository"]}, "resources": {"requests": {"cpu": "20m"}}}
        self.namespace.install("edge", CHART, defaults | values, *(f"--values={file}" for file in files))

    def add_chart(self, values: Object, *files: Path) -> Proxy:
        self.install_chart(values, *files)
        workloads = self.namespace.kubectl("get", "deployments,statefulsets", "--output=name").split()
        self.namespace.await_rollout(*(name for name in workloads if name.endswith("/edge-internal-router")))
        return self.proxy("edge-internal-router", "app.kubernetes.io/instance=edge")

    def pod_urls(self, proxy: Proxy, port: int = 8080) -> list[str]:
        """Where its pods serve, without the Service. Those that are being deleted are left out."""
        pods = self.namespace.get("pods", "--selector", proxy.selector)["items"]
        running = (pod["status"] for pod in pods if "deletionTimestamp" not in pod["metadata"])
        return [f"http://{in_url(status['podIP'], port)}" for status in running]

    def metric(self, proxy: Proxy, series: str) -> float:
        """From the admin port of a router that has one pod. `series` lacks the prefix that all metrics have."""
        [url] = self.pod_urls(proxy, 9901)
        _, text = self.driver.fetch(f"{url}/metrics")
        values = re.findall(rf"(?m)^internal_router_{re.escape(series)} (.*)", text)
        assert values, f"there is no {series} in: {text}"
        return float(values[0])

    def await_answer(self, url: str) -> None:
        """A Service leads to a pod only some time after that is ready."""
        eventually(lambda: self.driver.fetch(url, 2)[0] == 200, f"an answer from {url}")

    def await_closing(self, pod_urls: Iterable[str]) -> None:
        """A router that is stopping takes no more connections long before its open streams let it exit."""
        eventually(lambda: not any(self.driver.fetch(f"{url}/healthz", 1)[0] for url in pod_urls), "the ports to close")

    def proxy(self, service: str, selector: str) -> Proxy:
        return Proxy(service, self.namespace.address(service), selector)

    def flows(self, proxy: Proxy, upstreams: Iterable[Upstream] | None = None) -> list[Flow]:
        return usual_flows(proxy, upstreams or self.upstreams, self.namespace.name)

    def load(self, *proxies: Proxy, flows: Iterable[Flow] = ()) -> Load:
        """The usual flows to every upstream through each of the proxies, and any others."""
        usual = [flow for proxy in proxies for flow in self.flows(proxy)]
        return Load(self.driver, [*usual, *flows], self.addresses)
