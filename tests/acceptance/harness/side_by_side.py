"""The router and real nginx on the chart's file, at the same time and in front of the same upstreams."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness import network
from harness.counting import CountingUpstream, Delivery
from harness.faulty_dns import FaultyDns
from harness.go_programs import GoUpstream, Relay
from harness.nginx import Nginx
from harness.numbered_load import Sent, Tally, tally
from harness.router import ROOT, Router

RUNTIME = ROOT / "tests/fixtures/nginx/runtime.conf"
NGINX, ROUTER = 8080, 8081
PROXIES = {NGINX: "nginx", ROUTER: "router"}
# The addresses of the file's Services, and the ports that it names for them.
APP_PROXY, APP_PROXY_PORT = "127.0.9.1", 3017
WORKFLOWS, WORKFLOWS_PORT = "127.0.9.2", 2746
EVENT_SOURCE_PORT = 80


class SideBySide(contextlib.ExitStack):
    """Enters a new network. Leaving its `with` block ends all that it has started."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        network.enter()
        self.folder = folder
        self.logs = (folder / f"{number}.log" for number in itertools.count())
        self.go_upstreams: list[GoUpstream] = []
        self.python_deliveries: list[Delivery] = []
        self.dns = self.enter_context(FaultyDns({}))
        self.name("kube-dns.kube-system", "127.0.0.1")
        self.name("cap-app-proxy.runtime", APP_PROXY)
        self.name("argo-server.runtime", WORKFLOWS)

    def name(self, service: str, address: str) -> None:
        self.dns.records[f"{service}.svc.cluster.local"] = [address]

    def event_source(self, name: str, address: str) -> str:
        """Puts one into DNS, and gives the prefix of its webhooks."""
        self.name(f"{name}-eventsource-svc.runtime", address)
        return f"/webhooks/runtime/{name}"

    def go_upstream(self, address: str, **options: Any) -> GoUpstream:
        self.go_upstreams.append(self.enter_context(GoUpstream(address, next(self.logs), **options)))
        return self.go_upstreams[-1]

    def python_upstream(self, address: str, **options: Any) -> CountingUpstream:
        return self.enter_context(CountingUpstream(address, self.python_deliveries, **options))

    def relay(self, port: int, upstream: str) -> None:
        self.enter_context(Relay(port, upstream, next(self.logs)))

    def start_proxies(self, *router_options: str, file: Path = RUNTIME) -> None:
        """Each has one worker, as under the chart's limit of one CPU. So all requests meet the same pool."""
        self.enter_context(Nginx(file, self.folder / "nginx", port=NGINX))
        options = [f"--nginx={file}", f"--listen=127.0.0.1:{ROUTER}", "--workers=1", *router_options]
        self.router = self.enter_context(Router("serve", *options, log=self.folder / "router.log", port=ROUTER))

    def through_both[T](self, action: Callable[[int], T]) -> tuple[T, T]:
        """The results of `action` on nginx's port and on the router's, which run at the same time."""
        with ThreadPoolExecutor() as threads:
            nginx, router = threads.map(action, PROXIES)
        return nginx, router

    def tally(self, title: str, port: int, sent: Sequence[Sent]) -> Tally:
        """Compares what was sent to one proxy with what all the upstreams got, and prints the counts."""
        arrivals = [delivery.number for delivery in self.python_deliveries]
        for upstream in self.go_upstreams:
            names = (urlsplit(request["target"]).path.rpartition("/")[2] for request in upstream.received())
            arrivals += map(int, filter(str.isdigit, names))
        return tally(f"{title}, {PROXIES[port]}", sent, arrivals)

    def compare(self, title: str, send: Callable[[int], Sequence[Sent]]) -> tuple[Tally, Tally]:
        """The tallies of nginx and of the router for the requests that `send` makes to a port."""
        nginx, router = self.through_both(send)
        return self.tally(title, NGINX, nginx), self.tally(title, ROUTER, router)
