"""Moving the benchmark into a network of its own, with the stage set."""

import contextlib
import os
import resource
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import network

from side_by_side.contenders import LOAD_CORE
from side_by_side.stage import DNS, Stage


@contextlib.contextmanager
def staged(nginx_file: Path, congestion: str, training: bool) -> Iterator[Stage]:
    # A paused generator cannot end by itself, so these signals must unwind the stack as an interrupt does.
    for ending in [signal.SIGTERM, signal.SIGHUP]:
        signal.signal(ending, signal.default_int_handler)
    os.sched_setaffinity(0, [LOAD_CORE])
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    network.enter()
    network.set_resolv_conf(DNS)
    # Those who open a connection for each request must not run out of ports.
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("10000 65000")
    Path("/proc/sys/net/ipv4/tcp_max_tw_buckets").write_text("5000")
    # A route can choose the congestion control where the namespace's own setting cannot.
    for addresses in ["127.0.0.0/8", "127.0.0.1"]:
        route = ["table", "local", "local", addresses, "dev", "lo", "congctl", congestion]
        subprocess.run(["ip", "route", "replace", *route], check=True)
    with tempfile.TemporaryDirectory() as folder:
        stage = Stage.prepare(Path(folder), nginx_file)
        with stage.dns(training):
            yield stage
