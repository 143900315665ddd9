"""A second network at the far end of a veth pair. Unlike on loopback, a port in TIME_WAIT is not used again there."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness.process import Process, wait_for

NEAR, FAR = "10.0.0.1", "10.0.0.2"


@contextlib.contextmanager
def far_network(log: Path) -> Iterator[list[str]]:
    """Gives the launcher that runs a program there, where the address is FAR."""
    with Process(["unshare", "--net", "sleep", "600"], log) as holder:
        namespace = Path(f"/proc/{holder.popen.pid}/ns/net")
        wait_for(lambda: namespace.readlink() != Path("/proc/thread-self/ns/net").readlink(), "the far network")
        launcher = ["nsenter", f"--net={namespace}"]
        _ip([], f"link add near type veth peer name far netns {holder.popen.pid}")
        for side, device, address in [([], "near", NEAR), (launcher, "far", FAR)]:
            _ip(side, f"address add {address}/24 dev {device}")
            _ip(side, f"link set {device} up")
        yield launcher


def _ip(launcher: list[str], arguments: str) -> None:
    subprocess.run([*launcher, "ip", *arguments.split()], check=True)


def sockets_in_time_wait() -> int:
    """How many this side holds for connections to the far one."""
    command = ["ss", "--tcp", "--numeric", "--no-header", "state", "time-wait", "dst", FAR]
    return len(subprocess.run(command, capture_output=True, check=True).stdout.splitlines())
