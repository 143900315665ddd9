"""Memory at rest and with many connections, and the time to start."""

import contextlib
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping

from harness.router import binary

from side_by_side.clients import opened
from side_by_side.contenders import PINNED, Contender, Proxy, Setting, started
from side_by_side.measure import running
from side_by_side.stage import Origin, Stage
from side_by_side.traffic import WEBSOCKET
from side_by_side.turns import Schedule, take_turns
from side_by_side.workloads import WORKLOADS

QUIET = {
    "idle": (1, "/app-proxy/x?size=1KiB", ""),
    "5,000 idle WebSockets": (5000, "/app-proxy/ws", WEBSOCKET),
    "5,000 idle keep-alive connections": (5000, "/app-proxy/x?size=1KiB", ""),
    "5,000 quiet event streams": (5000, "/app-proxy/events?interval=1h", "Accept: text/event-stream\r\n"),
}


def memory(stage: Stage, entries: Mapping[str, Contender]) -> dict[str, dict[str, float]]:
    """Resident MiB, by situation and contender."""
    table: dict[str, dict[str, float]] = {}
    for name, contender in entries.items():
        for situation, mib in _situations(stage, name, contender):
            table.setdefault(situation, {})[name] = mib
    return table


def _situations(stage: Stage, name: str, contender: Contender) -> Iterator[tuple[str, float]]:
    setting = Setting(stage, Origin.STAND_INS)
    for situation, connections in QUIET.items():
        with stage.start(setting.origin), started(contender, setting) as proxy, opened(proxy.port, *connections):
            time.sleep(2)
            yield situation, proxy.resident_mib()
    # The chart's nginx would refuse the upload and spill the download to disk, and is no contender in the crowd.
    if name == "chart-nginx":
        return
    with stage.start(setting.origin), started(contender, setting) as proxy:
        _transfer(proxy)
        yield "peak of 10 GiB down and 200 MiB up", proxy.resident_mib("VmHWM")
    with running(stage, WORKLOADS["crowd"], {name: contender}) as proxies:
        figures = take_turns(WORKLOADS["crowd"], proxies, Schedule(1, 4))[name]
        if figures.failed:
            raise RuntimeError(f"{name} failed {figures.failed} requests with 5,000 busy connections")
        yield "peak with 5,000 busy connections", figures.peak_mib


def _transfer(proxy: Proxy) -> None:
    upload = proxy.folder / "upload"
    with upload.open("wb") as sparse:
        sparse.truncate(200 << 20)
    curl = ["curl", "--silent", "--fail", "--noproxy", "*", "--output", "/dev/null"]
    url = f"http://127.0.0.1:{proxy.port}/app-proxy/x"
    subprocess.run([*curl, f"{url}?size=10GiB"], check=True)
    subprocess.run([*curl, "--upload-file", upload, url], check=True)


def start_ms(stage: Stage) -> float:
    """The median time from starting the router to its first reply."""

    def once() -> float:
        began = time.perf_counter()
        with subprocess.Popen(
            [*PINNED, binary(), "serve", "--nginx", stage.nginx_file], stdout=subprocess.DEVNULL
        ) as it:
            try:
                while it.poll() is None:
                    with contextlib.suppress(ConnectionRefusedError), opened(8080, 1, "/healthz"):
                        return (time.perf_counter() - began) * 1000
                raise RuntimeError("the router exited")
            finally:
                it.kill()

    return statistics.median(once() for _ in range(11))
