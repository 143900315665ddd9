"""The router's own surroundings fail: its standard output, its supply of file descriptors, and its memory limit."""

import contextlib
import os
import resource
import socket
import time
from pathlib import Path

import pytest
from harness.bystanders import Bystanders
from harness.crowds import Crowd, Flood
from harness.fault_rig import ROUTES, metric
from harness.memory_cap import CAP_MIB, memory_cap, own_cgroup
from harness.numbered_load import Load
from harness.observed import fetch
from harness.process import wait_for

# Long access lines soon fill the pipe and the router's queue behind it.
LONG_PREFIX = "/app/" + "x" * 15_000
FILE_LIMIT = 200


def sleeps(router):
    """Whether every thread waits for something. One in a busy loop is always runnable, however loaded the machine."""
    threads = Path(f"/proc/{router.popen.pid}/task").iterdir()
    return all((thread / "stat").read_text().rpartition(")")[2].split()[0] == "S" for thread in threads)


@pytest.mark.parametrize("state", ["stuck", "closed by its reader"])
def test_standard_output_takes_nothing(rig, state):
    pipe = rig.folder / "pipe"
    os.mkfifo(pipe)
    reader = rig.enter_context(open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)))  # noqa: SIM115
    router = rig.router(launcher=["sh", "-c", 'exec "$@" >"$0"', pipe], shutdown={"delay": "0s"})
    with Load(rig.deliveries, LONG_PREFIX, pause=0.01) as load:
        if state != "stuck":
            reader.close()
        wait_for(lambda: metric("log_lines_dropped_total") > 0, "lines to be dropped", seconds=60)
        load.wait_for_requests(200)

    dropped = metric("log_lines_dropped_total")
    load.tally(f"standard output {state}, {dropped:.0f} lines dropped").assert_flawless()
    assert router.terminate() == 0


def test_standard_output_is_closed_from_the_start(rig):
    rig.router(launcher=["sh", "-c", 'exec "$@" >&- 2>&-', "sh"])
    with Load(rig.deliveries) as load:
        load.wait_for_requests(20)
    load.tally("standard output closed from the start").assert_flawless()


def test_the_soft_limit_on_descriptors_is_raised(rig):
    router = rig.router(launcher=["prlimit", "--nofile=256:1024"])
    assert resource.prlimit(router.popen.pid, resource.RLIMIT_NOFILE) == (1024, 1024)


@pytest.mark.parametrize("foreseen", [True, False], ids=["foreseen", "unforeseen"])
def test_descriptors_run_out(rig, foreseen):
    """The router keeps within a limit that it saw at start. One that is lowered later makes its system calls fail."""
    router = rig.router(launcher=["prlimit", f"--nofile={FILE_LIMIT}"] if foreseen else [])
    resource.prlimit(router.popen.pid, resource.RLIMIT_NOFILE, (FILE_LIMIT, FILE_LIMIT))
    warning = "at the limit of open connections" if foreseen else "cannot accept connections"
    with Bystanders(rig.deliveries) as during, contextlib.ExitStack() as crowd:
        for _ in range(2 * FILE_LIMIT):
            crowd.enter_context(socket.create_connection(("127.0.0.1", 8080)))
        wait_for(lambda: warning in router.output(), "the router to run out")
        for _ in range(10):
            time.sleep(0.2)
            wait_for(lambda: sleeps(router), "the router to wait for descriptors without a busy loop")
        crowd.close()
    with Load(rig.deliveries) as after:
        wait_for(lambda: metric("config_valid") == 1, "the configuration to count as valid")

    title = f"descriptors run out, {'foreseen' if foreseen else 'unforeseen'}"
    tally = during.tally(title)
    after.tally(f"{title}, afterwards").assert_flawless()
    assert tally.twice + tally.cut_streams == []
    if foreseen:
        tally.assert_flawless()


def test_unread_files_leave_descriptors_for_probes_and_webhooks(rig):
    with (rig.folder / "large").open("wb") as sparse:
        sparse.truncate(64 << 20)
    files = {"name": "crowd", "prefix": "/crowd/", "stripPrefix": True, "files": {"root": str(rig.folder)}}
    router = rig.router(launcher=["prlimit", f"--nofile={FILE_LIMIT}"], routes=[*ROUTES, files])
    flood = Flood("http2-unread", 20, "/large", streams=20)
    with Bystanders(rig.deliveries) as during, Crowd(flood, rig.folder / "crowd.log"):
        wait_for(lambda: "too_many_connections" in router.output(), "files to be refused")
        assert fetch("/healthz").status == 200
    during.tally("unread files").assert_flawless()


def test_the_memory_limit_is_resized_in_place(rig):
    launcher = rig.enter_context(memory_cap())
    rig.router(launcher=launcher)
    limit_file = Path(launcher[-1], own_cgroup()[1])
    assert metric("memory_limit_bytes") == CAP_MIB << 20
    with Load(rig.deliveries) as load:
        for limit in [2 * CAP_MIB << 20, CAP_MIB << 19]:
            limit_file.write_text(str(limit))
            wait_for(lambda limit=limit: metric("memory_limit_bytes") == limit, "the budget to follow")
            load.wait_for_requests(20)
    load.tally("the memory limit is resized").assert_flawless()
    assert metric('config_reloads_total{result="success"}') == 0
