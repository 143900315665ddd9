"""Numbered requests and open streams, which a pod of go/cluster/driver sends from inside the cluster."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from rig.namespace import WAIT, Namespace, in_url
from rig.tally import Tally
from rig.upstreams import APP_PROXY, WORKFLOWS, Upstream, pod, probe

PORT = 9000
WEBHOOKS_A_SECOND = 30
REQUESTS_A_SECOND = 5


@dataclass(frozen=True)
class Proxy:
    """A Service that takes the load. `selector` finds its pods, whose logs give the cause of each failure."""

    name: str
    address: str
    selector: str


@dataclass(frozen=True)
class Flow:
    """A POST is signed, and has a body of `size` bytes. `upstream` names the Service where the flow should arrive."""

    proxy: Proxy
    upstream: str
    kind: Literal["GET", "POST", "websocket", "events"]
    path: str
    rate: int = REQUESTS_A_SECOND
    size: int = 2000
    # The load does not wait for a flood to work, since a limit is meant to refuse it.
    is_flood: bool = False

    @property
    def name(self) -> str:
        return f"{self.proxy.name}: {self.kind} {self.path}"

    def order(self) -> dict[str, object]:
        url = f"http://{self.proxy.address}{self.path}"
        return {"name": self.name, "kind": self.kind, "url": url, "rate": self.rate, "size": self.size}


def usual_flows(proxy: Proxy, upstreams: Iterable[Upstream], namespace: str) -> list[Flow]:
    """Webhooks to an event source. GETs and POSTs to any other, and a stream where it has one."""
    flows = []
    for upstream in upstreams:
        post = Flow(proxy, upstream.name, "POST", f"{upstream.prefix.format(namespace=namespace)}/numbered")
        if upstream.prefix.startswith("/webhooks/"):
            flows.append(dataclasses.replace(post, rate=WEBHOOKS_A_SECOND))
        else:
            flows += [post, dataclasses.replace(post, kind="GET")]
        if upstream.name == APP_PROXY.name:
            flows.append(Flow(proxy, upstream.name, "websocket", f"{upstream.prefix}/socket"))
        if upstream.name == WORKFLOWS.name:
            flows.append(Flow(proxy, upstream.name, "events", f"{upstream.prefix}/events"))
    return flows


class Driver:
    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        # It has a part in every request, and so needs more than the other pods.
        resources = {"requests": {"cpu": "60m"}}
        namespace.apply(pod("driver", ["driver"], readinessProbe=probe("/ready", PORT), resources=resources))
        with namespace.described_on_failure():
            namespace.kubectl("wait", "--for=condition=Ready", "pod/driver", WAIT)
        # Upstreams report to the pod itself, which takes neither DNS nor kube-proxy.
        self.address = in_url(namespace.get("pod/driver")["status"]["podIP"], PORT)

    def ask(self, command: str, argument: object = None) -> Any:
        path = f"/api/v1/namespaces/{self.namespace.name}/pods/driver:{PORT}/proxy/{command}"
        return json.loads(self.namespace.kubectl("create", "--raw", path, "--filename=-", stdin=json.dumps(argument)))

    def fetch(self, url: str, seconds: int = 12) -> tuple[int, str]:
        """The status and the text of one GET from inside the cluster. Without a reply, 0 and the error."""
        reply = self.ask("fetch", {"url": url, "seconds": seconds})
        return reply["status"], reply["text"]

    def set_bus(self, *, is_up: bool) -> None:
        """While their bus is down, event sources answer 500."""
        self.ask("bus", is_up)


class Load:
    """It runs for a `with` block. The count begins once every flow works, and the block ends when they all do again."""

    def __init__(self, driver: Driver, flows: Sequence[Flow], services: Mapping[str, str]) -> None:
        self.driver, self.flows, self.services = driver, flows, services

    def __enter__(self) -> Self:
        self.driver.ask("start", {"flows": [flow.order() for flow in self.flows], "services": self.services})
        try:
            self.settle()
        except BaseException:
            self.driver.ask("stop")
            raise
        self.since = self.now()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self.settle()
        finally:
            self.driver.ask("stop")

    def now(self) -> float:
        """The time by the clock of the records."""
        return float(self.driver.ask("now"))

    def settle(self, proxy: Proxy | None = None) -> None:
        """Waits until each flow, or each through one proxy, has had a run of good replies or a message."""
        names = [flow.name for flow in self.flows if proxy in (None, flow.proxy) and not flow.is_flood]
        if unsettled := self.driver.ask("settle", names):
            latest = {
                flow["name"]: next((it for it in reversed(flow["sent"] or []) if it["ended"]), None)
                for flow in self.driver.ask("record")["flows"]
                if flow["name"] in unsettled
            }
            raise TimeoutError(f"these flows do not work, and this is the latest answer of each: {latest}")

    def tally(self, proxy: Proxy, upstreams: Iterable[Upstream] = ()) -> Tally:
        """What has become of the requests through one proxy, to these upstreams or else to any.

        A spool may add arrivals after the load has ended.
        """
        names = {upstream.name for upstream in upstreams} or {flow.upstream for flow in self.flows}
        record = self.driver.ask("record")
        flows = zip(self.flows, record["flows"], strict=True)
        own = [(flow.upstream, found) for flow, found in flows if flow.proxy == proxy and flow.upstream in names]
        return Tally(proxy.name, own, record["accepted"], self.since, self.driver.namespace.logs(proxy.selector))
