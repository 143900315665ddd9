"""Does what the command line of benches/compare asks for."""

import argparse
import contextlib
import os
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import network

from side_by_side import footprint, report
from side_by_side.contenders import CONTENDERS, LOAD_CORE, Contender, line_up, with_twin
from side_by_side.measure import Effort, measure, running
from side_by_side.options import parse
from side_by_side.results import Results
from side_by_side.stage import DNS, Stage
from side_by_side.train import train
from side_by_side.turns import Schedule, take_turns
from side_by_side.workloads import PROXIES, WORKLOADS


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


def hold(stage: Stage, key: str, name: str, seconds: int) -> Results:
    with running(stage, WORKLOADS[key], {name: CONTENDERS[name]}) as proxies:
        print(proxies[name].pid, flush=True)
        return Results({key: [take_turns(WORKLOADS[key], proxies, Schedule(1, seconds))]})


def compare(stage: Stage, options: argparse.Namespace) -> Results:
    def chosen(names: Sequence[str]) -> dict[str, Contender]:
        return line_up([name for name in names if name in options.only], dict(options.binary))

    results, effort = Results(), Effort(options.runs, options.turns, options.seconds)
    for key in options.workloads or [*WORKLOADS, "footprint"]:
        if key == "footprint":
            results.footprint = footprint.memory(stage, chosen(PROXIES))
            results.start_ms = footprint.start_ms(stage)
        elif entries := with_twin(chosen(WORKLOADS[key].contenders)):
            for run in measure(stage, WORKLOADS[key], entries, effort):
                results.runs.setdefault(key, []).append(run)
                print(report.progress(key, run), file=sys.stderr)
        # Saving after each workload keeps what was measured if a later one breaks off.
        if options.json:
            results.save(options.json)
    return results


def main() -> int:
    options = parse()
    if options.report:
        results = Results.load(options.report)
    else:
        with staged(options.nginx_file, options.congestion, options.train) as stage:
            if options.train:
                train(stage)
                return 0
            if options.hold:
                results = hold(stage, options.workloads[0], options.only[0], options.hold)
            else:
                results = compare(stage, options)
    print(report.tables(results), end="")
    if options.json:
        results.save(options.json)
    if options.chart:
        # matplotlib takes a second to load, which a run without a chart should not wait for.
        from side_by_side import chart

        chart.draw(results, options.chart)
    return int(results.failed() > 0)


sys.exit(main())
