"""The proxies. Each has ports and a folder of its own, and logs to a file. All run on one core, apart from the load."""

import contextlib
import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from harness.nginx import Nginx
from harness.process import Process, wait_for
from harness.router import ROOT, binary

from side_by_side.stage import NGINX_CONNECTIONS, PEERS, SERVICES, Origin, Stage

LOAD_CORE, PROXY_CORE = sorted(os.sched_getaffinity(0))[:2]
PINNED = ["taskset", "-c", str(PROXY_CORE)]
ON_BOTH_CORES = ["taskset", "-c", f"{LOAD_CORE},{PROXY_CORE}"]


#: The native spelling of the format `own` in benches/peers/features.conf.
OWN_LOG_LINE = (
    '{remoteAddr} [{time}] {header.host} "{method} {requestUri}" {status} {bytes_out} {duration_seconds} '
    '{upstream_addr} "{header.user-agent}"'
)


class Routes(Enum):
    RUNTIME = auto()
    #: Those of features.conf and features.yaml in benches/peers, which only the router and tuned nginx serve.
    FEATURES = auto()
    FEATURES_WITH_OWN_LOG_LINE = auto()


@dataclass(frozen=True)
class Setting:
    """What is the same for all the contenders of a workload."""

    stage: Stage
    origin: Origin
    #: The one port that the relay, which cannot route, connects to.
    upstream_port: int = 3017
    #: Whether the load arrives over TLS.
    serves_tls: bool = False
    routes: Routes = Routes.RUNTIME


@dataclass(frozen=True)
class Slot:
    """What one contender has to itself."""

    folder: Path
    port: int
    tls_port: int
    admin_port: int


type Contender = Callable[[Setting, Slot], Process]


@dataclass(frozen=True)
class Proxy:
    """A running contender."""

    process: Process
    #: Where the load goes.
    port: int
    folder: Path

    @property
    def pid(self) -> int:
        """The process that serves, which for nginx is its one worker."""
        if isinstance(self.process, Nginx):
            return wait_for(self.process.worker_pids, "nginx's worker")[0]
        return self.process.popen.pid

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, by the kernel's CPU clock for the process."""
        return time.clock_gettime((~self.pid << 3) | 2)

    def user_seconds(self) -> float:
        """The kernel only samples this, so it is good for a share of a long run and no more."""
        after_name = Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2].split()
        return int(after_name[11]) / os.sysconf("SC_CLK_TCK")

    def resident_mib(self, field: str = "VmRSS") -> float:
        return self.process.resident_mib(field, self.pid)


@contextlib.contextmanager
def started(contender: Contender, setting: Setting, number: int = 0) -> Iterator[Proxy]:
    """Contenders that run at once need different numbers. The folder, with its large log, goes when the proxy does."""
    with tempfile.TemporaryDirectory(dir=setting.stage.folder) as folder:
        slot = Slot(Path(folder), port=8080 + number, tls_port=8443 + number, admin_port=9901 + number)
        with contender(setting, slot) as process:
            proxy = Proxy(process, slot.tls_port if setting.serves_tls else slot.port, slot.folder)
            process.wait_for_port(proxy.port)
            yield proxy


def _variables(setting: Setting, slot: Slot) -> dict[str, str]:
    log_format = "own" if setting.routes == Routes.FEATURES_WITH_OWN_LOG_LINE else "main"
    own = {"PORT": str(slot.port), "TLS_PORT": str(slot.tls_port), "LOG_FORMAT": log_format}
    return {**setting.stage.variables(setting.origin), **own}


def _chart_file(setting: Setting, slot: Slot) -> Path:
    text = re.sub(r"(listen\s+\S*)8080\b", rf"\g<1>{slot.port}", setting.stage.nginx_file.read_text())
    if setting.origin == Origin.FILES_OVER_TLS:
        text = text.replace("http://argo-server", "https://argo-server")
    copy = slot.folder / "chart.conf"
    copy.write_text(text)
    return copy


@dataclass(frozen=True)
class RouterContender:
    #: Without one, the binary under test.
    program: Path | None = None
    native: bool = False
    admin: bool = False
    spool: bool = False
    #: Whether app-proxy has three addresses, and a rate limit that the load stays under.
    balanced: bool = False
    #: With a number of workers, the router may use the load's core too.
    workers: int | None = None
    #: A program that runs the router in its own process, such as valgrind.
    launcher: Sequence[str] = ()

    def __call__(self, setting: Setting, slot: Slot) -> Process:
        cores = ON_BOTH_CORES if self.workers else PINNED
        command: list[str | Path] = [*cores, *self.launcher, self.program or binary(), "serve"]
        if setting.routes != Routes.RUNTIME:
            command += ["--config", PEERS / "features.yaml"] if self.native else ["--nginx", PEERS / "features.conf"]
        elif self.native:
            command += ["--config", ROOT / "config/router.yaml"]
        else:
            command += ["--nginx", _chart_file(setting, slot), "--argocd=http://argo-cd-server/argocd"]
        if self.admin:
            command.append(f"--admin=127.0.0.1:{slot.admin_port}")
        if self.spool:
            command += ["--spool", slot.folder / "spool"]
        if self.workers:
            command.append(f"--workers={self.workers}")
        command += ["--overrides", json.dumps(self._overrides(setting, slot))]
        return Process(command, slot.folder / "proxy.log", _variables(setting, slot))

    def _overrides(self, setting: Setting, slot: Slot) -> Mapping[str, object]:
        listen: list[object] = [f"0.0.0.0:{slot.port}"]
        if setting.serves_tls:
            listen.append({"address": f"0.0.0.0:{slot.tls_port}", "tls": {"certificates": [setting.stage.tls.setting]}})
        if self.native and setting.origin == Origin.FILES_OVER_TLS:
            workflows = {"name": "workflows", "upstream": "https://argo-server:2746", "tls": {"insecure": True}}
            return {"listen": listen, "routes": [workflows]}
        if self.native and setting.routes != Routes.RUNTIME:
            static = {"name": "static", "files": {"root": _variables(setting, slot)["FILES"]}}
            has_own_line = setting.routes == Routes.FEATURES_WITH_OWN_LOG_LINE
            log = {"access": "main", "line": OWN_LOG_LINE} if has_own_line else {}
            return {"listen": listen, "routes": [static], "log": log}
        if self.balanced:
            limit = {"rate": "10000000/s"}
            app_proxy = {"name": "app-proxy", "upstream": "http://app-proxy-pods:3017", "rateLimit": limit}
            return {"listen": listen, "routes": [app_proxy]}
        return {"listen": listen}


def _nginx(setting: Setting, slot: Slot, file: Path) -> Process:
    env = _variables(setting, slot)
    return Nginx(file, slot.folder, worker_connections=NGINX_CONNECTIONS, prefix=PINNED, port=slot.port, env=env)


def _tuned_nginx(setting: Setting, slot: Slot) -> Process:
    return _nginx(setting, slot, PEERS / ("nginx.conf" if setting.routes == Routes.RUNTIME else "features.conf"))


def _program(setting: Setting, slot: Slot, *command: str | Path) -> Process:
    env = {**_variables(setting, slot), "XDG_DATA_HOME": str(slot.folder)}
    return Process([*PINNED, *command], slot.folder / "proxy.log", env)


CONTENDERS: dict[str, Contender] = {
    "router": RouterContender(),
    "router-native": RouterContender(native=True),
    "router-admin": RouterContender(admin=True),
    "router-spool": RouterContender(spool=True),
    "router-balanced": RouterContender(native=True, balanced=True),
    "router-1-worker": RouterContender(workers=1),
    "router-2-workers": RouterContender(workers=2),
    "chart-nginx": lambda setting, slot: _nginx(setting, slot, _chart_file(setting, slot)),
    "tuned-nginx": _tuned_nginx,
    "haproxy": lambda setting, slot: _program(setting, slot, "haproxy", "-db", "-f", PEERS / "haproxy.cfg"),
    "caddy": lambda setting, slot: _program(setting, slot, "caddy", "run", "--config", PEERS / "Caddyfile"),
    "relay": lambda setting, slot: _program(
        setting, slot, os.environ["RELAY_BINARY"], f"0.0.0.0:{slot.port}", f"{SERVICES}:{setting.upstream_port}"
    ),
}
PEER_NAMES = [name for name, contender in CONTENDERS.items() if not isinstance(contender, RouterContender)]
#: Ends the name of a contender's second entry.
AGAIN = "-again"


def line_up(names: Sequence[str], binaries: Mapping[str, Path]) -> dict[str, Contender]:
    """The named contenders, and each further binary on every file that the binary under test is entered on."""
    entries = {name: CONTENDERS[name] for name in names}
    for label, program in binaries.items():
        if "router" in names:
            entries[label] = RouterContender(program)
        if "router-admin" in names:
            entries[f"{label}-admin"] = RouterContender(program, admin=True)
        if "router-native" in names:
            entries[f"{label}-native"] = RouterContender(program, native=True)
    return entries


def with_twin(entries: Mapping[str, Contender]) -> dict[str, Contender]:
    """Enters the first router twice. The difference between the two entries is the error of the run."""
    routers = [name for name in entries if name not in PEER_NAMES]
    twin = {name + AGAIN: entries[name] for name in routers[:1]}
    # This order keeps the twins and the closest peers together where the contenders are split into heats.
    first = [name for name in [*routers[:1], "tuned-nginx", "haproxy"] if name in entries]
    return {**{name: entries[name] for name in first}, **twin, **{name: entries[name] for name in routers}, **entries}
