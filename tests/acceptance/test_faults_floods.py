"""Floods against one worker in a pod of 256 MiB. It must stay under that, and go on serving everyone else."""

import contextlib
import http.client
import signal
import subprocess
import time

import pytest
from harness import crowds
from harness.bystanders import Bystanders
from harness.crowds import Crowd, Flood, Meter, Source
from harness.fault_rig import ADMIN_PORT, ROUTES, configuration, metric
from harness.memory_cap import CAP_MIB, memory_cap
from harness.observed import fetch
from harness.process import wait_for

pytestmark = pytest.mark.alone

HEAD_START_SECONDS = 0.5
HOLD_SECONDS = 2.5
ENOUGH_CONNECTIONS = 3000
RECOVERED_MIB = CAP_MIB / 4
FLOODS = {
    "unread gzip streams": Flood("http2-unread", 1, "/json", streams=2048, encoding="gzip"),
    "unread zstd streams": Flood("http2-unread", 1, "/json", streams=2048, encoding="zstd"),
    "stalled HTTP/2 uploads": Flood("http2-upload", 10, "/stall", streams=32),
    "streams for every descriptor": Flood("http2-unread", 1, "/events", streams=2048),
    "idle sockets": Flood("idle", 50),
    "slow downloads": Flood("read-slowly", 1200, "/endless"),
    "half-sent heads": Flood("half-head", 2000),
    "stalled uploads": Flood("upload", 1000, "/stall"),
    "streams after a large event": Flood("read", 3000, "/large-event"),
}
# Two floods aim at a lower limit. Every other test has the defaults.
SURROUNDINGS = {
    "streams for every descriptor": {"launcher": ["prlimit", "--nofile=2048"]},
    "idle sockets": {"limits": {"connections": 50}},
}


@pytest.fixture(scope="module", autouse=True)
def packets_of_a_real_size(private_network):
    """With loopback's packets of 64 KiB, a socket's buffer cannot be as small as on a pod's network."""
    subprocess.run(["ip", "link", "set", "lo", "mtu", "1500"], check=True)


class Pod:
    """The router under the cap, with a meter on it."""

    def __init__(self, rig, launcher=(), routes=(*ROUTES, crowds.ROUTE), **settings):
        self.rig = rig
        self.source = rig.enter_context(Source(rig.folder / "source.log"))
        launcher = [*rig.enter_context(memory_cap()), *launcher]
        self.router = rig.router(launcher=launcher, workers=1, routes=routes, **settings)
        self.meter = rig.enter_context(Meter(self.router, rig.folder / "meter.log"))

    @contextlib.contextmanager
    def flooded(self, title, *floods):
        """Gives the crowds once they have pressed for a while. The bystanders begin before them, and end after them."""
        try:
            with Bystanders(self.rig.deliveries) as bystanders, contextlib.ExitStack() as stack:
                # The router takes requests from the last moments before a flood for a part of it.
                time.sleep(HEAD_START_SECONDS)
                logs = (self.rig.folder / f"crowd-{number}.log" for number in range(len(floods)))
                present = [stack.enter_context(Crowd(flood, log)) for flood, log in zip(floods, logs, strict=True)]
                for crowd in present:
                    crowd.wait_until_all_have_tried()
                self.source.wait_until_arrivals_end()
                time.sleep(HOLD_SECONDS)
                print(f"\n{title}:", *(crowd.tally() for crowd in present), "upstream", self.source.counts())
                yield present
        finally:
            print(f"peak {self.meter.peak()}")
            assert self.router.popen.poll() is None, "the router died; -9 is the kernel's kill for want of memory"
        assert_unharmed(bystanders)
        assert self.meter.peak().total < CAP_MIB
        self.assert_recovers()

    def assert_recovers(self):
        """Compression is the first thing that the router gives up, so it shows that the whole budget is back."""

        def compresses():
            return fetch("/app/json", {"Accept-Encoding": "gzip"}).headers["Content-Encoding"] == "gzip"

        try:
            wait_for(lambda: self.meter.now().total < RECOVERED_MIB, "the memory to come back")
        finally:
            print(f"afterwards {self.meter.now()}")
        wait_for(compresses, "replies to be compressed again")


def assert_unharmed(bystanders):
    webhooks = bystanders.tally("webhooks")
    slowest_probe = max(probe.seconds for probe in bystanders.probes)
    failed_probes = [probe.error for probe in bystanders.probes if probe.error]
    print(f"probes: sent {len(bystanders.probes)}; failed {len(failed_probes)}; slowest {slowest_probe * 1000:.0f} ms")
    webhooks.assert_flawless()
    assert failed_probes == []


def withstand(pod, title, *floods):
    """The router may serve, refuse or cut these clients. A flood that never got through to it would prove nothing."""
    with pod.flooded(title, *floods) as present:
        tallies, arrived = [crowd.tally() for crowd in present], pod.source.counts()["arrived"]
    for flood, tally in zip(floods, tallies, strict=True):
        assert tally.keys() <= {"tried", "streams", "200", "refused", "cut", "not connected"}
        # How many more get through the kernel's queue in time says only how fast the machine is.
        assert flood.connections - tally.get("not connected", 0) > min(flood.connections / 2, ENOUGH_CONNECTIONS)
        assert arrived >= 100 or not flood.path


@pytest.mark.parametrize("factor", [1, 10], ids=["once", "tenfold"])
@pytest.mark.parametrize("name", FLOODS)
def test_flood(rig, name, factor):
    pod = Pod(rig, **SURROUNDINGS.get(name, {}))
    withstand(pod, f"{name}, times {factor}", FLOODS[name].times(factor))


def test_all_floods_at_once(rig):
    withstand(Pod(rig), "all at once", *FLOODS.values())


@pytest.mark.parametrize(
    "use", [Flood("read", 5000, "/events"), Flood("read-slowly", 1000, "/endless")], ids=["streams", "slow downloads"]
)
def test_ordinary_heavy_use_is_served(rig, use):
    pod = Pod(rig)
    with pod.flooded(f"ordinary use, {use.connections} of {use.path}", use) as (crowd,):
        # A router that took slow clients for stalled ones would need some time to do so.
        time.sleep(HOLD_SECONDS)
        assert crowd.tally() == {"tried": use.connections, "200": use.connections}
        # A slow reader learns of a cut only when it has emptied its buffer, but the upstream learns at once.
        assert pod.source.counts()["open"] == use.connections


def many_routes(generation):
    routes = [
        {"name": f"route-{number}", "prefix": f"/service-{number}/", "upstream": f"http://service-{number}:8000"}
        for number in range(10_000)
    ]
    marker = {"name": "generation", "exact": "/generation", "respond": {"status": 200, "body": str(generation)}}
    return [*ROUTES, *routes, marker]


def reload(pod, generation, **settings):
    draft = pod.rig.folder / "draft"
    draft.write_text(configuration(workers=1, routes=many_routes(generation), **settings))
    draft.replace(pod.rig.router_file())
    pod.router.popen.send_signal(signal.SIGHUP)


def test_a_running_download_outlasts_the_last_step_of_the_budget(rig):
    """A flood reaches that step only when it outruns the router. A budget that the routes alone exceed stays there."""
    pod = Pod(rig, routes=many_routes(0))
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", 8080, timeout=20)) as connection:
        connection.request("GET", "/streams/endless")
        download = connection.getresponse()
        time.sleep(HEAD_START_SECONDS)
        reload(pod, 1, limits={"memory": "32MiB"})
        wait_for(lambda: metric("memory_pressure") == 5, "the last step")
        # This is more than the sockets hold, and takes longer than the router's patience of 3 s.
        for _ in range(80):
            assert len(download.read(1 << 18)) == 1 << 18
            time.sleep(0.05)
    assert (metric("memory_pressure"), metric("evicted_connections_total")) == (5, 0)


def test_10_000_routes_through_reloads_and_scrapes(rig):
    pod = Pod(rig, routes=many_routes(0))
    with Bystanders(rig.deliveries) as bystanders:
        for generation in [1, 2, 3]:
            reload(pod, generation)
            wait_for(lambda expected=str(generation): fetch("/generation").text == expected, "the reload")
            metrics, status = (fetch(path, port=ADMIN_PORT) for path in ["/metrics", "/status.json"])
            assert (metrics.status, status.status) == (200, 200)
            assert "route-0" in status.text

    peak = max(pod.router.resident_mib("VmHWM"), pod.meter.peak().total)
    sizes = f"/metrics {len(metrics.body) >> 10} KiB, status.json {len(status.body) >> 10} KiB"
    print(f"\n10,000 routes: peak {peak:.0f} MiB; {sizes}")
    assert_unharmed(bystanders)
    assert peak < 100
    assert "route-9999" not in metrics.text, "a route that was never used has no series"
