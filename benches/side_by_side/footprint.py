"""Memory at rest and with many connections, and the time to start."""

import contextlib
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence

from harness.router import binary

from side_by_side.clients import opened
from side_by_side.contenders import PINNED, Contender, Proxy, Setting, started
from side_by_side.measure import running
from side_by_side.stage import Origin, Stage
from side_by_side.traffic import WEBSOCKET
from side_by_side.turns import Schedule, take_turns
from side_by_side.workloads import WORKLOADS

STREAMS = "5,000 quiet event streams"
TRANSFER = "peak of 10 GiB down and 200 MiB up"
BUSY = "peak with 5,000 busy connections"
QUIET = {
    "idle": (1, "/app-proxy/x?size=1KiB", ""),
    "5,000 idle WebSockets": (5000, "/app-proxy/ws", WEBSOCKET),
    "5,000 idle keep-alive connections": (5000, "/app-proxy/x?size=1KiB", ""),
    STREAMS: (5000, "/app-proxy/events?interval=1h", "Accept: text/event-stream\r\n"),
}
SITUATIONS = (*QUIET, TRANSFER, BUSY)
CROWDS = (STREAMS, BUSY)


def memory(
    stage: Stage, entries: Mapping[str, Contender], situations: Sequence[str] = SITUATIONS
) -> dict[str, dict[str, float]]:
    """Resident MiB, by situation and contender."""
    return {
        situation: {
            name: _resident_mib(stage, situation, name, contender)
            for name, contender in entries.items()
            # The chart's nginx would refuse the upload and spill the download, and is no contender in the crowd.
            if situation in QUIET or name != "chart-nginx"
        }
        for situation in situations
    }


def _resident_mib(stage: Stage, situation: str, name: str, contender: Contender) -> float:
    if situation == BUSY:
        with running(stage, WORKLOADS["crowd"], {name: contender}) as proxies:
            figures = take_turns(WORKLOADS["crowd"], proxies, Schedule(1, 4))[name]
        if figures.failed:
            raise RuntimeError(f"{name} failed {figures.failed} requests with 5,000 busy connections")
        return figures.peak_mib
    setting = Setting(stage, Origin.STAND_INS)
    with stage.start(setting.origin), started(contender, setting) as proxy:
        if situation == TRANSFER:
            _transfer(proxy)
            return proxy.resident_mib("VmHWM")
        with opened(proxy.port, *QUIET[situation]):
            time.sleep(2)
            return proxy.resident_mib()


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
