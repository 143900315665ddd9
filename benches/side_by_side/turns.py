"""Loading running proxies in short turns, so that a machine whose speed drifts treats them all alike.

Every proxy has a load generator of its own, and only one generator runs at a time. A proxy's whole CPU time is divided
by all its requests, so it does not matter in whose turn it finishes a request that was in flight at a pause.
"""

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from side_by_side.contenders import Proxy
from side_by_side.loads import Generator, Job, Wrk, generating
from side_by_side.results import Figures, Run
from side_by_side.workloads import Workload


@dataclass(frozen=True)
class Schedule:
    turns: int
    turn_seconds: float
    #: The time after each turn in which no generator runs.
    gap_seconds: float = 0

    def span(self, contenders: int) -> float:
        """From the start of a contender's first turn to the end of its last."""
        return (self.turns - 1) * contenders * (self.turn_seconds + self.gap_seconds) + self.turn_seconds


class _Meter:
    """What a proxy spends from now on, which leaves out its start."""

    def __init__(self, name: str, proxy: Proxy) -> None:
        self._name, self._proxy = name, proxy
        self._cpu, self._user = proxy.cpu_seconds(), proxy.user_seconds()

    def finish(self, generator: Generator) -> Figures:
        outcome, proxy = generator.finish(), self._proxy
        if not outcome.done or proxy.process.popen.poll() is not None:
            raise RuntimeError(f"{self._name} answered nothing, or exited: {proxy.process.output()[-1000:]}")
        cpu, user = proxy.cpu_seconds() - self._cpu, proxy.user_seconds() - self._user
        return Figures(
            cpu_us=cpu * 1e6 / outcome.done,
            user_percent=min(100 * user / cpu, 100),
            per_second=outcome.done / generator.active_seconds,
            p99_us=outcome.p99() or 0,
            bytes_out=outcome.received / outcome.done,
            peak_mib=proxy.resident_mib("VmHWM"),
            requests=outcome.done,
            failed=outcome.failed,
        )


@contextlib.contextmanager
def _loading(workload: Workload, proxy: Proxy, seconds: float) -> Iterator[Generator]:
    with contextlib.ExitStack() as stack:
        if workload.beside:
            job = Job(proxy.port, workload.beside, proxy.folder / "beside", seconds)
            stack.enter_context(generating(Wrk({"Accept-Encoding": "gzip"}, connections=1), job))
        job = Job(proxy.port, workload.path, proxy.folder / "load", seconds)
        yield stack.enter_context(generating(workload.load, job))


def take_turns(workload: Workload, proxies: Mapping[str, Proxy], schedule: Schedule) -> Run:
    run: Run = {}
    meters: dict[str, _Meter] = {}
    generators: dict[str, Generator] = {}
    with contextlib.ExitStack() as stack:
        for lap in range(schedule.turns):
            for name, proxy in proxies.items():
                if lap == 0:
                    meters[name] = _Meter(name, proxy)
                    generators[name] = stack.enter_context(_loading(workload, proxy, schedule.span(len(proxies))))
                else:
                    generators[name].resume()
                time.sleep(schedule.turn_seconds)
                if lap < schedule.turns - 1:
                    generators[name].pause()
                else:
                    run[name] = meters[name].finish(generators[name])
                time.sleep(schedule.gap_seconds)
    return run
