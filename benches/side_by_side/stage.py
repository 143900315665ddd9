"""What every contender is measured in: a network, DNS, a certificate, files and upstreams."""

import json
import random
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from urllib.parse import urlsplit

from harness import certificates
from harness.coredns import CoreDns
from harness.faulty_dns import FaultyDns
from harness.nginx import Nginx
from harness.process import Process
from harness.router import ROOT, Router

PEERS = ROOT / "benches/peers"
RUNTIME_FILE = ROOT / "tests/fixtures/nginx/runtime.conf"
SERVICES = "127.0.2.1"
DNS = "127.0.0.10"
FILE_SIZES = {"300b": 300, "700k": 700_000, "1k": 1024, "4k": 4_000, "12k": 12_000, "100k": 100_000, "8m": 8 << 20}
FILE_SIZES |= {"2k": 2_300, "7k": 6_700, "37k": 37_000}
#: The image allows 1,024. With that, nginx could not take part in the workloads that have 5,000 connections.
NGINX_CONNECTIONS = 16384


class Origin(Enum):
    FILES = auto()
    FILES_OVER_TLS = auto()
    STAND_INS = auto()


@dataclass(frozen=True)
class Stage:
    folder: Path
    nginx_file: Path
    tls: certificates.Pair

    @staticmethod
    def prepare(folder: Path, nginx_file: Path) -> "Stage":
        (folder / "files").mkdir()
        tls = certificates.issue(folder, "localhost", "localhost")
        (folder / "both.pem").write_bytes(tls.cert.read_bytes() + tls.key.read_bytes())
        return Stage(folder, nginx_file, tls)

    def dns(self, training: bool) -> CoreDns | FaultyDns:
        """Training also runs on arm64, for which conda-forge has no CoreDNS."""
        hosts = ["cap-app-proxy.runtime", "argo-server.runtime", "argo-cd-server.runtime", "github-eventsource-svc.ci"]
        records = {f"{host}.svc.cluster.local": [SERVICES] for host in hosts}
        records["app-proxy-pods.runtime.svc.cluster.local"] = [SERVICES, "127.0.2.2", "127.0.2.3"]
        records["kube-dns.kube-system.svc.cluster.local"] = [DNS]
        return FaultyDns(records, DNS) if training else CoreDns(self.folder / "dns", [DNS], records)

    def variables(self, origin: Origin) -> dict[str, str]:
        """What the files in benches/peers refer to."""
        secure = origin == Origin.FILES_OVER_TLS
        return {
            "FILES": str(self.folder / "files"),
            "CERTIFICATE": str(self.tls.cert),
            "KEY": str(self.tls.key),
            "CERTIFICATE_AND_KEY": str(self.folder / "both.pem"),
            "WORKFLOWS_SCHEME": "https" if secure else "http",
            "WORKFLOWS_SSL": "ssl" if secure else "",
            "WORKFLOWS_TLS_OPTION": "tls_insecure_skip_verify" if secure else "",
        }

    def provide(self, path: str) -> None:
        """Writes the file that a request for `path` gets, if any. The largest take too long to write for every run."""
        file = self.folder / "files" / Path(urlsplit(path).path).name
        if (size := FILE_SIZES.get(file.stem)) and not file.exists():
            generator = random.Random(1)
            file.write_bytes(_workflow_list(generator, size) if file.suffix == ".json" else generator.randbytes(size))

    def start(self, origin: Origin, workers: int = 1) -> Process:
        if origin == Origin.STAND_INS:
            return Router("stand-ins", "--listen=:80,:2746,:3017", log=self.folder / "stand-ins.log", port=3017)
        file, folder, env = PEERS / "origin.conf", self.folder / "origin", self.variables(origin)
        return Nginx(file, folder, workers=workers, worker_connections=NGINX_CONNECTIONS, port=3017, env=env)


def _workflow_list(generator: random.Random, size: int) -> bytes:
    """JSON that is shaped like Argo's, and so compresses like it: repeated keys, with ids and times that differ."""
    items: list[str] = []
    length = 0
    while length < size:
        template = generator.choice(["build-image", "run-tests", "promote", "deploy-staging", "scan", "notify"])
        name = f"{template}-{generator.getrandbits(20):05x}"
        started = f"2026-{generator.randint(1, 12):02}-{generator.randint(1, 28):02}T{generator.randint(0, 23):02}"
        item = {
            "metadata": {
                "name": name,
                "namespace": generator.choice(["ci", "runtime", "staging"]),
                "uid": f"{generator.getrandbits(128):032x}",
                "resourceVersion": str(generator.getrandbits(28)),
                "labels": {"workflows.argoproj.io/workflow-template": template},
            },
            "status": {
                "phase": generator.choice(["Succeeded", "Succeeded", "Failed", "Running"]),
                "startedAt": f"{started}:{generator.randint(0, 29):02}:{generator.randint(0, 59):02}Z",
                "progress": f"{generator.randint(0, 9)}/9",
                "resourcesDuration": {"cpu": generator.randint(1, 900), "memory": generator.randint(1, 9000)},
            },
        }
        items.append(json.dumps(item, separators=(",", ":")))
        length += len(items[-1]) + 1
    return f'{{"items":[{",".join(items)}]}}'.encode()
