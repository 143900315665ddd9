"""A runtime's Services as recorders behind real CoreDNS, in front of which nginx and the router take turns."""

import contextlib
import ssl
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from harness import certificates, network
from harness.coredns import CoreDns
from harness.nginx import Nginx
from harness.process import Process
from harness.recorder import Journal, Recorder
from harness.router import Router, command

# Name and namespace, then the last part of the address, and the port.
SERVICES = {
    "cap-app-proxy.runtime": (21, 3017),
    "argo-server.runtime": (22, 2746),
    "argo-cd-server.runtime": (23, 80),
    "tools.runtime": (24, 80),
    "github-eventsource-svc.ci": (31, 80),
    "gitlab-eventsource-svc.team-a": (32, 80),
}
DNS_SERVICES = ["kube-dns.kube-system", "dns-default.openshift-dns"]
CLIENT, STRANGER, DNS_SERVICE, POD_DNS = 2, 3, 10, 53


class RecordedCluster:
    """Enters a new network. With `ipv6`, that network has no IPv4 address at all."""

    def __init__(self, folder: Path, *, ipv6: bool = False) -> None:
        self.folder, self.ipv6 = folder, ipv6
        network.enter()
        if ipv6:
            subprocess.run(["ip", "-4", "address", "flush", "dev", "lo"], check=True)
            for number in [1, CLIENT, STRANGER, DNS_SERVICE, POD_DNS, *(number for number, _ in SERVICES.values())]:
                network.add_address(self.address(number))
        network.set_resolv_conf(self.address(POD_DNS))
        self.host = self.address(1)
        # A proxy has started once it accepts connections here.
        self.port = 8080
        self.journal = Journal()
        # Like Argo Workflows in secure mode: self-signed, and for another name.
        pair = certificates.issue(folder, "upstream", "localhost")
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(pair.cert, pair.key)
        self.recorders: dict[str, Recorder] = {}

    def address(self, number: int) -> str:
        return f"fd00::{number}" if self.ipv6 else f"127.0.0.{number}"

    def records(self, *, without: str | None = None) -> dict[str, list[str]]:
        """The cluster's names, except those that contain `without`."""
        numbers = {name: number for name, (number, _) in SERVICES.items()} | dict.fromkeys(DNS_SERVICES, DNS_SERVICE)
        kept = [name for name in numbers if without is None or without not in name]
        return {f"{name}.svc.cluster.local": [self.address(numbers[name])] for name in kept}

    @contextlib.contextmanager
    def running(self) -> Iterator["RecordedCluster"]:
        # Only the DNS Service knows the event sources, so a webhook that arrives shows that `resolver` was obeyed.
        with (
            CoreDns(self.folder / "pod", [self.address(POD_DNS)], self.records(without="eventsource")) as self.pod_dns,
            CoreDns(self.folder / "service", [self.address(DNS_SERVICE)], self.records()) as self.service_dns,
        ):
            try:
                for name in SERVICES:
                    self._start(name)
                yield self
            finally:
                for recorder in self.recorders.values():
                    recorder.stop()

    @contextlib.contextmanager
    def down(self, *names: str) -> Iterator[None]:
        for name in names:
            self.recorders.pop(name).stop()
        try:
            yield
        finally:
            for name in names:
                self._start(name)

    def nginx(self, file: Path, env: Mapping[str, str] | None = None) -> Nginx:
        return Nginx(file, self._new_folder(), host=self.host, port=self.port, env=env)

    def router(self, file: Path, *options: str, env: Mapping[str, str] | None = None) -> Router:
        """With one worker, as under the chart's limit of one CPU."""
        log = self._new_folder() / "router.log"
        return Router(
            "serve", "--nginx", file, "--workers=1", *options, log=log, host=self.host, port=self.port, env=env
        )

    def printed(self, file: Path, *options: str) -> Router:
        """The router on the native file that `config` prints for an nginx file."""
        result = command("config", "--nginx", file, *options)
        assert result.returncode == 0, result.stderr
        native = self._new_folder() / "router.yaml"
        native.write_text(result.stdout)
        log = native.with_suffix(".log")
        return Router("serve", "--config", native, "--workers=1", log=log, host=self.host, port=self.port)

    def through_both[T](self, file: Path, action: Callable[[Process], T], *options: str) -> tuple[T, T]:
        """The result of `action` while nginx serves the file, and then while the router does, with `options`."""
        with self.nginx(file) as nginx:
            first = action(nginx)
        with self.router(file, *options) as router:
            return first, action(router)

    def _start(self, name: str) -> None:
        number, port = SERVICES[name]
        self.recorders[name] = Recorder(name, (self.address(number), port), self.journal, self.tls)

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))
