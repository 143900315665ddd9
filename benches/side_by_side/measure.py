"""Running a workload: which contenders are up at once, and on what schedule."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from side_by_side.contenders import Contender, Proxy, started
from side_by_side.results import Run
from side_by_side.stage import Stage
from side_by_side.turns import Schedule, take_turns
from side_by_side.workloads import Workload

TURN_SECONDS = 0.2
#: Five proxies hold 25,000 connections to the one upstream address. With more, the kernel's search for a free port
#: gets slow and is charged to the proxy, and a lap is so long that pooled connections are retired as idle.
CROWDED_AT_ONCE = 5
#: Together they have descriptors for all of those connections.
CROWDED_ORIGIN_WORKERS = 3


@dataclass(frozen=True)
class Effort:
    runs: int
    turns: int
    #: The length of a run in which a contender is alone.
    timed_seconds: float


@contextlib.contextmanager
def running(stage: Stage, workload: Workload, entries: Mapping[str, Contender]) -> Iterator[dict[str, Proxy]]:
    """The workload's upstream and the contenders, all in new processes."""
    setting = workload.prepare(stage)
    with contextlib.ExitStack() as stack:
        stack.enter_context(stage.start(workload.origin, CROWDED_ORIGIN_WORKERS if workload.crowded else 1))
        yield {
            name: stack.enter_context(started(contender, setting, number))
            for number, (name, contender) in enumerate(entries.items())
        }


def _plan(workload: Workload, names: Sequence[str], effort: Effort) -> tuple[list[Sequence[str]], Schedule]:
    """The heats, each of contenders that are up at once, and the schedule of a heat."""
    if workload.timed:
        return [[name] for name in names], Schedule(1, effort.timed_seconds)
    if workload.crowded:
        # A short turn would not reach each connection once. In the gap, the proxy answers the thousands in flight.
        schedule = Schedule(math.ceil(effort.turns / 2), 2 * TURN_SECONDS, gap_seconds=TURN_SECONDS)
        return list(itertools.batched(names, CROWDED_AT_ONCE, strict=False)), schedule
    return [names], Schedule(effort.turns, TURN_SECONDS)


def measure(stage: Stage, workload: Workload, entries: Mapping[str, Contender], effort: Effort) -> Iterator[Run]:
    heats, schedule = _plan(workload, list(entries), effort)
    for _ in range(effort.runs):
        run: Run = {}
        for heat in heats:
            with running(stage, workload, {name: entries[name] for name in heat}) as proxies:
                run |= take_turns(workload, proxies, schedule)
        yield run
        # The next run goes the other way round, so that nobody always follows the same neighbour.
        heats = [heat[::-1] for heat in reversed(heats)]
