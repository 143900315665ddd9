"""A cluster made up to fit any nginx file: a recorder for each upstream that it names, and requests for its paths."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from harness.coredns import CoreDns
from harness.exchange import Request
from harness.recorded_cluster import DNS_SERVICE, DNS_SERVICES, POD_DNS, RecordedCluster
from harness.recorder import Recorder
from harness.router import command

SEARCH = ("runtime.svc.cluster.local", "svc.cluster.local")


class ForeignCluster(RecordedCluster):
    """Every port of every host leads to a recorder of its own, so a request that goes astray shows."""

    def __init__(self, folder: Path, file: Path) -> None:
        super().__init__(folder)
        self.text = re.sub(r"(^|\s)#.*", "", file.read_text())
        self.ports = sorted({int(port) for port in re.findall(r"\blisten\s+(\d+)", self.text)})
        self.port = self.ports[0]
        # A wildcard would take the ports that the recorders need.
        self.file = folder / file.name
        self.file.write_text(re.sub(r"\blisten\s+(?=\d)", f"listen {self.host}:", file.read_text()))
        printed = command("config", "--nginx", file)
        assert printed.returncode == 0, printed.stderr
        urls = re.findall(r"(?:upstream|url): \"?(https?)://([^/:\s\"]+)(?::(\d+))?", printed.stdout)
        self.services = {
            (re.sub(r"\{\w+\}", "x", host).rstrip("."), int(port or (443 if scheme == "https" else 80)))
            for scheme, host, port in urls
        }

    @contextlib.contextmanager
    def running(self) -> Iterator[RecordedCluster]:
        addresses = {host: f"127.0.1.{number}" for number, (host, _) in enumerate(sorted(self.services), 1)}
        records = {f"{name}.svc.cluster.local": [self.address(DNS_SERVICE)] for name in DNS_SERVICES}
        for host, address in addresses.items():
            dots = host.count(".")
            records[f"{host}.{SEARCH[dots]}" if dots < len(SEARCH) else host] = [address]
        with contextlib.ExitStack() as stack:
            stack.enter_context(
                CoreDns(self.folder / "dns", [self.address(POD_DNS), self.address(DNS_SERVICE)], records)
            )
            for host, port in self.services:
                stack.callback(Recorder(f"{host}:{port}", (addresses[host], port), self.journal, self.tls).stop)
            yield self

    def requests(self) -> list[Request]:
        """For each location: its path, one below it, other methods, and the headers that such files look at."""
        written = re.findall(r"\b(?:location\s+(?:[=^~*]+\s*)?|rewrite\s+)([^\s@]+)", self.text)
        paths = dict.fromkeys(["/", "/nothing", *map(_example, written)])
        headers = ("X-Forwarded-Proto: https", "X-Forwarded-For: 203.0.113.7", "X-Scope-OrgID: a")
        # With this, nginx announces a body that it does not send, and a recorder would wait for it.
        body = None if "proxy_pass_request_body off" in self.text else b"{}"
        return [
            request
            for port in self.ports
            for path in paths
            for request in [
                Request(f"GET {path}", port=port),
                Request(f"POST {path}?a=1", headers, body=body, port=port),
                Request(f"DELETE {path.rstrip('/')}/x", port=port),
                Request(f"GET {path}", ("X-Reply: 401", "X-Scope-OrgID: a,b" if path == "/" else "A: b"), port=port),
            ]
        ]


def _example(pattern: str) -> str:
    """A path that a simple regex matches."""
    path = re.sub(r"\(([\w/]+)\|[^)]*\)", r"\1", pattern)
    path = re.sub(r"\[\^/\][*+]|\.[*+]", "x", path).replace(r"[1-9]\d*", "42")
    return "/" + re.sub(r"[\\^$()]", "", path).lstrip("/")
