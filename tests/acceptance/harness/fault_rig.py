"""What every fault test starts from: DNS, counting upstreams, and a router's configuration for them."""

import contextlib
import json
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.counting import PORT, CountingUpstream, Delivery
from harness.faulty_dns import FaultyDns
from harness.router import Router

APP = "app.runtime.svc.cluster.local"
EVENT_SOURCE = "github-eventsource-svc.runtime.svc.cluster.local"
WEBHOOKS = "/webhooks/runtime/github"
ADMIN_PORT = 9090
ADMIN = f"127.0.0.1:{ADMIN_PORT}"

# Streams have an upstream of their own, which no test takes away, so a cut stream is always the router's doing.
ROUTES = [
    {"name": "app", "prefix": "/app", "upstream": f"http://app:{PORT}"},
    {"name": "streams", "prefix": "/streams", "upstream": f"http://streams:{PORT}"},
    {
        "name": "events",
        "prefix": "/webhooks/{namespace}/{source}",
        "upstream": f"http://{{source}}-eventsource-svc.{{namespace}}.svc.{{clusterDomain}}:{PORT}",
    },
]


def configuration(**settings: Any) -> str:
    """Two workers, so that the counts do not depend on the machine's cores."""
    return json.dumps({"listen": ["127.0.0.1:8080"], "admin": ADMIN, "workers": 2, "routes": ROUTES, **settings})


def metric(series: str) -> float:
    """A series with labels appears on first use, so one that is absent counts as zero."""
    with urllib.request.urlopen(f"http://{ADMIN}/metrics", timeout=20) as reply:
        values = dict(line.rsplit(" ", 1) for line in reply.read().decode().splitlines())
    name = f"internal_router_{series}"
    return float(values.get(name, 0) if "{" in series else values[name])


class Rig(contextlib.ExitStack):
    """Leaving its `with` block ends all that it has started."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.deliveries: list[Delivery] = []
        self.dns = self.enter_context(FaultyDns({}))
        self.app = self.upstream("127.0.1.1", APP)
        self.streams = self.upstream("127.0.2.1", "streams.runtime.svc.cluster.local")
        self.event_source = self.upstream("127.0.3.1", EVENT_SOURCE)

    def upstream(self, address: str, name: str | None = None) -> CountingUpstream:
        """Starts one, and adds its address to those of `name`."""
        upstream = self.enter_context(CountingUpstream(address, self.deliveries))
        if name:
            self.dns.records[name] = [*self.dns.records.get(name, []), address]
        return upstream

    def router_file(self, host: str = "127.0.0.1") -> Path:
        return self.folder / f"router-{host}.yaml"

    def router(self, host: str = "127.0.0.1", launcher: Sequence[str | Path] = (), **settings: Any) -> Router:
        file = self.router_file(host)
        file.write_text(configuration(**{"listen": [f"{host}:8080"], **settings}))
        log = file.with_suffix(".log")
        return self.enter_context(Router("serve", "--config", file, log=log, host=host, launcher=launcher))
